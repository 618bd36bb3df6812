"""Q-VERTEX sweeps (17) to a stated error.

Each kind of sweep contracts by γ, so one that changes V by δ leaves Q within δγ/(1 - γ) of the fixed point.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cqctl.analysis.solve.links import Links
from cqctl.jit import inlined, kernel
from cqctl.learning.arrays import Floats
from cqctl.learning.sizing import MAX_DIMS

MOST_SWEEPS = 200_000
MOST_FOLLOWING = 40  # sweeps of fixed actions in a round
NEARLY = 100  # times the tolerance: from here one round is likely to do

# As long as a link, or empty. A tuple's length is part of its type, so loops over it are unrolled.
Unrolled = tuple[int, ...]


class Boxes(NamedTuple):
    """For Theorem 5's bounds, a vertex takes the best or the worst backup in its box."""

    points: NDArray[np.uint32]  # by vertex: the rows of the links that lie in its box, beside its own
    is_upper: bool


class Solution(NamedTuple):
    q: Floats  # by vertex and action
    error: float  # no value is further than this from the fixed point
    backups: int

    def values(self) -> Floats:
        values = np.zeros(len(self.q))
        _minimise(self.q, values)  # many times quicker than NumPy along short rows
        return values


@inlined
def _unsigned(index: int) -> int:
    """Numba then leaves out the test for a negative index."""
    return np.uint64(index)  # type: ignore[return-value]


@inlined
def backup(links: Links, width: int, point: int, action: int, values: Floats, own: int) -> float:
    """Solved for the share of the vertex `own` in its successor, which at short steps is nearly all."""
    total, stay = links.costs[point, action], 0.0
    for i in range(width):
        corner, weight = links.corners[point, action, i], links.weights[point, action, i]
        if corner == own:
            stay += weight
        else:
            total += weight * values[corner]
    return float(total / (1 - stay) if stay else total)


@inlined
def _extreme(
    links: Links, width: int, boxes: Boxes | None, vertex: int, action: int, values: Floats, own: int
) -> tuple[float, int]:
    """A vertex's backup, and the point that gives it: the vertex itself, or the extreme one of its box."""
    value, point = backup(links, width, vertex, action, values, own), vertex
    if boxes is not None:
        for i in range(boxes.points.shape[1]):
            other = backup(links, width, boxes.points[vertex, i], action, values, own)
            if other > value if boxes.is_upper else other < value:
                value, point = other, boxes.points[vertex, i]
    return value, point


@kernel
def _sweep(links: Links, boxes: Boxes | None, values: Floats, q: Floats) -> None:
    width, nobody = links.corners.shape[2], _unsigned(len(values))
    for vertex in range(len(q)):
        for action in range(q.shape[1]):
            q[vertex, action] = _extreme(links, width, boxes, _unsigned(vertex), action, values, nobody)[0]


@kernel
def _minimise(q: Floats, values: Floats) -> float:
    """Set V to Q's minimum, and return its greatest change."""
    change = 0.0
    for vertex in range(len(q)):
        least = q[vertex, 0]
        for action in range(1, q.shape[1]):
            least = min(least, q[vertex, action])
        change, values[vertex] = max(change, abs(least - values[vertex])), least
    return change


@kernel
def _improve(
    links: Links, boxes: Boxes | None, greedy: Links, values: Floats, backward: bool, unrolled: Unrolled
) -> float:
    """A Gauss-Seidel sweep that gathers each vertex's best link in `greedy`, while that is in the cache."""
    change, width = 0.0, len(unrolled) or links.corners.shape[2]
    for count in range(len(values)):
        vertex = _unsigned(len(values) - 1 - count if backward else count)
        best, source, least = 0, vertex, math.inf
        for action in range(links.costs.shape[1]):
            value, point = _extreme(links, width, boxes, vertex, action, values, vertex)
            best, source = action if value < least else best, point if value < least else source
            least = min(value, least)
        change, values[vertex] = max(change, abs(least - values[vertex])), least
        corners, weights, stay = greedy.corners[vertex], greedy.weights[vertex], 0.0
        for i in range(width):
            corners[i], weight = links.corners[source, best, i], links.weights[source, best, i]
            weights[i], stay = (0.0, stay + weight) if corners[i] == vertex else (weight, stay)
        greedy.costs[vertex] = links.costs[source, best]
        if stay:
            greedy.costs[vertex] /= 1 - stay
            for i in range(width):
                weights[i] /= 1 - stay
    return change


@kernel
def _follow(greedy: Links, values: Floats, sweeps: int, unrolled: Unrolled) -> None:
    corners, weights, costs = greedy
    width = len(unrolled) or corners.shape[1]
    for sweep in range(sweeps):
        for count in range(len(values)):
            vertex = _unsigned(len(values) - 1 - count if sweep % 2 else count)
            total = costs[vertex]
            for i in range(width):
                total += weights[vertex, i] * values[corners[vertex, i]]
            values[vertex] = total


def apply(links: Links, values: Floats) -> Floats:
    """Q after one Jacobi sweep from V, for links of any points."""
    q = np.empty(links.costs.shape)
    _sweep(links, None, values, q)
    return q


def jacobi(links: Links, gamma: float, start: Floats, tolerance: float) -> Solution:
    """P_h^k, as the paper gives it."""
    values, q, error, sweeps = start.copy(), np.empty(links.costs.shape), math.inf, 0
    while error > tolerance and sweeps < MOST_SWEEPS:
        _sweep(links, None, values, q)
        error, sweeps = _minimise(q, values) * gamma / (1 - gamma), sweeps + 1
    return Solution(q, error, sweeps * q.size)


def gauss_seidel(
    links: Links, gamma: float, start: Floats, tolerance: float, boxes: Boxes | None = None
) -> Solution:
    """P^ve in alternating orders. Between its sweeps come cheaper ones that keep the actions fixed."""
    values, q = start.copy(), np.empty((len(start), links.costs.shape[1]))
    greedy = Links._make(np.empty_like(array[: len(start), 0]) for array in links)
    width = links.corners.shape[2]
    unrolled = (0,) * width if width <= MAX_DIMS + 1 else ()
    backups, rounds, following, change = 0, MOST_SWEEPS // MOST_FOLLOWING, 0, math.inf
    for count in range(1, rounds + 1):
        before, change = change, _improve(links, boxes, greedy, values, count % 2 == 0, unrolled)
        # The first actions are not worth following far. An upper bound is a game, where that can also cycle.
        is_cycling = boxes and boxes.is_upper and change >= before
        following = following // 2 if is_cycling else min(following + 1, MOST_FOLLOWING)
        _follow(greedy, values, following, unrolled)
        backups += q.size + following * len(q)
        if change * gamma / (1 - gamma) <= NEARLY * tolerance or count == rounds:
            # An action that is not the best leads back to V, not to its own value, so Q needs a plain sweep.
            _sweep(links, boxes, values, q)
            error, backups = _minimise(q, values) * gamma / (1 - gamma), backups + q.size
            if error <= tolerance:
                break
    return Solution(q, error, backups)
