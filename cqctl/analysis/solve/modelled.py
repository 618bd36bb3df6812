"""The model that a rig's samples give, as a plant that can be solved."""

import math

import numpy as np
from numpy.typing import NDArray

from cqctl.analysis.solve.links import Outcome
from cqctl.errors import CqctlError
from cqctl.jit import inlined, kernel
from cqctl.learning.arrays import Arrays, Boxed, Floats, Record
from cqctl.learning.counters import COUNTERS
from cqctl.learning.discount import cost_weights
from cqctl.learning.grid.basis import Basis
from cqctl.learning.grid.regular import blend, locate
from cqctl.learning.model.model import Model
from cqctl.learning.objective import RATE, ending, value, wrap
from cqctl.learning.policy.greedy import action_table
from cqctl.learning.problem import End, Problem


@inlined
def _place(grid: Record, state: Floats, action: Floats, frame: Floats) -> None:
    for i in range(len(state) + len(action)):
        frame[i] = state[i] if i < len(state) else action[i - len(state)]
    wrap(grid, frame)


@kernel
def _move(
    grids: Boxed, tables: NDArray[np.float32], states: Floats, successors: Floats, left: Floats
) -> None:
    """Also the learnt cost of each state and action."""
    grid = grids[0]
    for row in range(len(states)):
        locate(grid, states[row])
        for action in range(tables.shape[2]):
            for axis in range(grid.dims):
                successors[row, action, axis] = states[row, axis] + blend(grid, tables[axis], action)
            left[row, action] = blend(grid, tables[grid.dims + RATE], action)


@kernel
def _judge(
    grids: Boxed,
    objectives: Boxed,
    code: NDArray[np.int32],
    frame: Floats,
    actions: Floats,
    states: Floats,
    out: Floats,
) -> None:
    """The expressions' cost rate and End, by row and action."""
    for row in range(len(states)):
        for action in range(len(actions)):
            _place(grids[0], states[row, min(action, states.shape[1] - 1)], actions[action], frame)
            out[0, row, action] = value(objectives[0], code, frame, RATE)
            out[1, row, action] = ending(grids[0], objectives[0], code, frame)


class Modelled:
    """A `Dynamics`. The model is fitted to the samples in `arrays`, and tabulated on the regular `basis`."""

    def __init__(self, problem: Problem, basis: Basis, arrays: Arrays) -> None:
        self._problem, self._basis, self._actions = problem, basis, action_table(problem)
        counters = arrays["counters"].view(COUNTERS)
        self._model = model = Model(problem, basis.grid, self._actions, arrays, counters)
        list(model.resume())
        for _ in range(counters["head"][0] - counters["tail"][0]):
            list(model.take())
        if not model.ready:
            raise CqctlError(
                "too few samples to fit a model. Run with learning.planning = true, or `cqctl train`."
            )
        tables = model.make_tables(basis.grid)
        list(model.fit(np.array(list(problem.parameters.values()), np.float64)))
        list(model.tabulate(tables, anew=True))
        self._tables = tables.values
        self._has_rates = bool(counters["rates"][0])  # or else means over a step
        self.visited = arrays["samples"][: counters["stored"][0], : basis.dims]

    def __call__(self, states: Floats) -> Outcome:
        problem, tables, dims = self._problem, self._tables, self._basis.dims
        shape, interval = (len(states), len(self._actions)), problem.h * problem.hold
        successors, left = np.empty((*shape, dims)), np.empty(shape)
        _move(self._basis.grid, tables, states, successors, left)
        after, end = self._judge(successors)
        if problem.cost is None:
            after = problem.rho * self._learnt(RATE, successors)
            before = problem.rho * left if self._has_rates else after
        else:
            before = self._judge(states.reshape(-1, 1, dims))[0]
        fails, succeeds = end == End.FAILURE, end == End.SUCCESS
        for kind, ends in ((End.FAILURE, fails), (End.SUCCESS, succeeds)):
            if self._model.learnt_ends()[kind]:
                ends |= self._learnt(kind, successors) > 0.5
        early, late = cost_weights(problem.rho, interval)
        costs, discounts = early * before + late * after, np.full(shape, math.exp(-problem.rho * interval))
        return Outcome(successors, costs, discounts, 1.0 * fails, 1.0 * (succeeds & ~fails), after)

    def _learnt(self, output: int, successors: Floats) -> Floats:
        """The model has the cost and the ends as functions of where a step arrives."""
        corners, weights = self._basis.simplices(successors)
        table = self._tables[self._basis.dims + output]
        return np.asarray((table[corners, np.arange(len(self._actions))[:, None]] * weights).sum(axis=-1))

    def _judge(self, states: Floats) -> Floats:
        """Of a state for each row and action, or of one for all of a row's actions."""
        model, out = self._model, np.empty((2, len(states), len(self._actions)))
        _judge(self._basis.grid, model.objective, model.code, model.frame, self._actions, states, out)
        return out
