"""`cqctl eval`."""

import logging
import math
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click
import numpy as np

from cqctl.analysis.evaluate.on_rig import run_on_rig
from cqctl.analysis.evaluate.summary import CONFIDENCE, SIDES, summarise
from cqctl.analysis.evaluate.trial_runner import score_type, simulate_trials
from cqctl.analysis.evaluate.trials import Schedule, in_pairs, operating_points, trial_ticks, under_sets
from cqctl.analysis.learnt import learnt, restored
from cqctl.cli import logs
from cqctl.cli.describe import ACTING
from cqctl.cli.options import FAULT_EXIT, rig_options, show, table
from cqctl.cli.progress import progress
from cqctl.config.drivers import make_driver
from cqctl.config.problem import refuse_unless_it_fits
from cqctl.config.reader import read_config
from cqctl.errors import CqctlError
from cqctl.runtime.shared import SharedMemory

log = logging.getLogger(__name__)

SIMULATED_PAIRS, RIG_PAIRS = 20, 4
MOST_POINTS = 100


def _sets(_ctx: click.Context, _option: click.Parameter, texts: tuple[str, ...]) -> dict[str, list[float]]:
    try:
        pairs = (text.split("=") for text in texts)
        sets = {name.strip(): [float(value) for value in values.split(",")] for name, values in pairs}
    except ValueError:
        raise click.BadParameter("give a name and its values, such as setpoint=40,50,60.") from None
    if not all(math.isfinite(value) for values in sets.values() for value in values):
        raise click.BadParameter("give finite numbers.")
    if math.prod(map(len, sets.values())) > MOST_POINTS:
        raise click.BadParameter(f"the values form over {MOST_POINTS} combinations.")
    return sets


def _seconds(_ctx: click.Context, _option: click.Parameter, value: float | None) -> float | None:
    if value is not None and not 0 <= value < math.inf:
        raise click.BadParameter("give a number of seconds.")
    return value


@click.command("eval")
@rig_options
@click.option(
    "--trials",
    type=click.IntRange(1, 100_000),
    help=f"For each side and value of --set. Default: {SIMULATED_PAIRS} in all, or {RIG_PAIRS} on a rig.",
)
@click.option(
    "--duration",
    type=float,
    callback=_seconds,
    help="Seconds a trial. Default: episode.time_limit, or 5/rho.",
)
@click.option(
    "--set", "sets", metavar="NAME=A,B,...", multiple=True, callback=_sets, help="Setpoints to try."
)
@click.option(
    "--rest",
    type=float,
    callback=_seconds,
    help="Seconds of the safe action before a trial on a rig. Default: a trial's, if nothing resets it.",
)
@click.option("--arm", is_flag=True, help="Clear a remembered stop, fault or unclean exit.")
def evaluate(
    path: Path,
    state_dir: Path,
    trials: int | None,
    duration: float | None,
    sets: dict[str, list[float]],
    rest: float | None,
    arm: bool,
) -> None:
    """Compare the frozen policy with the baseline. A rig that is not simulated MOVES. Nothing is learnt."""
    config = under_sets(read_config(path), sets)
    refuse_unless_it_fits(config, str(path))
    driver = make_driver(config, path.resolve().parent)
    checkpoint, parameters = learnt(config, state_dir)
    agent = restored(config, checkpoint, parameters)
    if agent.acting == "probing":
        raise CqctlError(
            f"{state_dir} holds no policy yet: no model of the plant was found. "
            "Let `cqctl run` learn for longer."
        )
    points = operating_points(config, checkpoint, parameters, sets)
    repeats = trials or math.ceil((SIMULATED_PAIRS if driver.simulated else RIG_PAIRS) / len(points))
    pairs = repeats * len(points)
    schedule = Schedule(in_pairs(points, pairs), trial_ticks(config, duration), rest)
    scores = SharedMemory().zeros(len(schedule.trials), score_type(config))
    seconds = schedule.ticks * config.loop.h
    if config.baseline is None:
        log.warning("There is no [baseline], so the policy is compared with the safe action.")

    def look() -> tuple[str, float | None]:
        done = int(np.count_nonzero(scores["ticks"]))
        return f"{done} of {len(scores)} trials", done / len(scores)

    fault = None
    if driver.simulated:
        with progress(look):
            simulate_trials(config, agent, driver, schedule, scores)
    else:
        log.info("Trials of %g s on the rig, %d for each side. `cqctl stop` ends them.", seconds, pairs)
        companions = [lambda _: logs.in_background(), lambda _: progress(look)]
        fault = run_on_rig(config, path, driver, state_dir, schedule, scores, arm, companions)["fault"]
    is_complete = bool(scores["ticks"].all())
    result = {"simulated": driver.simulated, "duration": seconds, "complete": is_complete, "fault": fault}
    result |= {"acting": agent.acting} | summarise(config, schedule.trials, scores)
    show(result, _describe(result))
    if fault or not is_complete:
        sys.exit(FAULT_EXIT if fault else 1)


def _describe(result: Mapping[str, Any]) -> str:
    columns = [{"": name} | _figures(result[name]) for name in SIDES]
    rows = {label: "".join(f"{column[label]:>12}" for column in columns) for label in columns[0]}
    place = "in simulation" if result["simulated"] else "on the rig"
    ending = "" if result["complete"] else f", then ended early by {result['fault'] or 'a stop'}"
    heading = f"Trials of up to {result['duration']:g} s {place}, {result['pairs']} for each side{ending}."
    return "\n".join(
        [logs.printable(heading), f"The policy is {ACTING[result['acting']]}.", table(rows), _verdict(result)]
    )


def _figures(side: Mapping[str, Any]) -> dict[str, str]:
    cost = side["cost"]
    figures = {
        "mean cost rate": cost["mean"],
        "  standard deviation": cost["sd"],
        "  worst trial": cost["worst"],
    }
    figures |= {f"mean effort, {name}": value for name, value in side["effort"].items()}
    figures |= {f"travel a trial, {name}": value for name, value in side["travel"].items()}
    figures |= {"switches a trial": side["switches"]}
    figures |= {name: side[name] for name in ("successes", "failures", "recoveries", "trips")}
    return {label: "-" if value is None else f"{value:.4g}" for label, value in figures.items()}


def _verdict(result: Mapping[str, Any]) -> str:
    difference = result["difference"]
    if difference["low"] is None:
        return "There are too few pairs to tell which is better."
    verdict = f"The {result['better']} is better" if result["better"] else "Neither is clearly better"
    verdict += ", by how its trials end" * result["by_ends"]
    interval = f"{CONFIDENCE:.0%} interval {difference['low']:+.3g} to {difference['high']:+.3g}"
    return f"{verdict}. The policy's cost less the baseline's is {difference['mean']:+.3g} ({interval})."
