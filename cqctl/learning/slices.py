"""Long computations in time slices that fit between two ticks.

Work is a generator that yields after each slice, so an algorithm reads from top to bottom. It yields the
slice's size in backups: an estimate from the loop counts, never from a clock, so that a run can be replayed.
"""

import functools
from collections.abc import Callable, Generator
from typing import TypeAlias, TypeVar

from cqctl.jit import bind

Result = TypeVar("Result")
Working: TypeAlias = Generator[int, None, Result]  # work with a result
Work: TypeAlias = Working[None]

BACKUP_NS = 8  # the unit of work
SLICE_NS = 25_000
CALL_NS = 1_500  # from `plan` down to a kernel and back


def charge(nanoseconds: float) -> int:
    return int(nanoseconds + CALL_NS) // BACKUP_NS


class Job:
    """A kernel over fixed arrays, whose last two arguments are the `start` and `stop` of its loop."""

    def __init__(self, function: Callable[..., None], *arrays: object) -> None:
        self._run = functools.partial(bind(function, *arrays, 0, 0), *arrays)

    def __call__(self, count: int, each_ns: float, first: int = 0) -> Work:
        size = max(1, int(SLICE_NS / each_ns))
        for start in range(first, count, size):
            stop = min(start + size, count)
            self._run(start, stop)
            yield charge((stop - start) * each_ns)
