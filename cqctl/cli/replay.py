"""`cqctl replay`."""

import sys
from dataclasses import asdict
from pathlib import Path

import click

from cqctl.analysis.replay import Replay, is_evaluation
from cqctl.cli.options import rig_options, show
from cqctl.cli.progress import progress
from cqctl.errors import ConfigError
from cqctl.storage.recording import code_digest, require_recordings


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
    same_code = recording.header.code == code_digest()
    if verdict.difference:
        text = f"Tick {verdict.first_difference} differs: {verdict.difference}."
        if not same_code:
            text += (
                f" The run was recorded by other code (cqctl {recording.header.version}), which may plan "
                "differently, so this shows no fault. The cqctl that recorded it can replay it."
            )
    elif verdict.q_checked:
        text = f"All {verdict.ticks:,} ticks and the last Q are the same, bit for bit."
    else:
        text = (
            f"All {verdict.ticks:,} ticks are the same. The run has no recorded end, so Q was not compared."
        )
    result = {"recording": str(recording.folder), "same": not verdict.difference, "same_code": same_code}
    show(result | asdict(verdict), text)
    sys.exit(1 if verdict.difference else 0)
