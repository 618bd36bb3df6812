"""do-mpc on the true model, with a Kalman filter that estimates a load on each action.

It is given the plant's equations, parameters, dead time and first state, the actions' bounds, and cqctl's
noisy sensor. It previews a profile, but no other setpoint and no load. It is not told the servo's friction,
the furnace's drift or the tanks' leak, which the load stands in for. Its actions are continuous.
It plans from the state that the actions on their way will bring, and minimises the squares of the error,
the error's rate and the moves. Their weights and the filter's speed are tuned on the test itself.
"""

import time
import warnings
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import expm, solve_discrete_are
from scipy.optimize import approx_fprime

from benchmarks.loops.conventional import bounds
from cqctl_sim import dynamics
from cqctl_sim.linear import Linear
from cqctl_sim.simulation import simulate

# Ticks beyond the dead time. For the batch, that is 1.2 times the sum of the lags and the dead time.
HORIZON, HORIZONS = 60, {"resonant": 150, "hotend": 100, "flow": 40, "servo": 40}


class Model(NamedTuple):
    step: Callable  # of the state and the actions, as numbers or symbols
    output: np.ndarray  # a row for each channel
    offset: float
    start: np.ndarray


def linear_model(plant, h, first_output=None):
    slopes, output = plant.matrices()
    transition, start = expm(slopes * h)[:-1], np.zeros(len(output) - 1)
    if first_output is not None:  # at rest there
        start[-1] = (first_output - plant.y0) / output[-2]
    return Model(lambda x, u: transition @ np.append(x, u - plant.u0), output[None, :-1], plant.y0, start)


def furnace_model(p, h, state):
    def step(x, u):
        sensor, charge, element = x
        for _ in range(round(h)):
            element = element + (u[0] - element) / p.element_lag
            loss = charge - p.ambient + p.radiation * ((charge + 273) ** 4 - (p.ambient + 273) ** 4)
            charge = charge + (p.gain * element - loss) / p.time_constant
            sensor = sensor + (charge - sensor) / p.sensor_lag
        return np.array([sensor, charge, element])

    return Model(step, np.eye(1, 3), 0.0, state[:3])


def tanks_model(p, h, state):
    areas, outlets = np.array(dynamics.TANK_AREAS)[:, None], np.array(dynamics.OUTLET_AREAS)
    feeds = np.array([[p.split1, 0], [0, p.split2], [0, 1 - p.split2], [1 - p.split1, 0]])
    feeds = feeds * dynamics.PUMP_GAINS / areas
    drains = (np.eye(4, k=2) - np.eye(4)) * outlets * (2 * dynamics.GRAVITY) ** 0.5 / areas

    def step(x, u):
        levels, pumps = x[:4], x[4:]
        for _ in range(round(2 * h)):
            pumps = pumps + (u - pumps) / (2 * p.lag)
            levels = levels + (feeds @ pumps + drains @ (levels**2 + 1e-4) ** 0.25) / 2  # smooth when empty
        return np.append(levels, pumps)

    return Model(step, np.eye(2, 6), 0.0, state)


def true_model(simulation, h):
    p = simulation.plant

    def lags(gain, first, second, **keys):
        return Linear(numerator=[gain], denominator=np.polymul([first, 1], second).tolist(), **keys)

    match p.name:
        case "furnace":
            return furnace_model(p, h, simulation.state)
        case "tanks":
            return tanks_model(p, h, simulation.state)
        case "flow":
            return linear_model(lags(p.gain, p.time_constant, [1]), h)
        case "servo":
            return linear_model(lags(p.gain, p.time_constant, [p.lag, 1, 0]), h)
        case "hotend":
            return linear_model(
                lags(1 / p.loss, p.capacity / p.loss, [1 / p.responsiveness, 1], y0=p.ambient), h
            )
        case "heater":
            return linear_model(
                lags(p.gain, p.time_constant, [p.lag, 1], y0=p.ambient), h, simulation.state[0]
            )
    return linear_model(p, h)


