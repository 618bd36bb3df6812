"""What an action does to each state, from a few pulses.

A rig goes on swinging or coasting after a pulse, so before and after cannot simply be compared. Each
state's change in a tick is fitted by least squares to the state and to its own last changes, which
explain such motion, and to each value of the action some ticks earlier. One more term is the last value
after its stop: if the stop works, that explains nothing.
"""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from cqctl.config.schema import Config

Array = NDArray[np.float64]

SURE = 5.0  # standard errors
PAST = 2  # ticks of a state's own changes
DEAD = 0.15  # of the action's usual effect: a value with less than this does nothing
LINGERING = 0.7  # of the action's effect: with more than this left, it has not stopped
EARLY = 0.25  # of the action's effect: with more than this a tick sooner, it begins there
LONGEST_LAG = 50  # ticks


@dataclass(frozen=True)
class Response:
    directions: dict[str, int] = field(default_factory=dict)  # +1 where more of the action raises a state
    delay: float | None = None  # s
    dead_zone: list[float] = field(default_factory=list)  # the values that did nothing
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
        self.rows += [[*unknown, *self.rows[-1][-3:]] for _ in range(missed)]
        self.rows.append([*(unknown if state is None else state), action, trial, stopped])
        self.ticks.append(tick)


@dataclass(frozen=True)
class _Fit:
    effects: Array
    errors: Array  # their standard errors
    residual: float

    def clarity(self, term: int) -> float:
        return float(abs(self.effects[term]) / self.errors[term])

    @property
    def clearest(self) -> int:
        """Of the values' terms, which are all but the last."""
        return max(range(len(self.effects) - 1), key=self.clarity)


class _Model:
    """Of one state's change in a tick."""

    def __init__(self, values: Array, period: float, levels: list[Array]) -> None:
        change = np.diff(values, append=np.nan)
        self._change = (change + period / 2) % period - period / 2 if period else change
        past = [_delayed(self._change, ticks + 1, np.nan) for ticks in range(PAST)]
        self._own = [np.ones_like(values), *levels, *past]

    def fit(self, terms: list[Array], lag: int) -> _Fit:
        columns = np.column_stack([*(_delayed(term, lag, 0.0) for term in terms), *self._own])
        known = np.isfinite(columns).all(axis=1) & np.isfinite(self._change)
        columns, change = columns[known], self._change[known]
        freedom = len(change) - columns.shape[1]
        if freedom < 5 or not change.any():
            return _Fit(np.zeros(len(terms)), np.ones(len(terms)), np.inf)
        scales = np.linalg.norm(columns, axis=0) + 1e-300
        inverse = np.linalg.pinv(columns / scales, rcond=1e-9) / scales[:, None]
        effects = inverse @ change
        # No sensor is better than a thousandth of the motion, whatever a noiseless simulation says.
        residual = max(np.linalg.norm(change - columns @ effects) / freedom**0.5, 1e-3 * np.abs(change).max())
        errors = residual * np.linalg.norm(inverse, axis=1) + 1e-300
        return _Fit(effects[: len(terms)], errors[: len(terms)], float(residual))


def _levels(values: Array, period: float) -> list[Array]:
    if period:
        return [np.sin(2 * np.pi * values / period), np.cos(2 * np.pi * values / period)]
    return [values - values[np.isfinite(values)].mean()]


def _delayed(values: Array, ticks: int, before: float) -> Array:
    return np.concatenate([np.full(ticks, before), values])[: len(values)]


def identify(trace: Trace, safe: float, h: float, pulse_ticks: int) -> Response:
    *states, action, trial, stopped = np.array(trace.rows).T
    tried = [value for value in dict.fromkeys(trial.tolist()) if value]
    terms = [*(action * (trial == value) for value in tried), stopped * trial * (trial == tried[-1])]
    found: dict[str, tuple[_Model, int, _Fit]] = {}
    levels = [level for each in zip(states, trace.periods, strict=True) for level in _levels(*each)]
    for name, values, period in zip(trace.names, states, trace.periods, strict=True):
        model = _Model(values, period, levels)
        fits = [model.fit(terms, lag) for lag in range(min(pulse_ticks, LONGEST_LAG))]
        lag, fit = min(enumerate(fits), key=lambda each: each[1].residual)
        if fit.clarity(fit.clearest) > SURE:
            found[name] = model, lag, fit
    if not found:
        return Response()

    model, lag, fit = max(found.values(), key=lambda each: each[2].clarity(each[2].clearest))
    gains = fit.effects / fit.effects[fit.clearest]
    if lag:  # a position shows half of a push in the first tick, and the rest in the next
        push = gains[:-1] @ np.array(terms[:-1])
        both = model.fit([push, _delayed(push, 1, 0.0)], lag - 1)
        if both.clarity(0) > SURE and both.effects[0] / fit.effects[fit.clearest] > EARLY:
            lag -= 1
    return Response(
        directions={name: int(np.sign(each.effects[each.clearest])) for name, (_, _, each) in found.items()},
        delay=h * lag,
        dead_zone=sorted(
            round(v + safe, 12) for v, gain in zip(tried, gains, strict=False) if abs(gain) < DEAD
        ),
        stops=not (fit.clarity(-1) > SURE and abs(gains[-2]) > DEAD and gains[-1] / gains[-2] > LINGERING),
    )
