"""How far the grid's solution is from the plant's: Theorem 5's bounds, and residuals between the vertices."""

import itertools

import numpy as np
from numpy.typing import NDArray

from cqctl.analysis.solve.bellman import Bellman
from cqctl.analysis.solve.iteration import Boxes, apply, gauss_seidel
from cqctl.learning.arrays import Floats
from cqctl.learning.grid.basis import Basis
from cqctl.learning.plan.transitions import Transitions
from cqctl.learning.problem import Problem

TRAFFIC_STEPS = 60
MOST_WITH_SIDES = 3  # states; above that, a box has only its centre and its corners


def bounds(bellman: Bellman, basis: Basis, start: Floats, tolerance: float) -> list[Floats]:
    """The lower Q, the solution and the upper Q. Kronecker's updates stay between, wherever samples fall.

    (31) and (32), but for each action, since online each action has a sample point of its own.
    """
    points, boxes = _box_points(bellman.problem, basis)
    transitions = bellman.transitions(basis, points)
    own = Transitions._make(array[: basis.size].copy() for array in transitions)
    middle, lower, upper = (
        gauss_seidel(own, bellman.gamma, start, tolerance, side)
        for side in (None, Boxes(transitions, boxes, False), Boxes(transitions, boxes, True))
    )
    # Outwards by what the sweeps leave undone.
    return [lower.q - lower.error - middle.error, middle.q, upper.q + upper.error + middle.error]


def _box_points(problem: Problem, basis: Basis) -> tuple[Floats, NDArray[np.uint32]]:
    """The vertices and then the points on their boxes, each once. Also each vertex's rows among those."""
    choices = []  # for each axis, at the nodes or between them: the positions, and the nodes' places in them
    for axis, count in zip(problem.axes, basis.grid["nodes"][0].tolist(), strict=False):
        nodes, own = np.linspace(axis.low, axis.high, count, endpoint=not axis.periodic), np.arange(count)
        edges = nodes + (nodes[1] - nodes[0]) / 2
        edges = edges if axis.periodic else np.append(edges[:-1], [axis.high, axis.low])
        choices.append([(nodes, [own]), (edges, [own, (own - 1) % len(edges)])])
    lattices = list(itertools.product(*choices))
    points, columns = [basis.vertices()], [np.arange(basis.size, dtype=np.uint32)]
    for lattice in lattices[1:] if basis.dims <= MOST_WITH_SIDES else lattices[-1:]:
        positions, places = zip(*lattice, strict=True)
        grid, first = np.stack(np.meshgrid(*positions, indexing="ij"), axis=-1), sum(map(len, points))
        rows = np.arange(first, first + grid[..., 0].size, dtype=np.uint32).reshape(grid.shape[:-1])
        columns += [rows[np.ix_(*place)].ravel() for place in itertools.product(*places)]
        points.append(grid.reshape(-1, basis.dims))
    return np.concatenate(points), np.stack(columns, axis=1)


def residuals(bellman: Bellman, basis: Basis, values: Floats, points: Floats) -> Floats:
    """η = |T_h V - V|. V's greatest error is between sup η/(1 + γ) and sup η/(1 - γ) (Grüne)."""
    targets = apply(bellman.transitions(basis, points), values).min(axis=1)
    return np.asarray(abs(targets - basis.interpolate(values, points)))


def traffic(transitions: Transitions, basis: Basis, q: Floats) -> Floats:
    """How densely greedy paths from everywhere pass each vertex: how far an error there spreads."""
    chosen = np.arange(basis.size), q.argmin(axis=1)
    corners, weights = transitions.corners[chosen].ravel(), transitions.weights[chosen]
    passing = volume = 0.5 ** basis.cells(basis.vertices())[2]
    for _ in range(TRAFFIC_STEPS):
        passing = volume + np.bincount(corners, (weights * passing[:, None]).ravel(), basis.size)
    return np.asarray(passing / volume)
