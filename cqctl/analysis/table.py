"""Recordings as one CSV table, a row a tick."""

import csv
import io
import itertools
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cqctl.control.counters import REASONS
from cqctl.control.signals import Reading
from cqctl.errors import CqctlError
from cqctl.runtime.ring import MODES
from cqctl.storage.files import replacing
from cqctl.storage.recording import Event, Recording, require_recordings

OURS = (
    "cost_rate",
    "terminated",
    "truncated",
    "run",
    "tick",
    "lateness_us",
    "response_us",
    "mode",
    "dropped",
    "event",
)
BATCH = 10_000  # rows
RUN_GAP = 10  # ticks, at least, between one run's times and the next's


def write_csv(state_dir: Path, file: Path) -> int:
    """Every recorded run, on one rising time axis. Returns the number of rows."""
    runs = require_recordings(state_dir)
    theirs = list(dict.fromkeys(name for run in runs for name in _user_columns(run)))
    # The user's names come first: ours give way.
    titles = ["time", *(f"{name}_" if name == "time" else name for name in theirs)]
    titles += [f"{name}_" if name in theirs else name for name in OURS]
    rows, free_from = 0, 0.0
    try:
        with replacing(file) as output:
            text = io.TextIOWrapper(output, "utf-8", newline="", write_through=True)
            writer = csv.writer(text, lineterminator="\n")
            writer.writerow(titles)
            for run in runs:
                h, sources = run.config.loop.h, _user_columns(run)
                began = max(round(run.header.started - runs[0].header.started, 3), free_from)
                for records, ours in _batches(run):
                    times = np.round(began + records["tick"] * h, 9)
                    columns = [_user_values(records, sources.get(name)) for name in theirs]
                    writer.writerows(
                        zip(times.tolist(), *columns, *(ours[name] for name in OURS), strict=True)
                    )
                    rows, free_from = rows + len(records), times[-1] + RUN_GAP * h
            text.detach()
    except OSError as error:
        raise CqctlError(f"{file}: {error.strerror}.") from None
    return rows


def _user_columns(run: Recording) -> dict[str, tuple[str, str]]:
    """Each title's place in a record. A field is left out where a signal is the same thing."""
    dtype, config = run.record_type(), run.config
    if dtype is None:
        return {}
    names = dtype["signal"].names or ()
    twins = {f"field.{name}" for name in names if name not in config.signal}
    if not any(
        (records["reading"] == Reading.STAMPED).any() for records in itertools.islice(run.ticks(), 10)
    ):
        twins.add(f"field.{config.loop.time_field}")
    signals = {name: ("signal", name) for name in names if name not in twins}
    return signals | {name: ("action", name) for name in config.action}


def _user_values(records: NDArray[Any], source: tuple[str, str] | None) -> list[Any]:
    if source is None:
        return [None] * len(records)
    values = records[source[0]][source[1]]
    # With no sample, the frame still holds the last one's numbers.
    return _cells(
        np.where(records["reading"] >= Reading.PLAIN, values, np.nan) if source[0] == "signal" else values
    )


def _batches(run: Recording) -> Iterator[tuple[NDArray[Any], dict[str, list[Any]]]]:
    notes = defaultdict(list)
    for event in run.events():
        if words := _words(event):
            notes[max(0, event["after"] - 1)].append(words)
    for first, block in run.blocks():
        for at in range(0, len(block), BATCH):
            records, numbers = block[at : at + BATCH], range(first + at, first + min(at + BATCH, len(block)))
            yield (
                records,
                {
                    "cost_rate": _cells(records["cost"]),
                    "terminated": records["terminated"].tolist(),
                    "truncated": (records["truncated"] | records["reset"] > records["terminated"])
                    .astype(int)
                    .tolist(),
                    "run": [run.number] * len(records),
                    "tick": records["tick"].tolist(),
                    "lateness_us": np.round(records["lateness"].astype(float) * 1e6, 1).tolist(),
                    "response_us": np.round(records["response"].astype(float) * 1e6, 1).tolist(),
                    "mode": np.array(MODES)[records["mode"]].tolist(),
                    "dropped": np.array([*REASONS, ""])[records["drop"]].tolist(),
                    "event": [" | ".join(notes.get(number, ())) for number in numbers],
                },
            )


def _words(event: Event) -> str:
    """They start with a word of ours, so that no spreadsheet takes a plant's text for a formula."""
    if event["kind"] == "standing":
        words = f"fault: {event['fault']}" if event["fault"] else f"mode {event['mode']}"
    elif event["kind"] == "command" and event["command"] == "set":
        words = "set " + " ".join(f"{name}={value!r}" for name, value in event["parameters"].items())
    else:
        return ""
    # Nor may it become a cell of its own where a spreadsheet splits at semicolons.
    return " ".join(words.replace(";", ",").split())


def _cells(values: NDArray[Any]) -> list[Any]:
    """An empty cell is the one spelling of NaN that every reader knows."""
    return list(np.where(np.isfinite(values), values.astype(object), None))  # type: ignore[call-overload]
