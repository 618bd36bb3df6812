"""Pacing: when the next sample is read, and how much planning fits in before it."""

import math
import time
from collections.abc import Callable
from typing import Protocol

from cqctl.driver import BadSample, Drop, Sample
from cqctl.runtime.allowance import Allowance

Read = Callable[[float], Sample | BadSample]
Rest = Callable[[float], None]  # attend to commands for at most this many seconds; may return early
Plan = Callable[[], int]  # one time slice of planning; the backups done, or 0 if there is nothing to do

READ_SHARE = 0.8  # of h: how long a tick waits for its sample
LONGEST_REST = 0.05  # s: each process must keep its pulse up
SHORTEST_SLEEPING_H = 0.0004  # s: below this a wake-up is too uncertain, and the loop spins throughout
LONGEST_KEEN_H = 0.008  # s: above this 100 µs hardly matter, and the loop saves CPU time instead
LONGEST_REHEARSAL = 80e-6  # s that the loop wakes earlier for
MARGIN = 5e-6  # s before a deadline that are left to spinning
CLEARANCE = 100e-6  # s; the kernel's timer interrupt takes some 20 µs, and leaves the caches cold
CLOCK_MONOTONIC_COARSE = 6  # its resolution is the period of that timer
LEAST_SHARE, SHARE_GROWTH = 0.15, 0.3  # of the idle time that planning keeps; what it regains a second
# Once planning rests, samples gather for this long: on cold caches one costs nearly as much as ten.
DOZE, DOZE_TICKS = 0.1, 16  # s, and at most
BURST = 0.01  # s of planning between naps
NAP_SHARE = 0.1  # the kernel throttles a SCHED_FIFO task that runs for over 95% of the time


class Clock(Protocol):
    index: int  # of the present tick
    lateness: float  # s
    is_late: bool  # so late that its sample was not taken h after the last

    def start(self) -> None:
        """Tick 0 is now."""

    def next_sample(self, read: Read) -> Sample | BadSample: ...

    def plan(self, work: Plan, is_urgent: bool = False) -> None:
        """Urgent work is looked for after every tick."""


def is_silence(sample: Sample | BadSample) -> bool:
    return isinstance(sample, BadSample) and sample.reason is Drop.SILENT


