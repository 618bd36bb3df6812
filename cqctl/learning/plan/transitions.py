"""From each vertex and action to its successor's simplex under the model, so that a backup is a gather.

Costs are kept as values, g/ρ. Each transition has two: the policy's, and the explorer's, which is hopeful.
"""

import math

import numpy as np
from numpy.typing import NDArray

from cqctl.jit import inlined, kernel
from cqctl.learning.arrays import Boxed, Floats, Record
from cqctl.learning.counters import HUGE, end_value, widen
from cqctl.learning.data.samples import REACH
from cqctl.learning.grid.diagonal import CURVATURE, best_mirror
from cqctl.learning.grid.regular import blend, locate, locate_mirrored, position
from cqctl.learning.model.tables import COST_DEVIATION, UNCERTAINTY
from cqctl.learning.objective import RATE, ending, has, overshoot_risk, value, wrap
from cqctl.learning.problem import End
from cqctl.learning.sizing import MAX_DIMS

STEP_CELLS = 2.5  # that a step may cross, however coarse the grid. At 1.5, a Furuta pendulum keeps falling.
MARGIN = 0.1  # of each range: what lies this far ahead of a limit is not worth exploring

# The columns of a transition after its weights: its two costs, and the vertex's own weight.
COST, EXPLORING, STAY = range(3)
PLAN = np.dtype(
    [
        ("rho", "f8"),
        ("decay", "f8"),  # ρ times the seconds a decision
        ("late", "f8"),  # the successor's share in an interval's cost
        ("stride", "f8"),  # most decisions a step
        ("failure_cost", "f8"),
        ("optimism", "f8"),
        ("learnt", "i8", 3),  # by End: whether its table is in use
        ("state", "f8", MAX_DIMS),
        ("step", "f8", MAX_DIMS),
        ("curvature", CURVATURE),
    ]
)


@inlined
def _cost(plan: Record, objective: Record, code: NDArray[np.int32], frame: Floats) -> float:
    return value(objective, code, frame, RATE) / float(plan.rho)


@inlined
def _act(frame: Floats, dims: int, action: Floats) -> None:
    for i in range(len(action)):
        frame[dims + i] = action[i]


@kernel
def tabulate_cost(
    grids: Boxed,
    plans: Boxed,
    all_counters: Boxed,
    objectives: Boxed,
    code: NDArray[np.int32],
    frame: Floats,
    actions: Floats,
    tables: NDArray[np.float32],
    start: int,
    stop: int,
) -> None:
    """Tabulate the cost's expression, and widen the range of values to hold it."""
    grid = grids[0]
    for vertex in range(start, stop):
        position(grid, vertex, frame)
        for action in range(len(actions)):
            _act(frame, grid.dims, actions[action])
            tables[grid.dims, vertex, action] = cost = _cost(plans[0], objectives[0], code, frame)
            if abs(cost) < HUGE:
                widen(all_counters[0], cost)


@inlined
def _stride(grid: Record, plan: Record, tables: NDArray[np.float32], vertex: int) -> float:
    """Decisions in this vertex's step. Each step smears the values by about a cell, so it crosses a few."""
    stride = float(plan.stride)
    if stride > 1:
        for axis in range(grid.dims):
            reach = max(STEP_CELLS / grid.density[axis], REACH * grid.span[axis])
            for action in range(tables.shape[2]):
                stride = min(stride, reach / (abs(tables[axis, vertex, action]) + 1e-300))
    return max(stride, 1.0)


@inlined
def _step(
    grid: Record, plan: Record, tables: NDArray[np.float32], vertex: int, action: int, stride: float
) -> None:
    """The displacement in each decision of the step, by the midpoint rule: as a sample averages it."""
    for axis in range(grid.dims):
        plan.step[axis] = tables[axis, vertex, action]
    if stride > 1:
        for axis in range(grid.dims):
            plan.step[axis] = plan.state[axis] + (stride - 1) / 2 * plan.step[axis]
        locate(grid, plan.step)
        for axis in range(grid.dims):
            plan.step[axis] = blend(grid, tables[axis], action)


@inlined
def _hazard(grid: Record, plan: Record, tables: NDArray[np.float32], action: int, end: int) -> float:
    """The chance of a learnt end at the located point. Regression blurs a rare event, so sharpen it again."""
    if not plan.learnt[end]:
        return 0.0
    return min(max((blend(grid, tables[grid.dims + end], action) - 0.1) / 0.5, 0.0), 1.0)


