"""The compiled pass that turns a sample's fields into signals, costs and conditions."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cqctl.formulas.machine import evaluate
from cqctl.jit import inlined, kernel

ROW = np.dtype(
    [
        *[(name, "i8") for name in ("start", "stop", "slot", "unwrapped_slot", "steady_slot")],
        ("required", "i8"),  # a value that is not finite makes the sample bad
        ("order", "i8"),  # for a derivative, how many samples must come before it has a value; otherwise 0
        *[(name, "f8") for name in ("scale", "offset", "valid_low", "valid_high", "grid_low", "grid_high")],
        ("modulus", "f8"),  # of the raw value; 0 for none
        ("wrap_low", "f8"),
        ("period", "f8"),  # 0 for none
        ("tau", "f8"),  # s, of a derivative's filter
        # As in `config.plausible.Bounds`.
        *[(name, "f8") for name in ("middle", "reach", "first_reach", "largest", "max_step", "leap")],
        ("state_bit", "i8"),  # 0 unless it is a state
        ("kin", "i8"),  # the bits of the states that it shares a source with
        ("doubt", "i8"),  # why this reading is not believed
        ("believed", "f8"),  # the value at the last good sample
        ("refused", "f8"),  # the last reading, if that was not believed; otherwise NaN
        # The raw value and the count or rate at the last good sample, and at this one.
        *[(name, "f8") for name in ("last", "carry", "new_last", "new_carry")],
    ]
)
INSIDE, OUTSIDE = -1, -2  # of the grid; anything else is the first bad row
NO_DOUBT, WILD, SPIKE = range(3)


@kernel
def condition(
    rows: NDArray[Any],
    code: NDArray[np.int32],
    frame: NDArray[np.float64],
    parameters: NDArray[np.float64],
    earlier: NDArray[np.float64],
    dt: float,
    age: int,
    counting: bool,
) -> int:
    """Fill the frame. `age` counts the good samples that this one follows on from.

    `parameters` is a view of the frame, and `earlier` has their values at the last good sample.
    With dt = 0 derivatives keep their values. With dt < 0, or a bad row, nothing is remembered.
    """
    verdict, jumped = INSIDE, False
    for index in range(len(parameters)):
        jumped |= parameters[index] != earlier[index]
    if jumped:
        _swap(parameters, earlier)
        _steady_pass(rows, code, frame, dt, age, counting)
        _swap(parameters, earlier)
    for index in range(len(rows)):
        row = rows[index]
        row.new_last = evaluate(code, row.start, row.stop, frame)
        if not (jumped and row.order and math.isfinite(row.new_last)):
            row.new_carry = _rate(row, dt, age) if row.order else _count(row, counting)
        steady = frame[row.steady_slot]
        value = _scaled(row, frame)
        if not jumped:
            frame[row.steady_slot] = value
        is_valid = math.isfinite(value) and row.valid_low <= value <= row.valid_high
        row.doubt = WILD if is_valid and abs(frame[row.unwrapped_slot]) > row.largest else NO_DOUBT
        if is_valid and not row.doubt:
            row.doubt = _doubt(row, steady if jumped and age else value, age)
            row.refused = value if row.doubt else math.nan
        if row.doubt == WILD:
            for other in range(index):
                if rows[other].kin & row.state_bit:
                    frame[rows[other].slot] = frame[rows[other].unwrapped_slot] = math.nan
        if row.doubt or (row.required and not is_valid):
            verdict = verdict if verdict >= 0 else index
            row.new_carry = value  # for the message
            value = frame[row.unwrapped_slot] = math.nan  # so that a glitch decides no limit
        elif verdict == INSIDE and (value < row.grid_low or value > row.grid_high):
            verdict = OUTSIDE
        frame[row.slot] = value
    if verdict < 0 and dt >= 0:
        for index in range(len(rows)):
            row = rows[index]
            row.last, row.carry, row.believed = row.new_last, row.new_carry, frame[row.slot]
        for index in range(len(parameters)):
            earlier[index] = parameters[index]
    return verdict


@inlined
def _doubt(row: Any, value: float, age: int) -> int:
    """Whether the plant can have got to this value from the last good one."""
    # An error code stays one for as long as it lasts, even once the last good sample is long past.
    reach = row.reach if age or value == row.refused else row.first_reach
    if abs(value - row.middle) > max(reach, row.leap * abs(row.believed - row.middle)):
        return WILD
    step = value - row.believed
    if row.period:
        step -= row.period * np.rint(step / row.period)
    return SPIKE if age and abs(step) > row.max_step and math.isnan(row.refused) else NO_DOUBT


@inlined
def _steady_pass(
    rows: NDArray[Any],
    code: NDArray[np.int32],
    frame: NDArray[np.float64],
    dt: float,
    age: int,
    counting: bool,
) -> None:
    """The sample as if no parameter had changed. Rates come from this: they show the plant's motion alone."""
    for index in range(len(rows)):
        row = rows[index]
        row.new_last = evaluate(code, row.start, row.stop, frame)
        if row.order:  # it holds where the earlier parameters make no sense of this sample
            row.new_carry = _rate(row, dt if math.isfinite(row.new_last) else 0.0, age)
        else:
            row.new_carry = _count(row, counting)
        frame[row.slot] = frame[row.steady_slot] = _scaled(row, frame)


@inlined
def _swap(a: NDArray[np.float64], b: NDArray[np.float64]) -> None:
    for index in range(len(a)):
        a[index], b[index] = b[index], a[index]


@inlined
def _scaled(row: Any, frame: NDArray[np.float64]) -> float:
    """Store the scaled value, and return it wrapped."""
    value: float = row.new_carry * row.scale + row.offset
    frame[row.unwrapped_slot] = value
    if row.period and not row.wrap_low <= value < row.wrap_low + row.period:
        value = row.wrap_low + (value - row.wrap_low) % row.period
    return value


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
