"""The live page's pictures as one file, from a state directory's checkpoint and recordings."""

import itertools
import os
import time
from pathlib import Path
from typing import Any

from cqctl.analysis.learnt import acting
from cqctl.api import Policy
from cqctl.config.problem import problem_of
from cqctl.config.schema import Config
from cqctl.errors import ConfigError, CqctlError
from cqctl.learning.regulation import has_law
from cqctl.monitor.history import histograms
from cqctl.monitor.layout import Layout
from cqctl.monitor.maps import Maps
from cqctl.monitor.page import page
from cqctl.monitor.past import Past
from cqctl.monitor.responses import response_curves
from cqctl.storage.checkpoint import Checkpoint, load_checkpoint
from cqctl.storage.conditions import conditions_of, refuse_conflicts
from cqctl.storage.files import replacing
from cqctl.storage.recording import recordings
from cqctl.storage.resume import policy_of

# Every slice is in the file. By the number of states: places for one along an axis, and its side in pixels.
SLICES = {1: (1, 400), 2: (1, 200), 3: (21, 96), 4: (7, 72), 5: (3, 56), 6: (3, 40)}


def check_output(output: Path) -> None:
    if output.exists() and output.suffix.lower() not in (".html", ".htm"):
        raise ConfigError(f"{output} exists, and a report replaces only an .html file. Give another -o FILE.")
    if not os.access(output.parent, os.W_OK):
        raise ConfigError(f"{output.parent} is no folder that you may write in. Give another -o FILE.")


def write_report(config: Config, state_dir: Path, name: str, output: Path) -> dict[str, Any]:
    """Returns the summary that the report shows. The daemon may be running."""
    checkpoint, runs = load_checkpoint(state_dir), recordings(state_dir)
    if checkpoint is None and not runs:
        raise CqctlError(f"{state_dir} holds no checkpoint and no recording. `cqctl run` makes both.")
    if checkpoint:
        refuse_conflicts(checkpoint.conditions, conditions_of(config, problem_of(config)), checkpoint.path)
    layout = Layout(config, checkpoint.conditions.problem if checkpoint else None)
    past, (stops, side) = Past(config, layout), SLICES[len(layout.axes)]
    for run in runs:
        past.add(run)
    status = past.status() | _learnt(checkpoint, past.statistics.recent_cost)
    data = {
        "rig": layout.description() | {"name": name, "stops": stops},
        "made": time.time(),
        "status": status,
        "events": list(past.events),
        "series": [past.history.series(span) for span in range(len(layout.widths))],
        "visits": [past.history.visits(plane) for plane in range(len(layout.planes))],
        "timing": histograms(past.statistics),
        "maps": {},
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
