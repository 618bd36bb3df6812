"""The live page's pictures as one file, from a state directory's checkpoint and recordings."""

import itertools
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cqctl.analysis.learnt import acting
from cqctl.api import Policy
from cqctl.config.parameters import first_values
from cqctl.config.problem import problem_of
from cqctl.config.schema import Config
from cqctl.control.counters import REASONS
from cqctl.errors import ConfigError, CqctlError
from cqctl.learning.regulation import has_law
from cqctl.monitor.facts import facts
from cqctl.monitor.layout import Layout, histograms
from cqctl.monitor.maps import Maps
from cqctl.monitor.model import model_view
from cqctl.monitor.page import page
from cqctl.monitor.past import open_runs, reading
from cqctl.monitor.responses import response_curves
from cqctl.monitor.run import Run
from cqctl.monitor.visits import Visits
from cqctl.runtime.control_socket import NotRunning, Starting, ask
from cqctl.runtime.statistics import Statistics
from cqctl.storage.checkpoint import Checkpoint, load_checkpoint
from cqctl.storage.conditions import conditions_of, refuse_conflicts
from cqctl.storage.files import replacing, require_writable
from cqctl.storage.recording import Recording, recordings
from cqctl.storage.resume import policy_of

# Every slice is in the file. By the number of states: places for one along an axis, and its side in pixels.
SLICES = {1: (1, 400), 2: (1, 200), 3: (21, 96), 4: (7, 72), 5: (3, 56), 6: (3, 40)}
MIDDLE_SLICE = (1, 40)  # for more states
CELLS = 100_000  # buckets x columns, of all runs together
MOST_CLOSE_UPS, CLOSE_UP = 24, 400  # events that have one, and its buckets
TAIL = 1200  # buckets of the last trajectory

Runs = Sequence[tuple[Run, Recording]]


def check_output(output: Path) -> None:
    if output.exists() and output.suffix.lower() not in (".html", ".htm"):
        raise ConfigError(f"{output} exists, and a report replaces only an .html file. Give another -o FILE.")
    require_writable(output)


