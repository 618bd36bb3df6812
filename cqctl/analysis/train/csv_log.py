"""A CSV file as a log. It is read once from start to end, so it may be a pipe."""

import csv
import functools
import itertools
import re
import statistics
from collections.abc import Callable, Iterable, Iterator
from typing import TextIO

from cqctl.analysis.train import parsing
from cqctl.analysis.train.columns import FLAGS, TIME_TITLES, Columns, Header, Wanted
from cqctl.analysis.train.rows import EPISODE, HALTED, TIME, Log, Row, RowCounts
from cqctl.control import modes
from cqctl.driver import Drop
from cqctl.errors import CqctlError

SEPARATORS = ",;\t| "
HEADER_WITHIN = 200  # lines
LOOK_AHEAD = 1000  # lines that show how the file writes its numbers
LONGEST_LINE = 65536  # characters
TIME_UNITS = {
    1.0: "s|sec|secs|seconds",
    1e-3: "ms|msec|millis|milliseconds",
    1e-6: "us|µs|μs|micros|microseconds",
    1e-9: "ns",
    60.0: "min|minutes",
    3600.0: "h|hours",
}

Read = Callable[[str], float]


def read_csv(name: str, file: TextIO, wanted: Wanted, decimal: str | None, counts: RowCounts) -> Log:
    lines = _lines(name, file)
    head = list(itertools.islice(lines, HEADER_WITHIN + LOOK_AHEAD))
    try:
        at, separator = _find_header(head[:HEADER_WITHIN], wanted)
        header = Header(_split(head[at].lstrip("#% "), separator), wanted.mapping)
        columns = Columns(wanted, header, counts.notes)
        time = _find_time(header, wanted, columns)
        flags = {EPISODE if flag == "episode" else flag: header.find(flag) for flag in FLAGS}
    except CqctlError as error:
        raise CqctlError(f"{name}: {error}") from None
    first = [row for line in head[at + 1 :] if "".join(row := _split(line, separator)).strip()]
    numeric = columns.indices | ({} if time is None else {TIME: time})
    numbers = parsing.Numbers((_column(first, i) for i in numeric.values()), separator, decimal)
    table = _Table(name, header, first, numbers, counts)
    table.readers |= {key: (index, numbers.quick) for key, index in numeric.items()}
    for key, index in flags.items():
        if index is not None:
            table.readers[key] = index, _label if key == EPISODE else functools.partial(_flag, numbers)
    if {"tick", "mode", "dropped"} <= set(header.titles):  # written by `export`
        table.readers[HALTED] = header.titles.index("mode"), lambda cell: float(cell in modes.HALTED)
    scale: float | None
    if time is None:
        scale = wanted.config.loop.h
        counts.notes.append(f"{name} has no time column, so its rows are taken to be h = {scale:g} s apart.")
    elif any(map(parsing.STAMP.search, _column(first[:10], time))):
        scale, table.readers[TIME] = 1.0, (time, parsing.Timestamps().read)
    else:
        scale = _time_unit(header.titles[time]) or wanted.config.loop.time_scale
    rows = table.rows(itertools.chain(head[at + 1 :], lines), separator, at + 1)
    return Log(name, columns.config, rows, scale)


def _lines(name: str, file: TextIO) -> Iterator[str]:
    for number, line in enumerate(iter(functools.partial(file.readline, LONGEST_LINE), ""), 1):
        if number == 1 and "\0" in line:
            raise CqctlError(f"{name} is not UTF-8 text. Save it as CSV, in UTF-8.")
        if len(line) == LONGEST_LINE:
            raise CqctlError(f"{name}, line {number} is over {LONGEST_LINE} characters. Is this a CSV file?")
        yield line


