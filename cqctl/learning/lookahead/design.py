"""From responses to a law: the tables that turn a plan into a forecast, and the scales of the cost."""

import math

import numpy as np

from cqctl.jit import kernel
from cqctl.learning import scope
from cqctl.learning.arrays import Boxed, Floats
from cqctl.learning.estimator.kalman import set_up_filter
from cqctl.learning.lookahead import horizon
from cqctl.learning.lookahead.law import DESIGN, KNOTS, PAST, POINTS, Law
from cqctl.learning.model.response import RESPONSE, SIZE, coast, straight_curves, summed_lags
from cqctl.learning.objective import RATE, Objective
from cqctl.learning.problem import Actuator, End, Problem
from cqctl.learning.slices import PAUSE, Job, Work, bound, charge

# In units of 1/ρ.
LAST_KNOT, LAST_POINT = 0.6, 2.0
REACH = 0.3  # the time in which an action's effect is judged
LONGEST = 4000  # steps, whatever ρ is

ROUNDING = 2.0  # standard deviations of the noise over which the cost's kinks are rounded off
FINEST = 2e-4  # of half a range: the noise that an ideal sensor is taken to have
TYPICAL = 0.1  # of half a range: the error at which the cost's slope is taken
MARGIN = 0.03  # of half a range: what is kept from a limit, beside three times the noise
LIMIT_SLOPES = 10.0  # the cost's slope at that limit, in typical ones
RIPPLE_SHARE = 0.5  # of the noise: the ripple that switching between listed values may cause,
RIPPLE = 0.002  # or so much of half a range, if that is more
STIFFNESS = 1e4  # of an action's bounds, over the greatest curvature


def empty_law(problem: Problem, responses: Boxed | None = None) -> Law:
    """With room for any law of this problem."""
    states, actions = len(scope.modelled_states(problem)), len(problem.actions)
    signals = states + actions * bool(scope.names_in(problem.cost) & problem.actions.keys())
    objective, designs, dims = Objective.of(problem), np.zeros(1, DESIGN), len(problem.axes)
    design, terms = designs[0], objective.terms[0]
    design["actions"], design["signals"], design["first_parameter"] = actions, signals, dims + actions
    design["slot"][: states + actions] = [*scope.modelled_states(problem), *range(dims, dims + actions)]
    spans = [*(problem.ranges[state] for state in scope.modelled_states(problem)), *problem.actions.values()]
    design["curves"][: len(spans)], design["width"] = straight_curves(spans), TYPICAL / 10
    design["cost"], design["failure"] = ((terms["start"][i], terms["stop"][i]) for i in (RATE, End.FAILURE))
    return Law(
        designs,
        np.zeros(states, RESPONSE) if responses is None else responses,
        np.zeros((actions * KNOTS, signals * POINTS + 2 * actions * KNOTS)),
        np.zeros((states, actions, PAST, POINTS)),
        objective.code,
        objective.frame,
        np.zeros((POINTS, len(problem.parameters))),
    )


def copy_law(law: Law, source: Law) -> None:
    memory = source.designs["memory"][0]
    law.designs[:], law.responses[:], law.matrix[:] = source.designs, source.responses, source.matrix
    law.from_past[:, :, :memory] = source.from_past[:, :, :memory]


def spread_out(count: int, first: int, last: float) -> Floats:
    """Whole steps, each gap about the same factor wider than the one before."""
    times = [first]
    for left in range(count - 1, 0, -1):
        start = times[-1] + 1.5
        times.append(max(times[-1] + 1, round(start * ((last + 1.5) / start) ** (1 / left) - 1.5)))
    return np.array(times, np.float64)


@kernel
def _coast(responses: Boxed, which: Floats, x: Floats, out: Floats, start: int, stop: int) -> None:
    for step in range(start, stop):
        out[step] = x[0]
        coast(responses[int(which[0])], x)


@kernel
def _set_up_filter(law: Law, state: int, bandwidth: float) -> None:
    set_up_filter(law.responses[state], law.designs[0].filters[state], bandwidth)


