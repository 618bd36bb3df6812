"""Q-VERTEX sweeps (17) to a stated error.

Each kind of sweep contracts by γ, so one that changes V by δ leaves Q within δγ/(1 - γ) of the fixed point.
"""

import math
from typing import NamedTuple

import numpy as np

from cqctl.analysis.solve.links import Links
from cqctl.jit import inlined, kernel
from cqctl.learning.grid import Floats
from cqctl.learning.sizing import MAX_DIMS

MOST_SWEEPS = 200_000
MOST_FOLLOWING = 40  # sweeps of fixed actions in a round
NEARLY = 100  # times the tolerance: from here one round is likely to do

# As long as a link, or empty. A tuple's length is part of its type, so loops over it are unrolled.
Unrolled = tuple[int, ...]


class Solution(NamedTuple):
    q: Floats  # by vertex and action
    error: float  # no value is further than this from the fixed point
    backups: int


@inlined
def _unsigned(index: int) -> int:
    """Numba then leaves out the test for a negative index."""
    return np.uint64(index)  # type: ignore[return-value]


@inlined
def backup(links: Links, width: int, vertex: int, action: int, point: int, values: Floats, own: int) -> float:
    """Solved for the share of the vertex `own` in its successor, which at short steps is nearly all."""
    total, stay = links.costs[vertex, action, point], 0.0
    for i in range(width):
        corner, weight = links.corners[vertex, action, point, i], links.weights[vertex, action, point, i]
        if corner == own:
            stay += weight
        else:
            total += weight * values[corner]
    return float(total / (1 - stay) if stay else total)


@kernel
def _sweep(links: Links, upper: bool, values: Floats, q: Floats, in_place: bool, backward: bool) -> float:
    """Fill `q`, and return the greatest change of V. Only Gauss-Seidel, `in_place`, writes that to `values`.

    Of the points in a vertex's box the best counts, or for the `upper` bound the worst.
    """
    change, width = 0.0, links.corners.shape[3]
    for count in range(len(q)):
        vertex, least = _unsigned(len(q) - 1 - count if backward else count), math.inf
        own = vertex if in_place else _unsigned(len(values))
        for action in range(q.shape[1]):
            value = backup(links, width, vertex, action, 0, values, own)
            for point in range(1, links.costs.shape[2]):
                other = backup(links, width, vertex, action, point, values, own)
                value = max(value, other) if upper else min(value, other)
            q[vertex, action], least = value, min(least, value)
        change = max(change, abs(least - values[vertex]))
        if in_place:
            values[vertex] = least
    return change


@kernel
def _improve(links: Links, greedy: Links, values: Floats, backward: bool, unrolled: Unrolled) -> float:
    """A Gauss-Seidel sweep that gathers each vertex's best link in `greedy`, while that is in the cache."""
    change, width = 0.0, len(unrolled) or links.corners.shape[3]
    for count in range(len(values)):
        vertex, best, least = _unsigned(len(values) - 1 - count if backward else count), 0, math.inf
        for action in range(links.costs.shape[1]):
            value = backup(links, width, vertex, action, 0, values, vertex)
            best, least = action if value < least else best, min(value, least)
        change, values[vertex] = max(change, abs(least - values[vertex])), least
        corners, weights, stay = greedy.corners[vertex], greedy.weights[vertex], 0.0
        for i in range(width):
            corners[i], weight = links.corners[vertex, best, 0, i], links.weights[vertex, best, 0, i]
            weights[i], stay = (0.0, stay + weight) if corners[i] == vertex else (weight, stay)
        greedy.costs[vertex] = links.costs[vertex, best, 0]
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
    q = np.empty(links.costs.shape[:2])
    padded = np.concatenate([values, np.zeros(max(0, len(q) - len(values)))])
    _sweep(links, False, padded, q, False, False)
    return q


def jacobi(links: Links, gamma: float, start: Floats, tolerance: float) -> Solution:
    """P_h^k, as the paper gives it."""
    values, q, error, sweeps = start.copy(), np.empty(links.costs.shape[:2]), math.inf, 0
    while error > tolerance and sweeps < MOST_SWEEPS:
        error = _sweep(links, False, values, q, False, False) * gamma / (1 - gamma)
        values[:] = q[:, 0]
        for column in q.T[1:]:  # many times quicker than a reduction along short rows
            np.minimum(values, column, out=values)
        sweeps += 1
    return Solution(q, error, sweeps * q.size)


def gauss_seidel(links: Links, gamma: float, start: Floats, tolerance: float) -> Solution:
    """P^ve in alternating orders. Between its sweeps come cheaper ones that keep the actions fixed."""
    values, q = start.copy(), np.empty(links.costs.shape[:2])
    greedy = Links._make(np.empty_like(array[:, 0, 0]) for array in links)
    width = links.corners.shape[3]
    unrolled = (0,) * width if width <= MAX_DIMS + 1 else ()
    backups, rounds = 0, MOST_SWEEPS // MOST_FOLLOWING
    for count in range(1, rounds + 1):
        change = _improve(links, greedy, values, count % 2 == 0, unrolled)
        following = min(count, MOST_FOLLOWING)  # the first actions are not worth following far
        _follow(greedy, values, following, unrolled)
        backups += q.size + following * len(q)
        if change * gamma / (1 - gamma) <= NEARLY * tolerance or count == rounds:
            # An action that is not the best leads back to V, not to its own value, so Q needs a plain sweep.
            error, backups = (
                _sweep(links, False, values, q, False, False) * gamma / (1 - gamma),
                backups + q.size,
            )
            if error <= tolerance:
                break
    return Solution(q, error, backups)


def bound(links: Links, gamma: float, start: Floats, tolerance: float, upper: bool) -> Floats:
    """The lower or upper Q over each vertex's box, moved outwards by what the sweeps leave undone."""
    values, q = start.copy(), np.empty(links.costs.shape[:2])
    for count in range(MOST_SWEEPS):
        if _sweep(links, upper, values, q, True, count % 2 == 1) * gamma / (1 - gamma) <= tolerance:
            break
    error = _sweep(links, upper, values, q, False, False) * gamma / (1 - gamma)
    return q + error if upper else q - error
