"""`cqctl check`."""

import logging
import math
from pathlib import Path

import click

from cqctl.analysis.advice import Advice, advise
from cqctl.cli.options import rig_options, show, table
from cqctl.config.advice import warnings_for
from cqctl.config.drivers import make_driver
from cqctl.config.names import Names
from cqctl.config.problem import method_of, problem_of, refuse_unless_it_fits
from cqctl.config.reader import read_config
from cqctl.config.schema import Config, Parameter
from cqctl.learning import sizing
from cqctl.learning.problem import Method, Problem
from cqctl.learning.sizing import extent
from cqctl.storage.checkpoint import load_checkpoint
from cqctl.storage.conditions import conditions_of, refuse_conflicts

log = logging.getLogger(__name__)


@click.command()
@rig_options
def check(path: Path, state_dir: Path) -> None:
    """Validate and size a config, and see that it suits what was learnt. The rig is not touched."""
    config = read_config(path)
    refuse_unless_it_fits(config, str(path))
    problem, method = problem_of(config), method_of(config)
    if checkpoint := load_checkpoint(state_dir):
        refuse_conflicts(checkpoint.conditions, conditions_of(config, problem), checkpoint.path)
    driver = make_driver(config, path.resolve().parent)
    nodes, actions = sizing.nodes(problem, method), sizing.action_count(problem)
    memory, warnings = sizing.memory(problem, method), list(warnings_for(config, driver.simulated))
    for warning in warnings:
        log.warning("%s: warning: %s", path, warning)
    advice = advise(problem, nodes, method.planning, state_dir)
    result = {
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
        "tick": f"{problem.h:g} s on the {config.loop.clock} clock",
        "decision": f"every {problem.hold} ticks" if problem.hold > 1 else None,
        "horizon": f"{1 / problem.rho:.3g} s",
        "grid": " x ".join(f"{count} ({name})" for name, count in zip(config.state, nodes, strict=True)),
        "refinement": _refinement(problem, nodes, method),
        "actions": _actions(config, actions),
        "parameters": "; ".join(_parameter(*item) for item in config.parameters.items()),
        "size": f"{result['values']:,} values of Q; {memory / 2**20:,.1f} MiB with all that is learnt",
        "fields read": ", ".join(Names(config).fields),
        "cost": problem.cost or "learnt from the samples",
        "checkpoint": result["checkpoint"],
        "motion": advice and _motion(advice),
    }
    show(result, "\n".join([f"{path} is valid.", table(rows), *(advice.notes if advice else [])]))


def _actions(config: Config, count: int) -> str:
    ranges = [
        f"{name} is any value from {action.range[0]:g} to {action.range[1]:g}"
        for name, action in config.action.items()
        if action.range
    ]
    return "; ".join([f"{count} in Q", *ranges]) if ranges else str(count)


def _parameter(name: str, parameter: Parameter) -> str:
    if parameter.profile:
        again = ", repeated" if parameter.repeat else ""
        return f"{name} follows {len(parameter.profile)} points over {parameter.profile[-1][0]:,g} s{again}"
    return f"{name} from the field {parameter.field}" if parameter.field else f"{name} = {parameter.first:g}"


def _refinement(problem: Problem, nodes: tuple[int, ...], method: Method) -> str | None:
    if method.refine == "off":
        return None
    base, levels, capacity = extent(problem.axes, nodes, method)
    start = " x ".join(map(str, base))
    return f"{method.refine}, no planning; from {start} nodes to {capacity:,} vertices, {levels} halvings"


def _motion(advice: Advice) -> str:
    cells = ", ".join(f"{count:.2g} ({name})" for name, count in advice.cells_a_decision.items())
    return f"{cells} cells a decision, in {advice.ticks:,} recorded ticks"
