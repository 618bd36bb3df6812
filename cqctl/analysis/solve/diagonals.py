"""Cutting the successors' cells along the diagonals that suit V, as the planner does."""

import numpy as np
from numpy.typing import NDArray

from cqctl.jit import inlined, kernel
from cqctl.learning.arrays import Boxed, Floats, Record
from cqctl.learning.grid.diagonal import CURVATURE, best_mirror
from cqctl.learning.grid.regular import difference, locate_mirrored, position
from cqctl.learning.plan.transitions import Transitions, connect


def recut(grid: Boxed, transitions: Transitions, values: Floats) -> None:
    """Change the transitions of a regular grid's vertices in place."""
    _recut(grid, transitions, values, np.zeros(1, CURVATURE), np.zeros((2, grid["dims"][0])))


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
def _recut(grids: Boxed, transitions: Transitions, values: Floats, scratch: Boxed, points: Floats) -> None:
    grid = grids[0]
    for vertex in range(len(values)):
        mirror = best_mirror(grid, values, vertex, scratch[0])
        for action in range(transitions.costs.shape[1]):
            corners, weights = transitions.corners[vertex, action], transitions.weights[vertex, action]
            for first in range(0, len(corners), grid.dims + 1):
                onward = _successor(grid, corners[first:], weights[first:], points[0], points[1])
                locate_mirrored(grid, points[0], mirror)
                connect(grid, transitions, vertex, action, first, onward)
