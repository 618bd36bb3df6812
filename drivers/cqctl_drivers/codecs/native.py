"""The lines of the native protocol (docs/protocol.md), for both of its ends."""

from binascii import crc_hqx
from collections.abc import Mapping

from cqctl_drivers.codecs.codec import Malformed

SEQUENCE = 1 << 16  # sequence numbers wrap here


def pairs(values: Mapping[str, float]) -> str:
    return "".join([f" {name}={float(value)!r}" for name, value in values.items()])


def numbers(words: list[str]) -> dict[str, float]:
    """Raises ValueError."""
    values = {}
    for word in words:
        name, _, value = word.partition("=")
        values[name] = float(value)
    return values


def seal(line: bytes) -> bytes:
    """Add the checksum of serial links: CRC-16/CCITT-FALSE."""
    return b"%b*%04X" % (line, crc_hqx(line, 0xFFFF))


def unseal(message: bytes) -> bytes:
    line = message[:-5]
    if seal(line) != message:
        sealed = message[-5:-4] == b"*"
        raise Malformed("fails its checksum" if sealed else "is not the native protocol; set driver.codec")
    return line
