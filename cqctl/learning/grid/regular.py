"""Kuhn simplices on a regular grid. `locate` is the one look-up that everything else goes through."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cqctl.jit import inlined, kernel
from cqctl.learning.arrays import Boxed, Floats, Record
from cqctl.learning.problem import Axis
from cqctl.learning.sizing import MAX_DIMS

GRID = np.dtype(
    [
        ("dims", "i8"),
        ("low", "f8", MAX_DIMS),
        ("span", "f8", MAX_DIMS),
        ("density", "f8", MAX_DIMS),  # cells a unit
        ("cells", "i8", MAX_DIMS),
        ("nodes", "i8", MAX_DIMS),  # as many as cells on a periodic axis, else one more
        ("stride", "i8", MAX_DIMS),
        # What `locate` found last: the simplex's vertices and the barycentric weights Λ.
        ("corner", "i8", MAX_DIMS + 1),
        ("weight", "f8", MAX_DIMS + 1),
    ]
)


def make_grid(axes: Sequence[Axis], nodes: Sequence[int]) -> Boxed:
    """Vertices are numbered in C order. A periodic axis has no node at `high`, which is `low` again."""
    boxed = np.zeros(1, GRID)
    grid = boxed[0]
    grid["dims"] = len(axes)
    for i, (axis, count) in enumerate(zip(axes, nodes, strict=True)):
        grid["low"][i] = axis.low
        grid["span"][i] = axis.high - axis.low
        grid["nodes"][i] = count
        grid["cells"][i] = count if axis.periodic else count - 1
        grid["density"][i] = grid["cells"][i] / grid["span"][i]
        grid["stride"][i] = math.prod(nodes[i + 1 :])
    return boxed


@inlined
def is_periodic(grid: Record, axis: int) -> bool:
    return bool(grid.cells[axis] == grid.nodes[axis])


@inlined
def locate(grid: Record, point: Floats) -> None:
    """Set `corner` and `weight`. A point outside is clamped or wrapped, and NaN reads as `low`."""
    locate_mirrored(grid, point, 0)


@inlined
def locate_mirrored(grid: Record, point: Floats, mirror: int) -> None:
    """The same, with the cell cut along another diagonal: the axes whose bits are set run backwards."""
    corner, weight, dims = grid.corner, grid.weight, grid.dims
    base = 0
    for axis in range(dims):
        cells = grid.cells[axis]
        x = (point[axis] - grid.low[axis]) * grid.density[axis]
        if is_periodic(grid, axis) and not 0 <= x < cells:
            x -= cells * np.floor(x / cells)
        x = min(x, cells) if x > 0 else 0.0
        cell = min(int(x), cells - 1)
        stride = grid.stride[axis]
        base += cell * stride
        fraction, step = x - cell, stride if cell + 1 < grid.nodes[axis] else -cell * stride
        if mirror >> axis & 1:
            base, fraction, step = base + step, 1 - fraction, -step
        # Insert this axis's fraction, and its step to the next node, in falling order of fractions.
        for i in range(1, axis + 1):
            ahead, other = fraction > weight[i], corner[i]
            weight[i], fraction = max(weight[i], fraction), min(weight[i], fraction)
            corner[i], step = (step if ahead else other), (other if ahead else step)
        weight[axis + 1], corner[axis + 1] = fraction, step
    corner[0], weight[0] = base, 1.0
    for i in range(dims):
        corner[i + 1] += corner[i]
        weight[i] -= weight[i + 1]


@inlined
def blend(grid: Record, table: NDArray[Any], column: int) -> float:
    """A column of a table with one row a vertex, interpolated at the located point."""
    total = 0.0
    for i in range(grid.dims + 1):
        total += grid.weight[i] * table[np.uint64(grid.corner[i]), np.uint64(column)]
    return total


@inlined
def position(grid: Record, vertex: int, point: Floats) -> None:
    for axis in range(grid.dims):
        point[axis] = grid.low[axis] + vertex // grid.stride[axis] % grid.nodes[axis] / grid.density[axis]


@inlined
def neighbours(grid: Record, vertex: int, axis: int) -> tuple[int, int]:
    """The offsets to the vertices before and after along an axis, or 0 where the grid ends."""
    stride, last = grid.stride[axis], grid.nodes[axis] - 1
    node, around = vertex // stride % (last + 1), last * stride if is_periodic(grid, axis) else 0
    return -stride if node > 0 else around, stride if node < last else -around


@inlined
def difference(grid: Record, axis: int, to: float, start: float) -> float:
    """The shorter way round on a periodic axis."""
    change = to - start
    if is_periodic(grid, axis):
        change -= grid.span[axis] * np.rint(change / grid.span[axis])
    return change


@kernel
def resample(
    source: Boxed, table: Floats, target: Boxed, out: Floats, point: Floats, start: int, stop: int
) -> None:
    """Interpolate a table at a range of the vertices of another grid."""
    for vertex in range(start, stop):
        position(target[0], vertex, point)
        locate(source[0], point)
        for column in range(out.shape[1]):
            out[vertex, column] = blend(source[0], table, column)
