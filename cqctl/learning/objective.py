"""The cost and the episode ends as the planner sees them: the config's expressions, and learnt thresholds."""

import math
from typing import NamedTuple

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
TERMS = np.dtype(
    [
        ("rho", "f8"),
        ("start", "i8", 3),
        ("stop", "i8", 3),
        # By End: a state below or above these ends the episode.
        ("below", "f8", (3, MAX_DIMS)),
        ("above", "f8", (3, MAX_DIMS)),
    ]
)


class Objective(NamedTuple):
    terms: Boxed
    code: NDArray[np.int32]
    frame: Floats  # starts with the state, the action and the parameters at which it is evaluated

    @classmethod
    def of(cls, problem: Problem) -> "Objective":
        program = Program([*(axis.name for axis in problem.axes), *problem.actions, *problem.parameters])
        terms = np.zeros(1, TERMS)
        terms["rho"], terms["below"], terms["above"] = problem.rho, -math.inf, math.inf
        for i, text in enumerate((problem.cost, problem.success, problem.failure)):
            if text is not None:
                terms["start"][0, i], terms["stop"][0, i] = program.add(text)
        return cls(terms, program.code(), program.frame())


@inlined
def has(objective: Objective, which: int) -> bool:
    return bool(objective.terms[0].stop[which] > objective.terms[0].start[which])


@inlined
def value(objective: Objective, which: int) -> float:
    start, stop = objective.terms[0].start[which], objective.terms[0].stop[which]
    return evaluate(objective.code, start, stop, objective.frame) if stop > start else 0.0


@inlined
def cost(objective: Objective) -> float:
    """g/ρ: what it would cost to stay for ever."""
    return value(objective, RATE) / float(objective.terms[0].rho)


@inlined
def wrap(grid: Record, state: Floats) -> None:
    """Expressions see a periodic axis within its range, as they do in the tick."""
    for axis in range(grid.dims):
        offset = state[axis] - grid.low[axis]
        if is_periodic(grid, axis) and not 0 <= offset < grid.span[axis]:
            state[axis] -= grid.span[axis] * np.floor(offset / grid.span[axis])


@inlined
def _past(grid: Record, objective: Objective, end: int) -> bool:
    terms, state, past = objective.terms[0], objective.frame, False
    for axis in range(grid.dims):
        past |= (state[axis] < terms.below[end, axis]) | (state[axis] > terms.above[end, axis])
    return past


@kernel
def ending(grid: Record, objective: Objective) -> int:
    """How arriving at the frame's state ends an episode. A limit that cannot be evaluated is crossed."""
    if value(objective, End.FAILURE.value) != 0:
        return End.FAILURE.value
    if abs(value(objective, End.SUCCESS.value)) > 0 or _past(grid, objective, End.SUCCESS.value):
        return End.SUCCESS.value
    return End.FAILURE.value if _past(grid, objective, End.FAILURE.value) else End.NONE.value


@kernel
def overshoot_risk(grid: Record, objective: Objective) -> float:
    """The share of the way from the grid's edge to a failure beyond it that the frame's state has gone.

    The grid clamps a successor, so without this its edge would be a wall to lean on.
    """
    frame, risk = objective.frame, 0.0
    for axis in range(grid.dims):
        arrived = frame[axis]
        edge = min(max(arrived, grid.low[axis]), grid.low[axis] + grid.span[axis])
        factor = FARTHEST
        while arrived != edge and factor > 1:
            frame[axis] = edge + factor * (arrived - edge)
            if ending(grid, objective) != End.FAILURE:
                break
            factor /= 2
            risk = max(risk, 0.7 / factor)
        frame[axis] = arrived
    return risk


@kernel
def explains(grids: Boxed, objective: Objective, end: int) -> bool:
    """Whether the expression for this end holds at the frame's state."""
    wrap(grids[0], objective.frame)
    return value(objective, end) != 0
