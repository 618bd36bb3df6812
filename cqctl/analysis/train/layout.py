"""Where a table begins in a file, what separates its cells, and which line has its titles."""

import csv
import statistics
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from cqctl.analysis.train import parsing
from cqctl.analysis.train.columns import Wanted
from cqctl.analysis.train.text import split_arrival
from cqctl.errors import CqctlError

SEPARATORS = "\t;|, "  # of two that do equally well, the later may be inside the cells
HEADER_WITHIN = 200  # lines
HEADING = 12  # lines from the titles to the first row. If more do not suit, they are bad rows
TYPICAL = 100  # lines that show what a row looks like
VALUE, EMPTY, TEXT = "v", "e", "t"  # a cell's kinds. A row's shape has a letter for each cell.

# A line's number; when it arrived, if a terminal noted that; and its cells, or why it has none.
Row = tuple[int, str, list[str] | str]


class Layout(NamedTuple):
    titles: list[str]  # empty if it has none
    start: int  # lines before the first row
    separator: str
    width: int  # cells in a usual row
    below: list[str]  # the cells of a line between the titles and the rows, such as units
    preamble: list[str]  # the lines before the first row


def split(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def _kind(cell: str) -> str:
    return VALUE if parsing.is_value(cell) else TEXT if cell.strip() else EMPTY


def _shape(line: str, separator: str) -> str:
    return "".join(map(_kind, split(line, separator)))


def _suits(shape: str, usual: str) -> bool:
    """Whether a line is a row like the usual one."""
    pairs = list(zip(shape.ljust(len(usual), EMPTY), usual.rstrip(EMPTY), strict=False))
    has_values = all(kind == VALUE for kind, wanted in pairs if wanted == VALUE)
    return VALUE in usual and has_values and pairs[0] != (TEXT, EMPTY)


def typical(head: Sequence[str]) -> list[str]:
    """Lines that are surely past any preamble, if the file has rows at all."""
    filled = [line for line in head if any(map(str.isdecimal, line))]
    return filled[len(filled) * 2 // 3 :][-TYPICAL:]


def find_layout(head: Sequence[str], wanted: Wanted) -> Layout:
    usual = {
        mark: statistics.mode([_shape(line, mark) for line in typical(head)] or [""]) for mark in SEPARATORS
    }
    separator = max(SEPARATORS, key=lambda mark: usual[mark].count(VALUE) - usual[mark].count(TEXT))
    at, mark = _named_header(head[:HEADER_WITHIN], wanted, usual, separator)
    if at is not None and len(usual[mark]) > 1:
        separator = mark
    shapes, first = (_shape(line, separator) for line in head), 0 if at is None else at + 1
    start = next(
        (i for i, shape in enumerate(shapes) if i >= first and _suits(shape, usual[separator])), first
    )
    if at is None:
        at, mark = _title_line(head[:start], separator, usual[separator]), separator
    if at is None:
        return Layout([], start, separator, len(usual[separator]), [], list(head[:start]))
    # A first row with a bad cell is still a row, but a line of units is none.
    filled = (i for i in range(at + 1, start) if _is_row(_shape(head[i], separator), usual[separator]))
    start = next(filled, start)
    start = start if start - at <= HEADING else at + 1
    below = next((split(line, separator) for line in head[at + 1 : start] if line.strip()), [])
    titles = split(head[at].lstrip("#% "), mark)
    return Layout(titles, start, separator, len(usual[separator]), below, list(head[:start]))


def _is_row(shape: str, usual: str) -> bool:
    return VALUE in usual and shape[usual.index(VALUE) :].startswith(VALUE) and shape[0] == usual[0]


def _named_header(
    lines: Sequence[str], wanted: Wanted, usual: dict[str, str], separator: str
) -> tuple[int | None, str]:
    """The line and its separator that show the most names of the config. A time alone may be a remark."""
    best = 0, False, False
    found: tuple[int | None, str] = None, separator
    for mark in SEPARATORS:
        for at, line in enumerate(lines):
            titles = split(line.lstrip("#% "), mark)
            names, times = wanted.recognised(titles)
            likeness = names + times, len(titles) == len(usual[mark]), mark == separator
            is_remark = names + times == 1 and (
                mark != separator or len(titles) < len(usual[mark].rstrip(EMPTY))
            )
            if names and likeness > best and not is_remark and not _suits(_shape(line, mark), usual[mark]):
                best, found = likeness, (at, mark)
    return found


def _title_line(preamble: Sequence[str], separator: str, usual: str) -> int | None:
    """The upper of the last two lines, if both have several words: the lower then has the units."""
    lines = [(at, _shape(line.lstrip("#% "), separator)) for at, line in enumerate(preamble) if line.strip()]
    found, least = None, min(len(usual.rstrip(EMPTY)), 2)
    for at, shape in reversed(lines[-2:]):
        is_wide = len(shape) >= len(usual.rstrip(EMPTY)) or (found is None and separator != " ")
        is_prose = separator == " " and len(shape) > 2 * len(usual)
        if shape.count(TEXT) >= least and is_wide and not is_prose:
            found = at if VALUE not in shape else found
        else:
            break
    return found


def table_rows(name: str, lines: Iterable[str], layout: Layout, has_arrivals: bool) -> Iterator[Row]:
    """`lines` begin at the first row."""
    arrival = ""

    def as_sent() -> Iterator[str]:
        nonlocal arrival
        for line in lines:
            arrival, line = split_arrival(line)
            yield line

    reader = csv.reader(
        as_sent() if has_arrivals else lines, delimiter=layout.separator, skipinitialspace=True
    )
    # LabVIEW repeats its preamble, some of whose lines look like rows but for their first cell.
    firsts = (cells[0] for line in layout.preamble if (cells := split(line, layout.separator)))
    headings, number = {cell for cell in firsts if _kind(cell) == TEXT}, layout.start
    try:
        for cells in reader:
            if layout.start + reader.line_num > number + 1 and _holds_rows(cells, layout.separator):
                raise csv.Error("a cell holds the rows that follow it")
            number = layout.start + reader.line_num
            if cells and cells[0] in headings:
                if number == layout.start + 1:  # so it is a tag that every row has
                    headings.remove(cells[0])
                else:
                    yield number, arrival, ""
                    continue
            yield number, arrival, cells
    except csv.Error as error:
        raise CqctlError(f"{name}, after line {number}: {error}. Is a quote left open?") from None


def _holds_rows(cells: list[str], separator: str) -> bool:
    """A note may have several lines, but not with a whole row's separators."""
    return any(line.count(separator) >= len(cells) - 1 for cell in cells for line in cell.splitlines()[1:])
