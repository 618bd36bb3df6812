"""Q-VERTEX sweeps (17), for two value functions at once: the policy's and the explorer's.

Like the online updates, a backup minimises at the vertices and then interpolates.
"""

import math

import numpy as np
from numpy.typing import NDArray

from cqctl.jit import kernel
from cqctl.learning.arrays import Boxed, Floats
from cqctl.learning.counters import end_value
from cqctl.learning.plan.transitions import COST, EXPLORING, STAY
from cqctl.learning.problem import End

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


@kernel
def sweep(
    tallies: Boxed,
    corners: NDArray[np.uint32],
    transitions: NDArray[np.float32],
    values: Floats,
    q: Floats,
    explorer: Floats,
    start: int,
    stop: int,
) -> None:
    """Gauss-Seidel. `values` has the policy's V and the explorer's side by side."""
    tally, width = tallies[0], corners.shape[2]
    for count in range(start, stop):
        vertex = np.uint64(len(q) - 1 - count if tally.backward else count)
        least = hoped = math.inf
        for action in range(q.shape[1]):
            plain = float(transitions[vertex, action, width + COST])
            exploring = float(transitions[vertex, action, width + EXPLORING])
            for i in range(width):
                corner, weight = corners[vertex, action, i], float(transitions[vertex, action, i])
                plain += weight * values[corner, 0]
                exploring += weight * values[corner, 1]
            q[vertex, action], explorer[vertex, action] = plain, exploring
            least, hoped = min(least, plain), min(hoped, exploring)
        for action in range(q.shape[1]):
            stay = float(transitions[vertex, action, width + STAY])
            q[vertex, action] += stay * (least - q[vertex, action])
            explorer[vertex, action] += stay * (hoped - explorer[vertex, action])
        change = max(abs(least - values[vertex, 0]), abs(hoped - values[vertex, 1]))
        tally.change += change / (abs(least - tally.origin) + tally.floor + change)
        tally.least, tally.total = min(tally.least, least), tally.total + least
        values[vertex, 0], values[vertex, 1] = least, hoped


@kernel
def adopt(
    plans: Boxed, all_counters: Boxed, q: Floats, explorer: Floats, values: Floats, start: int, stop: int
) -> None:
    """Start from a Q that came from elsewhere, within the range that values can have now.

    A first plan starts from above, where the sweeps converge faster.
    """
    counters = all_counters[0]
    failure = end_value(counters, End.FAILURE, plans[0].failure_cost)
    for vertex in range(start, stop):
        least = hoped = max(counters.high, failure) if counters.plans else counters.high
        for action in range(q.shape[1] if counters.plans else 0):
            least, hoped = min(least, q[vertex, action]), min(hoped, explorer[vertex, action])
        floor = min(counters.low, failure)
        values[vertex, 0], values[vertex, 1] = max(least, floor), max(hoped, floor)
