"""Q-VERTEX sweeps (17) to a stated error.

Each kind of sweep contracts by γ, so one that changes V by δ leaves Q within δγ/(1 - γ) of the fixed point.
"""

import math
from typing import NamedTuple

import numpy as np

from cqctl.analysis.solve.links import Links
from cqctl.jit import inlined, kernel
from cqctl.learning.grid import Floats

MOST_SWEEPS = 200_000
POLICY_SWEEPS = 12  # between two that try every action


class Solution(NamedTuple):
    q: Floats  # by vertex and action
    error: float  # no value is further than this from the fixed point
    backups: int


@inlined
def _unsigned(index: int) -> int:
    """Numba then leaves out the test for a negative index."""
    return np.uint64(index)  # type: ignore[return-value]


@inlined
def backup(links: Links, vertex: int, action: int, point: int, values: Floats, own: int) -> float:
    """Solved for the share of the vertex `own` in its successor, which at short steps is nearly all."""
    total, stay = links.costs[vertex, action, point], 0.0
    for i in range(links.corners.shape[3]):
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
    change = 0.0
    for count in range(len(q)):
        vertex, least = _unsigned(len(q) - 1 - count if backward else count), math.inf
        own = vertex if in_place else _unsigned(len(values))
        for action in range(q.shape[1]):
            value = backup(links, vertex, action, 0, values, own)
            for point in range(1, links.costs.shape[2]):
                other = backup(links, vertex, action, point, values, own)
                value = max(value, other) if upper else min(value, other)
            q[vertex, action], least = value, min(least, value)
        change = max(change, abs(least - values[vertex]))
        if in_place:
            values[vertex] = least
    return change


@kernel
def _follow(links: Links, q: Floats, greedy: Links, values: Floats, sweeps: int) -> None:
    """Gauss-Seidel sweeps over the greedy actions alone, whose links are first gathered in `greedy`."""
    corners, weights, costs = greedy.corners[:, 0, 0], greedy.weights[:, 0, 0], greedy.costs[:, 0, 0]
    for vertex in range(len(q)):
        best, stay = 0, 0.0
        for action in range(1, q.shape[1]):
            best = action if q[vertex, action] < q[vertex, best] else best
        for i in range(corners.shape[1]):
            corners[vertex, i] = links.corners[vertex, best, 0, i]
            stay += links.weights[vertex, best, 0, i] if corners[vertex, i] == vertex else 0.0
        scale = 1 / (1 - stay)
        costs[vertex] = scale * links.costs[vertex, best, 0]
        for i in range(corners.shape[1]):
            weights[vertex, i] = (
                0.0 if corners[vertex, i] == vertex else scale * links.weights[vertex, best, 0, i]
            )
    for sweep in range(sweeps):
        for count in range(len(q)):
            row = _unsigned(len(q) - 1 - count if sweep % 2 else count)
            total = costs[row]
            for i in range(corners.shape[1]):
                total += weights[row, i] * values[corners[row, i]]
            values[row] = total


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


def gauss_seidel(
    links: Links, gamma: float, start: Floats, tolerance: float, upper: bool = False
) -> Solution:
    """P^ve in alternating orders. Between its sweeps come cheaper ones that keep the actions fixed."""
    values, q = start.copy(), np.empty(links.costs.shape[:2])
    greedy = Links._make(np.empty_like(array[:, :1, :1]) for array in links)
    following = POLICY_SWEEPS if links.costs.shape[2] == 1 else 0
    for sweeps in range(1, MOST_SWEEPS // (1 + following)):
        change = _sweep(links, upper, values, q, True, sweeps % 2 == 0)
        if change * gamma**2 / (1 - gamma) <= tolerance:
            break
        if following:
            _follow(links, q, greedy, values, following)
    # An action that is not the best leads back to V, not to its own value, so Q needs one plain sweep.
    error = _sweep(links, upper, values, q, False, False) * gamma / (1 - gamma)
    return Solution(q, error, (sweeps + 1) * q.size + (sweeps - 1) * following * len(q))
