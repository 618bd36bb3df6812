"""What happens in a tick: the choice of an action, and Pareigis's updates of Q from one transition.

`mesh` and `cells` are None unless the grid is refined, and `averages` unless the rule is iFAPP-Q. Numba
compiles a kernel for each case, and leaves out what is None.
"""

import math

import numpy as np

from cqctl.jit import inlined, kernel
from cqctl.learning.arrays import Boxed, Floats, Record
from cqctl.learning.counters import HUGE, capped, end_value, uniform, widen
from cqctl.learning.data.samples import record
from cqctl.learning.grid.mesh import Mesh, find, heaviest
from cqctl.learning.grid.regular import blend
from cqctl.learning.online.estimate import note
from cqctl.learning.online.ifapp import Averages, average
from cqctl.learning.policy.greedy import greedy
from cqctl.learning.problem import End

RULES = ("kaczmarz", "kronecker", "ifapp")
KRONECKER = RULES.index("kronecker")
REFUSED = -1  # a kernel's answer to input that is not finite or out of range

FIRST_SAMPLES = 32  # actions are random until there is a plan, but for no longer than this
RASH = 0.2  # a jump ends where the plan says that it goes this share of the way to a failure

SETTINGS = np.dtype(
    [
        ("rule", "i8"),
        ("hold", "i8"),
        ("interval", "f8"),  # seconds a decision
        ("rho", "f8"),
        ("decay", "f8"),  # ρh
        ("failure_cost", "f8"),
        ("jump_rate", "f8"),
        ("jump_duration", "f8"),
        ("jump_half_life", "f8"),
        ("stride", "i8"),  # transitions a sample of the model; 0 without planning
        ("chosen", "i8"),  # by the last `step`; -1 if there is nothing to learn from
    ]
)


@inlined
def _finite(numbers: Floats) -> bool:
    total = 0.0
    for i in range(len(numbers)):
        total += numbers[i] * 0.0
    return total == 0


@inlined
def _value(grid: Record, q: Floats) -> float:
    """Λᵀ min(q) at the located point: minimise at the vertices, then interpolate (18)."""
    total = 0.0
    for i in range(grid.dims + 1):
        row = q[grid.corner[i]]
        least = row[0]
        for action in range(1, len(row)):
            least = min(least, row[action])
        total += grid.weight[i] * least
    return total


@inlined
def _kaczmarz(grid: Record, q: Floats, action: int, target: float, low: float, high: float) -> None:
    norm = 0.0
    for i in range(grid.dims + 1):
        norm += grid.weight[i] ** 2
    step = (target - blend(grid, q, action)) / norm
    for i in range(grid.dims + 1):
        # Kaczmarz is not a contraction (Lemma 4.2): unbounded, it diverges when steps are short.
        q[grid.corner[i], action] = min(max(q[grid.corner[i], action] + step * grid.weight[i], low), high)


@inlined
def _kronecker(grid: Record, mesh: Mesh | None, q: Floats, action: int, target: float) -> None:
    """(23). The walk reaches the nearest vertex after every fraction over a half; a tie rounds down."""
    if mesh is not None:
        q[heaviest(grid), action] = target
        return
    nearest, fraction = grid.dims, grid.weight[grid.dims]
    while nearest > 0 and fraction <= 0.5:
        nearest -= 1
        fraction += grid.weight[nearest]
    q[grid.corner[nearest], action] = target


