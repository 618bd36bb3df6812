"""Earlier checkpoints, thinned by age, and the way back to one."""

import contextlib
import itertools
import math
import shutil
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from cqctl.errors import CqctlError
from cqctl.storage.checkpoint import NEWEST, PREVIOUS, open_checkpoint, read_header
from cqctl.storage.files import copy_file, hand_over, unused_name
from cqctl.storage.resume import keep_copy

FOLDER, NAME = "history", "checkpoint-%Y%m%dT%H%M%SZ.npz"
SPACING = 60  # s between a run's entries, at least
# The first entry of each of the last so many periods that have one, so an idle rig forgets nothing.
TIERS = ((1, 10), (600, 6), (3600, 24), (86400, 7), (7 * 86400, 8))  # s, and how many
MOST_ENTRIES = sum(count for _, count in TIERS)


@dataclass(frozen=True)
class Entry:
    path: Path
    saved: datetime
    size: int  # bytes
    digest: str
    updates: int | None
    merit: dict[str, Any]  # as `status` had it, where a daemon saved it


def entries(state_dir: Path) -> list[Entry]:
    """Every distinct checkpoint whose header can be read, the oldest first."""
    paths = [state_dir / NEWEST, *_files(state_dir), *sorted(state_dir.glob("checkpoint.kept-*.npz"))]
    found: dict[str, Entry] = {}
    for entry in filter(None, map(_entry, [*paths, state_dir / PREVIOUS])):
        found.setdefault(entry.digest, entry)
    return sorted(found.values(), key=lambda entry: (entry.saved, entry.updates or 0))


def archive(state_dir: Path, most_bytes: float, spacing: float = SPACING) -> None:
    """Add the checkpoint that is about to be replaced, unless an entry is that close. Raises OSError."""
    if not most_bytes or (entry := _entry(state_dir / NEWEST)) is None or entry.size > most_bytes:
        return
    files, time = _files(state_dir), entry.saved.timestamp()
    if any(abs(time - other) < spacing for other in files.values()):
        return
    path = state_dir / FOLDER / entry.saved.astimezone(UTC).strftime(NAME)
    sizes = {other: file.stat().st_size for file, other in files.items()} | {time: entry.size}
    wanted = thinned(sizes, most_bytes)
    for file, other in files.items():
        if other not in wanted:
            file.unlink()
    # The next checkpoint has first call on the disk.
    if time in wanted and shutil.disk_usage(state_dir).free > 3 * entry.size:
        path.parent.mkdir(exist_ok=True)
        hand_over(path.parent)
        copy_file(entry.path, path)


def thinned(sizes: dict[float, int], most_bytes: float) -> list[float]:
    """The times to keep, of entries with these sizes."""
    wanted: set[float] = set()
    for period, count in TIERS:
        firsts = {time // period: time for time in sorted(sizes, reverse=True)}
        wanted.update(itertools.islice(firsts.values(), count))
    times = sorted(wanted)
    while sum(sizes[time] for time in times) > most_bytes:
        # The one whose neighbours are closest for its age goes. The ends go last, the older first.
        gaps = {
            time: (later - earlier) / (times[-1] - time)
            for earlier, time, later in zip(times, times[1:], times[2:], strict=False)
        }
        times.remove(min(gaps, key=gaps.__getitem__) if gaps else times[0])
    return times


def room_to_grow(state_dir: Path, most_bytes: float, checkpoint_bytes: int) -> int:
    """The bytes that the history may yet take."""
    taken = sum(file.stat().st_size for file in _files(state_dir))
    return math.ceil(max(0, min(most_bytes, MOST_ENTRIES * checkpoint_bytes) - taken))


def roll_back(state_dir: Path, path: Path) -> Path | None:
    """For the directory's owner. Returns where the checkpoint that it replaces is kept, if there was one."""
    newest, kept = state_dir / NEWEST, None
    if path == newest:
        return None
    if newest.exists():
        try:
            kept = keep_copy(open_checkpoint(newest))
        except CqctlError:
            copy_file(newest, kept := unused_name(newest, "damaged"))
    copy_file(path, newest)
    return kept


def _files(state_dir: Path) -> dict[Path, float]:
    """With their times. Any other file in the folder is the user's."""
    found = {}
    for path in sorted((state_dir / FOLDER).glob("*.npz")):
        with contextlib.suppress(ValueError):
            found[path] = datetime.strptime(path.name, NAME).replace(tzinfo=UTC).timestamp()
    return found


def _entry(path: Path) -> Entry | None:
    try:
        header = read_header(path)
        saved, updates = datetime.fromisoformat(header["saved"]), header.get("figures", {}).get("updates")
        return Entry(
            path, saved.astimezone(), path.stat().st_size, header["sha256"], updates, header.get("merit", {})
        )
    except Exception:  # it is gone, or damaged, which shows as nearly any exception
        return None
