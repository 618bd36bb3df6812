"""The policy that has no memory: the linear law within its reach, and elsewhere Q's greedy action."""

import math

import numpy as np
from numpy.typing import ArrayLike

from cqctl.jit import inlined, kernel
from cqctl.learning.arrays import Arrays, Boxed, Floats, Integers, Record
from cqctl.learning.grid.basis import Basis
from cqctl.learning.grid.mesh import Mesh, find
from cqctl.learning.grid.regular import blend
from cqctl.learning.policy import linear
from cqctl.learning.policy.path_model import PATH_ARRAYS, STRIDE
from cqctl.learning.problem import Problem
from cqctl.learning.slices import bound

BATCH = 32  # states


@inlined
def greedy(grid: Record, q: Floats) -> tuple[int, float]:
    """The argmin and minimum of Q interpolated at the located point. The lowest index wins a tie."""
    best, least = 0, blend(grid, q, 0)
    for action in range(1, q.shape[1]):
        value = blend(grid, q, action)
        best = action if value < least else best
        least = min(value, least)
    return best, least


@kernel
def _one(grid: Boxed, mesh: Mesh | None, q: Floats, state: Floats) -> tuple[int, float]:
    find(grid[0], mesh, state)
    return greedy(grid[0], q)


@kernel
def _many(
    grids: Boxed, mesh: Mesh | None, q: Floats, states: Floats, indices: Integers, values: Floats
) -> None:
    """`grids` are copies of one grid, so that as many points can be located at a time."""
    for start in range(0, len(states), len(grids)):
        count = min(len(grids), len(states) - start)
        for i in range(count):
            find(grids[i], mesh, states[start + i])
        for i in range(count):  # only to fetch the rows: in so short a loop, the cache misses overlap
            values[start + i] = blend(grids[i], q, 0) + blend(grids[i], q, q.shape[1] - 1)
        for i in range(count):
            indices[start + i], values[start + i] = greedy(grids[i], q)


@kernel
def _near_goal(laws: Boxed, grids: Boxed, states: Floats, actions: Floats, values: Floats) -> bool:
    """Replaces the actions and values at the states within reach. Returns whether there was one."""
    found = False
    for i in range(len(states)):
        if linear.acts(laws[0], grids[0], states[i], actions[i]):
            found, values[i] = True, laws[0].least + linear.quadratic_value(laws[0], grids[0], states[i])
    return found


class Policy:
    """From states to action values. It reads `arrays` in place: "q", and any of the others."""

    def __init__(self, problem: Problem, arrays: Arrays) -> None:
        self.problem, self.arrays, self.q, self._choices = problem, arrays, arrays["q"], problem.choices
        *nodes, count = self.q.shape
        is_regular = len(nodes) == len(problem.axes) and min(nodes) >= 2
        if count != len(self._choices) or not (is_regular or "mesh" in arrays):
            raise ValueError(f"a Q table of shape {self.q.shape} does not fit these states and actions")
        self.actions, self.basis = np.array(self._choices), Basis.of(problem.axes, arrays)
        self._table = np.require(self.q, np.float64, ["C", "A", "W"]).reshape(-1, count)
        self.state = np.zeros(len(problem.axes))  # the caller fills it in place: the fastest way to ask
        self._decide = bound(_one, (*self.basis, self._table, self.state))
        self.linear = arrays["linear"] if "linear" in arrays else linear.open_law(problem, {})
        self._reach, self._action = self.linear["reach"].data, np.zeros((1, len(problem.actions)))
        self._value = np.zeros(1)
        fixed = (self.linear, self.basis.grid, self.state[None], self._action, self._value)
        self._near_goal = bound(_near_goal, fixed)

    @property
    def has_paths(self) -> bool:
        """Whether a controller would follow trajectories, which need a memory, in place of Q."""
        return STRIDE in self.arrays and self.arrays[STRIDE][0] > 0 and self._reach[0] < math.inf

    def act_once(self) -> tuple[float, ...]:
        """At `state`."""
        if self._reach[0] and self._near_goal():
            return tuple(self._action[0].tolist())
        return self._choices[self._decide()[0]]

    def value_once(self) -> float:
        return float(self._value[0]) if self._reach[0] and self._near_goal() else self._decide()[1]

    def act(self, states: ArrayLike) -> Floats:
        """The last axis of `states` becomes that of the actions."""
        return self._answer(states)[0]

    def value(self, states: ArrayLike) -> Floats:
        return self._answer(states)[1]

    def _answer(self, states: ArrayLike) -> tuple[Floats, Floats]:
        indices, values = self.look_up(states)
        actions = self.actions.take(indices, axis=0)
        if self._reach[0]:
            rows = np.require(states, np.float64, ["C", "A", "W"]).reshape(-1, len(self.state))
            each = actions.reshape(-1, self.actions.shape[1])
            _near_goal(self.linear, self.basis.grid, rows, each, values.reshape(-1))
        return actions, values

    def look_up(self, states: ArrayLike) -> tuple[Integers, Floats]:
        """Q's best column, and its value."""
        points = np.require(states, np.float64, ["C", "A", "W"])
        if points.shape[-1:] != self.state.shape:
            raise ValueError(f"a state has {len(self.state)} numbers, but the shape is {points.shape}")
        indices, values = np.empty(points.shape[:-1], np.int64), np.empty(points.shape[:-1])
        rows, (grid, mesh) = points.reshape(-1, len(self.state)), self.basis
        _many(grid.repeat(BATCH), mesh, self._table, rows, indices.reshape(-1), values.reshape(-1))
        return indices, values

    def error(self, states: Floats) -> Floats | None:
        """A refining grid's estimate in each state's cell; NaN where no transition was seen."""
        if "cells" not in self.arrays:
            return None
        cells = self.arrays["cells"][self.basis.cells(states.reshape(-1, len(self.state)))[0]]
        with np.errstate(invalid="ignore"):
            return np.reshape(cells["total"] / cells["samples"], states.shape[:-1])

    def adopt(self, other: "Policy") -> None:
        """Act from now on as another policy on the same grid does."""
        self.q[...], self.linear[:] = other.q, other.linear
        for name in (*PATH_ARRAYS, "value_range"):
            self.arrays[name][:] = other.arrays[name]
