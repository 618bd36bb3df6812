"""What an action does to each state, from a few pulses.

A rig goes on swinging or coasting after a pulse, so before and after cannot simply be compared. Each
question is put to fits of its motion instead: with the pulses or without, as stopped or as if still driven.
"""

from dataclasses import dataclass, field

import numpy as np

from cqctl.analysis.probe.motion import Array, Features, Fit, Motion, delayed
from cqctl.config.schema import Config

SURE = 25.0  # the lead of one fit over another that settles a question
PRICE = 3.0  # the lead that each free term must bring first
DEAD = 0.15  # of the action's usual effect: a value with less than this does nothing
AGREED = 0.85  # of the action's effect: with this much in one direction, that is its direction
LONGEST_LAG = 50  # ticks


@dataclass(frozen=True)
class Response:
    """None is what the pulses did not settle."""

    # +1 where more of the action raises a state, -1 where it lowers it, 0 where that depends on the state
    directions: dict[str, int] = field(default_factory=dict)
    delay: float | None = None  # s
    dead_zone: list[float] | None = None  # the values that did nothing
    stops: bool | None = None


class Trace:
    """Each tick: the state, the action and the value on trial (less the safe one), and if it is stopped."""

    def __init__(self, config: Config) -> None:
        self.names = list(config.state)
        self.periods = [s.range[1] - s.range[0] if s.periodic else 0.0 for s in config.state.values()]
        self.ticks: list[int] = []
        self.rows: list[list[float]] = []

    def add(self, tick: int, state: Array | None, action: float, trial: float, stopped: bool) -> None:
        unknown = [np.nan] * len(self.names)
        missed = tick - self.ticks[-1] - 1 if self.ticks else 0
        self.rows += [[*unknown, *self.rows[-1][-3:]] for _ in range(min(missed, 2 * LONGEST_LAG))]
        self.rows.append([*(unknown if state is None else state), action, trial, stopped])
        self.ticks.append(tick)


class _Evidence:
    """What the motion of one state tells."""

    def __init__(self, motion: Motion, smooth: Motion, sent: Array, held: Array, lags: int) -> None:
        self._motion, self._lags = motion, lags
        as_sent, as_held = self._best(sent), self._best(held)
        self.for_the_stop = as_held.cost - as_sent.cost
        # A rig that has stopped looks like one that is driven against a hard stop, so that is no excuse here.
        self.against_the_stop = as_sent.cost - smooth.fit(held, as_held.lag).cost
        self._pushes, self.fit = (sent, as_sent) if self.for_the_stop > 0 else (held, as_held)
        self.clarity = motion.fit(0 * sent, 0).cost - self.fit.cost - PRICE * sent.shape[1]

    def _best(self, pushes: Array) -> Fit:
        motion = self._motion
        fits = {lag: motion.fit(pushes, lag) for lag in {0, motion.likeliest_lag(pushes, [], self._lags)}}
        while True:
            best = min(fits.values(), key=lambda fit: fit.cost)
            near = {motion.likeliest_lag(pushes, best.extras, self._lags), best.lag - 1, best.lag + 1}
            if not (untried := [lag for lag in near if 0 <= lag < self._lags and lag not in fits]):
                return best
            fits |= {lag: motion.fit(pushes, lag) for lag in untried}

    def _gains(self, value: int, like: int) -> Array:
        """In the states in which one value was on: the gain that the other would have had."""
        scaling = self.fit.scaling[delayed(self._pushes, self.fit.lag)[:, value] != 0]
        return np.asarray(self.fit.gains[like] + scaling[np.isfinite(scaling)])

    def direction(self) -> int:
        sizes = np.abs(self._pushes).max(axis=0)
        effects = np.concatenate([size * self._gains(value, value) for value, size in enumerate(sizes)])
        share = np.maximum(effects, 0).sum() / (np.abs(effects).sum() + 1e-300)
        return 1 if share > AGREED else -1 if share < 1 - AGREED else 0

    def dead_values(self) -> list[int]:
        values = range(len(self.fit.gains))
        usual = max(values, key=lambda v: np.abs(self._gains(v, v)).sum() / self.fit.errors[v])
        return [
            v for v in values if np.abs(self._gains(v, v)).sum() < DEAD * np.abs(self._gains(v, usual)).sum()
        ]


def identify(trace: Trace, safe: float, h: float, pulse_ticks: int) -> Response:
    rows = np.array(trace.rows)
    states, (action, trial, stopped) = rows[:, :-3], rows[:, -3:].T
    tried = [value for value in dict.fromkeys(trial.tolist()) if value]
    during = trial[:, None] == tried
    sent, held = action[:, None] * during, (action + stopped * trial)[:, None] * during
    rough, smooth = (Features(states, trace.periods, has_stops) for has_stops in (True, False))
    found = {}
    for state, name in enumerate(trace.names):
        if (motion := Motion(rough, state)).can_fit(sent):
            evidence = _Evidence(motion, Motion(smooth, state), sent, held, min(pulse_ticks, LONGEST_LAG))
            if evidence.clarity > SURE:
                found[name] = evidence
    if not found:
        return Response()
    clearest = max(found.values(), key=lambda evidence: evidence.clarity)
    dead = sorted(round(tried[value] + safe, 12) for value in clearest.dead_values())
    return Response(
        directions={name: evidence.direction() for name, evidence in found.items()},
        delay=h * min(each.fit.lag for each in found.values() if each.clarity > clearest.clarity / 2),
        dead_zone=dead if clearest.direction() else None,
        stops=_stops(list(found.values())) if clearest.clarity > 2 * SURE else None,
    )


def _stops(found: list[_Evidence]) -> bool | None:
    if sum(each.for_the_stop for each in found) > SURE:
        return True
    return False if sum(each.against_the_stop for each in found) > SURE / 2 else None
