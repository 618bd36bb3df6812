"""The slides' two rivals of iFAPP-Q, on the same transitions. Each returns Q as a function of states."""

from typing import NamedTuple

import numpy as np
import scipy.sparse
from scipy.spatial import cKDTree

from cqctl.jit import kernel

NEIGHBOURS = 16  # beyond them, kernel-based RL's Gaussian is cut off


class Transitions(NamedTuple):
    states: np.ndarray
    actions: np.ndarray  # indices
    successors: np.ndarray
    ends: np.ndarray
    costs: np.ndarray  # with the end's value
    discounts: np.ndarray  # 0 at an end

    def first(self, count):
        return Transitions(*(column[:count] for column in self))


def soft_aggregation(data, basis, exponent, rng):
    """Singh, Jaakkola and Jordan: Q-learning between clusters drawn from P(c | x), here Λ(x)."""

    def clusters(states):
        corners, weights = basis.simplices(states)
        drawn = (weights.cumsum(axis=1)[:, :-1] < rng.random((len(states), 1))).sum(axis=1)
        return corners[np.arange(len(states)), drawn]

    q = np.zeros((basis.size, 2))
    _q_learning(data, clusters(data.states), clusters(data.successors), exponent, q, np.zeros_like(q))
    return lambda states: basis.interpolate(q, states)


@kernel
def _q_learning(data, clusters, onward, exponent, q, visits):
    for t in range(len(clusters)):
        cluster, action = clusters[t], data.actions[t]
        visits[cluster, action] += 1
        target = data.costs[t] + data.discounts[t] * min(q[onward[t], 0], q[onward[t], 1])
        q[cluster, action] += (target - q[cluster, action]) / visits[cluster, action] ** exponent


class KernelBased:
    """Ormoneit and Sen: value iteration over every stored transition, averaged by a Gaussian kernel."""

    def __init__(self, data, spans):
        self._data, self._spans = data, spans
        self._members = [np.flatnonzero(data.actions == action) for action in range(2)]
        self._trees = [cKDTree(data.states[rows] / spans) for rows in self._members]
        self._onward = self._neighbours(data.successors)

    def __call__(self, bandwidth):
        data, (left, right) = self._data, self._averagers(self._onward, bandwidth)
        targets, change = data.costs, np.inf
        while change > 1e-3:
            before, targets = (
                targets,
                data.costs + data.discounts * np.minimum(left @ targets, right @ targets),
            )
            change = abs(targets - before).max()
        return lambda states: np.transpose(
            [a @ targets for a in self._averagers(self._neighbours(states), bandwidth)]
        )

    def _neighbours(self, states):
        return [tree.query(states / self._spans, NEIGHBOURS) for tree in self._trees]

    def _averagers(self, neighbours, bandwidth):
        for rows, (distances, found) in zip(self._members, neighbours, strict=True):
            weights = np.exp((distances[:, :1] ** 2 - distances**2) / (2 * bandwidth**2))
            weights /= weights.sum(axis=1, keepdims=True)
            parts = weights.ravel(), rows[found].ravel(), NEIGHBOURS * np.arange(len(found) + 1)
            yield scipy.sparse.csr_array(parts, (len(found), len(self._data.states)))
