"""`cqctl replay`."""

import sys
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path

import click

from cqctl.analysis.replay import Replay, is_evaluation
from cqctl.cli.options import rig_options, show
from cqctl.cli.progress import progress
from cqctl.errors import ConfigError
from cqctl.storage.recording import require_recordings


@click.command()
@rig_options
@click.option("--run", "number", type=int, help="The number of a folder in recordings/. Default: the last.")
def replay(path: Path, state_dir: Path, number: int | None) -> None:
    """Run a recording again from its checkpoint and its own config, and compare the actions and Q.

    Exit status 1 if they differ. Neither the rig nor its state is touched.
    """
    found = {recording.number: recording for recording in require_recordings(state_dir)}
    if number is None:
        number = next((n for n in reversed(found) if not is_evaluation(found[n])), max(found))
    if number not in found:
        raise ConfigError(f"there is no run {number} in {state_dir}, only {min(found)} to {max(found)}.")
    if is_evaluation(recording := found[number]):
        raise ConfigError(f"{recording.folder} is from `cqctl eval`. Only a `cqctl run` can be replayed.")
    job = Replay(recording)
    with progress(lambda: (f"replaying: {job.done:,} ticks", None)):
        verdict = job.run()
    if verdict.difference:
        text = f"Tick {verdict.first_difference} differs: {verdict.difference}."
        if recording.header.version != version("cqctl"):
            text += f" It was recorded by cqctl {recording.header.version}."
    elif verdict.q_checked:
        text = f"All {verdict.ticks:,} ticks and the last Q are the same, bit for bit."
    else:
        text = (
            f"All {verdict.ticks:,} ticks are the same. The run has no recorded end, so Q was not compared."
        )
    show({"recording": str(recording.folder), "same": not verdict.difference, **asdict(verdict)}, text)
    sys.exit(1 if verdict.difference else 0)
