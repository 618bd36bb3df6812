"""`cqctl solve`."""

import logging
import math
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import numpy as np

from cqctl.analysis.solve import errors
from cqctl.analysis.solve.links import Dynamics, Linker
from cqctl.analysis.solve.simulated import Simulated
from cqctl.analysis.solve.solver import Solver, adopt, seed_model
from cqctl.cli.options import rig_options, show, table
from cqctl.cli.progress import progress
from cqctl.config.drivers import resolve
from cqctl.config.problem import method_of, problem_of, refuse_unless_it_fits
from cqctl.config.reader import read_config
from cqctl.config.schema import Config
from cqctl.errors import ConfigError, CqctlError
from cqctl.learning import sizing
from cqctl.learning.adaptive.basis import Basis
from cqctl.learning.adaptive.mesh import Arrays
from cqctl.learning.agent import make_arrays
from cqctl.learning.carry import carry_over
from cqctl.learning.grid import Floats, make_grid
from cqctl.learning.policy import action_table
from cqctl.learning.problem import Problem
from cqctl.storage.checkpoint import Checkpoint, load_checkpoint, save_checkpoint
from cqctl.storage.conditions import conditions_of, refuse_conflicts
from cqctl.storage.files import replacing
from cqctl.storage.latch import read_latch
from cqctl.storage.resume import keep_copy, set_aside_damaged
from cqctl.storage.state_dir import owning
from cqctl_sim.plants import PLANTS
from cqctl_sim.settings import Imperfections, Setup

log = logging.getLogger(__name__)

NOISY_SAMPLES = 16
STARTS = 1000  # drawn from the plant's range of starts
BOUNDS = "bounds.npz"


@click.command()
@rig_options
@click.option(
    "--source",
    type=click.Choice(["plant", "model"]),
    help="The simulated plant, or the model learnt so far. Default: the plant, if the driver is sim.",
)
@click.option(
    "--method",
    type=click.Choice(["gauss-seidel", "jacobi", "trajectories"]),
    default="gauss-seidel",
    show_default=True,
    help="`trajectories` updates only where the policy goes from the starts.",
)
@click.option(
    "--tolerance",
    type=click.FloatRange(1e-12, 1),
    default=Solver._field_defaults["tolerance"],
    show_default=True,
    help="The error at which to stop, as a share of the range of values.",
)
@click.option(
    "--samples",
    type=click.IntRange(1, 10_000),
    default=NOISY_SAMPLES,
    show_default=True,
    help="Successors drawn for each vertex and action, if the plant is noisy.",
)
@click.option(
    "--bounds", is_flag=True, help=f"Also write the lower and upper Q to {BOUNDS} in the state directory."
)
def solve(
    path: Path, state_dir: Path, source: str | None, method: str, tolerance: float, samples: int, bounds: bool
) -> None:
    """Compute the reference Q, and save it as the checkpoint. One that is there already is kept as a copy."""
    if math.isnan(tolerance):
        raise click.BadParameter("give a number.", param_hint="--tolerance")
    config = read_config(path, with_driver=False)
    if config.driver.get("kind") == "sim":
        config = read_config(path)
        source = source or "plant"
    elif source == "plant":
        raise ConfigError(f'{path}: --source plant needs driver.kind = "sim".')
    if config.learning.refine == "local" and (bounds or method == "trajectories"):
        raise ConfigError(
            f'{path}: --bounds and trajectories need a regular grid, not learning.refine = "local".'
        )
    refuse_unless_it_fits(config, str(path))
    with owning(state_dir), progress(lambda: ("solving", None)):
        try:
            result = _solve(config, state_dir, source or "model", method, tolerance, samples, bounds)
        except OSError as error:
            raise CqctlError(f"{error.filename or state_dir}: {error.strerror}.") from None
    show(result, _describe(result))


