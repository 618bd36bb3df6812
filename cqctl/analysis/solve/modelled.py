"""The model that a rig's samples give, as a plant that can be solved. It steps as the planner does."""

import numpy as np

from cqctl.analysis.solve.bellman import Outcome
from cqctl.errors import CqctlError
from cqctl.jit import kernel
from cqctl.learning.algebra import copy
from cqctl.learning.arrays import Arrays, Boxed, Floats
from cqctl.learning.grid.regular import blend, locate
from cqctl.learning.model.model import Model
from cqctl.learning.model.tables import Tables
from cqctl.learning.plan.transitions import arrive, make_steps
from cqctl.learning.problem import Problem


@kernel
def _step(steps: Boxed, tables: Tables, states: Floats, successors: Floats, out: Floats) -> None:
    """`out` gets g/ρ and the chances to fail and to succeed, each by row and action."""
    step, grid = steps[0], tables.grids[0]
    for row in range(len(states)):
        copy(step.state, states[row])
        for action in range(len(tables.actions)):
            locate(grid, step.state)
            for axis in range(grid.dims):
                step.motion[axis] = blend(grid, tables.motion[axis], action)
            result = arrive(step, tables, action, blend(grid, tables.cost, action), 0)
            out[0, row, action], out[1, row, action], out[2, row, action] = result
            copy(successors[row, action], tables.objective.frame[: grid.dims])


class Modelled:
    """A `Dynamics`. The model is fitted to the samples in `memory`, and tabulated on the regular `grid`."""

    def __init__(self, problem: Problem, grid: Boxed, memory: Arrays) -> None:
        model = Model(problem, grid, memory)
        list(model.dataset.embed())
        list(model.take_waiting())
        if not model.ready:
            raise CqctlError(
                "too few samples to fit a model. Run with learning.planning = true, or `cqctl train`."
            )
        tabulator = model.tabulator(grid)
        list(model.fit(np.array(list(problem.parameters.values()), np.float64)))
        list(model.tabulate(tabulator, anew=True))
        self._rho, self._tables, self._steps = problem.rho, tabulator.tables, make_steps(problem)
        self._steps["has_rates"] = model.ingest.queue.has_rates
        self.visited = model.dataset.samples["state"]

    def __call__(self, states: Floats) -> Outcome:
        shape, gamma = (len(states), len(self._tables.actions)), np.exp(-self._steps["decay"][0])
        successors, out = np.empty((*shape, states.shape[1])), np.empty((3, *shape))
        _step(self._steps, self._tables, states, successors, out)
        return Outcome(
            successors, (1 - gamma) * out[0], np.full(shape, gamma), out[1], out[2], self._rho * out[0]
        )
