"""From a log's rows to ticks that are h apart."""

import itertools
import math
from collections.abc import Iterable, Iterator

import numpy as np

from cqctl.analysis.train.rows import EPISODE, TIME, Log, Row, RowCounts
from cqctl.control.timestamps import DRIFT, JITTER
from cqctl.driver import Drop
from cqctl.errors import CqctlError

LOOK_AHEAD = 1000  # rows that show the log's rate
MISMATCH = 0.05  # of h: the most that a tick's rows may be off on average
UNITS = (1e-3, 1e-6, 1e-9, 86400.0)  # other than seconds; a spreadsheet counts days
LONGEST_SKIP = 1000  # ticks

# Ticks since the last, which is 1 without a gap; the first row; and how many rows it stands for.
Tick = tuple[int, int, dict[str, float], int]
BREAK, REBOOTED = 0, -1  # in place of that count: it does not follow from the last; nor do the counters


def resample(log: Log, counts: RowCounts) -> Iterator[Tick]:
    """A log that is several times faster than h gives each tick its first row and the mean action."""
    first = list(itertools.islice(log.rows, LOOK_AHEAD))
    scale, rows_a_tick = _rate(log, [sample[TIME] for _, sample in first])
    if rows_a_tick > 1:
        counts.notes.append(f"{log.name} has {rows_a_tick} rows a tick; each tick takes their mean action.")
    return _ticks(log, itertools.chain(first, log.rows), scale, rows_a_tick, counts)


def _rate(log: Log, times: list[float]) -> tuple[float, int]:
    """Seconds a unit of the log's time, and rows a tick."""
    h, scale = log.config.loop.h, log.time_scale or 1.0
    steps = np.diff([time for time in times if math.isfinite(time)])
    if len(steps) < 2:
        return scale, 1
    usual = np.quantile(steps, 0.5, method="lower")
    if usual < 0:
        raise CqctlError(f"{log.name}: its time runs backwards. Sort it with the oldest row first.")
    if usual == 0:
        raise CqctlError(
            f"{log.name}: most rows have the same time as the row before. If they are evenly "
            f"loop.h = {h:g} s apart, ignore the time with --column time="
        )
    step = float(steps[(steps > 0) & (steps < 1.75 * usual)].mean())
    if log.time_scale is None:
        scale = next((unit for unit in UNITS if abs(step * unit / h - 1) <= MISMATCH), 1.0)
    step *= scale
    count = max(1, round(min(h / step, 1e9)))
    if abs(count * step / h - 1) > MISMATCH or (count > 1 and log.config.objective.cost_form == "interval"):
        unit = "" if log.time_scale else " If its time is not in seconds, give loop.time_scale."
        raise CqctlError(
            f"{log.name}: its rows are {step:.4g} s apart, but loop.h is {h:g} s. "
            f"Set loop.h = {count * step if count * step > h * (1 + MISMATCH) else step:.4g}.{unit}"
        )
    return scale, count


def _ticks(
    log: Log, rows: Iterable[Row], scale: float, rows_a_tick: int, counts: RowCounts
) -> Iterator[Tick]:
    h, actions = log.config.loop.h, list(log.config.action)
    soonest, latest = h * (1 - JITTER / rows_a_tick), h * (1 + max(JITTER / rows_a_tick, DRIFT))
    advance, place, count, began = REBOOTED, 0, 0, math.inf
    held: dict[str, float] = {}
    last = {TIME: math.inf}
    for number, sample in rows:
        time = sample[TIME] = sample[TIME] * scale
        if not math.isfinite(time):
            counts.drop(Drop.NOT_FINITE, log.where(number), f"the time is {time}")
            continue
        elapsed = time - began
        if time <= last[TIME]:
            if sample == last:
                counts.drop(Drop.STALE, log.where(number), "it repeats the row before")
                continue
            step = REBOOTED if time < last[TIME] else BREAK
        elif (EPISODE in sample and sample[EPISODE] != last[EPISODE]) or (count > 1 and _is_last(last)):
            step = BREAK
        elif soonest <= elapsed <= latest:
            step = 1
        elif elapsed > latest:
            step = round(elapsed / h) if 1.5 < elapsed / h < LONGEST_SKIP else BREAK
        elif _is_last(last):
            step = BREAK
        else:
            count, last = count + 1, sample
            for name in actions:
                held[name] += (sample[name] - held[name]) / count
            continue
        if count:
            yield advance, place, held, count
        advance, place, held, count, began, last = step, number, sample, 1, time, sample
    if count:
        yield advance, place, held, count


def _is_last(sample: dict[str, float]) -> bool:
    """Of its episode."""
    return bool(sample.get("terminated") or sample.get("truncated"))
