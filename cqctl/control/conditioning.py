"""The compiled pass that turns a sample's fields into signals, costs and conditions."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cqctl.formulas.machine import evaluate
from cqctl.jit import inlined, kernel

ROW = np.dtype(
    [
        *[(name, "i8") for name in ("start", "stop", "slot", "unwrapped_slot")],
        ("required", "i8"),  # a value that is not finite makes the sample bad
        ("order", "i8"),  # for a derivative, how many samples must come before it has a value; otherwise 0
        *[(name, "f8") for name in ("scale", "offset", "valid_low", "valid_high", "grid_low", "grid_high")],
        ("modulus", "f8"),  # of the raw value; 0 for none
        ("wrap_low", "f8"),
        ("period", "f8"),  # 0 for none
        ("tau", "f8"),  # s, of a derivative's filter
        # The raw value and the count or rate at the last good sample, and at this one.
        *[(name, "f8") for name in ("last", "carry", "new_last", "new_carry")],
    ]
)
INSIDE, OUTSIDE = -1, -2  # of the grid; anything else is the first bad row


@kernel
def condition(
    rows: NDArray[Any],
    code: NDArray[np.int32],
    frame: NDArray[np.float64],
    dt: float,
    age: int,
    counting: bool,
) -> int:
    """Fill the frame. `age` counts the good samples that this one follows on from.

    With dt = 0 derivatives keep their values. With dt < 0, or a bad row, nothing is remembered.
    """
    verdict = INSIDE
    for index in range(len(rows)):
        row = rows[index]
        row.new_last = evaluate(code, row.start, row.stop, frame)
        row.new_carry = _rate(row, dt, age) if row.order else _count(row, counting)
        value = row.new_carry * row.scale + row.offset
        frame[row.unwrapped_slot] = value
        if row.period and not row.wrap_low <= value < row.wrap_low + row.period:
            value = row.wrap_low + (value - row.wrap_low) % row.period
        if row.required and not (math.isfinite(value) and row.valid_low <= value <= row.valid_high):
            verdict = verdict if verdict >= 0 else index
            row.new_carry = value  # for the message
            value = frame[row.unwrapped_slot] = math.nan  # so that a glitch decides no limit
        elif verdict == INSIDE and (value < row.grid_low or value > row.grid_high):
            verdict = OUTSIDE
        frame[row.slot] = value
    if verdict < 0 and dt >= 0:
        for index in range(len(rows)):
            row = rows[index]
            row.last, row.carry = row.new_last, row.new_carry
    return verdict


@inlined
def _change(row: Any) -> float:
    """Since the last good sample, the short way round."""
    change: float = row.new_last - row.last
    return change - row.modulus * float(np.rint(change / row.modulus)) if row.modulus else change


@inlined
def _count(row: Any, counting: bool) -> float:
    return float(row.carry + _change(row) if row.modulus and counting else row.new_last)


@inlined
def _rate(row: Any, dt: float, age: int) -> float:
    if age < row.order:
        return 0.0
    if dt <= 0:
        return float(row.carry)
    gain = 1.0 if age == row.order else dt / (row.tau + dt)  # the first difference starts the filter
    return float(row.carry + gain * (_change(row) / dt - row.carry))
