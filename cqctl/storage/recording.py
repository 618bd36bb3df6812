"""Reading what was recorded. Each run has a folder of its own."""

import contextlib
import functools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from cqctl.config.reader import validate
from cqctl.config.schema import Config
from cqctl.errors import CqctlError
from cqctl.storage import segments

FOLDER = "recordings"
HEADER, EVENTS, START, SEGMENTS = "run.json", "events.jsonl", "start.npz", "*.ticks"

Event = dict[str, Any]


class Header(BaseModel):
    format: Literal[1] = 1
    version: str  # of cqctl
    started: float  # s since 1970
    config: dict[str, Any]
    parameters: dict[str, float]
    mode: str
    selected: str
    resumed: bool  # from the checkpoint that is kept as START


class Recording:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @property
    def number(self) -> int:
        return run_number(self.folder)

    @functools.cached_property
    def header(self) -> Header:
        try:
            return Header.model_validate_json((self.folder / HEADER).read_bytes())
        except (OSError, ValueError):
            raise CqctlError(f"{self.folder / HEADER} is missing, damaged or from a newer cqctl.") from None

    @functools.cached_property
    def config(self) -> Config:
        """As it was for that run."""
        return validate(self.header.config, str(self.folder / HEADER), with_driver=False)

    def record_type(self) -> np.dtype[Any] | None:
        types = (segments.record_type(path) for path in sorted(self.folder.glob(SEGMENTS)))
        return next((dtype for dtype in types if dtype is not None), None)

    def blocks(self) -> Iterator[segments.Block]:
        """Records in order, each block with its first one's number. Numbers skip where ticks are lost."""
        for path in sorted(self.folder.glob(SEGMENTS)):
            with contextlib.suppress(FileNotFoundError):  # `recording.keep` has just removed it
                yield from segments.read_blocks(path)

    def ticks(self) -> Iterator[NDArray[Any]]:
        return (records for _, records in self.blocks())

    def last_ticks(self, count: int) -> NDArray[Any]:
        """At most so many, without reading the run from its start."""
        found: list[NDArray[Any]] = []
        for path in sorted(self.folder.glob(SEGMENTS), reverse=True):
            if sum(map(len, found)) >= count:
                break
            with contextlib.suppress(FileNotFoundError):
                found[:0] = (records for _, records in segments.read_blocks(path))
        return np.concatenate(found)[-count:] if found else np.zeros(0)

    def events(self) -> Iterator[Event]:
        """Each has a `kind`, its wall `time`, and `after`: the number of ticks that ran before it."""
        with contextlib.suppress(FileNotFoundError), (self.folder / EVENTS).open("rb") as lines:
            for line in lines:
                with contextlib.suppress(ValueError):  # torn by a kill or a full disk
                    yield json.loads(line)


def run_number(folder: Path) -> int:
    number = folder.name.partition("-")[0]
    return int(number) if number.isdecimal() else 0


def run_folders(state_dir: Path) -> list[Path]:
    return sorted((path for path in (state_dir / FOLDER).glob("*/") if run_number(path)), key=run_number)


def recordings(place: Path) -> list[Recording]:
    """Those with ticks, oldest first. `place` is a state directory, its recordings/, or one run's folder."""
    folders = (
        [place] if (place / HEADER).exists() else run_folders(place.parent if place.name == FOLDER else place)
    )
    return [Recording(folder) for folder in folders if any(folder.glob(SEGMENTS))]


def require_recordings(place: Path) -> list[Recording]:
    if not (found := recordings(place)):
        raise CqctlError(f"{place} holds no recording. `cqctl run` makes one.")
    return found
