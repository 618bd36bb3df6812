"""The range that values can have, which bounds the updates and sets what an episode's end is worth."""

import numpy as np

from cqctl.jit import inlined
from cqctl.learning.arrays import Record
from cqctl.learning.problem import End

HUGE = 1e30  # no value is greater, so that the planner can keep them in single precision

# The least and greatest g/ρ seen, and the starting value 0; they only widen. The config's cost, or NaN.
VALUE_RANGE = np.dtype([("low", "f8"), ("high", "f8"), ("failure_cost", "f8")])


@inlined
def capped(value: float) -> float:
    return min(max(value, -HUGE), HUGE)


@inlined
def widen(span: Record, value: float) -> None:
    span.low, span.high = min(span.low, value), max(span.high, value)


@inlined
def within(span: Record, value: float) -> float:
    """A value that cannot be evaluated is the dearest."""
    return float(max(value, span.low) if value < span.high else span.high)


@inlined
def end_value(span: Record, end: int) -> float:
    """A success is never worse than going on. Without a `failure_cost`, a failure is always dearer."""
    if end == End.SUCCESS:
        return float(span.low)
    if not np.isnan(span.failure_cost):
        return capped(span.failure_cost)
    return float(span.high + (span.high - span.low if span.high > span.low else 1.0))


@inlined
def hull(span: Record) -> tuple[float, float]:
    """No value of Q lies outside it."""
    failure = end_value(span, End.FAILURE)
    return min(span.low, failure), max(span.high, failure)
