"""Cutting the successors' cells along the diagonals that suit V, as the planner does."""

import numpy as np
from numpy.typing import NDArray

from cqctl.jit import inlined, kernel
from cqctl.learning.arrays import Boxed, Floats, Record
from cqctl.learning.grid.diagonal import CURVATURE, best_mirror
from cqctl.learning.grid.regular import difference, locate_mirrored, position
from cqctl.learning.plan.transitions import Transitions, connect


class Diagonals:
    """Of the transitions of a regular grid's vertices, which are changed in place."""

    def __init__(self, grid: Boxed, moves: Transitions) -> None:
        self._grid, self._links, self._mirrors = grid, moves, np.zeros(len(moves.costs), np.uint8)

    def suit(self, values: Floats) -> None:
        scratch = np.zeros(1, CURVATURE), np.zeros((2, self._grid["dims"][0]))
        _recut(self._grid, self._links, self._mirrors, values, *scratch)


@inlined
def _successor(
    grid: Record, corners: NDArray[np.uint32], weights: Floats, point: Floats, other: Floats
) -> float:
    """The weighted mean of the corners, which spares simulating it again. Returns the weights' sum."""
    position(grid, corners[0], point)
    total = weights[0]
    for i in range(1, grid.dims + 1):
        total += weights[i]
        if weights[i] > 0:
            position(grid, corners[i], other)
            for axis in range(grid.dims):
                point[axis] += weights[i] / total * difference(grid, axis, other[axis], point[axis])
    return float(total)


@kernel
def _recut(
    grids: Boxed,
    moves: Transitions,
    mirrors: NDArray[np.uint8],
    values: Floats,
    curvatures: Boxed,
    points: Floats,
) -> None:
    grid = grids[0]
    for vertex in range(len(values)):
        mirror = best_mirror(grid, values, vertex, curvatures[0])
        if mirror == mirrors[vertex]:
            continue
        mirrors[vertex] = mirror
        for action in range(moves.costs.shape[1]):
            corners, weights = moves.corners[vertex, action], moves.weights[vertex, action]
            for first in range(0, len(corners), grid.dims + 1):
                onward = _successor(grid, corners[first:], weights[first:], points[0], points[1])
                locate_mirrored(grid, points[0], mirror)
                connect(grid, moves, vertex, action, first, onward)
