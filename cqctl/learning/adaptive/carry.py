"""What still holds of a refined grid, and of iFAPP-Q's counts, under another config."""

import numpy as np

from cqctl.learning.adaptive.basis import Basis
from cqctl.learning.adaptive.mesh import COUNT, LEVELS, Arrays, enrol
from cqctl.learning.adaptive.refine import lattice_keys, lattice_size, next_level
from cqctl.learning.grid import Floats
from cqctl.learning.problem import Problem

ROOM = 0.5  # of a local grid's vertices, the share that a Q from another grid may take


def carry_mesh(old: Arrays, table: Floats, before: Problem, new: Arrays, problem: Problem) -> None:
    """`table` is the old Q with the new actions."""
    if "mesh" in new:
        for name in ("keys", "slots", "cells", "pace"):
            new[name][...] = 0
        new["mesh"][COUNT] = 0
    source, target = Basis.of(before.axes, old), Basis.of(problem.axes, new)
    table, q = (array.reshape(-1, array.shape[-1]) for array in (table, new["q"]))
    size, mesh = source.size, target.mesh
    fits = before.ranges == problem.ranges and size <= len(q)
    if mesh and source.mesh and fits and np.array_equal(old["mesh"][LEVELS:], mesh.header[LEVELS:]):
        enrol(mesh, source.mesh.keys[target.size : size])
        q[:size], new["cells"][:size], new["pace"][:] = table[:size], old["cells"][:size], old["pace"]
        return

    def copy() -> None:
        q[: target.size] = source.interpolate(table, target.vertices())

    def loss(points: Floats) -> Floats:
        return np.asarray(abs(source.interpolate(table, points) - target.interpolate(q, points)).max(axis=1))

    if mesh and len(q) == lattice_size(problem, mesh, int(mesh.header[LEVELS])):
        while target.size < min(size, len(q)):
            target.add(lattice_keys(problem, mesh, next_level(problem, mesh)), q, len(q))
    elif mesh:
        copy()
        while target.bisect(q, loss, min(size, int(ROOM * len(q)))):
            copy()
    copy()


def carry_averages(old: Arrays, new: Arrays, same_ranges: bool) -> None:
    """iFAPP-Q's counts hold only for the same basis points."""
    same = (
        same_ranges
        and old["q"].shape == new["q"].shape
        and np.array_equal(old.get("keys", ()), new.get("keys", ()))
    )
    for name in new.keys() & {"visits", "density"}:
        new[name][...] = old[name] if same and name in old and old[name].shape == new[name].shape else 0.0
