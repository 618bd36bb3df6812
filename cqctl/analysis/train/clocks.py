"""What tells a log's time: a column, a terminal's stamps, a stated interval, or nothing.

The first of these that the file has is used: the column that the user names, or one with a usual title; a
rising column whose title or unit speaks of time; times of day, or a terminal's stamps; a stated interval or
rate; another column that rises evenly, by other than 1. That last must have the rows h apart.
"""

import contextlib
import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from cqctl.analysis.train import parsing
from cqctl.analysis.train.columns import TIME_TITLES, Header, Wanted, normalised
from cqctl.analysis.train.layout import Layout
from cqctl.analysis.train.resampling import UNITS
from cqctl.errors import CqctlError

TIME_UNITS = {
    1.0: "s|sec|secs|second|seconds|seg|sek",
    1e-3: "ms|msec|millis|millisecond|milliseconds",
    1e-6: "us|µs|μs|usec|micros|microsecond|microseconds",
    1e-9: "ns|nanoseconds",
    60.0: "min|mins|minute|minutes",
    3600.0: "h|hr|hrs|hour|hours",
}
RATE_UNITS = {1.0: "hz|sps|sa/s|s/s|samples/s", 1e3: "khz|ksa/s|ks/s|ksps", 1e6: "mhz|msa/s|ms/s|msps"}
TIME_WORD = re.compile(
    r"time|tempo(?!r)|tiempo|temps(?![a-z])|zeit|tijd|czas|hora|heure|время|时间|時間|x_value", re.I
)
SAMPLING = r"(?:sampl(?:e|ing)|scan|log(?:ging)?)[_ ]?"
INTERVAL = rf"delta[_ ]?[xt]|x?[_ ]?increment|{SAMPLING}(?:interval|period|time)|time[_ ]?step|interval|ts|dt"
RATE = rf"(?:{SAMPLING}|data[_ ]?)(?:rate|freq(?:uency)?)|fs"
UNIT = r"[^\W\d_][\w/]*+"
STATED = re.compile(
    rf"(?<![^\W_])(?P<key>{INTERVAL}|(?P<rate>{RATE}))(?:[_ ]?[(\[]?(?P<before>{UNIT})[)\]]?)??[\s:=,;\"]+"
    rf"(?P<value>\d[\d:]*(?:[.,]\d+)?(?:e[-+]?\d+)?) ?(?P<after>{UNIT}(?! *[:=]))?",
    re.I,
)
IGNORE = "If the rows are evenly loop.h apart, give --column time="


class Kind(Enum):
    NUMBERS = auto()
    STAMPS = auto()  # dates, or times of day
    ARRIVALS = auto()  # the terminal's
    INTERVALS = auto()  # each since the row before
    COUNT = auto()  # the rows are evenly apart


class Clock(NamedTuple):
    kind: Kind
    source: str  # in words, to follow "by"
    unit: float | None  # seconds, where known
    column: int = -1
    step: float = 1.0  # of a count, in that unit
    note: str = ""  # to follow the file's name, if the user may not expect it


def _look_up(units: dict[float, str], word: str | None) -> float | None:
    return next((size for size, words in units.items() if (word or "").lower() in words.split("|")), None)


def _as_key(title: str) -> re.Match[str] | None:
    """Whether it names an interval or a rate, and nothing that only begins so, such as Tset."""
    found = STATED.fullmatch(f"{title} = 1")
    return found if found and _has_known_unit(found) else None


def _has_known_unit(found: re.Match[str]) -> bool:
    word = found["before"]
    return not word or bool(_look_up(TIME_UNITS, word) or _look_up(RATE_UNITS, word))


def _last_word(title: str) -> str:
    """Also of timeMs."""
    word = "".join(re.findall(r"[^\W_]+", title)[-1:])
    hump = re.fullmatch(r"[A-Za-z][a-z]+([A-Z][a-z]*)", word)
    return hump[1] if hump else word


