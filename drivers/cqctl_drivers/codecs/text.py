"""Lines of numbers: columns, or name:value pairs as the Arduino plotter and Teleplot read them."""

import contextlib
import re
from collections.abc import Collection, Iterable, Sequence
from typing import TypeVar

from cqctl_drivers.codecs.codec import Decoder, Malformed, require

KeyT = TypeVar("KeyT")

PADDING = b"\0 \t\r\n"
SEPARATOR = re.compile(r" *[,;\t] *| +")
PAIR = re.compile(r"(?<![\w.])([^\W\d][\w.]*) *[:=] *([^\s,;>]+)")


class TextDecoder(Decoder):
    def __init__(self, fields: Sequence[str], needed: Collection[str]) -> None:
        super().__init__(fields, needed)
        self.lines = len(fields) or 1
        self._from_header = not fields
        if not fields and len(needed) == 1:
            self.fields = tuple(needed)
        self._width = 0  # of the lines so far
        self._odd_width = 0  # of the last line, if it differed

    def decode(self, message: bytes) -> dict[str, float]:
        line = message.partition(b"\0")[0] or message  # a C buffer may hold anything after its NUL
        text = line.strip(PADDING).decode(errors="replace")
        if ":" in text or "=" in text:
            named = _numbers(PAIR.findall(text))
            if named.keys() >= self.needed or not text.lstrip("+-.")[:1].isdigit():
                return require(named, self.needed)
        columns = SEPARATOR.split(text.rstrip(",;"))
        try:
            values = dict(zip(self.fields, map(float, columns), strict=False))
        except ValueError:
            values = _numbers(zip(self.fields, columns, strict=False))
        if self._from_header and not values and self.needed <= set(columns):
            self.fields, self._width = tuple(columns), 0
            raise Malformed("is a header")
        if not self.fields:
            raise Malformed("has no names; list its columns in driver.fields")
        if len(columns) < len(self.fields):
            raise Malformed(f"has {len(columns)} of the {len(self.fields)} columns {', '.join(self.fields)}")
        require(values, self.needed)
        if len(columns) != self._width:
            self._accept_width(columns)
        self._odd_width = 0
        return values

    def _accept_width(self, columns: list[str]) -> None:
        """Spare columns are fine on every line. On one line, they are a banner or two lines run together."""
        width = len(columns)
        spare = columns[len(self.fields) :]
        plausible = not spare or (not self._width and len(_numbers(enumerate(spare))) == len(spare))
        if not plausible and width != self._odd_width:
            self._odd_width = width
            raise Malformed(f"has {width} columns, not {self._width or len(self.fields)}")
        self._width = width


def _numbers(pairs: Iterable[tuple[KeyT, str]]) -> dict[KeyT, float]:
    values = {}
    for name, text in pairs:
        with contextlib.suppress(ValueError):
            values[name] = float(text)
    return values
