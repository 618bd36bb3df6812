"""Real-time dynamic programming: Q-VERTEX updates only where greedy trajectories from the starts lead.

V starts below the solution and stays there, so a vertex that the greedy policy avoids is rightly avoided.
"""

import math

import numpy as np
from numpy.typing import NDArray

from cqctl.analysis.solve.links import Links
from cqctl.analysis.solve.sweeps import MOST_SWEEPS, Solution, apply, backup
from cqctl.jit import inlined, kernel
from cqctl.learning.arrays import Boxed, Floats
from cqctl.learning.counters import COUNTERS, uniform

Vertices = NDArray[np.int64]


@inlined
def _update(links: Links, vertex: int, values: Floats) -> tuple[int, float]:
    """The greedy action, and the change of V."""
    best, least = 0, math.inf
    for action in range(links.costs.shape[1]):
        value = backup(links, links.corners.shape[2], vertex, action, values, vertex)
        best, least = action if value < least else best, min(value, least)
    change, values[vertex] = abs(least - values[vertex]), least
    return best, change


@kernel
def _trials(links: Links, starts: Vertices, values: Floats, random: Boxed, updates: int) -> None:
    """Each step goes to a vertex with the chance of its weight. What the weights lack of 1 ends the trial."""
    vertex = -1
    for _ in range(updates):
        if vertex < 0:
            vertex = starts[int(uniform(random[0]) * len(starts))]
        action, chance, onward = _update(links, vertex, values)[0], uniform(random[0]), -1
        for i in range(links.corners.shape[2]):
            chance -= links.weights[vertex, action, i]
            if chance < 0:
                onward = links.corners[vertex, action, i]
                break
        vertex = onward


@kernel
def _envelope(
    links: Links, count: int, queue: Vertices, seen: NDArray[np.bool_], values: Floats
) -> tuple[int, float]:
    """Update all that the greedy policy can reach from the first `count` of `queue`, which are `seen`."""
    done, change = 0, 0.0
    while done < count:
        vertex = queue[done]
        action, moved = _update(links, vertex, values)
        done, change = done + 1, max(change, moved)
        for i in range(links.corners.shape[2]):
            corner = links.corners[vertex, action, i]
            if links.weights[vertex, action, i] > 0 and not seen[corner]:
                seen[corner], queue[count] = True, corner
                count += 1
    return count, change


def along_trajectories(
    links: Links, gamma: float, lowest: float, tolerance: float, starts: Vertices, seed: int
) -> tuple[Solution, Vertices]:
    """The error holds for V at the vertices returned. Everywhere else, Q is only a lower bound."""
    values, random = np.full(len(links.costs), lowest), np.zeros(1, COUNTERS)
    random["random"] = seed
    queue, seen = np.zeros(len(values), np.int64), np.zeros(len(values), np.bool_)
    queue[: len(starts)], count, updates = starts, len(starts), 0
    for _ in range(MOST_SWEEPS):
        _trials(links, starts, values, random, count)
        updates += count
        seen[queue[:count]] = False
        seen[starts] = True
        count, change = _envelope(links, len(starts), queue, seen, values)
        updates, error = updates + count, change * gamma / (1 - gamma)
        if error <= tolerance:
            break
    return Solution(apply(links, values), error, updates * links.costs.shape[1]), queue[:count]
