"""Real-time dynamic programming: Q-VERTEX updates only where greedy trajectories from the starts lead.

V starts below the solution and stays there, so a vertex that the greedy policy avoids is rightly avoided.
"""

import numpy as np
from numpy.typing import NDArray

from cqctl.analysis.solve.iteration import MOST_SWEEPS, Solution, apply
from cqctl.jit import inlined, kernel
from cqctl.learning.arrays import Boxed, Floats, Integers
from cqctl.learning.plan.sweeps import best_backup
from cqctl.learning.plan.transitions import Transitions
from cqctl.learning.policy.jumps import JUMPS, uniform


@inlined
def _update(transitions: Transitions, vertex: int, values: Floats) -> tuple[int, float]:
    """The greedy action, and the change of V."""
    best, least, _ = best_backup(transitions, transitions.corners.shape[2], vertex, values)
    change, values[vertex, 0] = abs(least - values[vertex, 0]), least
    return best, change


@kernel
def _trials(transitions: Transitions, starts: Integers, values: Floats, random: Boxed, updates: int) -> None:
    """Each step goes to a vertex with the chance of its weight. What the weights lack of 1 ends the trial."""
    vertex = -1
    for _ in range(updates):
        if vertex < 0:
            vertex = starts[int(uniform(random[0]) * len(starts))]
        action, chance, onward = _update(transitions, vertex, values)[0], uniform(random[0]), -1
        for i in range(transitions.corners.shape[2]):
            chance -= transitions.weights[vertex, action, i]
            if chance < 0:
                onward = transitions.corners[vertex, action, i]
                break
        vertex = onward


@kernel
def _envelope(
    transitions: Transitions, count: int, queue: Integers, seen: NDArray[np.bool_], values: Floats
) -> tuple[int, float]:
    """Update all that the greedy policy can reach from the first `count` of `queue`, which are `seen`."""
    done, change = 0, 0.0
    while done < count:
        vertex = queue[done]
        action, moved = _update(transitions, vertex, values)
        done, change = done + 1, max(change, moved)
        for i in range(transitions.corners.shape[2]):
            corner = transitions.corners[vertex, action, i]
            if transitions.weights[vertex, action, i] > 0 and not seen[corner]:
                seen[corner], queue[count] = True, corner
                count += 1
    return count, change


def along_trajectories(
    transitions: Transitions, gamma: float, lowest: float, tolerance: float, starts: Integers, seed: int
) -> tuple[Solution, Integers]:
    """The error holds for V at the vertices returned. Everywhere else, Q is only a lower bound."""
    values, random = np.full((len(transitions.costs), 1), lowest), np.zeros(1, JUMPS)
    random["random"] = seed
    queue, seen = np.zeros(len(values), np.int64), np.zeros(len(values), np.bool_)
    queue[: len(starts)], count, updates = starts, len(starts), 0
    for _ in range(MOST_SWEEPS):
        _trials(transitions, starts, values, random, count)
        updates += count
        seen[queue[:count]] = False
        seen[starts] = True
        count, change = _envelope(transitions, len(starts), queue, seen, values)
        updates, error = updates + count, change * gamma / (1 - gamma)
        if error <= tolerance:
            break
    return Solution(apply(transitions, values), error, updates * transitions.costs.shape[1]), queue[:count]
