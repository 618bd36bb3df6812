"""Coarse to fine, between ticks: learn for a while, and add vertices once the error has stopped falling."""

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cqctl.learning import sizing
from cqctl.learning.arrays import Arrays
from cqctl.learning.grid.mesh import BASE, COUNT, LEVELS, Mesh, grow, open_mesh
from cqctl.learning.problem import Method, Problem
from cqctl.learning.slices import PAUSE, SLICE_NS, Work, bound, charge, rest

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


def lattice_size(problem: Problem, mesh: Mesh, level: int) -> int:
    return math.prod(sizing.halved(problem.axes, mesh.header[BASE:].tolist(), level))


def next_lattice(problem: Problem, mesh: Mesh) -> Iterator[int]:
    """The keys of the coarsest regular grid that has more vertices than the mesh."""
    levels = mesh.header[LEVELS]
    level = sum(int(lattice_size(problem, mesh, level) <= mesh.header[COUNT]) for level in range(levels))
    nodes = sizing.halved(problem.axes, mesh.header[BASE:].tolist(), level)
    steps = (1 << levels - level + mesh.walk["shift"][0]).tolist()
    return map(sum, itertools.product(*(range(0, n * step, step) for n, step in zip(nodes, steps))))  # noqa: B905


class Refiner:
    def __init__(self, problem: Problem, method: Method, arrays: Arrays) -> None:
        grid, mesh = open_mesh(problem.axes, arrays)
        self._problem, self._local, self._mesh = problem, method.refine == "local", mesh
        self._online = arrays["online"][0]
        self._cells, self._pace, q = arrays["cells"], arrays["pace"][0], arrays["q"]
        self._grow = bound(grow, (grid, mesh, q), 0)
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
        online, pace = self._online, self._pace
        while True:
            due = int(pace["began"]) + self._round * self.vertices
            yield from rest(lambda: online["updates"] >= due)  # noqa: B023
            blocks = [slice(start, start + BLOCK) for start in range(0, self.vertices, BLOCK)]
            samples = total = open_total = open_cells = 0.0
            for block in blocks:
                cells = self._cells[block]
                samples, total = samples + cells["samples"].sum(), total + cells["total"].sum()
                splittable = cells["total"][cells["worst"] > 0]
                open_total, open_cells = open_total + splittable.sum(), open_cells + len(splittable)
                yield PAUSE
            pace["error"] = total / (samples or 1.0)
            settled, vertices = 0 < SETTLED * pace["before"] <= pace["error"], self.vertices
            if settled and self._local:
                for block in blocks:
                    yield from self._split(self._cells[block], open_total / (open_cells or 1.0))
            elif settled and vertices < len(self._cells):
                yield from self._add(next_lattice(self._problem, self._mesh))
            for block in blocks:
                for name in ("samples", "total", "worst"):
                    self._cells[name][block] *= FADE
                yield PAUSE
            pace["began"], pace["before"] = online["updates"], pace["error"] * (self.vertices == vertices)

    def _split(self, cells: NDArray[Any], mean: float) -> Work:
        """A cell's total weighs its error by how often the plant is there."""
        marked = np.flatnonzero((cells["total"] >= mean) & (cells["worst"] > 0))
        keys = cells["split"][marked].tolist()
        cells["worst"][marked] = 0.0
        yield PAUSE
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
