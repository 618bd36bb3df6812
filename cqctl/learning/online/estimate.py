"""An error estimate for each cell, from the transitions that start in it.

A transition's residual is η = |r + γV(z) - Q(y, a)|. Once learning has settled, what is left of it is the
grid's doing, and the error of Q is at most sup η/(1 - γ) (Grüne). A cell is all simplices whose newest
vertex is the same.
"""

import numpy as np

from cqctl.jit import inlined
from cqctl.learning.arrays import Boxed
from cqctl.learning.grid.mesh import NONE, Mesh

CELL = np.dtype(
    [
        ("samples", "f8"),  # these three fade
        ("total", "f8"),  # of η/(1 - γ)
        ("worst", "f8"),  # of those in a simplex that can still be bisected
        ("split", "i8"),  # the key that bisects that simplex
    ]
)


@inlined
def note(mesh: Mesh, cells: Boxed, error: float) -> None:
    """Credit an error to the cell that was found last."""
    walk = mesh.walk[0]
    cell = cells[walk.cell]
    cell.samples += 1
    cell.total += error
    if error > cell.worst and walk.split != NONE:
        cell.worst, cell.split = error, walk.split
