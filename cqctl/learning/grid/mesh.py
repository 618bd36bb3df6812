"""A Kuhn grid whose simplices can be bisected one edge at a time (Maubach's rule), in any dimension.

The mesh is only a set of vertices. Each has a key: its coordinates on the finest lattice, packed into bits.
A look-up starts in the coarse grid's simplex, and steps into one half of it for as long as the midpoint of
its longest edge is a vertex. A vertex is added only after those that it depends on, so the function stays
continuous, and the same as before.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cqctl.jit import inlined, kernel
from cqctl.learning.arrays import Allocate, Arrays, Boxed, Floats, Integers, Record
from cqctl.learning.grid.regular import blend, is_periodic, locate, make_grid
from cqctl.learning.problem import Axis
from cqctl.learning.sizing import MAX_DIMS, Extent

COUNT, LEVELS, BASE = range(3)  # the entries of `Mesh.header`; the coarse grid's nodes start at BASE
NONE = -1  # no vertex, or no key

WALK = np.dtype(
    [
        ("shift", "i8", MAX_DIMS + 1),  # of each axis's bits in a key
        ("last", "i8", MAX_DIMS),  # the coordinate of each axis's high end
        ("point", "f8", MAX_DIMS),
        # What `find` found last.
        ("key", "i8", MAX_DIMS + 1),
        ("cell", "i8"),  # the simplex's newest vertex, which names the cell that it belongs to
        ("depth", "i8"),  # bisections, each of which halves the volume
        ("split", "i8"),  # the key that would bisect it
    ]
)


class Mesh(NamedTuple):
    header: Integers
    keys: Integers  # by vertex; the coarse grid's come first, in its order
    slots: NDArray[np.int32]  # a hash table, at most half full, of vertex + 1
    walk: Boxed  # scratch, so not shared between processes


def mesh_arrays(extent: Extent, actions: int, allocate: Allocate) -> dict[str, NDArray[Any]]:
    arrays = {
        "q": allocate((extent.capacity, actions), np.float64),
        "mesh": allocate((BASE + len(extent.base),), np.int64),
        "keys": allocate((extent.capacity,), np.int64),
        "slots": allocate((2 << (extent.capacity - 1).bit_length(),), np.int32),
    }
    arrays["mesh"][LEVELS:] = extent.levels, *extent.base
    return arrays


def open_mesh(axes: Sequence[Axis], arrays: Arrays) -> tuple[Boxed, Mesh]:
    """The coarse grid, and the mesh that lives in `arrays`. An empty one gets the coarse grid's vertices."""
    header, dims = arrays["mesh"], len(axes)
    nodes = header[BASE:].tolist()
    grid, walk = make_grid(axes, nodes), np.zeros(1, WALK)
    walk["last"] = grid["cells"] << header[LEVELS]
    walk["shift"][0, 1:] = np.cumsum([int(last).bit_length() for last in walk["last"][0]])
    mesh = Mesh(header, arrays["keys"], arrays["slots"], walk)
    if header[COUNT] == 0:
        lattice = np.indices(nodes).reshape(dims, math.prod(nodes)).T << header[LEVELS]
        enrol(mesh, (lattice << walk["shift"][0, :dims]).sum(axis=1))
    return grid, mesh


def coordinates(mesh: Mesh, keys: Integers) -> Integers:
    shift = mesh.walk["shift"][0, : len(mesh.header) - BASE + 1]
    return np.asarray(keys[:, None] >> shift[:-1] & (1 << np.diff(shift)) - 1)


def positions(grid: Boxed, mesh: Mesh, keys: Integers) -> Floats:
    dims = int(grid["dims"][0])
    shares = coordinates(mesh, keys) / mesh.walk["last"][0, :dims]
    return np.asarray(grid["low"][0, :dims] + grid["span"][0, :dims] * shares)


@inlined
def _coordinate(walk: Record, key: int, axis: int) -> int:
    return int((key & (1 << walk.shift[axis + 1]) - 1) >> walk.shift[axis])


@inlined
def _wrapped(grid: Record, walk: Record, key: int) -> int:
    for axis in range(grid.dims):
        if is_periodic(grid, axis) and _coordinate(walk, key, axis) == walk.last[axis]:
            key -= walk.last[axis] << walk.shift[axis]
    return key


@inlined
def _slot(mesh: Mesh, key: int) -> int:
    """The key's slot, or the free one where it would go."""
    mask = len(mesh.slots) - 1
    slot = int(np.uint64(key) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(33)) & mask
    while mesh.slots[slot] != 0 and mesh.keys[mesh.slots[slot] - 1] != key:
        slot = slot + 1 & mask
    return slot


@inlined
def _vertex(mesh: Mesh, key: int) -> int:
    return int(mesh.slots[_slot(mesh, key)]) - 1