def write_report(config: Config, state_dir: Path, name: str, output: Path) -> dict[str, Any]:
    """Returns the summary that the report shows. The daemon may be running."""
    is_running = _is_running(state_dir)  # first: a run that ends meanwhile must not look killed
    checkpoint, recorded = load_checkpoint(state_dir), recordings(state_dir)
    if checkpoint is None and not recorded:
        raise CqctlError(f"{state_dir} holds no checkpoint and no recording. `cqctl run` makes both.")
    if checkpoint:
        refuse_conflicts(checkpoint.conditions, conditions_of(config, problem_of(config)), checkpoint.path)
    layout = Layout(config, checkpoint.conditions.problem if checkpoint else None)
    stops, side = SLICES.get(len(layout.axes), MIDDLE_SLICE)
    statistics, visits = Statistics(config), Visits(layout)
    with reading():
        runs = open_runs(layout, recorded, CELLS // layout.columns)
        for run, recording in runs:
            run.is_running = is_running and recording is recorded[-1]
        status = _read(runs, statistics, visits)
        descriptions = _descriptions(layout, runs)
    costs = [run["recent_cost"] for run in descriptions if run["recent_cost"] is not None]
    status |= _learnt(checkpoint, costs[-1] if costs else None)
    last = runs[-1][0] if runs else None
    told = facts(last.config, last.header.parameters) if last else facts(config, first_values(config))
    data = {
        "rig": layout.description() | {"name": name, "stops": stops, "facts": told},
        "made": time.time(),
        "status": status,
        "runs": descriptions,
        "visits": [visits.map(plane) for plane in range(len(layout.planes))],
        "timing": histograms(statistics),
        "maps": {},
        "model": model_view(config, state_dir) if checkpoint else None,
    }
    if checkpoint and status["learning"]["acting"] == "grid":
        data["maps"] = _slices(layout, checkpoint, stops, side)
    elif checkpoint:
        data["responses"] = _responses(checkpoint) if has_law(checkpoint.arrays) else {}
    try:
        with replacing(output) as file:
            file.write(page("report", data).encode())
    except OSError as error:
        raise CqctlError(f"{output} was not written: {error.strerror}. Give another -o FILE.") from None
    return status


def _is_running(state_dir: Path) -> bool:
    try:
        ask(state_dir, "status")
    except CqctlError as error:  # one that is slow, or another account's, is there all the same
        return not isinstance(error, NotRunning | Starting)
    return True


def _read(runs: Runs, statistics: Statistics, visits: Visits) -> dict[str, Any]:
    """Every tick. Returns a status with the keys of the daemon's own."""
    dropped = np.zeros(len(REASONS), np.int64)
    for run, recording in runs:
        for first, records in recording.blocks():
            visits.add(records, run.add(first, records))
            statistics.add(records)
            dropped += np.bincount(records["drop"] + 1, minlength=len(REASONS) + 1)[1:]
        run.log.close(run.records, run.length, run.is_running)
    last = runs[-1][0] if runs else None
    return {
        "mode": last and last.log.mode,
        "fault": last and last.log.fault,
        "ending": last and last.ending(),
        "runs": len(runs),
        "ticks": sum(run.count for run, _ in runs),
        "missed": sum(run.missed for run, _ in runs),
        "dropped": dict(zip(map(str, REASONS), dropped.tolist(), strict=True)),
        **statistics.report(),
    }


def _descriptions(layout: Layout, runs: Runs) -> list[dict[str, Any]]:
    """With finer pieces where a reader will look: at the end, at faults, and at the latest other events."""
    wanted: list[list[tuple[int, int, int]]] = [[] for _ in runs]
    for run, _ in runs[-1:]:
        wanted[-1].append((run.length - layout.trail, run.length, TAIL))
    events = [
        (entry.kind == "fault", index, entry.tick)
        for index, (run, _) in enumerate(runs)
        for entry in run.log.entries
        if entry.tick is not None and run.whole.width > 1
    ]
    for _, index, tick in sorted(set(events))[-MOST_CLOSE_UPS:]:
        for reach in {layout.reach, min(layout.reach, CLOSE_UP // 2)}:
            wanted[index].append((tick - reach, tick + reach, CLOSE_UP))
    descriptions = []
    for (run, recording), parts in zip(runs, wanted, strict=True):
        finer = [(low, high, room) for low, high, room in parts if high - low <= room * (run.whole.width - 1)]
        pieces = [run.held(0, run.length), *run.read(recording, finer)]
        descriptions.append(run.description() | {"pieces": pieces})
    return descriptions


def _slices(layout: Layout, checkpoint: Checkpoint, stops: int, side: int) -> dict[str, Any]:
    maps = Maps(layout, Policy(policy_of(checkpoint)), stops, side)
    return {
        ",".join(map(str, (index, *held))): maps.slice(index, held)
        for index, plane in enumerate(layout.planes)
        for held in itertools.product(range(stops), repeat=len(layout.axes) - len(plane))
    }


def _responses(checkpoint: Checkpoint) -> dict[str, Any]:
    stored = checkpoint.arrays
    return response_curves(checkpoint.conditions.problem, stored["responses"], int(stored["step_ticks"]))


def _learnt(checkpoint: Checkpoint | None, recent_cost: float | None) -> dict[str, Any]:
    stored = checkpoint.arrays if checkpoint else {}
    updates = int(stored.get("updates", 0))
    coverage = float(stored["coverage"]) if stored.get("plans") and "coverage" in stored else None
    uncertainty = float(stored["responses"]["uncertainty"].max()) if has_law(stored) else None
    learning = {"acting": acting(stored), "coverage": coverage, "uncertainty": uncertainty}
    return {"updates": updates, "learning": {"recent_cost": recent_cost, **learning}}
