"""This run's counts, in an array that another process may read."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cqctl.driver import Drop

Allocate = Callable[[Any, Any], NDArray[Any]]  # as numpy.zeros

NAMES = ("ticks", "missed", "outside", "switches", "episodes", "successes", "failures", "recoveries")
REASONS = tuple(Drop)


class Count:
    """Plain integers: an enum's members are slow as indices."""

    TICKS, MISSED, OUTSIDE, SWITCHES, EPISODES, SUCCESSES, FAILURES, RECOVERIES = range(len(NAMES))
    DROPPED = len(NAMES)  # bad ticks, one count a reason
    DISCARDED = DROPPED + len(REASONS)  # input that the driver threw away, likewise


class Counters:
    def __init__(self, allocate: Allocate = np.zeros) -> None:
        self.values: Any = allocate(Count.DISCARDED + len(REASONS), np.int64).data

    def report(self) -> dict[str, Any]:
        values = self.values.tolist()
        dropped = {
            str(reason): values[Count.DROPPED + index] + values[Count.DISCARDED + index]
            for index, reason in enumerate(REASONS)
        }
        return dict(zip(NAMES, values, strict=False)) | {"dropped": dropped}
