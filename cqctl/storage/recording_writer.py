"""Writing one run's recording, within what `recording.keep` and the disk allow."""

import errno
import json
import math
import os
import shutil
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO

from numpy.typing import NDArray

from cqctl.config.schema import Recordings
from cqctl.storage import segments
from cqctl.storage.files import hand_over, replacing
from cqctl.storage.recording import (
    EVENTS,
    FOLDER,
    HEADER,
    SEGMENTS,
    START,
    Event,
    Header,
    run_folders,
    run_number,
)

SEGMENT_BYTES = 32 << 20
SEGMENT_TIME = 3600.0  # s
SYNC_TIME = 5.0  # s: what a power cut may cost. A kill costs nothing that was written.
SPARE_BYTES = 10e9  # left free for the rest of the system, or a tenth of the disk if that is less


class RecordingWriter:
    """Touches the disk only in `write` and `close`, which raise OSError and may be tried again."""

    def __init__(
        self, state_dir: Path, header: Header, start: BinaryIO | None, settings: Recordings, reserve: int
    ) -> None:
        """`start` is the checkpoint that the run began from. `reserve` is the room that checkpoints need."""
        self._state_dir, self._header, self._start, self._reserve = state_dir, header, start, reserve
        self._most_bytes, self._most_age = settings.limits()
        self._folder: Path | None = None
        self._segment: BinaryIO | None = None
        self._opened_at = self._synced_at = 0.0
        self._events_torn = False

    def write(self, blocks: Iterable[segments.Block], events: list[Event]) -> None:
        folder = self._name()  # first, so that no number is used twice
        if self._segment is None:
            self._prune()
        disk = shutil.disk_usage(self._state_dir)
        if disk.free < self._reserve + min(SPARE_BYTES, disk.total / 10):
            self.close()
            raise OSError(errno.ENOSPC, "the disk is nearly full")
        self._begin(folder)
        for first, records in blocks:
            self._append(folder, first, records)
        if events:
            with (folder / EVENTS).open("a") as file:
                hand_over(folder / EVENTS)
                lines, self._events_torn = ["\n"] * self._events_torn, True
                file.writelines([*lines, *(json.dumps(event) + "\n" for event in events)])
            self._events_torn = False

    def close(self) -> None:
        segment, self._segment = self._segment, None
        if segment is not None:
            with segment:
                os.fsync(segment.fileno())

    def _name(self) -> Path:
        if self._folder is None:
            number = 1 + max(map(run_number, run_folders(self._state_dir)), default=0)
            stamp = time.strftime("%Y%m%d-%H%M%S", time.localtime(self._header.started))
            self._folder = self._state_dir / FOLDER / f"{number:04}-{stamp}"
        return self._folder

    def _begin(self, folder: Path) -> None:
        if not (folder / HEADER).exists():
            folder.mkdir(parents=True, exist_ok=True)
            hand_over(folder.parent, folder)
            if self._start is not None and not self._start.closed:
                self._start.seek(0)
                with replacing(folder / START) as file:
                    shutil.copyfileobj(self._start, file)
                self._start.close()
            with replacing(folder / HEADER) as file:
                file.write(self._header.model_dump_json(indent=2).encode())

    def _append(self, folder: Path, first: int, records: NDArray[Any]) -> None:
        now = time.monotonic()
        try:
            if self._segment is None:
                self._segment, self._opened_at = (folder / f"{first:012}.ticks").open("wb"), now
                hand_over(Path(self._segment.name))
                self._segment.write(segments.header(records.dtype))
            self._segment.write(segments.block(first, records))
            self._segment.flush()
        except OSError:
            self.close()
            raise
        is_large = self._segment.tell() >= min(SEGMENT_BYTES, self._most_bytes / 8)
        if is_large or now - self._opened_at >= min(SEGMENT_TIME, self._most_age / 8):
            self.close()
            self._prune()
        elif now - self._synced_at >= SYNC_TIME:
            self._synced_at = now
            os.fdatasync(self._segment.fileno())

    def _prune(self) -> None:
        """Delete from the oldest on, a segment at a time."""
        if self._most_bytes == self._most_age == math.inf:
            return
        folders = run_folders(self._state_dir)
        total = sum(map(_size, folders))
        for folder in folders:
            for path in sorted(folder.glob(SEGMENTS)):
                stat = path.stat()
                if total <= self._most_bytes and time.time() - stat.st_mtime <= self._most_age:
                    return
                path.unlink()
                total -= stat.st_size
            if folder != self._folder:
                total -= _size(folder)
                shutil.rmtree(folder)


def _size(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.iterdir())