@inlined
def _append(mesh: Mesh, key: int) -> None:
    vertex = mesh.header[COUNT]
    mesh.keys[vertex] = key
    mesh.slots[_slot(mesh, key)] = vertex + 1  # last, since another process may be reading
    mesh.header[COUNT] += 1


@kernel
def enrol(mesh: Mesh, keys: Integers) -> None:
    """Add vertices that lack nothing they depend on."""
    for i in range(len(keys)):
        _append(mesh, keys[i])


@kernel
def _descend(grid: Record, mesh: Mesh) -> None:
    """At most dims x levels steps."""
    walk, corner, weight, dims = mesh.walk[0], grid.corner, grid.weight, grid.dims
    key = walk.key
    for i in range(dims + 1):
        key[i] = mesh.keys[corner[i]]
        for axis in range(dims):
            if is_periodic(grid, axis) and _coordinate(walk, key[i], axis) < _coordinate(walk, key[0], axis):
                key[i] += walk.last[axis] << walk.shift[axis]
    walk.cell, walk.depth, walk.split, end = corner[0], 0, NONE, dims
    while walk.depth < dims * mesh.header[LEVELS]:
        middle = key[0] + key[end] >> 1
        vertex = _vertex(mesh, _wrapped(grid, walk, middle))
        if vertex == NONE:
            walk.split = _wrapped(grid, walk, middle)
            return
        least = min(weight[0], weight[end])
        weight[0] -= least
        if weight[end] > least:
            weight[end] -= least
            for i in range(end):
                key[i], corner[i], weight[i] = key[i + 1], corner[i + 1], weight[i + 1]
        key[end], corner[end], weight[end] = middle, vertex, 2 * least
        walk.cell, walk.depth, end = vertex, walk.depth + 1, end - 1 if end > 1 else dims


@inlined
def find(grid: Record, mesh: Mesh | None, point: Floats) -> None:
    """`locate`, on a grid that may be refined. Where `mesh` is None, nothing more is compiled."""
    locate(grid, point)
    if mesh is not None:
        _descend(grid, mesh)


@inlined
def heaviest(grid: Record) -> int:
    """The located simplex's vertex of greatest weight, which stands for the nearest on a mesh."""
    best = 0
    for i in range(1, grid.dims + 1):
        best = i if grid.weight[i] > grid.weight[best] else best
    return int(grid.corner[best])


@inlined
def _moved(grid: Record, walk: Record, key: int, axis: int, by: int) -> int:
    """The key so far along an axis. Past the grid's end, it stays."""
    start = _coordinate(walk, key, axis)
    to = (start + by) % walk.last[axis] if is_periodic(grid, axis) else start + by
    return int(key + (to - start << walk.shift[axis])) if 0 <= to <= walk.last[axis] else key


@kernel
def _missing_parent(grid: Record, mesh: Mesh, key: int) -> int:
    """A vertex is the centre of a cube, or of one of its faces or edges.

    A face's centre needs those of the faces of one more dimension around it. A cube's centre needs the
    midpoints of those edges of the cube of twice its size that it touches.
    """
    walk, bits, odd = mesh.walk[0], 0, 0
    for axis in range(grid.dims):
        bits |= _coordinate(walk, key, axis)
    reach, outer = bits & -bits, key
    for axis in range(grid.dims):
        at = _coordinate(walk, key, axis)
        odd += at & reach != 0
        outer = _moved(grid, walk, outer, axis, reach if at & 2 * reach else -reach)
    for axis in range(grid.dims):
        at = _coordinate(walk, key, axis)
        for side in (-1, 1):
            parent = key
            if not at & reach:
                parent = _moved(grid, walk, key, axis, side * reach)
            elif odd == grid.dims and 2 * reach < 1 << mesh.header[LEVELS]:
                parent = _moved(grid, walk, outer, axis, -2 * reach if at & 2 * reach else 2 * reach)
            if parent != key and _vertex(mesh, parent) == NONE:
                return parent
    return NONE


@kernel
def grow(grids: Boxed, mesh: Mesh, q: Floats, key: int) -> bool:
    """Add one vertex: `key`, or one that it depends on. False if it is there already, or there is no room.

    The grid is left located at the new vertex, in the simplex that was bisected.
    """
    grid, walk, vertex = grids[0], mesh.walk[0], mesh.header[COUNT]
    if vertex == len(mesh.keys) or _vertex(mesh, key) != NONE:
        return False
    parent = _missing_parent(grid, mesh, key)
    while parent != NONE:
        key, parent = parent, _missing_parent(grid, mesh, parent)
    for axis in range(grid.dims):
        walk.point[axis] = grid.low[axis] + grid.span[axis] * _coordinate(walk, key, axis) / walk.last[axis]
    find(grid, mesh, walk.point)
    for action in range(q.shape[1]):
        q[vertex, action] = blend(grid, q, action)
    _append(mesh, key)
    return True
