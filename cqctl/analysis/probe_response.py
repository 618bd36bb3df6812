"""What an action does to each state, from a few pulses.

A rig goes on swinging or coasting after a pulse, so before and after cannot simply be compared. Each
state's change in a tick is fitted by least squares to its own recent past, which explains such motion,
and to the action some ticks earlier. One more term is the action that was last stopped: if the stop
works, that explains nothing.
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
LONGEST_LAG = 50  # ticks


@dataclass(frozen=True)
class Response:
    directions: dict[str, int] = field(default_factory=dict)  # +1 where more of the action raises a state
    delay: float | None = None  # s
    dead_zone: list[float] = field(default_factory=list)  # the values that did nothing
    stops: bool | None = None


class Trace:
    """Each tick's state, the action less its safe value, and the same of the action that was stopped."""

    def __init__(self, config: Config) -> None:
        self.names = list(config.state)
        self.periods = [s.range[1] - s.range[0] if s.periodic else 0.0 for s in config.state.values()]
        self.ticks: list[int] = []
        self.rows: list[list[float]] = []

    def add(self, tick: int, state: Array | None, action: float, stopped: float) -> None:
        unknown = [np.nan] * len(self.names)
        missed = tick - self.ticks[-1] - 1 if self.ticks else 0
        self.rows += [[*unknown, *self.rows[-1][-2:]] for _ in range(missed)]
        self.rows.append([*(unknown if state is None else state), action, stopped])
        self.ticks.append(tick)


@dataclass(frozen=True)
class _Fit:
    effects: Array
    errors: Array  # their standard errors
    residual: float

    def is_sure(self, term: int) -> bool:
        return bool(abs(self.effects[term]) > SURE * self.errors[term])

    @property
    def clarity(self) -> float:
        return float(abs(self.effects[0]) / self.errors[0])


class _Model:
    def __init__(self, values: Array, period: float) -> None:
        change = np.diff(values, append=np.nan)
        level = [values - np.nanmean(values)]
        if period:
            change = (change + period / 2) % period - period / 2
            level = [np.sin(2 * np.pi * values / period), np.cos(2 * np.pi * values / period)]
        self._change = change
        self._own = [np.ones_like(values), *level, *(_delayed(change, n + 1, np.nan) for n in range(PAST))]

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


def _delayed(values: Array, ticks: int, before: float) -> Array:
    return np.concatenate([np.full(ticks, before), values])[: len(values)]


def identify(trace: Trace, safe: float, h: float, pulse_ticks: int) -> Response:
    *states, action, stopped = np.array(trace.rows).T
    found: dict[str, tuple[_Model, int, _Fit]] = {}
    for name, values, period in zip(trace.names, states, trace.periods, strict=True):
        if np.isfinite(values).any():
            model = _Model(values, period)
            fits = [model.fit([action, stopped], lag) for lag in range(min(pulse_ticks, LONGEST_LAG))]
            lag = min(range(len(fits)), key=lambda lag: fits[lag].residual)
            if fits[lag].is_sure(0):
                found[name] = model, lag, fits[lag]
    if not found:
        return Response()

    model, lag, fit = max(found.values(), key=lambda entry: entry[2].clarity)
    effect, lingering = fit.effects
    # A position shows half of a push in the first tick, and the rest in the next.
    if lag:
        earlier = model.fit([action, _delayed(action, 1, 0.0), stopped], lag - 1)
        is_earlier = earlier.is_sure(0) and earlier.effects[0] / effect > 0.25
    tried = np.array([value for value in np.unique(stopped) if value])
    each = model.fit([*(value * (action == value) for value in tried), stopped], lag)
    gains = each.effects[: len(tried)] * np.sign(effect)
    return Response(
        directions={name: int(np.sign(entry[2].effects[0])) for name, entry in found.items()},
        delay=h * (lag - bool(lag and is_earlier)),
        dead_zone=[round(float(value + safe), 12) for value in tried[gains < DEAD * gains.max()]],
        stops=not (fit.is_sure(1) and lingering / effect > LINGERING),
    )
