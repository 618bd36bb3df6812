"""`cqctl rollback`."""

import re
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import click

from cqctl.cli.options import rig_options, show
from cqctl.config.problem import problem_of
from cqctl.config.reader import read_config
from cqctl.errors import ConfigError, CqctlError
from cqctl.storage.checkpoint import NEWEST, open_checkpoint
from cqctl.storage.conditions import conditions_of, refuse_conflicts
from cqctl.storage.history import Entry, entries, roll_back
from cqctl.storage.state_dir import Busy, owning

UNITS = {"s": 1, "m": 60, "min": 60, "minute": 60, "h": 3600, "hour": 3600, "d": 86400, "day": 86400}
COLUMNS = {"updates": ",", "cost": ".4g", "fit": ".3f", "uncertainty": ".3f"}  # with their formats


@click.command()
@rig_options
@click.option(
    "--to",
    metavar="TIME",
    help='The last one saved by then: "2027-01-31 14:05", an age such as 2h, or a file of the list.',
)
def rollback(path: Path, state_dir: Path, to: str | None) -> None:
    """List the kept checkpoints, or go back to one. The present one is kept, so this can be undone."""
    config = read_config(path, with_driver=False)
    if not (found := entries(state_dir)):
        if to is not None:
            raise CqctlError(f"{state_dir} has no checkpoint to go back to.")
        show({"checkpoints": []}, f"{state_dir} has no checkpoint.")
    elif to is None:
        rows = [_row(entry, state_dir) for entry in found]
        show({"checkpoints": rows}, f"{_table(rows)}\n`cqctl rollback {path} --to TIME` goes back to one.")
    else:
        try:
            with owning(state_dir, patience=0):
                entry = _chosen(entries(state_dir), to, state_dir)
                conditions = conditions_of(config, problem_of(config))
                refuse_conflicts(open_checkpoint(entry.path).conditions, conditions, entry.path)
                kept = roll_back(state_dir, entry.path)
        except Busy:
            raise CqctlError(
                f"{state_dir} is in use by another cqctl, which would save over it. Nothing was changed. "
                "End the daemon first, with Ctrl-C or `systemctl stop`; `cqctl stop` leaves it running."
            ) from None
        row = _row(entry, state_dir)
        text = f"The next run goes on from the checkpoint of {row['saved']}."
        undo = f" To undo this, give --to {kept.name}." if kept else ""
        show({"restored": row, "kept": kept and str(kept)}, text + undo)


def _chosen(found: list[Entry], to: str, state_dir: Path) -> Entry:
    for entry in found:
        if Path(to).name == entry.path.name:
            return entry
    if to.endswith(".npz"):
        raise ConfigError(
            f"--to: {to} is no readable checkpoint of {state_dir}. Leave --to out for the list."
        )
    time = _time(to)
    if not (earlier := [entry for entry in found if entry.saved <= time]):
        oldest = found[0].saved.isoformat()
        raise ConfigError(f"--to: no checkpoint is as old as {time.isoformat()}. The oldest is of {oldest}.")
    return earlier[-1]


def _time(text: str) -> datetime:
    age = re.fullmatch(r"(\d+\.?\d*) *([a-z]+?)(?:(?<=[a-z]{3})s)?", text.strip())
    try:
        if age and age[2] in UNITS:
            then = datetime.now().astimezone() - timedelta(seconds=float(age[1]) * UNITS[age[2]])
            return then.replace(microsecond=0)
        return datetime.fromisoformat(text.strip()).astimezone()
    except (ValueError, OverflowError):
        raise ConfigError(
            f'--to: {text!r:.60} is no time. Give one as "2027-01-31 14:05", or an age as 10m, 2h or 3d.'
        ) from None


def _row(entry: Entry, state_dir: Path) -> dict[str, Any]:
    error = entry.merit.get("model_error")
    return {
        "saved": entry.saved.isoformat(),
        "updates": entry.updates,
        "cost": entry.merit.get("recent_cost"),
        "fit": None if error is None else 1 - error,
        "uncertainty": entry.merit.get("uncertainty"),
        "bytes": entry.size,
        "file": str(entry.path.relative_to(state_dir)),
        "is_present": entry.path.name == NEWEST,
    }


def _table(rows: list[dict[str, Any]]) -> str:
    lines = [f"{'saved':<25}{''.join(f'{name:>13}' for name in COLUMNS)}  file"]
    for row in rows:
        cells = ("-" if row[name] is None else format(row[name], form) for name, form in COLUMNS.items())
        present = " (present)" * row["is_present"]
        lines.append(f"{row['saved']}{''.join(f'{cell:>13}' for cell in cells)}  {row['file']}{present}")
    return "\n".join(lines)
