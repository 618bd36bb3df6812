"""One file of a recording: a line of JSON, then checksummed blocks of fixed-size records."""

import json
import struct
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from cqctl.errors import CqctlError

FORMAT = 1
MARK = b"\xfeCQB"
PLACE = struct.Struct("<QI")  # the first record's number in its run, and how many follow
CHECKSUM = struct.Struct("<I")  # CRC-32 of the record type, the place and the records
LONGEST_HEADER = 1 << 20  # bytes
JOINED_BYTES = 2 << 20  # after which a new block begins

Block = tuple[int, NDArray[Any]]
Complain = Callable[[str], None]


def header(dtype: np.dtype[Any]) -> bytes:
    return json.dumps({"format": FORMAT, "dtype": dtype.descr}).encode() + b"\n"


def block(first: int, records: NDArray[Any]) -> bytes:
    body = PLACE.pack(first, len(records)) + records.tobytes()
    return MARK + CHECKSUM.pack(zlib.crc32(body, zlib.crc32(header(records.dtype)))) + body


def read_blocks(path: Path, complain: Complain) -> Iterator[Block]:
    """Every whole block, joined as by `joined`."""
    with path.open("rb") as file:
        dtype, seed = _read_header(file, path)
        data = file.read()
    if dtype is not None:
        yield from joined(_whole_blocks(data, dtype.itemsize, seed, path, complain), dtype)
    else:
        complain(f"{path}: its header is damaged, so its ticks are left out.")


def joined(blocks: Iterable[tuple[int, bytes]], dtype: np.dtype[Any]) -> Iterator[Block]:
    """Join blocks that follow on from each other. A slow rig's hold one record each, which is slow to use."""
    start, run = 0, bytearray()
    for first, content in blocks:
        if run and (first != start + len(run) // dtype.itemsize or len(run) >= JOINED_BYTES):
            yield start, np.frombuffer(run, dtype)
            run = bytearray()
        if not run:
            start = first
        run += content
    if run:
        yield start, np.frombuffer(run, dtype)


def _whole_blocks(
    data: bytes, size: int, seed: int, path: Path, complain: Complain
) -> Iterator[tuple[int, bytes]]:
    at = expected = 0
    while 0 <= (at := data.find(MARK, at)) <= len(data) - len(MARK) - CHECKSUM.size - PLACE.size:
        body = at + len(MARK) + CHECKSUM.size
        (checksum,) = CHECKSUM.unpack_from(data, at + len(MARK))
        first, count = PLACE.unpack_from(data, body)
        end = body + PLACE.size + count * size
        if end > len(data) or zlib.crc32(memoryview(data)[body:end], seed) != checksum:
            at += 1
            continue
        if at != expected:
            complain(f"{path}: {at - expected} damaged bytes are left out.")
        yield first, data[body + PLACE.size : end]
        at = expected = end
    if expected < len(data):
        complain(f"{path} is cut short or damaged: its last {len(data) - expected} bytes are left out.")


def _read_header(file: BinaryIO, path: Path) -> tuple[np.dtype[Any] | None, int]:
    line = file.readline(LONGEST_HEADER)
    try:
        content = json.loads(line)
        if content["format"] > FORMAT:
            raise CqctlError(
                f"{path} has format {content['format']}, from a newer cqctl. Upgrade to open it."
            )
        dtype = np.lib.format.descr_to_dtype(content["dtype"])
    except (ValueError, KeyError, TypeError, RecursionError):
        return None, 0
    return (None if dtype.hasobject else dtype), zlib.crc32(line)
