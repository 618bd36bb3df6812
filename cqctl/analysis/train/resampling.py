"""From a log's rows to ticks that are exactly h apart.

A tick takes the states at its instant, between the rows on either side, and the mean of the actions until the
next. Rows that keep time with the ticks are first put exactly on them, so that they pass unchanged.
"""

import itertools
import math
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from cqctl.analysis.train.rows import EPISODE, HALTED, PLACE, SLOT, TIME, Log, RowCounts
from cqctl.driver import Drop
from cqctl.errors import CqctlError
from cqctl.learning.arrays import Floats

UNITS = (1.0, 1e-3, 1e-6, 1e-9, 86400.0)  # s; a spreadsheet counts days
UNIT_NAMES = ("seconds", "milliseconds", "microseconds", "nanoseconds", "days")
GUESSED = 10.5  # rows a tick, up to which a unit other than seconds is believed unsaid
SLOWEST, FASTEST = 1.25, 1e-5  # of h, between rows
STEADY = 0.01  # of h: the most that rows may be off on average, and still be put on the ticks
JITTER = 0.1  # of their interval: the same for single rows
FEW = 100  # rows, which do not overturn what the block before them showed
MISMATCH = 0.05  # in place of STEADY, where nothing may be interpolated
GAP, GAP_ROWS = 1.5, 2.5  # ticks, and usual intervals: nothing is interpolated across more than both
LONGEST_SKIP = 1000  # ticks
AT = SLOT + 1  # a block's column of TIME
ENDS = ("terminated", "truncated")

# Ticks since the last, which is 1 without a gap; the place of its row; and how many rows it stands for.
Tick = tuple[int, int, dict[str, float], int]
BREAK, REBOOTED = 0, -1  # in place of that count: it does not follow from the last; nor do the counters


def resample(log: Log, counts: RowCounts) -> Iterator[Tick]:
    blocks = _with_time(log, counts)
    if (first := next(blocks, None)) is None:
        return iter(())
    return _Resampler(log, first, counts).ticks(itertools.chain([first], blocks))


def _with_time(log: Log, counts: RowCounts) -> Iterator[Floats]:
    for block in log.blocks:
        is_timed = np.isfinite(block[:, AT])
        for row in block[~is_timed]:
            counts.drop(Drop.NOT_FINITE, log.where(row[PLACE]), f"the time is {row[AT]}")
        if is_timed.any():
            yield block[is_timed]


def _repeats(rows: Floats) -> NDArray[np.bool_]:
    """Whether each row after the first is the one before it again."""
    return np.asarray((rows[1:, AT:] == rows[:-1, AT:]).all(axis=1))


