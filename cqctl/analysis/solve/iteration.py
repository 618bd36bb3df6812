"""The planner's backups, repeated until a stated error.

Each kind of sweep contracts by γ, so one that changes V by δ leaves Q within δγ/(1 - γ) of the fixed point.
V is an array of one column, since the planner's kernels index it by vertex and column.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cqctl.jit import inlined, kernel
from cqctl.learning.algebra import multiply
from cqctl.learning.arrays import Floats
from cqctl.learning.plan.sweeps import backup, best_backup, evaluate, unsigned
from cqctl.learning.plan.transitions import Transitions
from cqctl.learning.sizing import MAX_DIMS

MOST_SWEEPS = 200_000
MOST_FOLLOWING = 40  # sweeps of fixed actions in a round
NEARLY = 100  # times the tolerance: from here one round is likely to do

# As long as a transition is wide, or empty. A tuple's length is part of its type, so loops are unrolled.
Unrolled = tuple[int, ...]


class Boxes(NamedTuple):
    """For Theorem 5's bounds, each vertex and action takes the best or the worst transition in its box."""

    transitions: Transitions
    points: NDArray[np.uint32]  # by vertex: the rows of those that lie in its box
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
def _take_extremes(boxes: Boxes, width: int, vertex: int, values: Floats, own: int, out: Transitions) -> None:
    (corners, weights, costs), sign = boxes.transitions, -1.0 if boxes.is_upper else 1.0
    for action in range(out.costs.shape[1]):
        best, least = boxes.points[vertex, 0], math.inf
        for i in range(boxes.points.shape[1]):
            value = sign * backup(boxes.transitions, width, boxes.points[vertex, i], action, values, own)[0]
            best, least = boxes.points[vertex, i] if value < least else best, min(value, least)
        out.costs[vertex, action, 0] = costs[best, action, 0]
        for i in range(width):
            out.corners[vertex, action, i] = corners[best, action, i]
            out.weights[vertex, action, i] = weights[best, action, i]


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
def _jacobi(transitions: Transitions, boxes: Boxes | None, values: Floats, q: Floats) -> float:
    if boxes is not None:
        for vertex in range(len(q)):
            _take_extremes(boxes, transitions.corners.shape[2], vertex, values, unsigned(len(q)), transitions)
    evaluate(transitions, values, q, None, 0, len(q))
    return _minimise(q, values[:, 0])


@kernel
def _improve(
    transitions: Transitions,
    boxes: Boxes | None,
    greedy: Transitions,
    values: Floats,
    backward: bool,
    unrolled: Unrolled,
) -> float:
    """A Gauss-Seidel sweep that gathers each vertex's best transition, while that is in the cache."""
    change, width = 0.0, len(unrolled) or transitions.corners.shape[2]
    for count in range(len(values)):
        vertex = unsigned(len(values) - 1 - count if backward else count)
        if boxes is not None:
            _take_extremes(boxes, width, vertex, values, vertex, transitions)
        best, least, _ = best_backup(transitions, width, vertex, values)
        change, values[vertex, 0] = max(change, abs(least - values[vertex, 0])), least
        corners, weights, stay = greedy.corners[vertex], greedy.weights[vertex], 0.0
        for i in range(width):
            corners[i], weight = transitions.corners[vertex, best, i], transitions.weights[vertex, best, i]
            weights[i], stay = (0.0, stay + weight) if corners[i] == vertex else (weight, stay)
        greedy.costs[vertex] = transitions.costs[vertex, best, 0]
        if stay:
            greedy.costs[vertex] /= 1 - stay
            multiply(weights, 1 / (1 - stay))
    return change


@kernel
def _follow(greedy: Transitions, values: Floats, sweeps: int, unrolled: Unrolled) -> None:
    corners, weights, costs = greedy
    width = len(unrolled) or corners.shape[1]
    for sweep in range(sweeps):
        for count in range(len(values)):
            vertex = unsigned(len(values) - 1 - count if sweep % 2 else count)
            total = costs[vertex]
            for i in range(width):
                total += weights[vertex, i] * values[corners[vertex, i]]
            values[vertex] = total


def apply(transitions: Transitions, values: Floats) -> Floats:
    """Q from V, for the transitions of any points."""
    q = np.empty(transitions.costs.shape[:2])
    evaluate(transitions, values.reshape(-1, 1), q, None, 0, len(q))
    return q


def jacobi(transitions: Transitions, gamma: float, start: Floats, tolerance: float) -> Solution:
    """P_h^k, as the paper gives it."""
    values, q, error, sweeps = start.reshape(-1, 1).copy(), np.empty(transitions.costs.shape[:2]), math.inf, 0
    while error > tolerance and sweeps < MOST_SWEEPS:
        error, sweeps = _jacobi(transitions, None, values, q) * gamma / (1 - gamma), sweeps + 1
    return Solution(q, error, sweeps * q.size)


def gauss_seidel(
    transitions: Transitions, gamma: float, start: Floats, tolerance: float, boxes: Boxes | None = None
) -> Solution:
    """P^ve in alternating orders. Between its sweeps come cheaper ones that keep the actions fixed.

    With `boxes`, `transitions` is only room for those that are taken from them.
    """
    values, q, width = (
        start.reshape(-1, 1).copy(),
        np.empty(transitions.costs.shape[:2]),
        transitions.corners.shape[2],
    )
    greedy = Transitions(np.empty((len(q), width), np.uint32), np.empty((len(q), width)), np.empty(len(q)))
    unrolled = (0,) * width if width <= MAX_DIMS + 1 else ()
    backups, rounds, following, change = 0, MOST_SWEEPS // MOST_FOLLOWING, 0, math.inf
    for count in range(1, rounds + 1):
        before, change = change, _improve(transitions, boxes, greedy, values, count % 2 == 0, unrolled)
        # The first actions are not worth following far. An upper bound is a game, where that can also cycle.
        is_cycling = boxes and boxes.is_upper and change >= before
        following = following // 2 if is_cycling else min(following + 1, MOST_FOLLOWING)
        _follow(greedy, values.reshape(-1), following, unrolled)
        backups += q.size + following * len(q)
        if change * gamma / (1 - gamma) <= NEARLY * tolerance or count == rounds:
            error, backups = _jacobi(transitions, boxes, values, q) * gamma / (1 - gamma), backups + q.size
            if error <= tolerance:
                break
    return Solution(q, error, backups)
