"""A grid, regular or refined, for work on whole arrays away from the tick."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cqctl.jit import kernel
from cqctl.learning.arrays import Arrays, Boxed, Floats, Integers
from cqctl.learning.grid.mesh import COUNT, NONE, Mesh, find, grow, open_mesh, positions
from cqctl.learning.grid.regular import make_grid
from cqctl.learning.problem import Axis

PROBES = 4  # around each vertex, for each of its 2^d orthants
MARKED = 0.12  # the share of the cells that one round bisects


@kernel
def _simplices(
    grids: Boxed, mesh: Mesh | None, points: Floats, corners: NDArray[np.uint32], weights: Floats
) -> None:
    grid = grids[0]
    for row in range(len(points)):
        find(grid, mesh, points[row])
        for i in range(grid.dims + 1):
            corners[row, i], weights[row, i] = grid.corner[i], grid.weight[i]


@kernel
def _cells(grids: Boxed, mesh: Mesh, points: Floats, out: Integers) -> None:
    walk = mesh.walk[0]
    for row in range(len(points)):
        find(grids[0], mesh, points[row])
        out[0, row], out[1, row], out[2, row] = walk.cell, walk.split, walk.depth


class Basis(NamedTuple):
    grid: Boxed
    mesh: Mesh | None = None

    @classmethod
    def of(cls, axes: Sequence[Axis], arrays: Arrays) -> "Basis":
        """The grid of a learner's arrays, in place."""
        return (
            cls(*open_mesh(axes, arrays))
            if "mesh" in arrays
            else cls(make_grid(axes, arrays["q"].shape[:-1]))
        )

    @property
    def dims(self) -> int:
        return int(self.grid["dims"][0])

    @property
    def size(self) -> int:
        return int(self.mesh.header[COUNT] if self.mesh else self.grid["nodes"][0, : self.dims].prod())

    def vertices(self) -> Floats:
        if self.mesh:
            return positions(self.grid, self.mesh, self.mesh.keys[: self.size])
        low, density, nodes = (self.grid[name][0, : self.dims] for name in ("low", "density", "nodes"))
        return np.ascontiguousarray(low + np.indices(nodes.tolist()).reshape(self.dims, -1).T / density)

    def simplices(self, points: Floats) -> tuple[NDArray[np.uint32], Floats]:
        """The vertices around each point and their weights, along a last axis of length dims + 1."""
        rows = np.ascontiguousarray(points).reshape(-1, self.dims)
        corners = np.empty((len(rows), self.dims + 1), np.uint32)
        weights = np.empty(corners.shape)
        _simplices(self.grid, self.mesh, rows, corners, weights)
        shape = (*points.shape[:-1], self.dims + 1)
        return corners.reshape(shape), weights.reshape(shape)

    def interpolate(self, table: Floats, points: Floats) -> Floats:
        """`table` has a row, or a number, for each vertex; `points` a row for each point."""
        corners, weights = self.simplices(points)
        return np.asarray(sum((table[corners[:, i]].T * weights[:, i]).T for i in range(self.dims + 1)))

    def cells(self, points: Floats) -> Integers:
        """Three rows: each point's cell, the key that would bisect its simplex, and that simplex's depth."""
        assert self.mesh
        found = np.empty((3, len(points)), np.int64)
        _cells(self.grid, self.mesh, np.ascontiguousarray(points), found)
        return found

    def add(self, keys: Iterable[int], q: Floats, limit: int) -> None:
        assert self.mesh
        for key in keys:
            while self.mesh.header[COUNT] < limit and grow(self.grid, self.mesh, q, key):
                pass

    def bisect(self, q: Floats, error: Callable[[Floats], Floats], limit: int) -> bool:
        """Bisect the simplices whose midpoints have the most error x volume. False if none was."""
        assert self.mesh
        size, dims = self.size, self.dims
        reach = 0.1 * self.grid["span"][0, :dims] / self.mesh.walk["last"][0, :dims]
        offsets = np.random.default_rng(size).uniform(-reach, reach, (PROBES << min(dims, 3), dims))
        vertices = self.vertices()
        _, splits, depths = np.hstack([self.cells(vertices + offset) for offset in offsets])
        keys, first = np.unique(splits, return_index=True)
        keys, depths = keys[keys != NONE], depths[first][keys != NONE]
        if len(keys):
            scores = error(positions(self.grid, self.mesh, keys)) * 0.5**depths
            worst = np.argsort(-scores, kind="stable")[: max(1, int(MARKED * len(keys)))]
            self.add(keys[worst[scores[worst] > 0]].tolist(), q, limit)
        return self.size > size
