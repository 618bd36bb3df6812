"""Packed binary records, laid out as Python's `struct` describes them."""

import re
import struct
from collections.abc import Collection, Iterator, Sequence

from cqctl.driver import Action
from cqctl.errors import ConfigError
from cqctl_drivers.codecs.codec import Decoder, Malformed
from cqctl_drivers.codecs.expression import Expression
from cqctl_drivers.codecs.template import MISTAKES, check_all_sent

LARGEST = 65536  # bytes


def compile_layout(key: str, layout: str | None) -> tuple[struct.Struct, list[object]]:
    """The layout, little-endian and unpadded unless it says otherwise, and a zero of each value's type."""
    if not layout:
        raise ConfigError(f'driver.{key} is missing. Describe the bytes, such as {key} = "<2f".')
    try:
        packer = struct.Struct(layout if layout[0] in "@=<>!" else f"<{layout}")
        if re.search("[csp]", layout) or not 0 < packer.size <= LARGEST:
            raise struct.error(f"it must hold numbers, in at most {LARGEST} bytes; x skips a byte")
    except (struct.error, ValueError) as error:
        raise ConfigError(f"driver.{key} = {layout!r} is no struct layout: {error}.") from error
    return packer, list(packer.unpack(bytes(packer.size)))


class StructDecoder(Decoder):
    def __init__(
        self, fields: Sequence[str], needed: Collection[str], layout: str | None, sync: bytes
    ) -> None:
        super().__init__(fields, needed)
        self._packer, zeros = compile_layout("layout", layout)
        self._sync, self.length = sync, len(sync) + self._packer.size
        if len(zeros) != len(fields):
            raise ConfigError(
                f"driver.layout holds {len(zeros)} values, but `fields` names {len(fields)}. "
                "Name each, or skip its bytes with x."
            )

    def decode(self, message: bytes) -> dict[str, float]:
        if len(message) != self.length:
            raise Malformed(f"has {len(message)} bytes, but driver.layout describes {self.length}")
        if not message.startswith(self._sync):
            raise Malformed("does not begin with driver.sync")
        values = self._packer.unpack_from(message, len(self._sync))
        return dict(zip(self.fields, map(float, values), strict=True))


class StructEncoder:
    """Packs a list of constants, action names and expressions."""

    def __init__(self, items: Sequence[str | float], layout: str | None, safe: Action) -> None:
        self._packer, zeros = compile_layout("action_layout", layout)
        if len(zeros) != len(items):
            raise ConfigError(
                f"driver.action_layout holds {len(zeros)} values, but driver.action gives {len(items)}. "
                'List a constant or an action for each, such as action = [0xAA, "torque"].'
            )
        expressions = expressions_in(items)
        check_all_sent([name for expression in expressions for name in expression.names], safe)
        self._zeros = zeros
        self._items = [
            (expression.compute, isinstance(zero, float), offset if expression.has_checksum else 0)
            for expression, zero, offset in zip(
                expressions, zeros, _offsets(self._packer.format), strict=True
            )
        ]
        self(safe)

    def __call__(self, action: Action) -> list[bytes]:
        values: list[float] = []
        pack = self._packer.pack
        try:
            for compute, real, offset in self._items:
                value = compute(
                    action, pack(*values, *self._zeros[len(values) :])[:offset] if offset else b""
                )
                values.append(value if real else round(value))
            return [pack(*values)]
        except MISTAKES as error:
            raise ConfigError(f"driver.action_layout cannot hold {values}: {error}.") from error


def expressions_in(items: Sequence[str | float]) -> list[Expression]:
    try:
        return [Expression(str(item)) for item in items]
    except ValueError as error:
        raise ConfigError(f"driver.action: {error}.") from error


def _offsets(layout: str) -> Iterator[int]:
    """Where each value begins."""
    order = before = layout[0]
    for count, code in re.findall(r"(\d*)([^\d\s])", layout[1:]):
        size, before = struct.calcsize(order + code), before + count + code
        end = struct.calcsize(before)
        yield from range(end - size * int(count or 1), end, size) if code != "x" else ()
