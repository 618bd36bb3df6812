"""`cqctl check`."""

import logging
import math
from pathlib import Path
from typing import Any

import click

from cqctl.analysis.advice import Advice, advise
from cqctl.cli.describe import ACTING
from cqctl.cli.options import rig_options, show, table
from cqctl.config.advice import warnings_for
from cqctl.config.drivers import is_real, make_driver
from cqctl.config.goals import refuse_goals_outside
from cqctl.config.names import Names
from cqctl.config.problem import method_of, problem_of, refuse_unless_it_fits
from cqctl.config.reader import read_tables, validate
from cqctl.config.schema import Config, Parameter
from cqctl.driver import Driver
from cqctl.learning import scope, sizing
from cqctl.learning.problem import Method, Problem
from cqctl.runtime.words import short
from cqctl.storage.checkpoint import Checkpoint, load_checkpoint
from cqctl.storage.conditions import conditions_of, refuse_conflicts

log = logging.getLogger(__name__)


@click.command()
@rig_options
def check(path: Path, state_dir: Path) -> None:
    """Validate and size a config, and see that it suits what was learnt. The rig is not touched."""
    tables = read_tables(path)
    has_driver = "driver" in tables  # without one, it still serves `train` and `model`
    config = validate(tables, str(path), path.resolve().parent, with_driver=has_driver)
    refuse_unless_it_fits(config, str(path))
    refuse_goals_outside(config, str(path))
    problem, method = problem_of(config), method_of(config)
    if checkpoint := load_checkpoint(state_dir):
        refuse_conflicts(checkpoint.conditions, conditions_of(config, problem), checkpoint.path)
    driver = make_driver(config, path.resolve().parent) if has_driver else None
    is_simulated = driver is not None and not is_real(config, driver)
    nodes, actions = sizing.nodes(problem, method), sizing.action_count(problem)
    memory, warnings = sizing.memory(problem, method), list(warnings_for(config, is_simulated))
    for warning in warnings:
        log.warning("%s: warning: %s", path, warning)
    acting = _acting(problem, method, checkpoint)
    has_grid = acting == "grid"
    advice = advise(problem, nodes, method.planning, state_dir, has_grid)
    result = {
        "acting": acting,
        "nodes": dict(zip(config.state, nodes, strict=True)),
        "actions": actions,
        "values": math.prod(nodes) * actions,
        "memory_bytes": memory,
        "fields": Names(config).fields,
        "checkpoint": checkpoint and str(checkpoint.path),
        "warnings": warnings,
        "advice": advice and advice._asdict(),
    }
    rows = {
        "driver": None if has_driver else "none, which will do for `train` and `model`; `run` needs one",
        "tick": f"{problem.h:g} s on the {config.loop.clock} clock",
        "decision": f"every {problem.hold} ticks" if problem.hold > 1 else None,
        "horizon": f"{short(1 / problem.rho)} s",
        "policy": _policy(acting, problem, method),
        "grid": " x ".join(f"{count} ({name})" for name, count in zip(config.state, nodes, strict=True))
        * has_grid,
        "refinement": _refinement(problem, nodes, method),
        "actions": _actions(config, actions, has_grid),
        "parameters": "; ".join(_parameter(*item) for item in config.parameters.items()),
        "size": f"{result['values']:,} values of Q; " * has_grid
        + f"{memory / 2**20:,.1f} MiB with all that is learnt",
        **_devices(driver),
        "fields read": ", ".join(Names(config).fields),
        "cost": problem.cost or "learnt from the samples",
        "checkpoint": result["checkpoint"],
        "motion": _motion(advice) if advice and has_grid else None,
    }
    show(result, "\n".join([f"{path} is valid.", table(rows), *(advice.notes if advice else [])]))


def _devices(driver: Driver[Any] | None) -> dict[str, str]:
    members = driver.members() if driver else ()
    return {
        f"[[driver]] {number}": "; ".join(
            f"{verb} {', '.join(names)}"
            for verb, names in (("gives", rig.fields), ("takes", rig.safe))
            if names
        )
        or "is only watched"
        for number, rig in enumerate((member.rig for member in members), 1)
        if len(members) > 1
    }


def _acting(problem: Problem, method: Method, checkpoint: Checkpoint | None) -> str:
    """As the next run will begin. It goes by the stage's number, since its enum would load Numba."""
    if not scope.may_look_ahead(problem, method):
        return "grid"
    stored = checkpoint.arrays if checkpoint else {}
    acting = ("probing", "look_ahead", "grid")[int(stored.get("stage", 2 if stored.get("plans") else 0))]
    return "grid" if acting == "probing" and not scope.has_range(problem) else acting


def _policy(acting: str, problem: Problem, method: Method) -> str:
    if acting == "probing":
        return f"{ACTING['look_ahead']}, once gentle probing has found a model"
    text = ACTING[acting]
    if acting == "grid" and scope.may_be_linear(problem, method):
        text += ", with a linear law near the goal if one suits"
    if acting == "grid" and scope.may_plan_paths(problem, method):
        text += " and trajectories that lead there"
    if acting == "grid" and scope.may_look_ahead(problem, method):
        text += ", until a model for the look-ahead is found"
    return text


def _actions(config: Config, count: int, has_grid: bool) -> str:
    ranges = [
        f"{name} is any value from {action.range[0]:g} to {action.range[1]:g}"
        for name, action in config.action.items()
        if action.range
    ]
    return "; ".join([f"{count} in Q"] * has_grid + ranges) if ranges else str(count)


def _parameter(name: str, parameter: Parameter) -> str:
    if parameter.profile:
        again = ", repeated" if parameter.repeat else ""
        return f"{name} follows {len(parameter.profile)} points over {parameter.profile[-1][0]:,g} s{again}"
    return f"{name} from the field {parameter.field}" if parameter.field else f"{name} = {parameter.first:g}"


def _refinement(problem: Problem, nodes: tuple[int, ...], method: Method) -> str | None:
    if method.refine == "off":
        return None
    base, levels, capacity = sizing.extent(problem.axes, nodes, method)
    start = " x ".join(map(str, base))
    return f"{method.refine}, no planning; from {start} nodes to {capacity:,} vertices, {levels} halvings"


def _motion(advice: Advice) -> str:
    cells = ", ".join(f"{count:.2g} ({name})" for name, count in advice.cells_a_decision.items())
    return f"{cells} cells a decision, in {advice.ticks:,} recorded ticks"
