"""Transitions as the model keeps them: the layout of a row, and the ring that carries rows out of the tick.

A row is the mean of up to `stride` consecutive transitions. Their mean displacement is, to second order, the
displacement at their mean state and action. So every row samples the same one-decision map, while sensor
noise cancels within it, and no longer correlates with the state as it does in a single short step.
"""

from dataclasses import dataclass

from cqctl.jit import inlined
from cqctl.learning.arrays import Floats, Record
from cqctl.learning.grid.regular import difference
from cqctl.learning.problem import End, Problem

REACH = 0.04  # of an axis's range: how far a row, or a planned step of several decisions, may stretch

# The columns after the displacement, counted from a row's end. SERIAL is the row's number in the ring.
COST, SUCCESS, FAILURE, COUNT, SERIAL = range(-5, 0)


@dataclass(frozen=True)
class Layout:
    """A row: state, action, parameters, regime; displacement, g/ρ, success, failure; count, serial."""

    dims: int
    parameters: int  # the first one's column
    regime: int
    observed: int  # outputs that every sample teaches: the displacement, and a cost with no expression

    @classmethod
    def of(cls, problem: Problem) -> "Layout":
        dims = len(problem.axes)
        first = dims + len(problem.actions)
        return cls(dims, first, first + len(problem.parameters), dims + (problem.cost is None))

    @property
    def inputs(self) -> int:
        return self.regime + 1

    @property
    def outputs(self) -> int:
        return self.dims + 3

    @property
    def width(self) -> int:
        return self.inputs + self.outputs + 2


@inlined
def _publish(counters: Record) -> None:
    counters.window = 0
    counters.head += 1


@inlined
def _beyond_reach(grid: Record, row: Floats, state: Floats) -> bool:
    """A row's mean lies halfway along it."""
    for axis in range(grid.dims):
        if abs(difference(grid, axis, state[axis], row[axis])) > REACH / 2 * grid.span[axis]:
            return True
    return False


@inlined
def _astray(grid: Record, state: Floats, successor: Floats) -> bool:
    """A whole range outside the grid, or across it in one decision, is a glitch or a counter that wrapped."""
    for axis in range(grid.dims):
        span = grid.span[axis]
        middle = grid.low[axis] + span / 2
        start, end = (
            difference(grid, axis, state[axis], middle),
            difference(grid, axis, successor[axis], middle),
        )
        if max(abs(start), abs(end)) > 1.5 * span or abs(end - start) > span:
            return True
    return False


@inlined
def record(
    grid: Record,
    counters: Record,
    ring: Floats,
    stride: int,
    inputs: Floats,
    successor: Floats,
    stretch: float,
    cost: float,
    end: int,
) -> None:
    """Add a transition to the open row. `stretch` scales one that was cut short to a whole decision."""
    if _astray(grid, inputs, successor):
        return
    if counters.window > 0 and (
        end != End.NONE or _beyond_reach(grid, ring[counters.head % len(ring)], inputs)
    ):
        _publish(counters)
    if counters.head - counters.tail >= len(ring):
        counters.overflow += 1
        return
    row = ring[counters.head % len(ring)]
    if counters.window == 0:
        for column in range(len(row)):
            row[column] = inputs[column] if column < len(inputs) else 0.0
    counters.overflow = 0
    counters.window += 1
    share = 1 / counters.window
    for axis in range(grid.dims):
        moved, column = (
            stretch * difference(grid, axis, successor[axis], inputs[axis]),
            COST - grid.dims + axis,
        )
        row[axis] += share * difference(grid, axis, inputs[axis], row[axis])
        row[column] += share * (moved - row[column])
    for column in range(grid.dims, len(inputs)):
        row[column] += share * (inputs[column] - row[column])
    row[COST] += share * (cost - row[COST])
    row[SUCCESS], row[FAILURE] = end == End.SUCCESS, end == End.FAILURE
    row[COUNT], row[SERIAL] = counters.window, counters.head
    if counters.window >= stride or end != End.NONE:
        _publish(counters)
