"""Reading what was recorded. Each run has a folder of its own, whose files docs/storage.md describes."""

import contextlib
import functools
import hashlib
import logging
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, FiniteFloat

from cqctl.config.parameters import CLOCK, profiles_of
from cqctl.config.reader import validate
from cqctl.config.schema import Config
from cqctl.errors import CqctlError
from cqctl.storage import events, segments

log = logging.getLogger(__name__)

FOLDER = "recordings"
HEADER, EVENTS, START, SEGMENTS = "run.json", "events.jsonl", "start.npz", "*.ticks"

Event = events.Event


class Header(BaseModel):
    format: Literal[1] = 1
    version: str  # of cqctl
    code: str = ""  # `code_digest()`, which cqctl 0.1.0 did not record
    started: FiniteFloat  # s since 1970
    config: dict[str, Any]
    parameters: dict[str, FiniteFloat]
    clocks: dict[str, Annotated[FiniteFloat, Field(ge=0)] | None] = Field(default_factory=dict)  # of profiles
    mode: events.Mode
    selected: events.Mode
    fault: str | None = None  # that was latched, which cqctl 0.1.0 did not record
    resumed: bool  # from the checkpoint that is kept as START
    is_real: bool = False  # so with no `trip`, a state far outside its range was a fault


class Recording:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._complaints: set[str] = set()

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
        path = self.folder / HEADER
        config = validate(self.header.config, str(path), with_driver=False)
        names, clocks = self.header.parameters.keys(), self.header.clocks.keys()
        if config.parameters.keys() != names or clocks - profiles_of(config).keys():
            raise CqctlError(f"{path} is damaged: its parameters are not those of its config.")
        return config

    def is_readable(self) -> bool:
        """If not, the log says why."""
        try:
            return self.config is not None
        except CqctlError as error:
            self._complain(f"{error} That run is left out.")
            return False

    def record_type(self) -> np.dtype[Any] | None:
        """From a whole block, since only a block's checksum vouches for it."""
        return next((records.dtype for records in self.ticks()), None)

    def blocks(self) -> Iterator[segments.Block]:
        """Records in order, each block with its first one's number. The log tells of ticks that are lost."""
        ending, paths = self.ending(), sorted(self.folder.glob(SEGMENTS))
        # What lies before the first segment, `recording.keep` has removed.
        expected = int(paths[0].stem) if paths and paths[0].stem.isdecimal() else 0
        for path in paths:
            for first, records in self._read(path):
                self._miss(expected, first)
                expected = first + len(records)
                yield first, records
        self._miss(expected, ending["after"] if ending else 0)

    def ticks(self) -> Iterator[NDArray[Any]]:
        return (records for _, records in self.blocks())

    def blocks_between(self, spans: Sequence[tuple[int, int]]) -> Iterator[segments.Block]:
        """Those of the segments that hold any of these records. It is quiet: the run may be going on."""
        paths = [path for path in sorted(self.folder.glob(SEGMENTS)) if path.stem.isdecimal()]
        ends = [*(int(path.stem) for path in paths[1:]), math.inf]
        for path, end in zip(paths, ends, strict=False):
            if any(int(path.stem) < stop and start < end for start, stop in spans):
                with contextlib.suppress(FileNotFoundError):
                    yield from segments.read_blocks(path, lambda _: None)

    def last_ticks(self, count: int) -> NDArray[Any]:
        """At most so many, without reading the run from its start."""
        found: list[NDArray[Any]] = []
        for path in sorted(self.folder.glob(SEGMENTS), reverse=True):
            if sum(map(len, found)) >= count:
                break
            found[:0] = (records for _, records in self._read(path))
        return np.concatenate(found)[-count:] if found else np.zeros(0)

    def events(self) -> Iterator[Event]:
        """Each has a `kind`, its wall `time`, and `after`: the number of ticks that ran before it."""
        path, parameters = self.folder / EVENTS, [*self.header.parameters]
        parameters += [name + CLOCK for name in self.header.clocks]
        with contextlib.suppress(FileNotFoundError), path.open("rb") as lines:
            for number, line in enumerate(lines, 1):
                try:
                    yield events.parse(line, parameters)
                except ValueError:
                    if line.strip():
                        self._complain(f"{path}: line {number} is damaged, and is left out.")

    def ending(self) -> Event | None:
        """A run that was killed, or still goes on, has none."""
        return next((event for event in self.events() if event["kind"] == "ended"), None)

    def _read(self, path: Path) -> Iterator[segments.Block]:
        with contextlib.suppress(FileNotFoundError):  # `recording.keep` has just removed it
            yield from segments.read_blocks(path, self._complain)

    def _miss(self, start: int, stop: int) -> None:
        if start < stop:
            self._complain(f"{self.folder} lacks ticks {start} to {stop - 1}.")

    def _complain(self, text: str) -> None:
        """Once, however often a command reads the run."""
        if text not in self._complaints:
            self._complaints.add(text)
            log.warning("%s", text)


def code_digest() -> str:
    """Of the code that decides a tick. Only the same code is bound to repeat a run."""
    folders = (Path(__file__).parents[1] / name for name in ("control", "formulas", "learning"))
    sources = (path.read_bytes() for folder in folders for path in sorted(folder.rglob("*.py")))
    return hashlib.sha256(b"".join(sources)).hexdigest()[:16]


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


def readable_recordings(place: Path) -> list[Recording]:
    """One damaged run does not keep the others from use."""
    if not (found := [run for run in require_recordings(place) if run.is_readable()]):
        raise CqctlError(f"{place} holds no recording whose {HEADER} can be read.")
    return found
