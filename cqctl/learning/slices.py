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


PAUSE = charge(15_000)  # to yield after a few NumPy calls over the samples


def rest(is_due: Callable[[], object]) -> Work:
    """Yield 0 until there is work. A replay leaves those calls out, so what came before counts as a slice."""
    if not is_due():
        yield charge(0)
    while not is_due():
        yield 0


class Job:
    """A kernel over fixed arrays, whose last two arguments are the `start` and `stop` of its loop.

    `ns` is the time of one turn of that loop, or a function that gives it when the job begins.
    """

    def __init__(self, function: Callable[..., None], *arrays: object, ns: float | Callable[[], float]):
        self._run, self._ns = bound(function, arrays, 0, 0), ns

    def __call__(self, count: int, first: int = 0) -> Work:
        each = self._ns() if callable(self._ns) else self._ns
        size = max(1, int(SLICE_NS / each))
        for start in range(first, count, size):
            stop = min(start + size, count)
            self._run(start, stop)
            yield charge((stop - start) * each)


def bound(function: Callable[..., Result], fixed: tuple[object, ...], *rest: object) -> Callable[..., Result]:
    """A kernel with its first arguments fixed, compiled now for further ones like `rest`."""
    return functools.partial(bind(function, *fixed, *rest), *fixed)