class Mpc:
    """For one scenario. A tuning is three logarithms: of the rate's and the moves' weights, and the speed."""

    def __init__(self, scenario):
        self.scenario, loop, simulation = scenario, scenario.loop, simulate(scenario.setup, scenario.seed)
        self.model = model = true_model(simulation, loop.h)
        self.horizon, self.seconds = HORIZONS.get(loop.name, HORIZON), []
        self._delay = round((simulation.plant.dead_time + scenario.setup.imperfections.delay) / loop.h)
        self._resting = np.array(list(simulation.plant.resting.values()))
        self._low, self._high = np.transpose([bounds(loop, channel) for channel in loop.channels])
        self._previews = not scenario.setup.fields
        self._a = np.atleast_2d(approx_fprime(model.start, lambda x: model.step(x, self._resting), 1e-5))
        self._b = np.atleast_2d(approx_fprime(self._resting, lambda u: model.step(model.start, u), 1e-5))
        # How the outputs answer a first change of the state, at each tick of the horizon and at its start.
        sums = np.cumsum([np.linalg.matrix_power(self._a, k) for k in range(self.horizon)], axis=0)
        self._answers = model.output @ np.concatenate([0 * sums[:1], sums])
        self._reach = abs(self._answers[-1] @ self._b).max()  # makes a tuning free of units

    def law(self, tuning, planner):
        model, channels, (n, m) = self.model, self.scenario.loop.channels, self._b.shape
        plan = planner(self.horizon * 10 ** tuning[0], self._reach * 10 ** tuning[1])
        a = np.block([[self._a, self._b], [np.zeros((m, n)), np.eye(m)]])
        c, wander = np.pad(model.output, ((0, 0), (0, m))), (10 ** tuning[2] / self._reach) ** 2
        p = solve_discrete_are(a.T, c.T, np.diag([0] * n + [wander] * m), np.eye(m))
        gain = p @ c.T @ np.linalg.inv(c @ p @ c.T + np.eye(m))
        estimate, sent = np.append(model.start, np.zeros(m)), deque([self._resting] * (self._delay + 1))
        ahead = self._delay + np.arange(self.horizon + 1)

        def law(tick, sample, _setpoints):
            measured = [sample[channel.sensor] * (channel.count or 1) for channel in channels]
            estimate[:] += gain @ (measured - model.output @ estimate[:n] - model.offset)
            state, load, last = estimate[:n], estimate[n:], sent[-1]
            sent.popleft()
            for action in sent:
                state = model.step(state, action + load)
            setpoints = self.scenario.setpoints.take(tick + self._previews * ahead, axis=0, mode="clip")
            sent.append(plan(state, load, last, setpoints).clip(self._low, self._high))
            estimate[:n] = model.step(estimate[:n], sent[0] + load)
            return sent[-1].tolist()

        return law

    def unbounded(self, rate_weight, move_weight):
        """The same program, linearised and without bounds. It is quick enough to tune on."""
        model, steps, (n, m) = self.model, self.horizon, self._b.shape
        ages = (np.arange(steps + 1)[:, None] - np.arange(steps)).clip(0)
        moved = (self._answers @ self._b)[ages].transpose(0, 2, 1, 3).reshape(steps + 1, m, -1)
        rows = moved[1:], rate_weight * np.diff(moved, axis=0), move_weight * np.eye(steps * m)
        first = np.linalg.pinv(np.vstack([row.reshape(-1, steps * m) for row in rows]))[:m]
        on_errors, on_rates, _ = np.split(first, 3, axis=1)
        on_change = on_errors @ self._answers[1:].reshape(-1, n)
        on_change += rate_weight * on_rates @ np.diff(self._answers, axis=0).reshape(-1, n)

        def plan(state, load, last, setpoints):
            errors = model.output @ state + model.offset - setpoints
            change = on_change @ (model.step(state, last + load) - state)
            if self._previews:
                change -= rate_weight * on_rates @ np.diff(setpoints, axis=0).ravel()
            return last - on_errors @ errors[1:].ravel() - change

        return plan

    def do_mpc(self, rate_weight, move_weight):
        with warnings.catch_warnings(action="ignore"):  # of the optional features that it lacks
            import casadi
            import do_mpc
        casadi.GlobalOptions.setNumpyMode(-1)  # NumPy gives symbols back, which the models count on

        (n, m), model = self._b.shape, do_mpc.model.Model("discrete")
        x, u = model.set_variable("_x", "x", (n, 1)), model.set_variable("_u", "u", (m, 1))
        load, setpoint, ramp = (model.set_variable("_tvp", name, (m, 1)) for name in ("load", "sp", "ramp"))
        after, output = casadi.vertcat(*self.model.step(_elements(x), _elements(u + load))), self.model.output
        model.set_rhs("x", after)
        model.set_expression("error", casadi.sumsqr(casadi.DM(output) @ x + self.model.offset - setpoint))
        model.set_expression("rate", casadi.sumsqr(casadi.DM(output) @ (after - x) - ramp))
        model.setup()
        error, rate = model.aux["error"], model.aux["rate"]
        mpc = do_mpc.controller.MPC(model)
        mpc.set_param(n_horizon=self.horizon, t_step=self.scenario.loop.h)
        mpc.settings.supress_ipopt_output()
        mpc.set_objective(mterm=error, lterm=error + rate_weight**2 * rate)
        mpc.set_rterm(u=move_weight**2)
        mpc.bounds["lower", "_u", "u"], mpc.bounds["upper", "_u", "u"] = self._low, self._high
        future = mpc.get_tvp_template()
        mpc.set_tvp_fun(lambda _time: future)
        mpc.setup()
        mpc.x0, mpc.u0 = self.model.start, self._resting
        mpc.set_initial_guess()

        def plan(state, load, _last, setpoints):
            ramps = np.diff(setpoints, axis=0, append=setpoints[-1:])
            future.master = casadi.DM(np.hstack([np.tile(load, (len(ramps), 1)), setpoints, ramps]).ravel())
            began = time.process_time()
            action = mpc.make_step(state[:, None])
            self.seconds.append(time.process_time() - began)
            if not mpc.solver_stats["success"]:
                raise RuntimeError(f"{self.scenario.loop.name}: {mpc.solver_stats['return_status']}")
            mpc.data.init_storage()  # or each step would copy its whole history
            return action.ravel()

        return plan


def _elements(vector):
    elements = np.empty(vector.numel(), object)
    for index in range(len(elements)):
        elements[index] = vector[index]
    return elements