class WallClock:
    """Absolute deadlines on the monotonic clock. An overrun skips slots and keeps the phase.

    Between two ticks it plans, sleeps, rehearses the tick if there is a `rehearse`, and spins.
    """

    def __init__(
        self,
        h: float,
        rest: Rest,
        rehearse: Callable[[], None] | None = None,
        now: Callable[[], float] = time.monotonic,
    ) -> None:
        self._h, self._rest, self._now = h, rest, now
        self._sleeps, is_keen = h >= SHORTEST_SLEEPING_H, h <= LONGEST_KEEN_H
        self._rehearse = rehearse if self._sleeps and is_keen else None
        self._nap = NAP_SHARE * min(h, BURST) if self._sleeps else 0.0
        self._waking = Allowance(100e-6, min(300e-6, 0.3 * h), beyond=0.002 if is_keen else 0.3, step=1.2)
        self._rehearsal = Allowance(30e-6, h, beyond=0.02, step=1.1)
        self._repeat = Allowance(10e-6, h, beyond=0.005, step=1.1)
        self._doze = min(DOZE_TICKS, int(DOZE / h)) if self._sleeps else 0  # ticks
        self._dozes_until = 0
        self._slice = Allowance(30e-6, h, beyond=0.02, step=1.05)
        self._origin = 0.0
        self._share = 1.0  # of the idle time, for planning
        self.has_priority = True  # over other processes
        self.index, self.lateness, self.is_late = 0, 0.0, False

    def start(self) -> None:
        self._origin = clear_of_kernel_ticks(self._now(), self._h)

    def next_sample(self, read: Read) -> Sample | BadSample:
        now, h = self._now, self._h
        due = self._origin + (self.index + 1) * h
        self._sleep_until(due - self._lead() if self._sleeps else 0.0)
        if self._rehearse:
            self._warm_up(self._rehearse, due)
        while (start := now()) < due:
            pass
        self.lateness = start - due
        skipped, phase = divmod(self.lateness, h)
        self.index += 1 + int(skipped)
        self.is_late = phase > h / 2
        return read(start + READ_SHARE * h)

    def _lead(self) -> float:
        """How long before a deadline the sleep ends."""
        if not self._sleeps:
            return 0.0
        rehearsals = self._rehearsal.seconds + 3 * self._repeat.seconds if self._rehearse else 0.0
        return self._waking.seconds + min(rehearsals, LONGEST_REHEARSAL, 0.1 * self._h)

    def _sleep_until(self, wake: float) -> None:
        left = wake - self._now()
        if left <= 0:
            self._rest(0.0)
            return
        while left > 0:
            self._rest(min(left, LONGEST_REST))
            left = wake - self._now()
        self._waking.note(-left)

    def _warm_up(self, rehearse: Callable[[], None], due: float) -> None:
        """As often as there is room: once fills the caches, and more train the branch predictor."""
        self._rehearsal.fade()
        self._repeat.fade()
        allowance, began = self._rehearsal, self._now()
        while began + allowance.seconds + MARGIN < due:
            rehearse()
            ended = self._now()
            allowance.note(ended - began)
            allowance, began = self._repeat, ended

    def plan(self, work: Plan, is_urgent: bool = False) -> None:
        if self._sleeps and not self.has_priority:
            self._adjust_share()
        if self.index < self._dozes_until and not is_urgent:
            return
        until = self._origin + (self.index + 1) * self._h - self._lead() - self._nap
        began = burst_began = self._now()
        until = began + self._share * (until - began)
        self._slice.note(0.0)  # or one bad spell would end planning for good
        while began + self._slice.seconds < until:
            if not work():
                self._dozes_until = self.index + self._doze
                return
            ended = self._now()
            self._slice.note(ended - began)
            if ended - burst_began > BURST and ended + self._nap < until:
                self._rest(self._nap)
                ended = burst_began = self._now()
            began = ended

    def _adjust_share(self) -> None:
        """The kernel makes a busy process wait its turn for milliseconds, so late ticks cut planning."""
        share = self._share * 0.8 if self.lateness > self._h / 2 else self._share + SHARE_GROWTH * self._h
        self._share = min(max(share, LEAST_SHARE), 1.0)


def clear_of_kernel_ticks(now: float, h: float) -> float:
    """A time within CLEARANCE of `now`, from which no slot begins near an interrupt of the kernel's timer.

    Those come at whole multiples of its period. A loop in step with them would be late at every one.
    """
    period = math.gcd(round(h * 1e9), round(time.clock_getres(CLOCK_MONOTONIC_COARSE) * 1e9)) / 1e9
    phase, clearance = now % period, min(CLEARANCE, period / 2)
    return now - phase + min(max(phase, clearance), period - clearance)


class PlantClock:
    """One tick a sample. There is no idle time, so planning gets a fixed amount of work a tick."""

    ATTEND = 0.002  # s between looks at the commands

    def __init__(
        self,
        backups: int,
        rest: Rest,
        patience: float = math.inf,
        on_silence: Callable[[], None] = lambda: None,
    ) -> None:
        """`on_silence` is called each time that a sample has been awaited for `patience` seconds."""
        self._backups, self._rest, self._patience, self._on_silence = backups, rest, patience, on_silence
        self._credit, self._attend_at = 0, 0.0
        self.index, self.lateness, self.is_late = 0, 0.0, False

    def start(self) -> None:
        pass

    def next_sample(self, read: Read) -> Sample | BadSample:
        self.index += 1
        waited = 0.0
        while is_silence(sample := read((began := self._attend()) + LONGEST_REST / 2)):
            if (waited := waited + time.monotonic() - began) >= self._patience:
                waited = 0.0
                self._on_silence()
        return sample

    def plan(self, work: Plan, is_urgent: bool = False) -> None:
        self._credit = min(self._credit, 0) + self._backups
        while self._credit > 0 and (done := work()):
            self._credit -= done
            self._attend()

    def _attend(self) -> float:
        if (now := time.monotonic()) >= self._attend_at:
            self._rest(0.0)
            now = time.monotonic()
            self._attend_at = now + self.ATTEND
        return now
