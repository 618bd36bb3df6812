"""The samples in the order of time, from which lags and dead times are found.

Ticks are averaged into steps, which pass through a ring into a bounded history. When that is full, the block
in which least happened goes, so a quiet week does not push out what the model rests on.
"""

import math

import numpy as np

from cqctl.learning.arrays import Arrays, Boxed, Floats
from cqctl.learning.problem import Problem
from cqctl.learning.slices import PAUSE, Work

RECENT = 4096  # steps in the ring
BLOCK, BLOCKS = 256, 12  # steps, and how many of them the history keeps
KEPT = BLOCK * BLOCKS
AGEING = 0.8  # a block counts for this much less with each newer one that is kept
LEAD_IN = 0.9  # of a block's activity, what the one before it gets: its actions are still on their way
UNEXCITED = 0.05  # what a block counts for if only loads moved it

# A row: whether it follows on from the one before; whether something other than a load had lately stirred the
# loop; a step's mean actions; and the mean states that those met, which are NaN where there was no good
# sample. The ring has a last column: whether the row teaches.
FOLLOWS, EXCITED, ACTIONS, TEACHES = 0, 1, 2, -1

HISTORY = np.dtype(
    [
        ("step", "i8"),  # ticks
        ("head", "i8"),  # rows of the ring that were written,
        ("tail", "i8"),  # and read
        ("is_broken", "i8"),  # the next row that is read does not follow on from the last that was kept
        ("size", "i8"),
        ("retracted", "i8"),  # of its newest rows, which go at the next `take`
        ("news", "i8"),  # rows that have come since the last fit, less the quiet ones that went again
    ]
)


def width(problem: Problem) -> int:
    return ACTIONS + len(problem.actions) + len(problem.axes)


def named(problem: Problem, rows: Floats) -> Boxed:
    """A view of the history's rows."""
    parts = [
        ("follows", "f8"),
        ("excited", "f8"),
        ("actions", "f8", (len(problem.actions),)),
        ("states", "f8", (len(problem.axes),)),
    ]
    return rows.view(parts)[:, 0]


class History:
    def __init__(self, problem: Problem, memory: Arrays) -> None:
        self.record, self.recent, self._rows = memory["history"][0], memory["recent"], memory["steps"]
        spans = [*map(np.ptp, problem.actions.values()), *np.ptp(problem.ranges, axis=1)]
        self._scale = 1 / np.where(spans, spans, 1.0)
        self._rate = problem.rho * problem.h
        self._activities = np.full(BLOCKS, math.nan)  # of each block, where it is known

    @property
    def rows(self) -> Floats:
        return self._rows[: max(self.record["size"] - self.record["retracted"], 0)]

    @property
    def decay(self) -> float:
        """ρ times a step."""
        return float(self._rate * self.record["step"])

    @property
    def waiting(self) -> int:
        return int(self.record["head"] - self.record["tail"])

    def retract(self, steps: int) -> None:
        """The newest steps were of a broken rig. It may be called in a tick."""
        record = self.record
        serials = np.arange(record["head"] - min(steps, RECENT), record["head"] + 1)
        self.recent[serials % RECENT, TEACHES] = False
        record["retracted"] = max(record["retracted"], steps - self.waiting)

    def take(self) -> Work:
        """Move the waiting rows from the ring. Each slice leaves the history whole, for a checkpoint."""
        record, end = self.record, self.record["head"]
        while record["tail"] < end:
            if record["retracted"]:
                self.forget(len(self.rows), record["size"])
                record["retracted"], record["is_broken"] = 0, True
            if record["size"] == KEPT:
                yield from self._evict()
            if self.waiting >= RECENT:  # they were overwritten
                record["tail"], record["is_broken"] = record["head"] - RECENT // 2, True
            first = record["tail"] % RECENT
            rows = self.recent[first : first + min(self.waiting, KEPT - record["size"], BLOCK)]
            teaches = rows[:, TEACHES] != 0
            kept = rows[teaches, :TEACHES]
            kept[:, FOLLOWS] *= np.append(not record["is_broken"], teaches[:-1])[teaches]
            self._rows[record["size"] : record["size"] + len(kept)] = kept
            record["tail"] += len(rows)
            record["size"] += len(kept)
            record["news"] += len(kept)
            record["is_broken"] = not teaches[-1]
            yield PAUSE

    def _evict(self) -> Work:
        blocks = self._rows.reshape(BLOCKS, BLOCK, -1)
        for index in np.flatnonzero(np.isnan(own := self._activities)):
            block = blocks[index, :, ACTIONS:]
            spread = np.nansum((np.fmax.reduce(block) - np.fmin.reduce(block)) * self._scale)
            own[index] = spread * max(blocks[index, :, EXCITED].mean(), UNEXCITED)
            yield PAUSE
        activity = np.maximum(own, LEAD_IN * np.append(own[1:], math.inf))
        quietest = int((activity * AGEING ** np.arange(BLOCKS)[::-1]).argmin())
        if (BLOCKS - quietest) * BLOCK <= self.record["news"]:
            self.record["news"] -= BLOCK
        self.forget(quietest * BLOCK, (quietest + 1) * BLOCK)
        self._activities = np.append(np.delete(own, quietest), math.nan)
        yield PAUSE

    def forget(self, first: int, stop: int) -> None:
        size = self.record["size"] = self.record["size"] - (stop - first)
        self._rows[first:size] = self._rows[stop : size + stop - first]
        self._rows[first, FOLLOWS], self._activities = False, np.full(BLOCKS, math.nan)
