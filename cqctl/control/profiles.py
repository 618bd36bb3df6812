"""A profile's clock, and its value at that time."""

import bisect
import math

from cqctl.learning.problem import Profile

EARLY = 1e-6  # ticks by which a point counts as reached: times are products of floats


class ProfileClock:
    """It counts ticks, so that no rounding adds up. At the end it stops, or begins again."""

    def __init__(self, profile: Profile, h: float) -> None:
        self._profile, self._h, self._early = profile, h, EARLY * h
        self.move(0.0)

    def move(self, time: float) -> float:
        """Returns the value there."""
        times, values = self._profile.times, self._profile.values
        if time + self._early >= times[-1]:
            repeats = self._profile.repeat
            time = max(0.0, (time + self._early) % times[-1] - self._early) if repeats else times[-1]
        self.time = self._origin = time
        self._ticks = 0
        point = bisect.bisect_right(times, time + self._early) - 1
        self._began, self._value, self._slope, self._until = times[point], values[point], 0.0, -math.inf
        if point + 1 < len(times):
            self._slope = (values[point + 1] - values[point]) / (times[point + 1] - times[point])
            self._until = times[point + 1] - self._early
        return self._value + self._slope * (time - self._began)

    def advance(self, ticks: int) -> float:
        """Returns the value then."""
        if self._until < 0:  # it is over
            return self._value
        self._ticks += ticks
        self.time = time = self._origin + self._ticks * self._h
        if time >= self._until:
            return self.move(time)
        return self._value + self._slope * (time - self._began)