class ClockFinder:
    def __init__(
        self, header: Header, layout: Layout, first: Sequence[list[str]], wanted: Wanted, decimal: str | None
    ) -> None:
        self._header, self._layout, self._wanted, self._decimal = header, layout, wanted, decimal
        self._cells = [[row[i] for row in first if row[i:] and row[i].strip()] for i in range(header.width)]

    def find(self, used: Collection[int], has_arrivals: bool) -> Clock:
        """`used` are the columns that hold something else."""
        h, header = self._wanted.config.loop.h, self._header
        if "time" in self._wanted.mapping:
            chosen = header.find("time")
            if chosen is None:
                return Clock(Kind.COUNT, "loop.h", h, note=f"is taken to have its rows h = {h:g} s apart.")
            return self._intervals(chosen, is_chosen=True) or self._clock(chosen)
        free = [index for index in range(header.width) if index not in used]
        titled = self._titled(used)
        if titled is not None and self._cells[titled] and not self._is_date(titled):
            return self._clock(titled)
        rising = [index for index in free if self._step(index)]
        for index in rising:
            is_named = TIME_WORD.search(header.title(index))
            # "T min" and "Ts" may be temperatures that rise, so such a column must rise evenly.
            is_likely = self._unit(index) or self._is_interval_title(index)
            if is_named or (is_likely and self._is_even(index)):
                return self._noted(self._clock(index))
        for index in free:
            if self._is_stamped(index) and not self._is_date(index):
                return self._noted(self._clock(index))
        if has_arrivals:
            return self._noted(Clock(Kind.ARRIVALS, "the terminal's stamps", 1.0))
        for clock in itertools.chain(map(self._intervals, free), self._remarks()):
            if clock:
                return self._noted(clock)
        if titled is not None and self._cells[titled]:
            return self._clock(titled)
        for index in free:
            if self._is_date(index) and len(set(self._cells[index])) > 2:
                return self._noted(self._clock(index))
        return self._unnamed(rising)

    def _titled(self, used: Collection[int]) -> int | None:
        header = self._header
        for name in (self._wanted.config.loop.time_field, *TIME_TITLES):
            index = header.first(name)
            if index is None or (name == "t" and header.title(index).startswith("T")):  # a temperature
                continue
            if name == "time" or index not in used:
                return index
        return None

    def _unnamed(self, rising: Sequence[int]) -> Clock:
        """A column that rises evenly may be a clock. If it has the rows h apart, using it does no harm."""
        h = self._wanted.config.loop.h
        for index in rising:
            step = self._step(index)
            if any(abs(step * unit / h - 1) < 0.05 for unit in UNITS) and step != 1:
                return self._noted(self._clock(index))
        for index in rising:
            if (step := self._step(index)) != 1 and self._is_even(index):
                raise CqctlError(
                    f"{self._header.describe(index)} rises by {step:.4g} a row, as a clock would. "
                    f"If it is one, give --column time={index + 1}. {IGNORE}"
                )
        return Clock(
            Kind.COUNT,
            "loop.h",
            h,
            note=f"has no time column and states no rate, so its rows were ASSUMED to be loop.h = {h:g} s "
            "apart. If they are not, every time and gain that was learnt is wrong: correct loop.h.",
        )

    def _noted(self, clock: Clock) -> Clock:
        return clock._replace(note=f"is timed by {clock.source}.")

    def _clock(self, index: int) -> Clock:
        if self._is_stamped(index):
            return Clock(Kind.STAMPS, self._header.describe(index), 1.0, index)
        unit = self._unit(index) or self._wanted.config.loop.time_scale
        is_labview = normalised(self._header.title(index)) == "x_value"
        return Clock(Kind.NUMBERS, self._header.describe(index), unit or (1.0 if is_labview else None), index)

    def _unit(self, index: int) -> float | None:
        words = [
            _last_word(self._header.title(index)),
            *map(_last_word, self._layout.below[index : index + 1]),
        ]
        is_per = re.search(r"/\s*\w+\W*$", self._header.title(index)) and not TIME_WORD.search(
            self._header.title(index)
        )
        return None if is_per else next(filter(None, (_look_up(TIME_UNITS, word) for word in words)), None)

    def _values(self, index: int) -> list[float]:
        cells, found = self._cells[index], []
        numbers = parsing.Numbers([cells], self._layout.separator, self._decimal)
        for cell in cells:
            with contextlib.suppress(ValueError, CqctlError):
                found.append(numbers.read(cell))
        return [value for value in found if np.isfinite(value)]

    def _step(self, index: int) -> float:
        """The usual rise from row to row, or 0 if it does not nearly always rise."""
        steps = np.diff([] if self._is_stamped(index) else self._values(index))
        is_named = TIME_WORD.search(self._header.title(index)) and (steps > 0).any()
        is_rising = len(steps) > 1 and np.mean(steps >= 0 if is_named else steps > 0) > 0.95
        return float(np.median(steps[steps > 0])) if is_rising else 0.0

    def _is_even(self, index: int) -> bool:
        step = self._step(index)
        return bool(np.diff(self._values(index)).clip(0, 2 * step).std() < step / 3)

    def _is_stamped(self, index: int) -> bool:
        cells = self._cells[index][:20]
        return (
            sum(bool(parsing.STAMP.search(cell)) and parsing.is_value(cell) for cell in cells)
            > len(cells) / 2
        )

    def _is_date(self, index: int) -> bool:
        """With no time of day."""
        return self._is_stamped(index) and not any(":" in cell for cell in self._cells[index][:20])

    def _is_interval_title(self, index: int) -> bool:
        return bool((found := _as_key(self._header.title(index))) and not found["rate"])

    def _intervals(self, index: int, is_chosen: bool = False) -> Clock | None:
        """A column that holds the interval or the rate: once, in every row, or as each row measured it."""
        title, source = self._header.title(index), self._header.describe(index)
        if not (is_chosen or _as_key(title)) or self._is_stamped(index):
            return None
        cells = self._cells[index] or [cell for cell in self._layout.below[index : index + 1] if cell.strip()]
        if len(set(cells)) == 1:
            key = title if _as_key(title) else "interval" + f" {_last_word(title)}" * bool(self._unit(index))
            return self._stated(source, f"{key} = {cells[0].strip().replace(',', '.')}")
        values = self._values(index)
        # Ts and dT that vary are temperatures.
        is_time = self._is_interval_title(index) and (is_chosen or not re.search("T(?!ime)(?![A-Z])", title))
        if is_time and not self._step(index) and values and min(values) >= 0:
            return self._clock(index)._replace(kind=Kind.INTERVALS)
        return None

    def _remarks(self) -> Iterator[Clock | None]:
        """The nearest to the rows first."""
        for at, line in reversed(list(enumerate(self._layout.preamble, 1))):
            yield self._stated(f"line {at}", line[:1000])

    def _stated(self, place: str, text: str) -> Clock | None:
        if not (found := next(filter(_has_known_unit, STATED.finditer(text)), None)):
            return None
        value, word = found["value"], found["after"] or found["before"]
        if self._layout.separator == "," and not value.startswith("0,"):
            value = value.partition(",")[0]
        source = f"{place}, {found['key'].strip()} = {value}{f' {word}' * bool(word)}"
        if ":" in value:
            watch = parsing.STOPWATCH.fullmatch(value)
            size, word = parsing.Timestamps().read(value) if watch else 0.0, "s"
        else:
            size = float(value.replace(",", "."))
        unit, hertz = _look_up(TIME_UNITS, word), _look_up(RATE_UNITS, word)
        if not 0 < size < 1e12:
            return None
        if word and not (unit or hertz):
            raise CqctlError(f"{source} may give its rate, but in an unknown unit. {IGNORE}")
        if hertz or (found["rate"] and not unit):
            return Clock(Kind.COUNT, source, 1.0, step=1 / (size * (hertz or 1.0)))
        is_instrument = re.search("delta.?x|increment", found["key"], re.I)
        unit = unit or (1.0 if is_instrument else self._wanted.config.loop.time_scale)
        return Clock(Kind.COUNT, source, unit, step=size)
