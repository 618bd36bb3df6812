"""Q's model: a Gaussian process for each state's displacement in one decision."""

import math

import numpy as np

from cqctl.analysis.model.linear import Linear
from cqctl.analysis.model.plant import delayed
from cqctl.analysis.model.trace import Trace
from cqctl.jit import kernel
from cqctl.learning.agent import Agent
from cqctl.learning.arrays import Floats
from cqctl.learning.grid.regular import make_grid
from cqctl.learning.memory import by_owner
from cqctl.learning.model.dynamics import FITTED, Dynamics, linearise
from cqctl.learning.model.model import Model
from cqctl.learning.model.regression import AMPLITUDE, NOISE

LEARNT = ("samples", "gaps", "outlying", "scales", *FITTED)  # what a fit changes, beside the records
ROUNDS = 2  # of fitting, as the scales of a model that was never fitted are far off
SPREAD = 0.02  # of each range: the slopes are taken over this, and not over a wiggle of the fit


@kernel
def _forecast(
    dynamics: Dynamics, at: Floats, bounds: Floats, states: Floats, actions: Floats, horizon: int, out: Floats
) -> None:
    """A state that runs away is held within `bounds`."""
    dims, age = states.shape[1], horizon
    for row in range(len(states) - 1):
        is_due = age >= horizon and not math.isnan(states[row, 0])
        age = 1 if is_due else age + 1
        for axis in range(dims):
            at[axis] = states[row, axis] if is_due else out[row, axis]
        for action in range(actions.shape[1]):
            at[dims + action] = actions[row, action]
        linearise(dynamics, at, out[row + 1], None)
        for axis in range(dims):
            out[row + 1, axis] = min(max(out[row + 1, axis], bounds[axis, 0]), bounds[axis, 1])


class Process:
    """Fitted from the agent's samples as a run fits it, but for those with serials in the span `without`."""

    def __init__(self, agent: Agent, without: tuple[float, float] = (0, 0)) -> None:
        self._problem = problem = agent.problem
        memory = agent.memory | by_owner(agent.memory["records"].copy())
        memory |= {name: memory[name].copy() for name in LEARNT}
        model = Model(problem, make_grid(problem.axes, [2] * len(problem.axes)), memory)
        for _ in model.dataset.drop_retracted():
            pass
        memory["dataset"]["retracted_from"], memory["dataset"]["retracted_to"] = np.maximum(without, 0)
        for _ in model.dataset.drop_retracted():
            pass
        self.is_fitted = model.ready
        for _ in range(self.is_fitted * (1 if memory["scales"][0, AMPLITUDE:].any() else ROUNDS)):
            for _ in model.fit(np.array(list(agent.parameters.values()))):
                pass
        self._dynamics = model.dynamics
        fits = model.dynamics.fitted.fits[: len(problem.axes)]  # a learnt cost comes after the states
        self.states, self.ticks = list(range(len(problem.axes))), problem.hold
        self.noise = np.sqrt(fits["variance"][:, NOISE] / 2) * fits["unit"]
        self._units = np.where(fits["unit"] > 0, fits["unit"], 1.0)
        self._delays = (
            np.array([round(it.delay / problem.h) for it in problem.actuators.values()]) / problem.hold
        )
        self._spans = np.ptp([*problem.ranges, *([min(v), max(v)] for v in problem.actions.values())], axis=1)
        beyond = [np.inf if axis.periodic else axis.high - axis.low for axis in problem.axes]
        self._bounds = np.array(problem.ranges) + np.outer(beyond, [-1, 1])

    def steps_of(self, ticks: Trace) -> Trace:
        return ticks.in_steps(self.ticks, averages=False)

    def forecast(self, trace: Trace, horizon: int) -> Floats:
        out, at = np.full_like(trace.states, np.nan), np.zeros(self._dynamics.width)
        for stretch in trace.stretches():
            unknown = math.ceil(self._delays.max())  # rows under actions from before the stretch
            known = np.flatnonzero(np.isfinite(trace.states[stretch, 0][unknown:]))
            if len(known):
                skip = unknown + int(known[0])
                actions, rows = (
                    delayed(trace.actions[stretch], self._delays),
                    slice(stretch.start + skip, stretch.stop),
                )
                _forecast(
                    self._dynamics, at, self._bounds, trace.states[rows], actions[skip:], horizon, out[rows]
                )
        return out

    def _successor(self, at: Floats) -> Floats:
        return self._dynamics.linearise(*np.split(at, [len(self.states)]))[0]

    def imbalance(self, state: Floats, action: Floats) -> Floats:
        return np.asarray((self._successor(np.append(state, action)) - state) / self._units)

    def linearise(self, state: Floats, action: Floats) -> Linear:
        at, dims = np.append(state, action), len(self.states)
        nudges = np.diag(SPREAD * np.where(self._spans > 0, self._spans, 1.0))
        slopes = np.array(
            [(self._successor(at + it) - self._successor(at - it)) / (2 * it.sum()) for it in nudges]
        )
        a, b = np.split(slopes.T, [dims], axis=1)
        return Linear(a, b, np.eye(dims), np.tile(self._delays, (dims, 1)), self.ticks * self._problem.h)
