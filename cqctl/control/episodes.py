"""Episode ends, resets and recoveries: whether the policy may drive at this tick."""

import math
from collections.abc import Callable

from cqctl.config.schema import Config
from cqctl.config.timing import timing
from cqctl.control.counters import Count, Counters
from cqctl.control.modes import Fault
from cqctl.control.signals import Signals
from cqctl.driver import Sample
from cqctl.learning.problem import End

MOST_INSTANT_ENDS = 10  # in a row; a random start may be in an end's region now and then
NO_END = End.NONE  # an enum takes 50 ns to find a member


class Turn:
    POLICY = 0
    FALLBACK = 1  # the baseline, or without one the safe action
    TAKEOVER = 2  # the fallback's first tick
    RESET = 3  # the driver has sent a reset in place of an action


class _Wait:
    """Until a condition has held without a break, or a timeout."""

    def __init__(self, holds: Callable[[], bool], duration: float, timeout: float, complaint: str) -> None:
        self._holds, self._duration, self._timeout, self._complaint = holds, duration, timeout, complaint
        self.active = False
        self.began = self._held_since = math.inf

    def begin(self, time: float) -> None:
        if not self.active:
            self.active, self.began, self._held_since = True, time, math.inf

    def is_over(self, time: float) -> bool:
        self._held_since = min(self._held_since, time) if self._holds() else math.inf
        if time - self._held_since >= self._duration - 1e-9:
            self.active = False
        elif time - self.began > self._timeout:
            raise Fault(self._complaint)
        return not self.active


def settling_timeout(config: Config) -> float:
    """Seconds. It is short where the config plans no way back from a failure."""
    is_planned = config.episode.settled or config.baseline or config.episode.reset_timeout
    return timing(config).reset_timeout if is_planned else max(1.0, MOST_INSTANT_ENDS * config.loop.h)


class Episodes:
    def __init__(
        self, config: Config, signals: Signals, counters: Counters, reset: Callable[[], bool]
    ) -> None:
        self._signals, self._counts, self._reset = signals, counters.values, reset
        self._values = values = signals.values
        self._success, self._failure = signals.slot("episode.success"), signals.slot("episode.failure")
        self._recover, self._trip = signals.slot("limits.recover"), signals.slot("limits.trip")
        resume, settled = signals.slot("limits.resume"), signals.slot("episode.settled")
        times, h = timing(config), config.loop.h
        self._time_limit = (config.episode.time_limit or math.inf) - 1e-6 * h
        self._always_settles = config.episode.settled is not None
        self._recovery = _Wait(
            lambda: values[resume] != 0 and not values[self._recover],
            times.resume,
            times.recover_timeout,
            f"the rig did not recover within limits.recover_timeout = {times.recover_timeout:g} s",
        )
        if self._always_settles:
            complaint = f"the rig did not settle within episode.reset_timeout = {times.reset_timeout:g} s"
            self._settling = _Wait(lambda: values[settled] != 0, times.settle, times.reset_timeout, complaint)
        else:
            timeout = settling_timeout(config)
            complaint = (
                f"episode.failure still holds {timeout:g} s after the episode ended, and the plant cannot "
                "reset itself. Check the sensors' offsets, or give a [baseline] or episode.settled"
            )
            self._settling = _Wait(lambda: not values[self._failure], 0.0, timeout, complaint)
        self.end = End.NONE  # what arriving at the present sample teaches
        self.jumps = False  # the next sample starts afresh
        self.restart()

    def restart(self) -> None:
        self._recovery.active = self._settling.active = self._in_goal = False
        self._began: float | None = None
        self._instant_ends = 0

    def cut_short(self) -> None:
        """End the episode at its next turn, as its time limit would."""
        self._began = -math.inf

    def judge(self, sample: Sample) -> None:
        values = self._values
        terminated = bool(sample.get("terminated"))
        self.jumps = terminated or bool(sample.get("truncated"))
        if values[self._failure] or values[self._recover] or values[self._trip]:
            self.end = End.FAILURE
        elif values[self._success]:
            self.end = End.SUCCESS
        else:
            self.end = End.FAILURE if terminated else NO_END

    def turn(self, time: float) -> int:
        """A Turn. After `judge`, in a driving mode. Raises Fault."""
        values, recovery, settling = self._values, self._recovery, self._settling
        if settling.active and settling.is_over(time) and self._always_settles:
            self._signals.restart()
        if self._began is None and not settling.active:
            self._began = time
        # On a rig that cannot reset, staying in the goal is one success, not one a tick.
        arrived, self._in_goal = values[self._success] and not self._in_goal, bool(values[self._success])
        is_over = self._began is not None and (
            arrived or values[self._failure] or time - self._began >= self._time_limit
        )
        if is_over or self.jumps:
            self._counts[Count.SUCCESSES] += self.end is End.SUCCESS and bool(arrived)
            if self._finish(time):
                return Turn.RESET
        if values[self._recover] and not recovery.active:
            self._counts[Count.RECOVERIES] += 1
            recovery.begin(time)
        if (recovery.active and not recovery.is_over(time)) or settling.active or self.jumps:
            return Turn.TAKEOVER if time in (recovery.began, settling.began) else Turn.FALLBACK
        return Turn.POLICY

    def _finish(self, time: float) -> bool:
        """End the episode. True if the driver reset the plant."""
        self._counts[Count.EPISODES] += 1
        self._counts[Count.FAILURES] += self.end is End.FAILURE
        self._instant_ends = self._instant_ends + 1 if self._began == time else 0
        if self._instant_ends >= MOST_INSTANT_ENDS:
            raise Fault(
                f"{MOST_INSTANT_ENDS} episodes in a row ended at their first sample. "
                "Check the sensors' offsets, episode.success and episode.failure"
            )
        self._began = None
        was_reset = self._reset()
        self.jumps |= was_reset
        if self.jumps:
            self._recovery.active = self._in_goal = False
        if self._always_settles or (self._values[self._failure] and not self.jumps):
            self._settling.begin(time)
        return was_reset
