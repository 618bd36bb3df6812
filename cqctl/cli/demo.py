"""`cqctl demo`."""

import logging
import os
import shutil
import signal
import sys
import tempfile
from pathlib import Path
from typing import Any

import click
import numpy as np

from cqctl.analysis.offline import OfflineLoop, make_agent
from cqctl.api import Policy, load
from cqctl.cli.evaluate import Request, compare
from cqctl.cli.evaluate_text import describe
from cqctl.cli.options import json_option, show, table
from cqctl.cli.run import run_daemon
from cqctl.cli.web import web_options
from cqctl.config import catalogue
from cqctl.config.drivers import make_driver
from cqctl.config.reader import read_tables, validate
from cqctl.control.controller import Controller
from cqctl.errors import CqctlError
from cqctl.learning.stored import open_policy
from cqctl.monitor.report import check_output, write_report
from cqctl.runtime.exits import exit_signals
from cqctl.runtime.extent import Extent
from cqctl.storage.state_dir import default_state_dir
from cqctl_sim import scores
from cqctl_sim.plants import PLANTS

log = logging.getLogger(__name__)

LOOPS = ("heater", "flow", "servo", "furnace", "tanks", "hotend")  # presets with a setpoint and a PID
STEPS = 500
LOOP_TIME = 10.0  # 1/ρ for which a loop learns
WATCHING_TIME = 120.0  # s that a demo with the live page lasts at least
PAIRS = 5  # of trials beside the PID
LONGER, MOST_STEPS = 200, 100_000  # the papers' update goes on for so many times the ticks, up to so many


@click.command()
@click.argument(
    "preset", type=click.Choice(list(dict.fromkeys([*scores.TRIALS, *LOOPS]))), default="oscillator"
)
@click.option(
    "--steps",
    type=click.IntRange(min=1),
    help=f"Ticks to learn for. Default: {STEPS}, or {LOOP_TIME:g}/rho for a loop with a setpoint, "
    f"and with --web at least {WATCHING_TIME:g} s.",
)
@click.option("--seed", type=click.IntRange(0, 2**32), default=0)
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path, dir_okay=False),
    help="The report. Default: cqctl-demo-PRESET.html. A loop's plot goes beside it, as NAME-eval.png.",
)
@web_options
@json_option
def demo(preset: str, steps: int | None, seed: int, output: Path | None, port: int | None) -> None:
    """Learn a built-in plant from nothing, score the policy, and write a report.

    A loop with a setpoint, such as flow, is compared with its PID. Other plants are also learnt by the
    papers' update alone. It runs faster than real time, but in real time with --web. Ctrl-C ends the
    learning early.
    """
    output = output or _writable_folder() / f"cqctl-demo-{preset}.html"
    check_output(output)
    path, is_loop = catalogue.preset(preset), preset in LOOPS
    tables = read_tables(path)
    tables["loop"] |= {"clock": "plant" if port is None else "wall", "seed": seed}
    if is_loop:
        del tables["baseline"]  # or learning would start from the PID that it is compared with
    config = validate(tables, str(path))
    h = config.loop.h
    usual = round(LOOP_TIME / (config.objective.rho * h)) if is_loop else STEPS
    steps = steps or (usual if port is None else max(usual, round(WATCHING_TIME / h)))
    log.info("%s", catalogue.summary(path))
    with tempfile.TemporaryDirectory(prefix="cqctl-demo-") as folder:
        path = Path(shutil.copy(path, folder))  # so that the commands that the page names are short
        state_dir = default_state_dir(path)
        status = run_daemon(config, path, state_dir, Extent(steps), port=port)
        for number in exit_signals():  # the daemon leaves them without effect
            signal.signal(number, signal.default_int_handler)
        if status["fault"]:
            raise CqctlError(f"the demo ended in a fault: {status['fault']}")
        if not status["updates"]:
            raise CqctlError("the demo was ended before it had learnt anything.")
        write_report(config, state_dir, preset, output)
        learnt, seconds = load(state_dir), status["ticks"] * h
        result, lines = {"preset": preset, "plant_time": seconds, "report": str(output.absolute())}, []
        if preset in scores.TRIALS:
            result |= _before_and_after(preset, learnt, h)
            result["update_alone"] = [] if is_loop else _update_alone(preset, tables, status["ticks"])
            lines.append(_describe_scores(result))
        if is_loop and learnt.acting == "probing":
            lines.append(f"It found no model in {seconds:g} s, so there is nothing to compare with the PID.")
        elif is_loop:
            request = Request(PAIRS, output=output.absolute().with_name(f"{output.stem}-eval.png"))
            result["eval"] = trials = compare(path, state_dir, request)
            heading = f"The policy learnt for {seconds:g} s from nothing. The baseline is the preset's PID."
            lines += [heading, describe(trials)]
    lines.append(f"See how it learnt: {output.absolute().as_uri()}")
    if not is_loop:
        lines.append(f"Next, see an everyday loop beside its PID: {_command()} demo flow")
    show(status | result, "\n".join(lines))


def _before_and_after(preset: str, learnt: Policy, h: float) -> dict[str, Any]:
    unlearnt = Policy(open_policy(learnt.problem, {"q": np.zeros_like(learnt.q)}))
    before, after = (_score(preset, policy, h) for policy in (unlearnt, learnt))
    return {"measure": scores.TRIALS[preset].label, "before": before, "after": after}


def _update_alone(preset: str, tables: dict[str, Any], ticks: int) -> list[dict[str, float]]:
    """The scores without planning: after the same plant time, and after much more."""
    config = validate(tables | {"learning": {"planning": False}}, preset)
    agent, driver, h, found = make_agent(config), make_driver(config, None), config.loop.h, []
    with OfflineLoop(Controller(config, agent, driver), driver) as loop:
        for until in sorted({ticks, max(ticks, min(LONGER * ticks, MOST_STEPS))}):
            loop.run(until)
            policy = Policy(open_policy(agent.problem, agent.stored()))
            found.append({"plant_time": until * h, "score": _score(preset, policy, h)})
    return found


def _describe_scores(result: dict[str, Any]) -> str:
    rows = {
        "before learning": result["before"],
        f"after {result['plant_time']:g} s of plant time": result["after"],
    }
    for it in result["update_alone"]:
        rows[f"the papers' update alone, after {it['plant_time']:g} s"] = it["score"]
    label, cells = result["measure"], {f"  {name}": f"{score:.4g}" for name, score in rows.items()}
    return f"{label[0].upper()}{label[1:]}:\n{table(cells)}"


def _command() -> str:
    """After `make demo`, cqctl is in .venv and not on the PATH."""
    return "cqctl" if shutil.which("cqctl") else sys.argv[0]


def _score(preset: str, policy: Policy, h: float) -> float:
    if policy.acting == "grid":
        return scores.score(PLANTS[preset], policy.act, h)

    def step(fields: scores.Fields) -> dict[str, list[float]]:
        action = policy.step({name: column[0] for name, column in fields.items()})
        return {name: [value] for name, value in action.items()}

    each = []
    for start in scores.TRIALS[preset].starts:  # it has a memory, so one at a time
        policy.reset()
        each.append(scores.score(PLANTS[preset], step, h, start[None]))
    return float(np.mean(each))


def _writable_folder() -> Path:
    return Path() if os.access(".", os.W_OK) else Path(tempfile.mkdtemp(prefix="cqctl-report-"))
