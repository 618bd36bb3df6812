"""Pacing: when the next sample is read, and how much planning fits in before it."""

import time
from collections.abc import Callable
from typing import Protocol

from cqctl.driver import BadSample, Drop, Sample

Read = Callable[[float], Sample | BadSample]
Rest = Callable[[float], None]  # attend to commands for at most this many seconds; may return early
Plan = Callable[[], int]  # one piece of planning; the backups done, or 0 if there is nothing to do

READ_SHARE = 0.8  # of h: how long a tick waits for its sample
LONGEST_REST = 0.05  # s: each process must keep its pulse up
SHORTEST_SLEEPING_H = 0.0004  # s: below this a wake-up is too uncertain, and the loop spins throughout
SPIN_RANGE = (20e-6, 300e-6)  # s before a deadline at which sleep gives way to spinning
BURST = 0.01  # s of planning between naps
NAP_SHARE = 0.1  # the kernel throttles a SCHED_FIFO task that runs for over 95% of the time


class Clock(Protocol):
    index: int  # of the present tick
    lateness: float  # s
    is_late: bool  # so late that its sample was not taken h after the last

    def start(self) -> None:
        """Tick 0 is now."""

    def next_sample(self, read: Read) -> Sample | BadSample: ...

    def plan(self, piece: Plan) -> None: ...


def is_silence(sample: Sample | BadSample) -> bool:
    return isinstance(sample, BadSample) and sample.reason is Drop.SILENT


class WallClock:
    """Absolute deadlines on the monotonic clock. An overrun skips slots and keeps the phase."""

    def __init__(self, h: float, rest: Rest, now: Callable[[], float] = time.monotonic) -> None:
        self._h, self._rest, self._now = h, rest, now
        self._sleeps = h >= SHORTEST_SLEEPING_H
        self._most_spin = min(SPIN_RANGE[1], 0.4 * h)
        self._spin = self._most_spin if self._sleeps else 0.0
        self._nap = NAP_SHARE * min(h, BURST) if self._sleeps else 0.0
        self._piece_time = 30e-6
        self._origin = 0.0
        self.index, self.lateness, self.is_late = 0, 0.0, False

    def start(self) -> None:
        self._origin = self._now()

    def next_sample(self, read: Read) -> Sample | BadSample:
        now, h = self._now, self._h
        due = self._origin + (self.index + 1) * h
        self._sleep_until(due - self._spin if self._sleeps else 0.0)
        while (start := now()) < due:
            pass
        self.lateness = start - due
        skipped, phase = divmod(self.lateness, h)
        self.index += 1 + int(skipped)
        self.is_late = phase > h / 2
        return read(start + READ_SHARE * h)

    def _sleep_until(self, wake: float) -> None:
        left = wake - self._now()
        if left <= 0:
            self._rest(0.0)
            return
        while left > 0:
            self._rest(min(left, LONGEST_REST))
            left = wake - self._now()
        # Settles where about one wake-up in a thousand comes after the deadline.
        self._spin *= 1.2 if -left > self._spin else 0.9998
        self._spin = min(max(self._spin, SPIN_RANGE[0]), self._most_spin)

    def plan(self, piece: Plan) -> None:
        until = self._origin + (self.index + 1) * self._h - self._spin - self._nap
        began = burst_began = self._now()
        self._piece_time *= 0.999  # or one bad spell would end planning for good
        while began + self._piece_time < until and piece():
            ended = self._now()
            self._piece_time *= 1.05 if ended - began > self._piece_time else 0.999  # a high quantile
            if ended - burst_began > BURST and ended + self._nap < until:
                self._rest(self._nap)
                ended = burst_began = self._now()
            began = ended


class PlantClock:
    """One tick a sample. There is no idle time, so planning gets a fixed amount of work a tick."""

    ATTEND = 0.002  # s between looks at the commands

    def __init__(self, backups: int, rest: Rest) -> None:
        self._backups, self._rest = backups, rest
        self._credit, self._attend_at = 0, 0.0
        self.index, self.lateness, self.is_late = 0, 0.0, False

    def start(self) -> None:
        pass

    def next_sample(self, read: Read) -> Sample | BadSample:
        self.index += 1
        while is_silence(sample := read(self._attend() + LONGEST_REST / 2)):
            pass
        return sample

    def plan(self, piece: Plan) -> None:
        self._credit = min(self._credit, 0) + self._backups
        while self._credit > 0 and (done := piece()):
            self._credit -= done
            self._attend()

    def _attend(self) -> float:
        if (now := time.monotonic()) >= self._attend_at:
            self._rest(0.0)
            now = time.monotonic()
            self._attend_at = now + self.ATTEND
        return now
