"""`cqctl eval`."""

import logging
import math
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

import click
import numpy as np

from cqctl.analysis.evaluate import plot, scenario
from cqctl.analysis.evaluate.on_rig import run_on_rig
from cqctl.analysis.evaluate.response import trace_shape
from cqctl.analysis.evaluate.summary import summarise
from cqctl.analysis.evaluate.trial_runner import score_type, simulate_trials
from cqctl.analysis.evaluate.trials import (
    Schedule,
    Trial,
    combinations,
    in_pairs,
    operating_point,
    trial_ticks,
    under_sets,
)
from cqctl.analysis.learnt import learnt, restored
from cqctl.cli import logs
from cqctl.cli.evaluate_text import describe
from cqctl.cli.options import FAULT_EXIT, NumberRange, by_name, numbers, points, rig_options, show
from cqctl.cli.progress import progress
from cqctl.config.drivers import make_driver
from cqctl.config.goals import refuse_goals_outside
from cqctl.config.levels import setpoints
from cqctl.config.problem import refuse_unless_it_fits
from cqctl.config.reader import read_config
from cqctl.config.schema import Config
from cqctl.errors import ConfigError, CqctlError
from cqctl.runtime.shared import SharedMemory
from cqctl.storage.files import require_writable, unused_name

log = logging.getLogger(__name__)

SIMULATED_PAIRS, RIG_PAIRS = 20, 4
MOST_POINTS, MOST_PLOTTED = 100, 3
EMPTY: Mapping[str, Any] = MappingProxyType({})


class Request(NamedTuple):
    """The command's options."""

    trials: int | None = None
    duration: float | None = None
    sets: Mapping[str, list[float]] = EMPTY
    steps: Mapping[str, float] = EMPTY
    loads: Mapping[str, float] = EMPTY
    profiles: Mapping[str, list[list[float]]] = EMPTY
    plain: bool = False
    bands: Mapping[str, float] = EMPTY
    output: Path | None = None
    rest: float | None = None
    arm: bool = False


def _sets(_ctx: click.Context, _option: click.Parameter, texts: tuple[str, ...]) -> dict[str, list[float]]:
    sets = by_name(texts, numbers, "give a name and its values, such as setpoint=40,50,60.")
    if not all(math.isfinite(value) for values in sets.values() for value in values):
        raise click.BadParameter("give finite numbers.")
    if math.prod(map(len, sets.values())) > MOST_POINTS:
        raise click.BadParameter(f"the values form over {MOST_POINTS} combinations.")
    return sets


def _sizes(_ctx: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> dict[str, float]:
    sizes = by_name(texts, float, "give a name and a size, such as level=2.5.")
    is_signed = option.name != "bands"
    if not all(0 < (abs(size) if is_signed else size) < math.inf for size in sizes.values()):
        raise click.BadParameter(f"give a finite size {'other than' if is_signed else 'above'} 0.")
    return sizes


def _profiles(
    _ctx: click.Context, _option: click.Parameter, texts: tuple[str, ...]
) -> dict[str, list[list[float]]]:
    return by_name(texts, points, "give a name, and seconds and values, such as setpoint=0:25,600:200.")


@click.command("eval")
@rig_options
@click.option(
    "--trials",
    type=click.IntRange(1, 100_000),
    help=f"For each side and value of --set. Default: {SIMULATED_PAIRS} in all, or {RIG_PAIRS} on a rig.",
)
@click.option(
    "--duration",
    type=NumberRange(0, 1e12, min_open=True),
    help="Seconds a trial. Default: episode.time_limit, or 5/rho and 6/rho for each step or load.",
)
@click.option(
    "--set", "sets", metavar="NAME=A,B,...", multiple=True, callback=_sets, help="Setpoints to try."
)
@click.option(
    "--step", "steps", metavar="NAME=SIZE", multiple=True, callback=_sizes, help="Step a parameter, and back."
)
@click.option(
    "--load",
    "loads",
    metavar="ACTION=SIZE",
    multiple=True,
    callback=_sizes,
    help="Add to an action for a while.",
)
@click.option(
    "--profile",
    "profiles",
    metavar="NAME=T:V,...",
    multiple=True,
    callback=_profiles,
    help="Seconds and values for a parameter to follow.",
)
@click.option("--plain", is_flag=True, help="No steps or loads. A loop with a setpoint gets both by default.")
@click.option(
    "--band",
    "bands",
    metavar="SIGNAL=SIZE",
    multiple=True,
    callback=_sizes,
    help="The error within which it has settled. Default: 1% of its range.",
)
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path, dir_okay=False, readable=False),
    help="The plot, a .png file. Default for a loop with a setpoint: a new name beside CONFIG.",
)
@click.option(
    "--rest",
    type=NumberRange(0, 1e12),
    help="Seconds of the safe action before a trial on a rig. Default: --duration or 5/rho, if needed.",
)
@click.option("--arm", is_flag=True, help="Clear a remembered stop, fault or unclean exit.")
def evaluate(path: Path, state_dir: Path, **options: Any) -> None:
    """Compare the frozen policy with the baseline. A rig that is not simulated MOVES. Nothing is learnt."""
    request = Request(**options)
    if request.plain and (request.steps or request.loads or request.profiles):
        raise click.UsageError(
            "--plain leaves out what --step, --load and --profile ask for. Give one or the other."
        )
    if both := request.sets.keys() & request.profiles.keys():
        raise click.UsageError(f"{min(both)} is in both --set and --profile. Give it to one.")
    result = compare(path, state_dir, request)
    show(result, describe(result))
    if result["fault"] or not result["complete"]:
        sys.exit(FAULT_EXIT if result["fault"] else 1)


