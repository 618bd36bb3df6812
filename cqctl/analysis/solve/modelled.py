"""The model that a rig's samples give, as a plant that can be solved."""

import math

import numpy as np
from numpy.typing import NDArray

from cqctl.analysis.solve.links import Outcome
from cqctl.errors import CqctlError
from cqctl.jit import kernel
from cqctl.learning.adaptive.basis import Basis
from cqctl.learning.adaptive.mesh import Arrays
from cqctl.learning.counters import COUNTERS
from cqctl.learning.discount import cost_weights
from cqctl.learning.grid import Boxed, Floats
from cqctl.learning.model import Model
from cqctl.learning.objective import RATE, ending, value, wrap
from cqctl.learning.policy import action_table
from cqctl.learning.problem import End, Problem


@kernel
def _judge(
    grids: Boxed, objectives: Boxed, code: NDArray[np.int32], frame: Floats, inputs: Floats, out: Floats
) -> None:
    """The cost rate and the End at each row of state and action."""
    for row in range(len(inputs)):
        for i in range(inputs.shape[1]):
            frame[i] = inputs[row, i]
        wrap(grids[0], frame)
        out[0, row] = value(objectives[0], code, frame, RATE)
        out[1, row] = ending(grids[0], objectives[0], code, frame)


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
        parameters = np.array(list(problem.parameters.values()), np.float64)
        first = basis.dims + len(problem.actions)
        model.frame[first : first + len(parameters)] = parameters
        list(model.fit(parameters))
        list(model.tabulate())
        self._has_rates = bool(counters["rates"][0])  # or else means over a step
        self.visited = arrays["samples"][: counters["stored"][0], : basis.dims]

    def __call__(self, states: Floats) -> Outcome:
        problem, model, dims = self._problem, self._model, self._basis.dims
        fields, interval = model.fields.values, problem.h * problem.hold
        moves = [self._basis.interpolate(field, states) for field in fields[:dims]]
        successors = states[:, None] + np.stack(moves, axis=-1)
        # The model has the cost and the ends as functions of where a step arrives.
        corners, weights = self._basis.simplices(successors)
        learnt = (fields[dims:, corners, np.arange(len(self._actions))[:, None]] * weights).sum(axis=-1)
        (before, _), (after, end) = self._judge(states[:, None]), self._judge(successors)
        early, late = cost_weights(problem.rho, interval)
        if problem.cost is None:
            after = problem.rho * learnt[RATE]
            before = problem.rho * self._basis.interpolate(fields[dims], states) if self._has_rates else after
        fails = (end == End.FAILURE) | (learnt[End.FAILURE] > 0.5)
        succeeds = ~fails & ((end == End.SUCCESS) | (learnt[End.SUCCESS] > 0.5))
        discounts = np.full(after.shape, math.exp(-problem.rho * interval))
        return Outcome(
            successors, early * before + late * after, discounts, 1.0 * fails, 1.0 * succeeds, after
        )

    def _judge(self, states: Floats) -> Floats:
        model, dims = self._model, self._basis.dims
        inputs = np.empty((len(states), len(self._actions), dims + self._actions.shape[1]))
        inputs[..., :dims], inputs[..., dims:] = states, self._actions
        out, rows = np.empty((2, *inputs.shape[:2])), inputs.reshape(-1, inputs.shape[-1])
        _judge(self._basis.grid, model.objective, model.code, model.frame, rows, out.reshape(2, -1))
        return out