@inlined
def _within(counters: Record, cost: float) -> float:
    """A cost that cannot be evaluated is the dearest."""
    return float(max(cost, counters.low) if cost < counters.high else counters.high)


@inlined
def _limit_ahead(
    grid: Record, plan: Record, objective: Record, code: NDArray[np.int32], frame: Floats
) -> bool:
    for axis in range(grid.dims):
        frame[axis] += math.copysign(MARGIN * grid.span[axis], plan.step[axis])
    wrap(grid, frame)
    return ending(grid, objective, code, frame) == End.FAILURE


@kernel
def build(
    grids: Boxed,
    plans: Boxed,
    all_counters: Boxed,
    objectives: Boxed,
    code: NDArray[np.int32],
    frame: Floats,
    actions: Floats,
    tables: NDArray[np.float32],
    uncertainty_grids: Boxed,
    uncertainties: Floats,
    values: Floats,
    corners: NDArray[np.uint32],
    transitions: NDArray[np.float32],
    start: int,
    stop: int,
) -> None:
    grid, plan, counters, objective = grids[0], plans[0], all_counters[0], objectives[0]
    dims, failure = grid.dims, end_value(counters, End.FAILURE, plan.failure_cost)
    for vertex in range(start, stop):
        position(grid, vertex, plan.state)
        locate(uncertainty_grids[0], plan.state)
        uncertainty = blend(uncertainty_grids[0], uncertainties, UNCERTAINTY)
        # The policy must not go where a learnt cost is low only for want of samples.
        caution = blend(uncertainty_grids[0], uncertainties, COST_DEVIATION)
        stride = _stride(grid, plan, tables, vertex)
        mirror = best_mirror(grid, values[:, 0], vertex, plan.curvature)
        share_now = -math.expm1(-plan.decay * stride)  # 1 - γ
        known = has(objective, RATE)
        late = plan.late if known or counters.rates else (stride + 1) / (2 * stride)
        for action in range(len(actions)):
            _step(grid, plan, tables, vertex, action, stride)
            for axis in range(dims):
                frame[axis] = plan.state[axis] + stride * plan.step[axis]
            wrap(grid, frame)
            _act(frame, dims, actions[action])
            locate_mirrored(grid, frame, mirror)
            arrived = _cost(plan, objective, code, frame) if known else blend(grid, tables[dims], action)
            left = tables[dims, vertex, action]
            cost = (1 - late) * _within(counters, left) + late * _within(counters, arrived)
            end = ending(grid, objective, code, frame)
            fails = 1.0 if end == End.FAILURE else _hazard(grid, plan, tables, action, 2)
            if end == End.NONE:
                fails = max(fails, overshoot_risk(grid, objective, code, frame))
            succeeds = (1 - fails) * (1.0 if end == End.SUCCESS else _hazard(grid, plan, tables, action, 1))
            row = transitions[vertex, action]
            scale = _connect(
                grid, vertex, (1 - share_now) * (1 - fails - succeeds), corners[vertex, action], row
            )
            # The explorer takes an unknown place to be cheap, or dear where a limit is near.
            hoped = cost + plan.optimism * uncertainty * (counters.low - cost)
            tempting = cost - hoped > 0.01 * (counters.high - counters.low)
            if tempting and (fails > 0 or _limit_ahead(grid, plan, objective, code, frame)):
                hoped = cost + plan.optimism * uncertainty * (counters.high - cost)
            final = (1 - share_now) * (fails * failure + succeeds * counters.low)
            cost = min(cost + caution, counters.high)
            row[dims + 1 + COST] = scale * (share_now * cost + final)
            row[dims + 1 + EXPLORING] = scale * (share_now * hoped + final)


@inlined
def _connect(
    grid: Record, vertex: int, onward: float, corners: NDArray[np.uint32], row: NDArray[np.float32]
) -> float:
    """Store the located simplex, solved for the vertex's own share in it. Returns that solution's factor."""
    stay = 0.0
    for i in range(grid.dims + 1):
        stay += onward * grid.weight[i] if grid.corner[i] == vertex else 0.0
    scale = 1 / (1 - stay)
    for i in range(grid.dims + 1):
        corners[i] = grid.corner[i]
        row[i] = 0.0 if grid.corner[i] == vertex else scale * onward * grid.weight[i]
    row[grid.dims + 1 + STAY] = stay
    return scale
