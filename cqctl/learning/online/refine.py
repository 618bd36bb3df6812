"""Coarse to fine, between ticks: learn for a while, and add vertices once the error has stopped falling."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cqctl.jit import bind
from cqctl.learning import sizing
from cqctl.learning.arrays import Arrays
from cqctl.learning.counters import COUNTERS
from cqctl.learning.grid.mesh import BASE, COUNT, LEVELS, Mesh, grow, mesh_arrays, open_mesh
from cqctl.learning.online.estimate import CELL
from cqctl.learning.problem import Method, Problem
from cqctl.learning.sizing import action_count
from cqctl.learning.slices import SLICE_NS, Work, charge

ROUND_VISITS = 4  # updates in a round, for each value of Q
AVERAGING_VISITS = 12  # the same for iFAPP-Q, whose steps are shorter
SETTLED = 0.9  # the error has stopped falling if a round leaves this share of it
FADE = 0.3  # of a cell's samples, what the next round keeps
BLOCK = 512  # cells looked at in one time slice

PACE = np.dtype(
    [
        ("began", "i8"),  # the count of updates when this round did
        ("error", "f8"),  # the mean estimate at the end of the last round; 0 before the first
        ("before", "f8"),  # the same, but 0 if vertices were added since
    ]
)


def refining_arrays(
    problem: Problem, nodes: tuple[int, ...], method: Method, allocate: Callable[..., Any]
) -> dict[str, NDArray[Any]]:
    """All the room that refinement will ever have."""
    extent = sizing.extent(problem.axes, nodes, method)
    arrays = mesh_arrays(extent, action_count(problem), allocate)
    return arrays | {"cells": allocate((extent.capacity,), CELL), "pace": allocate((1,), PACE)}


def lattice_size(problem: Problem, mesh: Mesh, level: int) -> int:
    return math.prod(sizing.halved(problem.axes, mesh.header[BASE:].tolist(), level))


def lattice_keys(problem: Problem, mesh: Mesh, level: int) -> Iterator[int]:
    """The vertices of the regular grid after so many halvings."""
    nodes = sizing.halved(problem.axes, mesh.header[BASE:].tolist(), level)
    steps = (1 << mesh.header[LEVELS] - level + mesh.walk["shift"][0]).tolist()
    return map(sum, itertools.product(*(range(0, n * step, step) for n, step in zip(nodes, steps))))  # noqa: B905


def next_level(problem: Problem, mesh: Mesh) -> int:
    """The halvings of the coarsest regular grid that has more vertices than the mesh."""
    sizes = (lattice_size(problem, mesh, level) for level in range(mesh.header[LEVELS]))
    return sum(int(size <= mesh.header[COUNT]) for size in sizes)


class Refiner:
    def __init__(self, problem: Problem, method: Method, arrays: Arrays) -> None:
        grid, mesh = open_mesh(problem.axes, arrays)
        self._problem, self._local, self._mesh = problem, method.refine == "local", mesh
        self._counters = arrays["counters"].view(COUNTERS)[0]
        self._cells, self._pace, q = arrays["cells"], arrays["pace"][0], arrays["q"][0]
        self._grow = functools.partial(bind(grow, grid, mesh, q, 0), grid, mesh, q)
        self._round = (AVERAGING_VISITS if method.update == "ifapp" else ROUND_VISITS) * q.shape[1]
        self._each_ns = 1500 + 4 * q.shape[1] * len(problem.axes)
        self.work = self._run()

    @property
    def vertices(self) -> int:
        return int(self._mesh.header[COUNT])

    def progress(self) -> dict[str, float | None]:
        """`grid_error` is the mean estimate where the plant has lately been."""
        return {"vertices": self.vertices, "grid_error": float(self._pace["error"]) or None}

    def _run(self) -> Work:
        """Yields 0 while there is nothing to do."""
        counters, pace = self._counters, self._pace
        while True:
            due = int(pace["began"]) + self._round * self.vertices
            while counters["updates"] < due:
                yield 0
            blocks = [slice(start, start + BLOCK) for start in range(0, self.vertices, BLOCK)]
            samples = total = open_total = open_cells = 0.0
            for block in blocks:
                cells = self._cells[block]
                samples, total = samples + cells["samples"].sum(), total + cells["total"].sum()
                splittable = cells["total"][cells["worst"] > 0]
                open_total, open_cells = open_total + splittable.sum(), open_cells + len(splittable)
                yield charge(15_000)
            pace["error"] = total / (samples or 1.0)
            settled, vertices = 0 < SETTLED * pace["before"] <= pace["error"], self.vertices
            if settled and self._local:
                for block in blocks:
                    yield from self._split(self._cells[block], open_total / (open_cells or 1.0))
            elif settled and vertices < len(self._cells):
                yield from self._add(
                    lattice_keys(self._problem, self._mesh, next_level(self._problem, self._mesh))
                )
            for block in blocks:
                for name in ("samples", "total", "worst"):
                    self._cells[name][block] *= FADE
                yield charge(10_000)
            pace["began"], pace["before"] = counters["updates"], pace["error"] * (self.vertices == vertices)

    def _split(self, cells: NDArray[Any], mean: float) -> Work:
        """A cell's total weighs its error by how often the plant is there."""
        marked = np.flatnonzero((cells["total"] >= mean) & (cells["worst"] > 0))
        keys = cells["split"][marked].tolist()
        cells["worst"][marked] = 0.0
        yield charge(15_000)
        if self.vertices < len(self._cells):
            yield from self._add(keys)

    def _add(self, keys: Iterable[int]) -> Work:
        spent = 0
        for key in keys:
            grown = True
            while grown:
                grown, spent = self._grow(key), spent + self._each_ns
                if spent >= SLICE_NS:
                    yield charge(spent)
                    spent = 0
        yield charge(spent)