def _split(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def _column(rows: list[list[str]], index: int) -> list[str]:
    return [row[index] for row in rows if index < len(row)]


def _find_header(lines: list[str], wanted: Wanted) -> tuple[int, str]:
    """The line and the separator that show the most names of the config."""
    if not "".join(lines).strip():
        raise CqctlError("the file is empty.")
    options = [(at, separator) for separator in SEPARATORS for at in range(len(lines))]

    def likeness(option: tuple[int, str]) -> tuple[int, bool]:
        titles = _split(lines[option[0]], option[1])
        return wanted.recognised(titles), len(titles) > 1

    return max(options, key=likeness)


def _find_time(header: Header, wanted: Wanted, columns: Columns) -> int | None:
    if "time" in wanted.mapping:
        return header.find("time")
    for name in (wanted.config.loop.time_field, *TIME_TITLES):
        # A capital T is a temperature.
        index = header.find(name) if name != "t" or any(t.startswith("t") for t in header.titles) else None
        if index is not None and (name == "time" or index not in columns.indices.values()):
            return index
    return None


def _time_unit(title: str) -> float | None:
    last_word = "".join(re.findall(r"[^\W_]+", title.lower())[-1:])
    return next((scale for scale, words in TIME_UNITS.items() if last_word in words.split("|")), None)


def _flag(numbers: parsing.Numbers, cell: str) -> float:
    return numbers.read(cell) if cell.strip() else 0.0


def _label(cell: str) -> float:
    return float(hash(cell.strip()))  # only ever compared with the last row's


class _Table:
    def __init__(
        self, name: str, header: Header, first: list[list[str]], numbers: parsing.Numbers, counts: RowCounts
    ) -> None:
        self._name, self._titles, self._numbers, self._counts = name, header.titles, numbers, counts
        self._width = statistics.mode(map(len, first)) if first else 0
        self.readers: dict[str, tuple[int, Read]] = {}

    def rows(self, lines: Iterable[str], separator: str, skipped: int) -> Iterator[Row]:
        """Without a time column, TIME counts the rows, so that a dropped one leaves a gap."""
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        plan = [(key, index, read) for key, (index, read) in self.readers.items()]
        is_counted, count, line = TIME not in self.readers, 0, skipped
        # Rows longer than the header are what decimal commas between commas look like.
        usual = self._width if self._width <= len(self._titles) else -1
        try:
            for row in reader:
                line = skipped + reader.line_num
                try:
                    sample = {key: read(row[i]) for key, i, read in plan} if len(row) == usual else None
                except (ValueError, IndexError, CqctlError):
                    sample = None
                if sample is None and self._is_no_data(row, is_heading=count == 0):
                    continue
                count += 1
                if sample := sample or self._read_slowly(row, f"{self._name}, line {line}"):
                    if is_counted:
                        sample[TIME] = count
                    yield line, sample
        except csv.Error as error:
            raise CqctlError(f"{self._name}, after line {line}: {error}. Is a quote left open?") from None

    def _is_no_data(self, row: list[str], is_heading: bool) -> bool:
        """An empty row, a comment, or the units below the header."""
        text = "".join(row).strip()
        is_comment = text.startswith(("#", "```")) and len(row) != self._width
        return not text or is_comment or (is_heading and not any(map(str.isdecimal, text.replace("^2", ""))))

    def _read_slowly(self, row: list[str], where: str) -> dict[str, float] | None:
        least = max(min(self._width, len(self._titles)), *(index + 1 for index, _ in self.readers.values()))
        if len(row) < least or "".join(row[len(self._titles) :]).strip():
            self._counts.drop(Drop.MALFORMED, where, f"{len(row)} cells under {len(self._titles)} titles")
            return None
        sample = {}
        for key, (index, read) in self.readers.items():
            try:
                sample[key] = (self._numbers.read if read is float else read)(row[index])
            except CqctlError as error:
                raise CqctlError(f"{where}: {self._titles[index]} = {error}") from None
            except ValueError:
                self._counts.drop("not_a_number", where, f"{self._titles[index]} is {row[index]!r:.40}")
                return None
        return sample
