"""Pareigis's updates of Q from one transition."""

import numpy as np

from cqctl.jit import inlined
from cqctl.learning.arrays import Floats, Record
from cqctl.learning.grid.mesh import Mesh, heaviest
from cqctl.learning.grid.regular import blend

ONLINE = np.dtype(
    [
        ("is_kronecker", "i8"),
        ("hold", "i8"),
        ("rho", "f8"),
        ("decay", "f8"),  # ρh
        ("updates", "i8"),
        ("is_suspect", "i8"),  # the state has leapt, and not been near the grid since
        ("chosen", "i8"),  # by the last `step`; -1 if there is nothing to learn from
    ]
)


@inlined
def vertex_value(grid: Record, q: Floats) -> float:
    """Λᵀ min(q) at the located point: minimise at the vertices, then interpolate (18)."""
    total = 0.0
    for i in range(grid.dims + 1):
        row = q[grid.corner[i]]
        least = row[0]
        for action in range(1, len(row)):
            least = min(least, row[action])
        total += grid.weight[i] * least
    return total


@inlined
def kaczmarz(grid: Record, q: Floats, action: int, target: float, low: float, high: float) -> None:
    norm = 0.0
    for i in range(grid.dims + 1):
        norm += grid.weight[i] ** 2
    step = (target - blend(grid, q, action)) / norm
    for i in range(grid.dims + 1):
        # Kaczmarz is not a contraction (Lemma 4.2): unbounded, it diverges when steps are short.
        q[grid.corner[i], action] = min(max(q[grid.corner[i], action] + step * grid.weight[i], low), high)


@inlined
def kronecker(grid: Record, mesh: Mesh | None, q: Floats, action: int, target: float) -> None:
    """(23). The walk reaches the nearest vertex after every fraction over a half; a tie rounds down."""
    if mesh is not None:
        q[heaviest(grid), action] = target
        return
    nearest, fraction = grid.dims, grid.weight[grid.dims]
    while nearest > 0 and fraction <= 0.5:
        nearest -= 1
        fraction += grid.weight[nearest]
    q[grid.corner[nearest], action] = target
