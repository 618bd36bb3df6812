"""Makes a wanted action from listed values, by switching between the two that it lies between.

The debt is the sum of what was wanted less what was applied. A switch comes when it reaches the bound at
which the shorter of the two spells lasts `period`, so it swings evenly about zero and leaves no offset.
"""

import numpy as np

from cqctl.jit import inlined, kernel
from cqctl.learning.arrays import Floats, Record
from cqctl.learning.model.response import bend

MODULATOR = np.dtype(
    [
        ("count", "i8"),  # of the listed values; 0 for a range
        ("dwell", "f8"),  # ticks
        ("level", "f8"),  # the value that was last asked for,
        ("held", "f8"),  # and for how many ticks
        ("debt", "f8"),  # steps of v
    ]
)


@inlined
def neighbours(levels: Floats, wanted: float) -> tuple[float, float]:
    """`levels` rise. Both are the same at an end."""
    lower = upper = levels[0]
    for level in levels:
        lower, upper = (level, level) if level <= wanted else (lower, level)
        if level > wanted:
            break
    return (lower, upper) if wanted > levels[0] else (lower, lower)


@kernel
def modulate(modulator: Record, levels: Floats, curve: Record, period: float, wanted: float) -> float:
    lower, upper = neighbours(levels[: modulator.count], wanted)
    if modulator.held < modulator.dwell:
        return float(modulator.level)
    v = bend(curve, wanted)
    rise, fall = v - bend(curve, lower), bend(curve, upper) - v  # of the debt in a step under each
    bound = period * max(rise, fall) / 2
    if modulator.level == lower:
        return upper if modulator.debt + rise / 2 > bound else lower
    if modulator.level == upper:
        return lower if modulator.debt - fall / 2 < -bound else upper
    return upper if modulator.debt + period * (rise - fall) / 2 > 0 else lower


@kernel
def settle_debt(modulator: Record, most: float, shortfall: float) -> float:
    """Add a step's shortfall, but forgive what passes `most`. Returns its ripple: the debt's fall."""
    before = modulator.debt
    modulator.debt = min(max(before + shortfall, -most), most)
    return float(before - modulator.debt)