def _solve(
    config: Config, folder: Path, source: str, method: str, tolerance: float, samples: int, bounds: bool
) -> dict[str, Any]:
    began, learning = time.perf_counter(), method_of(config)
    problem, old = (
        problem_of(config, read_latch(folder).parameters(config.parameters)),
        load_checkpoint(folder),
    )
    # Uniform refinement ends on the regular grid, so that is solved at once.
    learning = replace(learning, refine="off") if learning.refine == "uniform" else learning
    arrays = make_arrays(problem, learning, np.zeros)
    if source == "plant":
        dynamics, starts, is_noisy = _plant(config, problem)
    else:
        (dynamics, starts), is_noisy = _model(config, problem, old, arrays), False
    basis, linker = Basis.of(problem.axes, arrays), Linker(problem, dynamics, samples if is_noisy else 1)
    solver, reached = Solver(linker, method, tolerance, learning.seed), None
    if basis.mesh:
        solution = solver.solve_locally(basis, arrays["q"][0])
    elif method == "trajectories":
        solution, reached = solver.solve_from(basis, starts)
    else:
        solution = solver.solve(basis)
    if solution.error > solver.allowed:
        log.warning("The sweeps ended short of the tolerance. A greater loop.hold needs fewer of them.")
    adopt(linker, learning, solution.q, arrays)
    result = {
        "source": source,
        "method": method,
        "samples": linker.samples,
        "vertices": basis.size,
        "reached": basis.size if reached is None else len(reached),
        "backups": solution.backups,
        "error": solution.error,
        "grid_error": solver.grid_error(basis, solution.q, reached),
        "bounds": _bounds(solver, basis, solution.q, arrays["q"].shape, folder / BOUNDS) if bounds else None,
    }
    if source == "plant":
        seed_model(linker, basis, arrays, learning.seed)
    kept = old and str(keep_copy(old))
    if old:
        set_aside_damaged(old)
    save_checkpoint(folder, conditions_of(config, problem), arrays)
    return result | {"state_dir": str(folder), "kept": kept, "seconds": time.perf_counter() - began}


def _plant(config: Config, problem: Problem) -> tuple[Dynamics, Floats, bool]:
    """The dynamics, states that episodes start in, and whether the plant is noisy."""
    setup = resolve(config.driver, None)[1]
    assert isinstance(setup, Setup)
    ignored = ["driver.imperfections"] * (setup.imperfections != Imperfections())
    for name, action in config.action.items():
        ignored += [f"action.{name}.{key}" for key in ("slew", "dwell", "delay") if getattr(action, key)]
    if ignored:
        log.warning("The solution is that of the ideal plant: it leaves out %s.", ", ".join(ignored))
    plant = PLANTS[setup.plant].changed(**setup.physics)
    dynamics, (low, high) = (
        Simulated(config, problem, plant),
        np.array([*{**plant.starts, **setup.start}.values()]).T,
    )
    starts = low + (high - low) * np.random.default_rng(config.loop.seed).random((STARTS, len(low)))
    return dynamics, dynamics.states(starts), plant.process_noise > 0


def _model(
    config: Config, problem: Problem, old: Checkpoint | None, arrays: Arrays
) -> tuple[Dynamics, Floats]:
    """The dynamics, and states that the rig has been in. `arrays` gets all that was learnt."""
    from cqctl.analysis.solve.modelled import Modelled

    if old is None:
        raise CqctlError(
            "nothing is learnt yet, so there is no model to solve. `cqctl run` or `train` learns one."
        )
    refuse_conflicts(old.conditions, conditions_of(config, problem), old.path)
    carry_over(old.arrays, old.conditions.problem, arrays, problem)
    regular = Basis(make_grid(problem.axes, sizing.nodes(problem, method_of(config))))
    dynamics = Modelled(problem, regular, arrays)
    return dynamics, dynamics.visited


def _bounds(solver: Solver, basis: Basis, q: Floats, shape: tuple[int, ...], file: Path) -> dict[str, Any]:
    lower, upper = errors.bounds(solver.linker, basis, q, solver.allowed)
    tables = {"lower": lower, "q": q, "upper": upper}
    with replacing(file) as output:
        np.savez(
            output,
            allow_pickle=False,
            vertices=basis.vertices().reshape(*shape[:-1], -1),
            actions=action_table(solver.linker.problem),
            **{name: values.reshape(shape) for name, values in tables.items()},
        )
    width = upper.min(axis=1) - lower.min(axis=1)
    return {"file": str(file), "mean_width": float(width.mean()), "max_width": float(width.max())}


def _describe(result: dict[str, Any]) -> str:
    grid, bounds = result["grid_error"], result["bounds"]
    rows = {
        "vertices": f"{result['vertices']:,}",
        "reached": f"{result['reached']:,} from the starts; elsewhere Q is a lower bound"
        * (result["method"] == "trajectories"),
        "successors": f"{result['samples']} drawn for each vertex and action" * (result["samples"] > 1),
        "backups": f"{result['backups']:,}",
        "error": f"at most {result['error']:.2g} from the grid's exact solution",
        "grid's error": "about {typical:.2g}; at worst {worst_at_least:.2g} to {worst_at_most:.2g}".format(
            **grid
        ),
        "bounds": bounds
        and "{mean_width:.3g} apart on average and {max_width:.3g} at most, in {file}".format(**bounds),
        "saved in": result["state_dir"],
        "old checkpoint": result["kept"],
    }
    return f"Solved the {result['source']} by {result['method']} in {result['seconds']:.2f} s.\n{table(rows)}"