def _evened(rows: Floats, grain: float) -> Floats:
    """The intervals of rows whose stamps are only good to `grain`: even, as far as the stamps allow."""
    times, slots = rows[:, AT], rows[:, SLOT]
    steps = np.diff(times)
    cuts = np.flatnonzero((steps < 0) | (steps > GAP_ROWS * grain)) + 1
    stretches = list(itertools.pairwise([0, *cuts.tolist(), len(rows)]))
    while stretches:
        first, stop = stretches.pop()
        # A stamp is truest at the row where it changes.
        edges = first + 1 + np.flatnonzero(times[first + 1 : stop] > times[first : stop - 1])
        if len(edges) < 2:
            continue
        at, since = slots[edges] - slots[edges].mean(), times[edges] - times[edges[0]]
        slope = at @ since / (at @ at)
        if np.ptp(since - slope * at) > GAP_ROWS * grain and len(edges) > 8:
            middle = int(edges[len(edges) // 2])
            stretches += [(first, middle + 1), (middle, stop)]
        else:
            steps[first : stop - 1] = slope * np.diff(slots[first:stop])
    return steps


def _usual(steps: Floats) -> float:
    """The mean interval, gaps apart."""
    median = np.quantile(steps, 0.5, method="lower")
    return float(steps[(steps > 0) & (steps < 1.75 * median)].mean() if median > 0 else median)


class _Resampler:
    def __init__(self, log: Log, first: Floats, counts: RowCounts) -> None:
        config, self._log, self._counts = log.config, log, counts
        self._columns = {key: column for column, key in enumerate(log.keys, AT)}
        actions = [str(action.field) for action in config.action.values()]
        self._actions = [self._columns[key] for key in actions]
        self._ends = [self._columns[key] for key in ENDS if key in self._columns]
        held = (TIME, EPISODE, HALTED, *ENDS, *actions)
        self._smooth = [
            at for key, at in self._columns.items() if key not in held and "parameter." not in key
        ]
        self._is_summed = config.objective.cost_form == "interval"
        # The plain updates learn from listed actions only, and a mean of them is none.
        self._may_interpolate = config.learning.planning and not self._is_summed
        steps, self._grain = np.diff(first[:, AT]), 0.0
        is_same = steps == 0
        is_coarse = is_same.sum() > 0.55 * len(steps) or (is_same & ~_repeats(first)).sum() > 2 + 0.02 * len(
            steps
        )
        if (is_coarse or log.has_arrivals) and (steps > 0).sum() > 1:
            self._grain = float(np.quantile(steps[steps > 0], 0.9))
            steps = _evened(first, self._grain)
        elif not is_coarse:
            steps = steps[~_repeats(first)]
        self._is_steady: bool | None = None
        self._extents: Floats | None = None  # of the smooth columns, lately
        self._step = 1.0  # ticks between rows
        self._scale = (log.time_scale or 1.0) / config.loop.h  # ticks a unit of the log's time
        if len(steps) > 1:
            self._find_rate(_usual(steps))

    def _find_rate(self, step: float) -> None:
        log, h = self._log, self._log.config.loop.h
        ignore = f"If they are evenly loop.h = {h:g} s apart, ignore the time with --column time="
        if step < 0:
            raise CqctlError(f"{log.name}: its time runs backwards. Sort it with the oldest row first.")
        if step == 0:
            raise CqctlError(f"{log.name}: most rows have the same time as the row before. {ignore}")
        unit, unsaid = log.time_scale or 1.0, ""
        if log.time_scale is None:
            unit = min(UNITS[:-1], key=lambda unit: abs(math.log(step * unit / h)))
            unit = UNITS[-1] if abs(step * UNITS[-1] / h - 1) < MISMATCH else unit
            unit = min(1e3 * unit, 1.0) if unit < 1 and step * unit * GUESSED < h else unit
            unsaid = (
                f" Its time is taken to be in {UNIT_NAMES[UNITS.index(unit)]}; if not, give loop.time_scale."
            )
        self._scale, self._step, step = unit / h, step * unit / h, step * unit
        count = max(1, round(min(h / step, 1e9)))
        is_whole = abs(count * self._step - 1) <= MISMATCH and not (count > 1 and self._is_summed)
        if not (FASTEST <= self._step <= SLOWEST and (is_whole or self._may_interpolate)):
            suits = count * step if 1 < count < 1 / FASTEST and not self._is_summed else step
            raise CqctlError(
                f"{log.name}: by {log.clock}, its rows are {step:.4g} s apart, but loop.h is {h:g} s. "
                f"Set loop.h = {suits:.4g}.{unsaid}"
            )
        if abs(self._step - 1) > MISMATCH:
            self._counts.notes.append(
                f"{log.name} has its rows {step:.4g} s apart, and is resampled to loop.h = {h:g} s.{unsaid}"
            )

    def ticks(self, blocks: Iterable[Floats]) -> Iterator[Tick]:
        """The last tick of a block waits for the next, with the rows that it may need."""
        rows, places = np.zeros((0, AT + len(self._columns))), np.zeros(0)  # the latter in ticks
        advances, counted = np.zeros(0, np.int64), 0
        for block in blocks:
            block = self._without_repeats(rows[-1:], block)
            if not len(block):
                continue
            new_places, new_advances = self._place(np.vstack([rows[-1:], block]), places[-1:])
            rows, places = np.vstack([rows, block]), np.append(places, new_places)
            advances = np.append(advances, new_advances)
            last = math.floor(places[-1]) if len(rows) < 2 / FASTEST else math.floor(places[-1]) + 1
            yield from self._emit(rows, places, advances, last, counted)
            keep = int(np.searchsorted(places, last, "right")) - 1
            keep = min(keep, int(np.searchsorted(places, last)))
            rows, places, advances = rows[keep:], places[keep:] - last, advances[keep:]
            counted = int(places[0] < 0)
        if len(rows):
            yield from self._emit(rows, places, advances, math.floor(places[-1]) + 1, counted)

    def _without_repeats(self, last: Floats, block: Floats) -> Floats:
        if self._grain:
            return block
        repeats = np.append([False] * (1 - len(last)), _repeats(np.vstack([last, block]))).astype(np.bool_)
        if repeats.any():
            where = self._log.where(block[repeats.argmax(), PLACE])
            self._counts.drop(Drop.STALE, where, "it repeats the row before", int(repeats.sum()))
        return block[~repeats]

    def _intervals(self, rows: Floats) -> tuple[Floats, NDArray[np.bool_]]:
        """In ticks, and whether each is a gap."""
        steps = (_evened(rows, self._grain) if self._grain else np.diff(rows[:, AT])) * self._scale
        steps = steps.clip(-1, LONGEST_SKIP)
        count = max(1, round(1 / self._step))
        whole, is_short = np.round(steps * count), (steps > 0) & (steps < GAP)
        error = steps[is_short] * count - whole[is_short]
        if len(error) >= (1 if self._is_steady is None else FEW):
            self._is_steady = bool(np.mean(abs(error) < JITTER) > 0.98 and abs(error.mean()) < STEADY)
        if self._is_steady or not self._may_interpolate:
            return np.where(steps > 0, np.maximum(whole, 1e-3) / count, steps), steps > GAP
        is_lost = np.diff(rows[:, SLOT]) > 1
        return steps, steps > np.where(is_lost, GAP, max(GAP, GAP_ROWS * self._step))

    def _place(self, rows: Floats, last: Floats) -> tuple[Floats, NDArray[np.int64]]:
        """Each new row's place on one line of ticks, where a new stretch begins at the next whole tick.

        `rows` begin with the one whose place is `last`, if there is one.
        """
        steps, is_gap = self._intervals(rows)
        advances = np.where(is_gap & (steps < LONGEST_SKIP), np.maximum(np.round(steps), 2), 1).astype(
            np.int64
        )
        advances[(steps >= LONGEST_SKIP) | (steps == 0)] = BREAK
        if EPISODE in self._columns:
            advances[np.diff(rows[:, self._columns[EPISODE]]) != 0] = BREAK
        advances[steps < 0] = REBOOTED
        begins = np.append(True, (advances != 1) | (rows[:-1, self._ends] != 0).any(axis=1))
        elapsed = np.cumsum(np.append(0.0, np.where(begins[1:], 0.0, steps)))
        stretch = np.cumsum(begins) - 1
        within = elapsed - elapsed[begins][stretch] + last.sum() * (stretch == 0)
        within = np.where(abs(within - np.round(within)) < 1e-6, np.round(within), within)
        lengths = np.floor(within[np.append(begins[1:], True)]) + 1
        places = within + (np.cumsum(lengths) - lengths)[stretch]
        return places[len(last) :], np.append(REBOOTED, advances)[len(last) :]

    def _emit(
        self, rows: Floats, places: Floats, advances: NDArray[np.int64], stop: int, counted: int
    ) -> Iterator[Tick]:
        """Ticks 0 to `stop`. The first `counted` rows belong to a tick before."""
        if not stop:
            return iter(())
        ticks = np.arange(stop, dtype=np.float64)
        before = np.searchsorted(places, ticks, "right") - 1
        samples, is_between = rows[before], places[before] < ticks
        own = slice(counted, int(np.searchsorted(places, stop)))
        owners = places[own].astype(np.int64)
        if len(owners) != stop or is_between.any():
            with np.errstate(all="ignore"):  # a wild row is the controller's to refuse
                self._interpolate(samples, rows, places, before, is_between)
            for column in self._ends:
                samples[:, column] = np.bincount(owners, rows[own, column], stop).clip(max=1)
        values = (dict(zip(self._log.keys[1:], row, strict=True)) for row in samples[:, AT + 1 :].tolist())
        numbers, sizes = samples[:, PLACE].astype(np.int64), np.bincount(owners, minlength=stop)
        advance = np.where(is_between, 1, advances[before])
        return zip(advance.tolist(), numbers.tolist(), values, sizes.tolist(), strict=True)

    def _interpolate(
        self,
        samples: Floats,
        rows: Floats,
        places: Floats,
        before: NDArray[np.intp],
        is_between: NDArray[np.bool_],
    ) -> None:
        ticks = np.flatnonzero(is_between)
        early, smooth = before[ticks], rows[:, self._smooth]
        share = ((ticks - places[early]) / (places[early + 1] - places[early]))[:, None]
        if self._extents is None or len(rows) >= FEW:
            self._extents = np.ptp(np.quantile(np.nan_to_num(smooth), [0.01, 0.99], axis=0), axis=0)
        # Across a glitch, or an angle or a counter that wraps, no value in between was ever true.
        is_jump = ~(abs(smooth[early + 1] - smooth[early]) <= self._extents / 2)
        nearest = np.where(share < 0.5, smooth[early], smooth[early + 1])
        between = smooth[early] + share * (smooth[early + 1] - smooth[early])
        samples[ticks[:, None], self._smooth] = np.where(is_jump, nearest, between)
        stop = len(samples)
        edges = np.union1d(np.arange(stop), places[(places > 0) & (places < stop)])
        held = rows[np.searchsorted(places, edges, "right") - 1][:, self._actions]
        pieces = held * np.diff(edges, append=stop)[:, None]
        samples[:, self._actions] = np.add.reduceat(pieces, np.searchsorted(edges, np.arange(stop)))
