"""The greedy policy of a Q table."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cqctl.jit import bind, inlined, kernel
from cqctl.learning.arrays import Arrays, Boxed, Floats, Record
from cqctl.learning.grid.basis import Basis
from cqctl.learning.grid.mesh import Mesh, find
from cqctl.learning.grid.regular import blend
from cqctl.learning.problem import Problem
from cqctl.learning.sizing import action_count

BATCH = 32  # states


def action_table(problem: Problem) -> Floats:
    """One row of values for each action index."""
    return np.array(list(itertools.product(*problem.actions.values())), dtype=np.float64)


def fits(problem: Problem, arrays: Arrays) -> bool:
    """Whether Q has a shape that these states and actions can have."""
    *nodes, actions = arrays["q"].shape
    is_regular = len(nodes) == len(problem.axes) and min(nodes) >= 2
    return (is_regular or "mesh" in arrays) and actions == action_count(problem)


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
    grids: Boxed, mesh: Mesh | None, q: Floats, states: Floats, indices: NDArray[np.int64], values: Floats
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


class Policy:
    """`q` has the shape (*nodes, actions). A C-ordered, writable float64 array is used in place.

    A refined grid's Q has another shape, and needs the learner's `arrays` beside it.
    """

    def __init__(self, problem: Problem, q: Floats, arrays: Arrays | None = None) -> None:
        self.actions, arrays = action_table(problem), {**(arrays or {}), "q": q}
        if not fits(problem, arrays):
            raise ValueError(f"a Q table of shape {q.shape} does not fit these states and actions")
        self.basis = Basis.of(problem.axes, arrays)
        self._q = np.require(q, np.float64, ["C", "A", "W"]).reshape(-1, len(self.actions))
        self.state = np.zeros(len(problem.axes))
        # The action index and V at `state`, which the caller fills in place: the fastest way to ask.
        self.decide: Callable[[], tuple[int, float]] = functools.partial(
            bind(_one, *self.basis, self._q, self.state), *self.basis, self._q, self.state
        )

    def many(self, states: ArrayLike) -> tuple[NDArray[np.int64], Floats]:
        """Action indices and V for states of shape (..., dimensions)."""
        points = np.require(states, np.float64, ["C", "A", "W"])
        if points.shape[-1:] != self.state.shape:
            raise ValueError(f"a state has {len(self.state)} numbers, but the shape is {points.shape}")
        indices, values = np.empty(points.shape[:-1], np.int64), np.empty(points.shape[:-1])
        rows, (grid, mesh) = points.reshape(-1, len(self.state)), self.basis
        _many(grid.repeat(BATCH), mesh, self._q, rows, indices.reshape(-1), values.reshape(-1))
        return indices, values


def fill(buffer: Floats, numbers: Any) -> None:
    """Copy a caller's numbers into a buffer, since a bound kernel checks neither type nor length."""
    try:
        if len(numbers) == len(buffer):
            buffer[...] = numbers
            return
    except (TypeError, ValueError):
        pass
    raise ValueError(f"expected {len(buffer)} numbers, not {numbers!r}")
