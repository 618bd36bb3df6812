"""The cost and the episode ends as the planner sees them: the config's expressions, and learnt thresholds."""

import math

import numpy as np
from numpy.typing import NDArray

from cqctl.formulas.machine import Program, evaluate
from cqctl.jit import inlined, kernel
from cqctl.learning.arrays import Boxed, Floats, Record
from cqctl.learning.grid.regular import is_periodic
from cqctl.learning.problem import End, Problem
from cqctl.learning.sizing import MAX_DIMS

RATE = 0  # the cost's expression comes before those of End.SUCCESS and End.FAILURE
FARTHEST = 256.0  # overshoots: a limit farther out is no risk
OBJECTIVE = np.dtype(
    [
        ("start", "i8", 3),
        ("stop", "i8", 3),
        # By End: a state below or above these ends the episode.
        ("below", "f8", (3, MAX_DIMS)),
        ("above", "f8", (3, MAX_DIMS)),
    ]
)


def compile_objective(problem: Problem) -> tuple[Boxed, NDArray[np.int32], Floats]:
    """The record, the code, and a frame that starts with the state, the action and the parameters."""
    program = Program([*(axis.name for axis in problem.axes), *problem.actions, *problem.parameters])
    objective = np.zeros(1, OBJECTIVE)
    objective["below"], objective["above"] = -math.inf, math.inf
    for i, text in enumerate((problem.cost, problem.success, problem.failure)):
        if text is not None:
            objective["start"][0, i], objective["stop"][0, i] = program.add(text)
    return objective, program.code(), program.frame()


@inlined
def has(objective: Record, which: int) -> bool:
    return bool(objective.stop[which] > objective.start[which])


@inlined
def value(objective: Record, code: NDArray[np.int32], frame: Floats, which: int) -> float:
    return (
        evaluate(code, objective.start[which], objective.stop[which], frame) if has(objective, which) else 0.0
    )


@inlined
def wrap(grid: Record, state: Floats) -> None:
    """Expressions see a periodic axis within its range, as they do in the tick."""
    for axis in range(grid.dims):
        offset = state[axis] - grid.low[axis]
        if is_periodic(grid, axis) and not 0 <= offset < grid.span[axis]:
            state[axis] -= grid.span[axis] * np.floor(offset / grid.span[axis])


@inlined
def _past(objective: Record, end: int, dims: int, state: Floats) -> bool:
    past = False
    for axis in range(dims):
        past |= (state[axis] < objective.below[end, axis]) | (state[axis] > objective.above[end, axis])
    return past


@kernel
def ending(grid: Record, objective: Record, code: NDArray[np.int32], frame: Floats) -> int:
    """How arriving at the frame's state ends an episode. A limit that cannot be evaluated is crossed."""
    if value(objective, code, frame, 2) != 0:
        return End.FAILURE.value
    if abs(value(objective, code, frame, 1)) > 0 or _past(objective, 1, grid.dims, frame):
        return End.SUCCESS.value
    return End.FAILURE.value if _past(objective, 2, grid.dims, frame) else End.NONE.value


@kernel
def overshoot_risk(grid: Record, objective: Record, code: NDArray[np.int32], frame: Floats) -> float:
    """The share of the way from the grid's edge to a failure beyond it that the frame's state has gone.

    The grid clamps a successor, so without this its edge would be a wall to lean on.
    """
    risk = 0.0
    for axis in range(grid.dims):
        arrived = frame[axis]
        edge = min(max(arrived, grid.low[axis]), grid.low[axis] + grid.span[axis])
        factor = FARTHEST
        while arrived != edge and factor > 1:
            frame[axis] = edge + factor * (arrived - edge)
            if ending(grid, objective, code, frame) != End.FAILURE:
                break
            factor /= 2
            risk = max(risk, 0.7 / factor)
        frame[axis] = arrived
    return risk


@kernel
def explains(grids: Boxed, objectives: Boxed, code: NDArray[np.int32], frame: Floats, end: int) -> bool:
    """Whether the expression for this end holds at the frame's state."""
    wrap(grids[0], frame)
    return value(objectives[0], code, frame, end) != 0
