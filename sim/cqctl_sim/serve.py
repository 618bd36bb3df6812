"""A simulated plant as the far end of the native protocol (docs/protocol.md). The caller brings the time."""

import math

from cqctl_drivers.codecs.native import numbers, pairs
from cqctl_sim.simulation import Simulation

LONGEST_STEP = 3600.0  # s


class ServedPlant:
    """Moves in real time, except while it is being stepped. With `lockstep` it moves only when stepped."""

    def __init__(self, simulation: Simulation, now: float, lockstep: bool = False) -> None:
        self._simulation = simulation
        self._lockstep = self._stepped = lockstep
        self._time = now
        self._expires_at = math.inf
        self._count = 0
        self._sampled = ("", now)  # the last sample's sequence number and time

    def catch_up(self, now: float) -> None:
        if self._expires_at <= now:
            self._move_to(self._expires_at)
            self._simulation.apply(self._simulation.plant.safe)
            self._expires_at = math.inf
        self._move_to(now)

    def answer(self, line: str, now: float) -> str | None:
        """Carry out one line. A line that makes no sense is ignored."""
        self.catch_up(now)
        try:
            return self._carry_out(line.split(), now)
        except (ValueError, KeyError, OverflowError):
            return None

    def _carry_out(self, words: list[str], now: float) -> str | None:
        match words:
            case ["hello", sequence]:
                verbs = "step,reset" if self._lockstep else "act,step,reset"
                return f"plant {sequence} actions={','.join(self._simulation.plant.safe)} can={verbs}"
            case ["get", sequence]:
                return self._sample(sequence, now)
            case ["act", sequence, milliseconds, *values]:
                sampled, sampled_at = self._sampled
                expires_at = sampled_at + int(milliseconds) / 1000
                if sequence == sampled and now < expires_at:
                    self._apply(values, expires_at)
            case ["safe", *values]:
                self._apply(values, math.inf)
            case ["step", sequence, seconds, *values] if 0 < float(seconds) <= LONGEST_STEP:
                if values:
                    self._apply(values, math.inf)
                self._stepped = True
                self._simulation.advance(float(seconds))
                return self._sample(sequence, now)
            case ["reset"]:
                self._simulation.reset()
        return None

    def _apply(self, words: list[str], expires_at: float) -> None:
        values = numbers(words)
        action = {name: values[name] for name in self._simulation.plant.safe}
        if not all(map(math.isfinite, action.values())):
            raise ValueError
        self._simulation.apply(action)
        self._expires_at, self._stepped = expires_at, self._lockstep

    def _sample(self, sequence: str, now: float) -> str | None:
        self._sampled = (sequence, now)
        self._count += 1
        sample = self._simulation.sample()
        if sample is None and not self._stepped:
            return None
        # In lockstep silence would only stall the run, so a lost sample comes empty.
        return f"sample {sequence} {self._count}{pairs(sample or {})}"

    def _move_to(self, time: float) -> None:
        if time > self._time and not self._stepped:
            self._simulation.advance(time - self._time)
        self._time = time
