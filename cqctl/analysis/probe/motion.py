"""Explain one state's change in a tick, by least squares.

The state and the last changes explain a rig that swings or coasts, and one term for each value of the
action explains the pulses. Curved terms, and terms by which the state scales the action, are added one at
a time while each explains far more than noise could.
"""

from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

PAST = 2  # ticks of a state's own changes
WORTH = 16.0  # the evidence that a term must bring: 4 standard errors
ROWS_A_TERM = 3  # at least
MOST_EXTRAS = 16
EDGE = 0.01  # of a state's travel: this near its end, it may be lying against a stop
BLOW = 3.0  # times the usual change
FINEST = 1e-3  # no sensor is better than this share of the motion, whatever a noiseless simulation says


def delayed(values: Array, ticks: int, before: float = 0.0) -> Array:
    return np.concatenate([np.full((ticks, *values.shape[1:]), before), values])[: len(values)]


def _changes(states: Array, periods: list[float]) -> Array:
    """From each tick to the next; unknown where the rig took a blow, as from a hard stop."""
    changes = np.diff(states, axis=0, append=np.nan)
    for column, period in enumerate(periods):
        if period:
            changes[:, column] = (changes[:, column] + period / 2) % period - period / 2
    sizes = np.nan_to_num(np.abs(changes))
    usual = np.quantile(sizes, 0.9, axis=0)
    beside = np.maximum(np.roll(sizes, 1, axis=0), np.roll(sizes, -1, axis=0))
    changes[((usual > 0) & (sizes > BLOW * usual) & (sizes > 2 * beside)).any(axis=1)] = np.nan
    return changes


class Features:
    """Functions of the state, as columns with a row for each tick."""

    def __init__(self, states: Array, periods: list[float], has_stops: bool) -> None:
        levels, edges = [], []
        for values, period in zip(states.T, periods, strict=True):
            if period:
                levels += [np.sin(2 * np.pi * values / period), np.cos(2 * np.pi * values / period)]
            else:
                low, high = np.nanmin(values), np.nanmax(values)
                place = (values - low) / (high - low or 1.0)
                levels.append(2 * place - 1)
                if has_stops:
                    edges += [1.0 * (place < EDGE), 1.0 * (place > 1 - EDGE)]
        squares = [a * b for a, b in combinations_with_replacement(levels, 2)]
        self.changes = _changes(states, periods)
        self.levels = np.column_stack(levels)
        self.scalers = np.column_stack([*levels, *squares, *edges])
        self.curves = np.column_stack([*squares, *(a * a * b for a in levels for b in levels), *edges])


@dataclass(frozen=True)
class Fit:
    lag: int  # ticks
    cost: float  # lower is better; a difference of 25 is worth 5 standard errors
    gains: Array  # of each push
    errors: Array  # their standard errors
    scaling: Array  # what each tick's state adds to every gain
    extras: list[int]


class Motion:
    """`pushes` have a row for each tick, and a column for each value of the action."""

    def __init__(self, features: Features, state: int) -> None:
        change = features.changes[:, state]
        past = [delayed(change, ticks + 1, np.nan) for ticks in range(PAST)]
        own = np.column_stack([np.ones_like(change), features.levels, *past])
        self._known = np.isfinite(own).all(axis=1) & np.isfinite(change)
        self._change, self._own = change[self._known], own[self._known]
        self._all_scalers = features.scalers
        self._scalers, self._curves = features.scalers[self._known], features.curves[self._known]
        self._floor = len(self._change) * (FINEST * np.abs(self._change).max(initial=0.0)) ** 2

    def can_fit(self, pushes: Array) -> bool:
        return bool(self._floor) and len(self._change) >= self._own.shape[1] + pushes.shape[1] + 5

    def fit(self, pushes: Array, lag: int) -> Fit:
        pushes = delayed(pushes, lag)[self._known]
        pool = np.hstack([self._scalers * pushes.sum(axis=1, keepdims=True), self._curves])
        extras = self._choose(np.hstack([pushes, self._own]), pool)
        columns = np.hstack([pushes, pool[:, extras], self._own])
        scales = _sizes(columns)
        inverse = np.linalg.pinv(columns / scales, rcond=1e-9) / scales[:, None]
        effects, count = inverse @ self._change, pushes.shape[1]
        left = self._left(self._change - columns @ effects)
        errors = (left / (len(columns) - columns.shape[1])) ** 0.5 * np.linalg.norm(inverse[:count], axis=1)
        weights = np.zeros(pool.shape[1])
        weights[extras] = effects[count : count + len(extras)]
        scaling = self._all_scalers @ weights[: self._scalers.shape[1]]
        cost = len(columns) * np.log(left) + WORTH * len(extras)
        return Fit(lag, float(cost), effects[:count], errors + 1e-300, scaling, extras)

    def likeliest_lag(self, pushes: Array, extras: list[int], lags: int) -> int:
        """With the terms of an earlier fit, which is far quicker than choosing them anew for each lag."""
        count = self._scalers.shape[1]
        scalers = self._scalers[:, [extra for extra in extras if extra < count]]
        basis = _basis(np.hstack([self._own, self._curves[:, [e - count for e in extras if e >= count]]]))
        change = _without(basis, self._change)

        def left(lag: int) -> float:
            now = delayed(pushes, lag)[self._known]
            terms = _without(basis, np.hstack([now, scalers * now.sum(axis=1, keepdims=True)]))
            return self._left(change - terms @ np.linalg.lstsq(terms.T @ terms, terms.T @ change)[0])

        return min(range(lags), key=left)

    def _choose(self, fixed: Array, pool: Array) -> list[int]:
        """Orthogonal least squares: each time, the column that explains most of what is left."""
        basis, least = _basis(fixed), 1e-12 * np.square(pool).sum(axis=0) + 1e-300
        rest, pool = _without(basis, self._change), _without(basis, pool)
        chosen: list[int] = []
        for _ in range(min(MOST_EXTRAS, len(rest) // ROWS_A_TERM - fixed.shape[1])):
            sizes = np.einsum("ij,ij->j", pool, pool)
            best = int(np.argmax(np.where(sizes > least, (rest @ pool) ** 2 / (sizes + least), 0.0)))
            direction = pool[:, [best]] / (sizes[best] + least[best]) ** 0.5
            after = _without(direction, rest)
            if len(rest) * np.log(self._left(rest) / self._left(after)) < WORTH:
                break
            rest, pool = after, _without(direction, pool)
            chosen.append(best)
        return chosen

    def _left(self, rest: Array) -> float:
        return float(rest @ rest + self._floor)


def _basis(columns: Array) -> Array:
    vectors, sizes, _ = np.linalg.svd(columns / (_sizes(columns)), full_matrices=False)
    return vectors[:, sizes > 1e-9]


def _without(basis: Array, values: Array) -> Array:
    return values - basis @ (basis.T @ values)


def _sizes(columns: Array) -> Array:
    sizes = np.linalg.norm(columns, axis=0)
    return np.where(sizes > 0, sizes, 1.0)
