"""The learner's small state, which changes every tick, and what follows from it."""

import numpy as np

from cqctl.jit import inlined
from cqctl.learning.arrays import Record
from cqctl.learning.problem import End
from cqctl.learning.sizing import MAX_DIMS

HUGE = 1e30  # no value is greater, so that the planner can keep them in single precision

COUNTERS = np.dtype(
    [
        ("random", "u8"),
        ("updates", "i8"),
        ("explored", "f8"),  # seconds
        ("jump_action", "i8"),
        ("jump_left", "i8"),  # decisions
        # The least and greatest g/ρ seen, and the starting value 0. They only widen.
        ("low", "f8"),
        ("high", "f8"),
        # The ring of samples that wait for the model: rows written and rows read.
        ("head", "i8"),
        ("tail", "i8"),
        ("window", "i8"),  # transitions averaged so far in the row at `head`
        ("overflow", "i8"),  # transitions in a row that found the ring full
        ("rates", "i8"),  # 1 if the samples' costs are rates at the successor, 0 if means over the interval
        ("steering", "i8"),  # 1 while the planner keeps Q up to date
        ("stored", "i8"),  # samples in the model's dataset
        ("seen", "i8"),  # samples since the plant or a parameter last changed
        ("seen_before", "i8"),  # what `seen` gets back if this regime proves to be none
        ("explored_samples", "i8"),  # since there was last something new to explore
        ("regime", "i8"),  # changes of the plant noticed
        ("rough", "f8", MAX_DIMS + 1),  # each output's usual share of surprises
        ("plans", "i8"),
        ("model_error", "f8"),
        ("coverage", "f8"),
    ]
)


@inlined
def uniform(counters: Record) -> float:
    """A random number in [0, 1), by SplitMix64, whose whole state is one counter."""
    counters.random += np.uint64(0x9E3779B97F4A7C15)
    z = counters.random
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float((z ^ (z >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


@inlined
def capped(value: float) -> float:
    return min(max(value, -HUGE), HUGE)


@inlined
def widen(counters: Record, value: float) -> None:
    counters.low = min(counters.low, value)
    counters.high = max(counters.high, value)


@inlined
def end_value(counters: Record, end: int, failure_cost: float) -> float:
    """A success is never worse than going on. Without a `failure_cost` (NaN), a failure is always dearer."""
    if end == End.SUCCESS:
        return float(counters.low)
    if not np.isnan(failure_cost):
        return capped(failure_cost)
    spread = counters.high - counters.low
    return float(counters.high + (spread if spread > 0 else 1.0))
