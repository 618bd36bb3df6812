"""A recorded run as a log. Its raw fields are conditioned anew, under today's config."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cqctl.analysis.train.columns import Columns, Header, Wanted
from cqctl.analysis.train.rows import HALTED, TIME, Log, Row, RowCounts
from cqctl.control import modes
from cqctl.control.counters import REASONS
from cqctl.errors import CqctlError
from cqctl.runtime.ring import MODES
from cqctl.storage.recording import Recording

BATCH = 10_000  # records turned into Python's numbers at a time


def read_recording(run: Recording, wanted: Wanted, counts: RowCounts) -> Log:
    name, dtype = str(run.folder), run.record_type()
    if dtype is None:
        return Log(name, wanted.config, iter(()), 1.0)
    stored = [(part, title) for part in ("signal", "action") for title in dtype[part].names or ()]
    try:
        columns = Columns(wanted, Header([title for _, title in stored], wanted.mapping), counts.notes)
    except CqctlError as error:
        raise CqctlError(f"{name}: {error}") from None
    sources = {key: stored[index] for key, index in columns.indices.items()}
    return Log(name, columns.config, _rows(run, sources, counts), run.config.loop.h, "tick")


def _rows(run: Recording, sources: Mapping[str, tuple[str, str]], counts: RowCounts) -> Iterator[Row]:
    halted = [MODES.index(mode) for mode in modes.HALTED]
    for block in run.ticks():
        for start in range(0, len(block), BATCH):
            records = _usable(block[start : start + BATCH], run, counts)
            columns = {key: records[part][title] for key, (part, title) in sources.items()} | {
                TIME: records["tick"],
                HALTED: np.isin(records["mode"], halted),
                "terminated": records["terminated"],
                "truncated": records["truncated"] | records["reset"],
            }
            for numbers in np.column_stack(list(columns.values())).tolist():
                sample = dict(zip(columns, numbers, strict=True))
                yield int(sample[TIME]), sample


def _usable(records: NDArray[Any], run: Recording, counts: RowCounts) -> NDArray[Any]:
    """Those that could teach when they were recorded."""
    is_bad = (records["drop"] >= 0) | (records["late"] > 0)
    for tick, drop in records[is_bad][["tick", "drop"]].tolist():
        reason = "late" if drop < 0 else REASONS[drop]
        counts.drop(reason, f"{run.folder}, tick {tick}", "it was so on the rig")
    return records[~is_bad]