class Drafter:
    """It fills `law` from the responses in it. A `worth` is in steps of cost, for half an action's range."""

    def __init__(self, problem: Problem, law: Law) -> None:
        self._problem, self._law, self._design = problem, law, law.designs[0]
        states, self._actions = len(law.responses), len(problem.actions)
        self._which, self._x, self._trace = np.zeros(1), np.zeros(SIZE), np.zeros(LONGEST + 2 * PAST)
        self._coast = Job(_coast, law.responses, self._which, self._x, self._trace, ns=10)
        self._set_up_filter = bound(_set_up_filter, (law,), 0, 0.0)
        self._cost_at = bound(horizon.cost_at, (law,), 0, 0.0)
        self._find_target = bound(horizon.find_target, (law,), 0, 0.0)
        self._pulses = np.zeros(
            (states, self._actions, LONGEST + 2 * PAST)
        )  # by steps since, with no dead time
        self.reach = np.zeros((states, self._actions))  # the greatest effect of a unit of each action
        self.targets, self.slopes = np.zeros(states), np.zeros(states)
        self.worth, self.least_cost = np.zeros(self._actions), 0.0
        self.switching = 0.0  # the travel a step that listed values have anyway, in halves of a range
        self.seconds = self.decay = 0.0  # a step, and ρ times that

    def draft(self, step: int, parameters: Floats) -> Work:
        """All but what `tune` sets."""
        law, design, responses, states = (
            self._law,
            self._design,
            self._law.responses,
            len(self._law.responses),
        )
        self.seconds = step * self._problem.h
        self.decay = max(self._problem.rho * self.seconds, LAST_POINT / LONGEST)
        design["states"], design["step"], law.course[:] = states, step, parameters
        design["curves"][:states] = responses["curve"]
        design["curves"][states : states + self._actions] = responses["action_curves"][0, : self._actions]
        design["width"][:states] = ROUNDING * np.maximum(responses["noise"], FINEST)
        design["margin"][:states] = MARGIN + 3 * responses["noise"]
        for action, actuator in enumerate(self._problem.actuators.values()):
            design["slew"][action] = (actuator.slew or math.inf) * self.seconds / self._half(action)
        yield PAUSE
        first = self._place_times()
        yield charge(60_000)
        hats = []
        for corner in np.eye(KNOTS):
            hats.append(np.interp(np.arange(design["ahead"][-1]), design["knot"], corner))
            yield PAUSE
        yield from self._tabulate(np.array(hats), first)
        yield from self._scale_cost()
        design["fading"] = min(1 / summed_lags(responses[self.slopes.argmax()]), 1.0)
        self.switching = 0.0
        for action, (name, actuator) in enumerate(self._problem.actuators.items()):
            if not actuator.continuous:
                yield from self._set_period(action, actuator, self._problem.actions[name])

    def tune(self, bandwidth: float, move_costs: Floats) -> Work:
        """The filters' bandwidth in radians a step, and each action's `move_cost` as the config has it."""
        halves = [self._half(action) for action in range(self._actions)]
        self._design["move_cost"][: self._actions] = move_costs * halves / self.seconds
        for state in range(len(self.reach)):
            self._set_up_filter(state, bandwidth)
            yield charge(2000 / bandwidth)

    def move_costs(self, factor: float) -> Floats:
        """The config's, and where it has none, that of `factor` steps of the move's whole effect."""
        found = [
            factor * self.worth[action] * self.seconds / self._half(action)
            if it.move_cost is None
            else it.move_cost
            for action, it in enumerate(self._problem.actuators.values())
        ]
        return np.maximum(found, 1e-9 * self.worth * self.seconds + 1e-200)

    def effect_of_pulse(self, action: int, steps: float) -> Floats:
        """The most that a unit of it, held for so long, moves each state."""
        sums = self._pulses[:, action, : int(self._design["ahead"][-1])].cumsum(axis=1)
        steps = int(min(steps + 1, sums.shape[1] - 1))
        sums[:, steps:] -= sums[:, :-steps].copy()
        return np.asarray(abs(sums).max(axis=1))

    def time_to_settle(self) -> float:
        """Steps: from 1/ρ for responses that have ended by then, to three times that for an integrator."""
        steps = int(1 / self.decay)
        early, late = (
            abs(self._pulses[:, :, :n].sum(axis=2)).sum(axis=1) @ self.slopes for n in (steps, 2 * steps)
        )
        return float(1 + min(4 * abs(late - early) / (late + 1e-300), 2)) * steps

    def _set_period(self, action: int, actuator: Actuator, values: tuple[float, ...]) -> Work:
        """Half a cycle between two listed values: until the ripple would show, or cost more than a switch."""
        responses, steps = self._law.responses, np.geomspace(1, REACH / self.decay + 1, 40)
        gap = np.diff(sorted(values)).max(initial=0.0) / self._half(action)
        delta, ripples = np.exp(1j * np.pi / steps) - 1, np.zeros((len(responses), len(steps)))
        for ripple, response in zip(ripples, responses, strict=True):  # its mean size under a square wave
            a, b = [1.0, *response["a"][: response["order"]]], response["b"][action, : response["order"]]
            ripple[:] = 4 / np.pi**2 * gap * abs(np.polyval(b, delta) / np.polyval(a, delta))
            yield charge(40_000)
        if actuator.move_cost is None:
            allowed = np.maximum(RIPPLE_SHARE * responses["noise"], RIPPLE)
            shows = (ripples > allowed[:, None])[self.slopes > 0].any(axis=0)
            period = steps[max(int(np.append(shows, True).argmax()) - 1, 0)]
        else:
            switch = actuator.move_cost * self._half(action) / self.seconds * gap
            period = steps[(self.slopes @ ripples + switch / steps).argmin()]
        self._design["period"][action] = period = max(period, actuator.dwell / self.seconds)
        self.switching += gap / period

    def _half(self, action: int) -> float:
        return float(self._law.responses["action_curves"]["half"][0, action])

    def _place_times(self) -> int:
        """Returns the steps in which no action can have an effect."""
        design, dead_times = self._design, self._law.responses["dead_time"][:, : self._actions]
        acting = dead_times[abs(self._law.responses["b"][:, : self._actions]).any(axis=2)]
        first, last = int(acting.min(initial=dead_times.max())), int(dead_times.max())
        design["memory"] = last + 2
        knots = design["knot"] = spread_out(KNOTS, 0, LAST_KNOT / self.decay)
        design["gap"] = np.diff(knots, prepend=-1.0)
        design["knot_share"] = np.exp(-self.decay * (knots - design["gap"] / 2))
        points = spread_out(POINTS, 1, LAST_POINT / self.decay + last - first)
        edges = np.concatenate([[0.0], (points[1:] + points[:-1] - 1) / 2, [math.inf]])
        design["ahead"], design["share"] = points + first, -np.diff(np.exp(-self.decay * edges)) / self.decay
        return first

    def _free_run(self, state: int, x: Floats, steps: int) -> Work:
        self._which[0], self._x[:] = state, 0.0
        self._x[: len(x)] = x
        return self._coast(steps)

    def _tabulate(self, hats: Floats, first: int) -> Work:
        law, design, size, states = self._law, self._design, len(self._law.matrix), len(self._law.responses)
        ahead, ages = design["ahead"].astype(int), np.arange(1, design["memory"] + 1)
        for state, response in enumerate(law.responses):
            for k, unit in enumerate(np.eye(response["order"] + 1)):
                yield from self._free_run(state, unit, ahead[-1] + 1)
                design["from_state"][state, k] = self._trace[ahead]
            for action in range(self._actions):
                length, pulse = ahead[-1] + len(ages) + 1, self._pulses[state, action]
                yield from self._free_run(state, response["b"][action, : response["order"]], length)
                pulse[1 : length + 1] = self._trace[:length]
                self.reach[state, action] = abs(pulse[: int(REACH / self.decay) + 2].cumsum()).max()
                whole, share = int(response["dead_time"][action]), response["dead_time"][action] % 1
                # The two whole dead times that it lies between: each one's share of a pulse, by steps since.
                early, late = np.zeros((2, length + whole + 1))
                early[whole:-1], late[whole + 1 :] = (1 - share) * pulse[:length], share * pulse[:length]
                both, knots = early + late, slice(action * KNOTS, (action + 1) * KNOTS)
                yield PAUSE
                for point, steps in enumerate(ahead):
                    law.matrix[knots, state * POINTS + point] = np.einsum(
                        "kt,t", hats[:, :steps], both[steps:0:-1]
                    )
                    waiting = early[steps + ages] * (ages <= whole) + late[steps + ages] * (ages <= whole + 1)
                    law.from_past[state, action, : len(ages), point] = waiting
                    yield PAUSE
        each = np.eye(self._actions)
        if design["signals"] > states:
            law.matrix[:, states * POINTS : -2 * size] = np.kron(each, hats[:, ahead - first - 1])
            yield charge(40_000)
        law.matrix[:, -2 * size :] = np.hstack(
            [np.eye(size), np.kron(each, np.eye(KNOTS) - np.eye(KNOTS, k=1))]
        )
        yield charge(60_000)

    def _scale_cost(self) -> Work:
        law, design, states = self._law, self._design, len(self.slopes)
        law.frame[design["first_parameter"] :][: law.course.shape[1]] = law.course[0]
        law.frame[design["slot"][: states + self._actions]] = design["curves"]["middle"][
            : states + self._actions
        ]
        for state, points in enumerate(design["curves"]["points"][:states]):
            middle = points[len(points) // 2]
            target = self.targets[state] = self._find_target(state, middle)
            above, below, self.least_cost = (
                self._cost_at(state, target + off) for off in (TYPICAL, -TYPICAL, 0.0)
            )
            rise = abs(above - self.least_cost) + abs(below - self.least_cost)
            self.slopes[state] = rise / (2 * TYPICAL) if math.isfinite(rise) else 0.0
            yield PAUSE
        steepest = self.slopes.max() or 1.0
        self.worth[:] = np.maximum(self.slopes @ self.reach, 1e-6 * steepest)
        sharpest = np.outer(steepest / design["width"][:states], design["share"]).ravel()
        design["stiffness"] = STIFFNESS * (
            (law.matrix[:, : len(sharpest)] ** 2 * sharpest).sum(axis=1).max() + self.worth.max()
        )
        design["stiffness"][: len(sharpest)] = np.outer(
            LIMIT_SLOPES * steepest / design["margin"][:states], design["share"]
        ).ravel()
        yield charge(30_000)
