"""Q-VERTEX sweeps (17), for two value functions at once: the policy's and the explorer's.

Like the online updates, a backup minimises at the vertices and then interpolates. Sweeps change only V. The
compiler leaves out the explorer's sums wherever a caller does not use them.
"""

import math

import numpy as np

from cqctl.jit import inlined, kernel
from cqctl.learning.arrays import Boxed, Floats
from cqctl.learning.plan.transitions import EXPLORER, POLICY, Transitions

TALLY = np.dtype(
    [
        ("backward", "i8"),
        # Over this sweep's vertices: V's least value, its sum, and its relative changes.
        ("least", "f8"),
        ("total", "f8"),
        ("change", "f8"),
        ("origin", "f8"),  # changes are relative to V's height above this,
        ("floor", "f8"),  # plus this
    ]
)


@inlined
def unsigned(index: int) -> int:
    """Numba then leaves out the test for a negative index."""
    return np.uint64(index)  # type: ignore[return-value]


@inlined
def backup(
    transitions: Transitions, width: int, point: int, action: int, values: Floats, own: int
) -> tuple[float, float]:
    """Solved for the share of the vertex `own` in its successor, which at short steps is nearly all."""
    last, stay = unsigned(values.shape[1] - 1), 0.0
    plain, hope = (
        np.float64(transitions.costs[point, action, POLICY]),
        np.float64(transitions.costs[point, action, last]),
    )
    for i in range(width):
        corner, weight = transitions.corners[point, action, i], transitions.weights[point, action, i]
        if corner == own:
            stay += weight
        else:
            plain, hope = plain + weight * values[corner, POLICY], hope + weight * values[corner, last]
    return (plain / (1 - stay), hope / (1 - stay)) if stay else (plain, hope)


@inlined
def best_backup(
    transitions: Transitions, width: int, vertex: int, values: Floats
) -> tuple[int, float, float]:
    """The policy's action at a vertex, and both new values of V."""
    best, least, hoped = 0, math.inf, math.inf
    for action in range(transitions.costs.shape[1]):
        plain, hope = backup(transitions, width, vertex, action, values, vertex)
        best, least, hoped = action if plain < least else best, min(least, plain), min(hoped, hope)
    return best, least, hoped


@kernel
def sweep(tallies: Boxed, transitions: Transitions, values: Floats, start: int, stop: int) -> None:
    """Gauss-Seidel."""
    tally = tallies[0]
    for count in range(start, stop):
        vertex = unsigned(len(values) - 1 - count if tally.backward else count)
        _, least, hoped = best_backup(transitions, transitions.corners.shape[2], vertex, values)
        change = max(abs(least - values[vertex, POLICY]), abs(hoped - values[vertex, EXPLORER]))
        tally.change += change / (abs(least - tally.origin) + tally.floor + change)
        tally.least, tally.total = min(tally.least, least), tally.total + least
        values[vertex, POLICY], values[vertex, EXPLORER] = least, hoped


@kernel
def evaluate(
    transitions: Transitions, values: Floats, q: Floats, explorer: Floats | None, start: int, stop: int
) -> None:
    """Q from V."""
    width, nobody = transitions.corners.shape[2], unsigned(len(values))
    for point in range(start, stop):
        for action in range(q.shape[1]):
            q[point, action], hope = backup(transitions, width, unsigned(point), action, values, nobody)
            if explorer is not None:
                explorer[point, action] = hope
