"""A path's backward pass, as in iterative LQR: the shift of each action, and its feedback gain.

Costs may have kinks and V is linear in pieces, so their slopes and bends are differences over some width.
Only the bend along each axis is taken, and as positive, so that every step has a least cost.
"""

import numpy as np

from cqctl.jit import inlined, kernel
from cqctl.learning.algebra import assign, copy, multiply, solve
from cqctl.learning.arrays import Boxed, Floats, Record
from cqctl.learning.grid.regular import difference
from cqctl.learning.model.dynamics import linearise
from cqctl.learning.plan.goal import WIDTH as COST_WIDTH
from cqctl.learning.plan.scene import Scene, ask_q
from cqctl.learning.problem import End
from cqctl.learning.scope import MAX_ACTIONS
from cqctl.learning.sizing import MAX_DIMS
from cqctl.learning.trajectory.forward import stage_cost, value_of_law
from cqctl.learning.trajectory.path import BEST, WIDTH

SWEEPS = 6  # over several actions, to find their least cost within the ranges

RICCATI = np.dtype(
    [
        ("damping", "f8"),  # in ranges of the cost: what a shift by half an action's range is charged
        ("half", "f8", WIDTH),  # of each range
        ("at", "f8", WIDTH),
        ("slope", "f8", MAX_DIMS),  # of the cost to go
        ("bend", "f8", (MAX_DIMS, MAX_DIMS)),
        ("rates", "f8", (MAX_DIMS, WIDTH)),  # the derivatives of a decision's displacement
        ("jacobian", "f8", (MAX_DIMS, WIDTH)),  # [A B] of a step
        ("gradient", "f8", WIDTH),  # of Q in the state and the action
        ("hessian", "f8", (WIDTH, WIDTH)),
        ("column", "f8", MAX_DIMS),
        ("is_free", "i8", MAX_ACTIONS),  # not at the end of its range
        ("system", "f8", (MAX_ACTIONS, MAX_ACTIONS)),
    ]
)


@inlined
def _begin(scene: Scene, work: Record, path: Record) -> None:
    """The cost to go from the last state. After an end it is flat."""
    grid, law, at = scene.grids[0], scene.laws[0], work.at
    copy(at, path.place[path.steps])
    value = ask_q(scene, at, None)
    for i in range(grid.dims):
        work.slope[i] = 0.0
        assign(work.bend[i], 0.0)
        if path.end != End.NONE:
            continue
        if value_of_law(scene, at) < value:
            for j in range(grid.dims):
                work.bend[i, j] = 2 * law.value[i, j]
                work.slope[i] += work.bend[i, j] * difference(grid, j, at[j], law.goal[j])
            continue
        middle, width = at[i], 0.5 / grid.density[i]
        at[i] = middle + width
        above = ask_q(scene, at, None)
        at[i] = middle - width
        below, at[i] = ask_q(scene, at, None), middle
        work.slope[i], work.bend[i, i] = _differences(below, value, above, width)


@inlined
def _differences(below: float, middle: float, above: float, width: float) -> tuple[float, float]:
    return (above - below) / (2 * width), abs(above + below - 2 * middle) / width**2


@inlined
def _add_cost(scene: Scene, work: Record, now: float) -> None:
    """That of arriving at `work.at`: its state's part joins the cost to go, and its action's begins Q."""
    dims, at, span = scene.dynamics.dims, work.at[: scene.dynamics.width], scene.spans[0]
    cost = stage_cost(scene, at, now)
    for i in range(len(at)):
        middle, width = at[i], COST_WIDTH * work.half[i]
        at[i] = middle + width
        above = stage_cost(scene, at, now)
        at[i] = middle - width
        below, at[i] = stage_cost(scene, at, now), middle
        slope, bend = _differences(below, cost, above, width)
        assign(work.hessian[i], 0.0)
        if i < dims:
            multiply(work.bend[i], 1 - now)
            work.gradient[i], work.slope[i] = 0.0, (1 - now) * work.slope[i] + slope
            work.bend[i, i] += bend
        else:
            damping = work.damping * now * max(span.high - span.low, 1e-300) / work.half[i] ** 2
            work.gradient[i], work.hessian[i, i] = slope, bend + damping


@inlined
def _add_motion(scene: Scene, work: Record, middle: Floats, stride: float) -> None:
    """The cost to go, seen through a step."""
    dims, width = scene.dynamics.dims, len(middle)
    linearise(scene.dynamics, middle, work.column, work.rates)
    for i in range(dims):
        work.rates[i, i] -= 1.0
    for i in range(dims):
        for j in range(width):
            second = 0.0
            for k in range(dims):
                second += work.rates[i, k] * work.rates[k, j]
            work.jacobian[i, j] = (i == j) + stride * (work.rates[i, j] + (stride - 1) / 2 * second)
    for j in range(width):
        for i in range(dims):
            total = 0.0
            for k in range(dims):
                total += work.bend[i, k] * work.jacobian[k, j]
            work.gradient[j] += work.jacobian[i, j] * work.slope[i]
            for k in range(width):
                work.hessian[j, k] += total * work.jacobian[i, k]


@inlined
def _choose_shift(work: Record, law: Record, action: Floats, dims: int, shift: Floats) -> None:
    assign(shift, 0.0)
    for _ in range(SWEEPS if len(action) > 1 else 1):
        for a in range(len(action)):
            slope = work.gradient[dims + a]
            for b in range(len(action)):
                slope += work.hessian[dims + a, dims + b] * shift[b]
            wanted = shift[a] - slope / work.hessian[dims + a, dims + a]
            shift[a] = min(max(wanted, law.low[a] - action[a]), law.high[a] - action[a])
            work.is_free[a] = shift[a] == wanted


@inlined
def _close_loop(work: Record, dims: int, actions: int, shift: Floats, gain: Floats) -> None:
    """The gain of the actions that are free, and the cost to go under it."""
    for i in range(dims):
        for a in range(actions):
            work.column[a] = -work.hessian[dims + a, i] * work.is_free[a]
            for b in range(actions):
                counts = a == b or work.is_free[a] * work.is_free[b] > 0
                work.system[a, b] = work.hessian[dims + a, dims + b] * counts
        solve(work.system, work.column, actions)
        copy(gain[:, i], work.column[:actions])
    for i in range(dims):
        work.slope[i] = work.gradient[i]
        for a in range(actions):  # a free action's slope is zero after its shift, and any other has no gain
            work.slope[i] += work.hessian[i, dims + a] * shift[a]
        for j in range(i + 1):
            total = work.hessian[i, j]
            for a in range(actions):
                total += work.hessian[i, dims + a] * gain[a, j]
            work.bend[i, j] = work.bend[j, i] = total


@kernel
def sweep_back(scene: Scene, rolls: Boxed, works: Boxed, paths: Boxed, start: int, stop: int) -> None:
    """Over the best path's steps, counted from its last."""
    work, roll, path = works[0], rolls[0], paths[BEST]
    dims, width = scene.dynamics.dims, scene.dynamics.width
    if start == 0:
        _begin(scene, work, path)
    for step in range(path.steps - 1 - start, path.steps - 1 - stop, -1):
        copy(work.at, path.place[step + 1, :dims])
        copy(work.at[dims:], path.place[step, dims:width])
        _add_cost(scene, work, roll.now)
        _add_motion(scene, work, path.middle[step, :width], roll.stride)
        _choose_shift(work, scene.laws[0], path.place[step, dims:width], dims, path.shift[step])
        _close_loop(work, dims, width - dims, path.shift[step], path.gain[step])
