"""Random jumps: now and then, a random action is held for a random time."""

import math

import numpy as np

from cqctl.jit import inlined
from cqctl.learning.arrays import Record
from cqctl.learning.problem import Method, Problem

# In units of the horizon 1/ρ: rate, mean duration and half-life.
PLANNED_JUMPS = (5.0, 0.04, 2.0)
PLAIN_JUMPS = (0.25, 0.5, math.inf)

JUMPS = np.dtype(
    [
        *((name, "f8") for name in ("rate", "duration", "half_life")),
        ("interval", "f8"),  # seconds a decision
        ("explored", "f8"),  # seconds
        ("random", "u8"),
        ("action", "i8"),
        ("left", "i8"),  # decisions
    ]
)


def set_up_jumps(jumps: Record, problem: Problem, method: Method) -> None:
    rate, duration, half_life = PLANNED_JUMPS if method.planning else PLAIN_JUMPS
    jumps["rate"] = rate * problem.rho if method.jump_rate is None else method.jump_rate
    jumps["duration"] = method.jump_duration or duration / problem.rho
    jumps["half_life"] = method.jump_half_life or half_life / problem.rho
    jumps["interval"] = problem.h * problem.hold
    jumps["random"] = np.random.SeedSequence(method.seed).generate_state(1, np.uint64)[0]


@inlined
def uniform(jumps: Record) -> float:
    """A random number in [0, 1), by SplitMix64, whose whole state is one counter."""
    jumps.random += np.uint64(0x9E3779B97F4A7C15)
    z = jumps.random
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float((z ^ (z >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


@inlined
def perhaps_jump(jumps: Record, actions: int, forced: int) -> None:
    """Once a decision. Unless jumps are off, `forced` starts one of so many decisions for certain."""
    jumps.explored += jumps.interval
    rate = jumps.rate * 0.5 ** (jumps.explored / jumps.half_life)
    forced = forced if rate > 0 else 0
    if jumps.left == 0 and (forced or uniform(jumps) < -math.expm1(-rate * jumps.interval)):
        jumps.action = int(uniform(jumps) * actions)
        seconds = 2 * uniform(jumps) * jumps.duration
        jumps.left = forced if forced else max(1, round(seconds / jumps.interval))