@kernel
def update(
    grids: Boxed,
    all_settings: Boxed,
    all_counters: Boxed,
    q: Floats,
    successor: Floats,
    mesh: Mesh | None,
    ring: Floats,
    inputs: Floats,
    cells: Boxed | None,
    averages: Averages | None,
    index: int,
    cost: float,
    end: int,
    ticks: int,
    rate: float,
) -> int:
    """`inputs` holds the state that the transition left, the action and the parameters."""
    grid, settings, counters = grids[0], all_settings[0], all_counters[0]
    share_now = -math.expm1(-settings.decay * ticks)  # 1 - γ
    if not (_finite(inputs) and _finite(successor) and math.isfinite(cost)):
        return REFUSED
    if not (-1 <= index < q.shape[1] and End.NONE <= end <= End.FAILURE and ticks > 0):
        return REFUSED
    counters.updates += 1
    cost = min(max(cost, -HUGE * share_now), HUGE * share_now)
    widen(counters, cost / share_now)
    if settings.stride > 0:
        counters.rates = math.isfinite(rate)
        sampled = capped(rate / settings.rho) if counters.rates else cost / share_now
        record(grid, counters, ring, settings.stride, inputs, successor, settings.hold / ticks, sampled, end)
        if counters.overflow > len(ring):
            counters.steering = 0
    # One sample would overwrite what the planner found from all of them, so it teaches Q only in its absence.
    if index < 0 or counters.steering:
        return 0
    if end == End.NONE:
        find(grid, mesh, successor)
        # The slides interpolate first, and then minimise.
        target = cost + (1 - share_now) * (_value(grid, q) if averages is None else greedy(grid, q)[1])
    else:
        target = cost + (1 - share_now) * end_value(counters, end, settings.failure_cost)
    find(grid, mesh, inputs)
    if mesh is not None and cells is not None:
        note(mesh, cells, abs(target - blend(grid, q, index)) / share_now)
    if averages is not None:
        average(grid, averages, q, inputs, index, target)
    elif settings.rule == KRONECKER:
        _kronecker(grid, mesh, q, index, target)
    else:
        failure = end_value(counters, End.FAILURE, settings.failure_cost)
        _kaczmarz(grid, q, index, target, min(counters.low, failure), max(counters.high, failure))
    return 0


@kernel
def choose(
    grids: Boxed,
    all_settings: Boxed,
    all_counters: Boxed,
    q: Floats,
    state: Floats,
    mesh: Mesh | None,
    explorer: Floats,
    explore: bool,
) -> int:
    """Certainty equivalence with random jumps: a jump is a random action held for a random time."""
    grid, settings, counters = grids[0], all_settings[0], all_counters[0]
    if not _finite(state):
        return REFUSED
    find(grid, mesh, state)
    table = explorer if explore and counters.steering else q
    best, least = greedy(grid, table)
    if not explore:
        return best
    counters.explored += settings.interval
    rate = settings.jump_rate * 0.5 ** (counters.explored / settings.jump_half_life)
    clueless = settings.stride > 0 and rate > 0 and counters.plans == 0 and counters.head < FIRST_SAMPLES
    if counters.jump_left == 0 and (clueless or uniform(counters) < -math.expm1(-rate * settings.interval)):
        counters.jump_action = int(uniform(counters) * q.shape[1])
        seconds = 2 * uniform(counters) * settings.jump_duration
        counters.jump_left = settings.stride if clueless else max(1, round(seconds / settings.interval))
    if counters.jump_left > 0 and counters.steering:
        failure = end_value(counters, End.FAILURE, settings.failure_cost)
        if blend(grid, table, counters.jump_action) - least > RASH * abs(failure - least):
            counters.jump_left = 0
    if counters.jump_left == 0:
        return best
    counters.jump_left -= 1
    return int(counters.jump_action)


@kernel
def step(
    grids: Boxed,
    settings: Boxed,
    counters: Boxed,
    q: Floats,
    state: Floats,
    mesh: Mesh | None,
    explorer: Floats,
    ring: Floats,
    inputs: Floats,
    cells: Boxed | None,
    averages: Averages | None,
    actions: Floats,
    cost: float,
    end: int,
) -> int:
    chosen, hold = settings[0].chosen, settings[0].hold
    settings[0].chosen = -1  # nothing is learnt across a refusal
    common = (grids, settings, counters, q, state, mesh)
    if chosen >= 0 and update(*common, ring, inputs, cells, averages, chosen, cost, end, hold, np.nan) < 0:
        return REFUSED
    index = choose(*common, explorer, True)
    if index != REFUSED and end == End.NONE:
        settings[0].chosen = index
        for i in range(len(state) + actions.shape[1]):
            inputs[i] = state[i] if i < len(state) else actions[index, i - len(state)]
    return index
