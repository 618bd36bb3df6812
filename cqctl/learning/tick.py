"""The learner's share of a tick, in constant time: the choice of an action, and learning from a transition.

`mesh` and `cells` are None unless the grid is refined, and `averages` unless the rule is iFAPP-Q. Numba
compiles a kernel for each case, and leaves out what is None.
"""

import math
from typing import NamedTuple

import numpy as np

from cqctl.jit import inlined, kernel
from cqctl.learning.algebra import copy
from cqctl.learning.arrays import Boxed, Floats
from cqctl.learning.data.samples import record, strays
from cqctl.learning.grid.mesh import Mesh, find
from cqctl.learning.grid.regular import blend
from cqctl.learning.online.estimate import note
from cqctl.learning.online.ifapp import Averages, average
from cqctl.learning.online.updates import kaczmarz, kronecker, vertex_value
from cqctl.learning.policy import linear
from cqctl.learning.policy.greedy import greedy
from cqctl.learning.policy.jumps import perhaps_jump
from cqctl.learning.problem import End
from cqctl.learning.value_range import HUGE, capped, end_value, hull, widen, within

REFUSED = -1  # a kernel's answer to input that is not finite or out of range

FIRST_SAMPLES = 32  # actions are random until there is a plan, but for no longer than this
RASH = 0.2  # a jump ends where the plan says that it goes this share of the way to a failure


class Acting(NamedTuple):
    grids: Boxed
    records: Boxed
    q: Floats
    state: Floats  # to choose for, or that a transition arrived at
    mesh: Mesh | None


class Learning(NamedTuple):
    inputs: Floats  # the state that a transition left, the action and the parameters
    ring: Floats
    cells: Boxed | None
    averages: Averages | None


@inlined
def _finite(numbers: Floats) -> bool:
    total = 0.0
    for i in range(len(numbers)):
        total += numbers[i] * 0.0
    return total == 0


@kernel
def choose(acting: Acting, explorer: Floats, action: Floats, explore: bool, is_planned: bool) -> int:
    """Q's column, or one past the last: for a trajectory's action, or where the linear law has given one."""
    is_given = is_planned or linear.acts(acting.records[0].linear, acting.grids[0], acting.state, action)
    return _choose(acting, explorer, explore, is_given)


@kernel
def _choose(acting: Acting, explorer: Floats, explore: bool, is_given: bool) -> int:
    """By certainty equivalence with random jumps."""
    grid, own = acting.grids[0], acting.records[0]
    if not _finite(acting.state):
        return REFUSED
    find(grid, acting.mesh, acting.state)
    table = explorer if explore and own.plans.is_steering else acting.q
    best, least = greedy(grid, table)
    best = table.shape[1] if is_given else best
    if not explore:
        return best
    jumps, is_clueless = own.jumps, own.plans.count == 0 and own.queue.head < FIRST_SAMPLES
    if own.accuracy.is_inert:  # only trying can show otherwise, so the jumps do not fade
        jumps.explored = 0.0
    perhaps_jump(jumps, table.shape[1], own.queue.stride if is_clueless else 0)
    if jumps.left > 0 and own.plans.is_steering:
        failure = end_value(own.value_range, End.FAILURE)
        if blend(grid, table, jumps.action) - least > RASH * abs(failure - least):
            jumps.left = 0
    if jumps.left == 0:
        return best
    jumps.left -= 1
    return int(jumps.action)


@kernel
def update(
    acting: Acting, learning: Learning, index: int, cost: float, end: int, ticks: int, rate: float
) -> int:
    """With `index` -1, only the model learns."""
    grid, own, successor = acting.grids[0], acting.records[0], acting.state
    (inputs, ring, cells, averages), online, queue, span = learning, own.online, own.queue, own.value_range
    if not (_finite(inputs) and _finite(successor) and math.isfinite(cost)):
        return REFUSED
    if not (-1 <= index < acting.q.shape[1] and End.NONE <= end <= End.FAILURE and ticks > 0):
        return REFUSED
    online.updates += 1
    now = -math.expm1(-online.decay * ticks)  # 1 - γ
    cost = min(max(cost, -HUGE * now), HUGE * now)
    # A leap is a glitch or a counter that wrapped. The range never narrows again, so it must not hear of it.
    is_far, leaps = strays(grid, inputs, successor)
    online.is_suspect = leaps or (is_far and online.is_suspect != 0)
    if online.is_suspect:
        cost = now * within(span, cost / now)
    else:
        widen(span, cost / now)
    if queue.stride > 0 and not (is_far or leaps):
        queue.has_rates = math.isfinite(rate)
        sampled = capped(rate / online.rho) if queue.has_rates else cost / now
        record(grid, queue, ring, inputs, successor, ticks / online.hold, sampled, end)
        if queue.overflow > len(ring):
            own.plans.is_steering = 0
    # One sample would overwrite what the planner found from all of them, so it teaches Q only in its absence.
    if index >= 0 and not own.plans.is_steering:
        _teach(acting, inputs, cells, averages, index, cost, end, now)
    return 0


@inlined
def _teach(
    acting: Acting,
    state: Floats,
    cells: Boxed | None,
    averages: Averages | None,
    index: int,
    cost: float,
    end: int,
    now: float,
) -> None:
    (grids, records, q, successor, mesh), span = acting, acting.records[0].value_range
    grid = grids[0]
    if end == End.NONE:
        find(grid, mesh, successor)
        # The slides interpolate first, and then minimise.
        target = cost + (1 - now) * (vertex_value(grid, q) if averages is None else greedy(grid, q)[1])
    else:
        target = cost + (1 - now) * end_value(span, end)
    find(grid, mesh, state)
    if cells is not None:
        note(mesh, cells, abs(target - blend(grid, q, index)) / now)  # type: ignore[arg-type]
    if averages is not None:
        average(grid, averages, q, state, index, target)
    elif records[0].online.is_kronecker:
        kronecker(grid, mesh, q, index, target)
    else:
        kaczmarz(grid, q, index, target, *hull(span))


@kernel
def step(acting: Acting, learning: Learning, explorer: Floats, actions: Floats, cost: float, end: int) -> int:
    """Learn from the last choice, and choose again."""
    online = acting.records[0].online
    chosen, online.chosen = online.chosen, -1  # nothing is learnt across a refusal
    if chosen >= 0 and update(acting, learning, chosen, cost, end, online.hold, np.nan) == REFUSED:
        return REFUSED
    index = _choose(acting, explorer, True, False)
    if index != REFUSED and end == End.NONE:
        online.chosen = index
        copy(learning.inputs, acting.state)
        copy(learning.inputs[len(acting.state) :], actions[index])
    return index
