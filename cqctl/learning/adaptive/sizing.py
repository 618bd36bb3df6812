"""Where a refining grid starts, how fine it may get, and what that costs. Loads without Numba."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from cqctl.learning.problem import Axis, Method

COARSEST = 4  # cells along the shortest axis at the start, or up to twice that
DEEPER = 2  # halvings by which local refinement may pass the config's nodes


class Extent(NamedTuple):
    base: tuple[int, ...]  # nodes of the first grid
    levels: int  # halvings of its edges, at most
    capacity: int  # vertices, at most


def extent(axes: Sequence[Axis], nodes: Sequence[int], method: Method) -> Extent:
    """Uniform refinement ends on `nodes`, rounded up to what halving gives, or on the last grid that fits."""
    cells = [count - (not axis.periodic) for axis, count in zip(axes, nodes, strict=True)]
    levels = max(1, (min(cells) // COARSEST).bit_length() - 1)
    base = tuple(max(2, -(-n >> levels) + (not axis.periodic)) for axis, n in zip(axes, cells, strict=True))
    if method.refine == "local":
        return Extent(base, levels + DEEPER, max(method.max_vertices or math.prod(nodes), math.prod(base)))
    while levels and math.prod(halved(axes, base, levels)) > (method.max_vertices or math.inf):
        levels -= 1
    return Extent(base, levels, math.prod(halved(axes, base, levels)))


def halved(axes: Sequence[Axis], nodes: Sequence[int], times: int) -> tuple[int, ...]:
    """The nodes of a regular grid whose edges have been halved so many times."""
    ends = [not axis.periodic for axis in axes]
    return tuple(((count - end) << times) + end for count, end in zip(nodes, ends, strict=True))


def memory(axes: Sequence[Axis], nodes: Sequence[int], actions: int, method: Method) -> int:
    """Bytes beyond those of a regular Q table."""
    regular = math.prod(nodes)
    vertices = regular if method.refine == "off" else extent(axes, nodes, method).capacity
    total = 8 * actions * (vertices - regular) + 56 * vertices * (method.refine != "off")
    if method.update == "ifapp":
        total += 8 * actions * (3 * vertices + regular * method.shrink_influence)
    return total
