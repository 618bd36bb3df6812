"""`cqctl demo`."""

import logging
import tempfile
from pathlib import Path

import click
import numpy as np

from cqctl.api import Policy, load
from cqctl.cli.options import json_option, show, table
from cqctl.cli.run import run_daemon
from cqctl.config import catalogue
from cqctl.config.reader import read_tables, validate
from cqctl.errors import CqctlError
from cqctl.runtime.extent import Extent
from cqctl_sim import scores
from cqctl_sim.plants import PLANTS

log = logging.getLogger(__name__)


@click.command()
@click.argument("preset", type=click.Choice(list(PLANTS)), default="oscillator")
@click.option(
    "--steps", type=click.IntRange(min=1), default=500, show_default=True, help="Ticks to learn for."
)
@click.option("--seed", type=click.IntRange(0, 2**32), default=0)
@json_option
def demo(preset: str, steps: int, seed: int) -> None:
    """Learn a built-in plant from nothing, faster than real time, and score the policy before and after."""
    path = catalogue.preset(preset)
    tables = read_tables(path)
    tables["loop"] |= {"clock": "plant", "seed": seed}
    config = validate(tables, str(path))
    h = config.loop.h
    log.info("%s", catalogue.summary(path))
    with tempfile.TemporaryDirectory(prefix="cqctl-demo-") as folder:
        status = run_daemon(config, path, Path(folder), Extent(steps))
        if status["fault"]:
            raise CqctlError(f"the demo ended in a fault: {status['fault']}")
        learnt = load(folder)
    unlearnt = Policy(learnt.problem, np.zeros_like(learnt.q))
    before, after = (scores.score(PLANTS[preset], policy.act, h) for policy in (unlearnt, learnt))
    label, seconds = scores.TRIALS[preset].label, status["ticks"] * h
    rows = {"  before learning": f"{before:.4g}", f"  after {seconds:g} s of plant time": f"{after:.4g}"}
    result = {"preset": preset, "measure": label, "before": before, "after": after, "plant_time": seconds}
    show(status | result, f"{label[0].upper()}{label[1:]}:\n{table(rows)}")
