"""How far the grid's solution is from the plant's: Theorem 5's bounds, and residuals between the vertices."""

import itertools

import numpy as np

from cqctl.analysis.solve.links import Linker, Links
from cqctl.analysis.solve.sweeps import apply, bound
from cqctl.learning.adaptive.basis import Basis
from cqctl.learning.grid import Floats

TRAFFIC_STEPS = 60


def box_offsets(basis: Basis, side: int | None = None) -> Floats:
    """A lattice of `side` points an axis over a vertex's box; by default its centre, corners and sides."""
    marks = np.linspace(-0.5, 0.5, side or (3 if basis.dims <= 3 else 2))
    lattice = np.array([(0.0,) * basis.dims, *itertools.product(marks, repeat=basis.dims)])
    return np.asarray(np.unique(lattice, axis=0) / basis.grid["density"][0, : basis.dims])


def bounds(
    linker: Linker, basis: Basis, q: Floats, tolerance: float, side: int | None = None
) -> list[Floats]:
    """The lower and the upper Q, between which Kronecker's updates stay wherever their samples fall.

    (31) and (32), but for each action, since online each action has a sample point of its own.
    """
    links = linker.link(basis, basis.vertices(), box_offsets(basis, side))
    return [bound(links, linker.gamma, q.min(axis=1), tolerance, upper) for upper in (False, True)]


def residuals(linker: Linker, basis: Basis, q: Floats, points: Floats) -> Floats:
    """η = |T_h V - V|. V's greatest error is between sup η/(1 + γ) and sup η/(1 - γ) (Grüne)."""
    values = q[: basis.size].min(axis=1)
    targets = apply(linker.link(basis, points), values).min(axis=1)
    return np.asarray(abs(targets - basis.interpolate(values, points)))


def traffic(links: Links, basis: Basis, q: Floats) -> Floats:
    """How densely greedy paths from everywhere pass each vertex: how far an error there spreads."""
    chosen = np.arange(basis.size), q.argmin(axis=1), 0
    corners, weights = links.corners[chosen].ravel(), links.weights[chosen]
    passing = volume = 0.5 ** basis.cells(basis.vertices())[2]
    for _ in range(TRAFFIC_STEPS):
        passing = volume + np.bincount(corners, (weights * passing[:, None]).ravel(), basis.size)
    return np.asarray(passing / volume)
