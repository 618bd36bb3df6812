"""A plant's own timestamps: the better clock for derivatives, and a check on h."""

import math

from cqctl.config.schema import Loop
from cqctl.driver import BadSample, Drop

JITTER = 0.5  # of h: the most that one interval may be off
DRIFT = 0.1  # of h: the most that intervals may be off on average
SMOOTHING = 0.05  # a tick, of that average


class Timestamps:
    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self._scale = loop.time_scale
        self._stamp = math.nan
        self._time = 0.0
        self._drift = 0.0
        self.lead = 0.0  # s that the plant's clock has gained on ours

    def restart(self) -> None:
        self._stamp = math.nan

    def check(self, stamp: float, time: float) -> BadSample | None:
        field, h = self._loop.time_field, self._loop.h
        if not math.isfinite(stamp):
            return BadSample(Drop.NOT_FINITE, f"the timestamp {field} is {stamp}")
        advance, elapsed = stamp - self._stamp, time - self._time
        self._stamp, self._time = stamp, time
        if math.isnan(advance) or elapsed <= 0:
            return None
        if advance == 0:
            cure = 'if it is no timestamp, set loop.time_field = ""'
            return BadSample(Drop.STALE, f"the field {field} stays at {stamp:g}; {cure}")
        if advance < 0:
            return BadSample(Drop.MISTIMED, f"the timestamp {field} went back to {stamp:g}")
        if self._scale is None:
            self._scale = min(
                (1.0, 1e-3, 1e-6, 1e-9), key=lambda unit: abs(math.log(advance * unit / elapsed))
            )
        error = advance * self._scale - elapsed
        self._drift += SMOOTHING * (max(-JITTER, min(JITTER, error / h)) - self._drift)
        if abs(error) > JITTER * h or abs(self._drift) > DRIFT:
            return BadSample(
                Drop.MISTIMED,
                f"by its field {field} the plant moved {advance * self._scale:.4g} s in "
                f"{elapsed:.4g} s of ticks; is loop.h = {h:g} right, and loop.time_scale = {self._scale:g}?",
            )
        self.lead += error
        return None