def compare(path: Path, state_dir: Path, request: Request) -> dict[str, Any]:
    """Run the trials. Returns what `--json` prints."""
    trials, duration, sets, steps, loads, profiles, plain, bands, output, rest, arm = request
    refuse_goals_outside(config := read_config(path), str(path))
    config = scenario.under_profiles(under_sets(config, sets), profiles)
    has_setpoint = bool(setpoints(config))
    output = _plot_file(output, path if has_setpoint and not plain else None)
    refuse_unless_it_fits(config, str(path))
    driver = make_driver(config, path.resolve().parent)
    checkpoint, parameters = learnt(config, state_dir)
    agent = restored(config, checkpoint, parameters)
    if agent.acting == "probing":
        raise CqctlError(
            f"{state_dir} holds no policy yet: no model of the plant was found. "
            "Let `cqctl run` learn for longer."
        )
    points, asked = [], scenario.Upsets(steps, loads)
    for values in combinations(config, parameters, sets):
        upsets = asked if plain or steps or loads or profiles else scenario.usual_upsets(config, values)
        scenario.refuse_unless_possible(config, values, upsets)
        whole_profiles = bool(profiles) or (has_setpoint and not plain)
        tests = scenario.tests_of(config, upsets, duration or config.episode.time_limit, whole_profiles)
        points.append(operating_point(config, checkpoint, agent, values, tests))
    repeats = trials or math.ceil((SIMULATED_PAIRS if driver.simulated else RIG_PAIRS) / len(points))
    pairs, ticks = repeats * len(points), max(point.tests[-1].stop for point in points)
    listed = _traced(config, in_pairs(points, pairs), ticks, min(len(points), MOST_PLOTTED) if output else 0)
    schedule = Schedule(
        listed, ticks, rest, trial_ticks(config, duration), scenario.bands(config, parameters, bands)
    )
    scores, seconds = SharedMemory().zeros(len(listed), score_type(config, schedule)), ticks * config.loop.h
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
        if len(tests := points[0].tests) > 1:
            names = "; ".join(test.name for test in tests)
            log.info("Each has: %s. All take %.0f min, and their rests.", names, len(listed) * seconds / 60)
        companions = [lambda _: logs.in_background(), lambda _: progress(look)]
        fault = run_on_rig(config, path, driver, state_dir, schedule, scores, arm, companions)["fault"]
    is_complete = bool(scores["ticks"].all())
    result = {"simulated": driver.simulated, "duration": seconds, "complete": is_complete, "fault": fault}
    summary = summarise(config, schedule, scores)
    result |= {"acting": agent.acting, "has_baseline": config.baseline is not None} | summary
    ends, has_begun = [trial["end"] for trial in summary["trials"]], scores["begun"].any()
    result["plot"] = _draw(config, schedule, ends, path.stem, output) if output and has_begun else None
    return result


def _plot_file(output: Path | None, beside: Path | None) -> Path | None:
    """Settled before the trials, which may take hours."""
    if output and output.suffix.lower() != ".png":
        raise ConfigError(f"{output}: the plot is a PNG. Give -o a name that ends in .png.")
    if output:
        require_writable(output)
    if output or not beside:
        return output
    return unused_name(
        beside.with_suffix(".png") if os.access(beside.parent, os.W_OK) else Path(f"{beside.stem}.png"),
        "eval",
    )


def _traced(config: Config, trials: Sequence[Trial], ticks: int, pairs: int) -> list[Trial]:
    """The first so many pairs get room for their samples, which a rig's loop shares."""
    traces = SharedMemory().zeros((2 * pairs, *trace_shape(config, ticks)))
    traces[...] = np.nan
    return [
        *(it._replace(trace=trace) for it, trace in zip(trials, traces, strict=False)),
        *trials[2 * pairs :],
    ]


def _draw(config: Config, schedule: Schedule, ends: Sequence[str], name: str, file: Path) -> str | None:
    try:
        plot.draw(config, schedule, ends, f"{name}: the first pair of trials", file)
    except OSError as error:  # the figures must not be lost with it
        log.warning("The plot %s was not written: %s.", file, error.strerror)
        return None
    return str(file)
