"""What happens in a tick: the choice of an action, and Pareigis's updates of Q from one transition."""

import math

import numpy as np

from cqctl.jit import inlined, kernel
from cqctl.learning.counters import end_value, uniform, widen
from cqctl.learning.grid import MAX_DIMS, Boxed, Floats, Record, blend, locate
from cqctl.learning.policy import greedy
from cqctl.learning.problem import End

RULES = ("kaczmarz", "kronecker")
KRONECKER = RULES.index("kronecker")
REFUSED = -1  # a kernel's answer to input that is not finite or out of range

SETTINGS = np.dtype(
    [
        ("rule", "i8"),
        ("hold", "i8"),
        ("interval", "f8"),  # seconds a decision
        ("decay", "f8"),  # ρh
        ("failure_cost", "f8"),
        ("jump_rate", "f8"),
        ("jump_duration", "f8"),
        ("jump_half_life", "f8"),
        # The last state and choice, for `step`.
        ("previous", "f8", MAX_DIMS),
        ("chosen", "i8"),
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
def _kronecker(grid: Record, q: Floats, action: int, target: float) -> None:
    """(23). The walk reaches the nearest vertex after every fraction over a half; a tie rounds down."""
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
    state: Floats,
    index: int,
    cost: float,
    successor: Floats,
    end: int,
    ticks: int,
) -> int:
    grid, settings, counters = grids[0], all_settings[0], all_counters[0]
    lost = -math.expm1(-settings.decay * ticks)  # 1 - γ
    if not (_finite(state) and _finite(successor) and math.isfinite(4 * cost / lost)):
        return REFUSED
    if not (-1 <= index < q.shape[1] and End.NONE <= end <= End.FAILURE and ticks > 0):
        return REFUSED
    counters.updates += 1
    widen(counters, cost / lost)
    if index < 0:
        return 0
    if end == End.NONE:
        locate(grid, successor)
        target = cost + (1 - lost) * _value(grid, q)
    else:
        target = cost + (1 - lost) * end_value(counters, end, settings.failure_cost)
    locate(grid, state)
    if settings.rule == KRONECKER:
        _kronecker(grid, q, index, target)
    else:
        failure = end_value(counters, End.FAILURE, settings.failure_cost)
        _kaczmarz(grid, q, index, target, min(counters.low, failure), max(counters.high, failure))
    return 0


@kernel
def choose(
    grids: Boxed, all_settings: Boxed, all_counters: Boxed, q: Floats, state: Floats, explore: bool
) -> int:
    """Certainty equivalence with random jumps: a jump is a random action held for a random time."""
    grid, settings, counters = grids[0], all_settings[0], all_counters[0]
    if not _finite(state):
        return REFUSED
    locate(grid, state)
    if not explore:
        return greedy(grid, q)[0]
    counters.explored += settings.interval
    rate = settings.jump_rate * 0.5 ** (counters.explored / settings.jump_half_life)
    if counters.jump_left == 0 and uniform(counters) < -math.expm1(-rate * settings.interval):
        counters.jump_action = int(uniform(counters) * q.shape[1])
        seconds = 2 * uniform(counters) * settings.jump_duration
        counters.jump_left = max(1, round(seconds / settings.interval))
    if counters.jump_left > 0:
        counters.jump_left -= 1
        return int(counters.jump_action)
    return greedy(grid, q)[0]


@kernel
def step(
    grids: Boxed, all_settings: Boxed, all_counters: Boxed, q: Floats, state: Floats, cost: float, end: int
) -> int:
    settings = all_settings[0]
    previous, chosen = settings.previous[: len(state)], settings.chosen
    settings.chosen = -1  # nothing is learnt across a refusal
    if chosen >= 0:
        status = update(
            grids, all_settings, all_counters, q, previous, chosen, cost, state, end, settings.hold
        )
        if status == REFUSED:
            return REFUSED
    index = choose(grids, all_settings, all_counters, q, state, True)
    settings.chosen = index if end == End.NONE else -1
    for axis in range(len(state)):
        previous[axis] = state[axis]
    return index
