"""Numbers and times as people and their programs write them."""

import functools
import re
import unicodedata
import warnings
from collections.abc import Iterable
from datetime import UTC, datetime

from dateutil import parser

from cqctl.errors import CqctlError

TRUTHS = {"true": 1.0, "false": 0.0, "on": 1.0, "off": 0.0}
BOOKKEEPERS = re.compile(r"\((\d.*)\)|(\d.*)-")  # negative numbers
AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")  # a little over one, or over a thousand
GROUPED = re.compile(r"[-+]?\d{1,3}([., '])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d*)?")
DECIMAL = re.compile(r"[-+]?[\d., ']*([.,])\d+(?:[eE][-+]?\d+)?")
STAMP = re.compile(r"\d[-/:]\d|\d\.\d\d?\.\d")  # in a date or a time of day, and in no number
SECONDS = re.compile(r"(.*?\d:\d\d):(\d\d(?:[.,]\d+)?)(.*)")
STOPWATCH = re.compile(r"(?:(\d+):)?(\d+):(\d\d(?:[.,]\d+)?)")


class Numbers:
    """The decimal mark is the user's, or else the one that some of the file's cells show beyond doubt."""

    def __init__(self, cells: Iterable[str], separator: str, mark: str | None) -> None:
        found = (DECIMAL.fullmatch(cell.strip()) for cell in cells if not AMBIGUOUS.fullmatch(cell.strip()))
        shown = {mark} if mark else {match[1] for match in found if match}
        self._marks, self._is_certain = shown or {".", ","} - {separator}, mark is not None
        self._is_mixed = len(shown) > 1
        self.quick = self.read if "," in shown else float  # raises ValueError where `read` may do better

    def read(self, cell: str) -> float:
        """Raises ValueError for what is no number, and CqctlError for what may be two."""
        text = unicodedata.normalize("NFKC", cell).strip().replace("−", "-")
        if match := BOOKKEEPERS.fullmatch(text):
            text = f"-{match[1] or match[2]}"
        if match := AMBIGUOUS.fullmatch(text):
            is_decimal = match[1] in self._marks and not self._is_mixed
            if not (is_decimal or self._is_certain):
                raise CqctlError(
                    f"{text} may be about {text.partition(match[1])[0]}, or {text.replace(match[1], '')}. "
                    "Give the decimal mark: --decimal . or --decimal ,"
                )
            text = text if is_decimal else text.replace(match[1], "")
        elif (match := GROUPED.fullmatch(text)) and not text.lstrip("+-").startswith("0"):
            text = text.replace(match[1], "")
        return TRUTHS[text.lower()] if text.lower() in TRUTHS else float(text.replace(",", "."))


def seconds(stamp: str) -> float:
    """Of a date and time. Only differences count, so day and month mixed up cost one gap at midnight."""
    stamp = stamp.strip()
    if match := STOPWATCH.fullmatch(stamp):
        return 3600 * int(match[1] or 0) + 60 * int(match[2]) + float(match[3].replace(",", "."))
    if match := SECONDS.fullmatch(stamp):
        return _minute(f"{match[1]}:00{match[3]}") + float(match[2].replace(",", "."))
    return _minute(stamp)


@functools.lru_cache(maxsize=16)  # the parser takes ten times as long as all else in a row
def _minute(stamp: str) -> float:
    try:
        with warnings.catch_warnings(action="ignore"):  # of a zone's name that it does not know
            moment = parser.parse(stamp, default=datetime(2000, 1, 1))
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except ArithmeticError:
        raise ValueError(stamp) from None
