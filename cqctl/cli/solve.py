"""`cqctl solve`."""

import logging
import time
from pathlib import Path
from typing import Any

import click

from cqctl.analysis.solve.job import BOUNDS, Job
from cqctl.analysis.solve.solver import Solver
from cqctl.cli.options import NumberRange, rig_options, show, table
from cqctl.cli.progress import progress
from cqctl.config.drivers import driver_tables, resolve
from cqctl.config.problem import method_of, problem_of, refuse_unless_it_fits
from cqctl.config.reader import read_config
from cqctl.config.schema import Config
from cqctl.errors import ConfigError, CqctlError
from cqctl.learning import scope
from cqctl.storage.state_dir import owning
from cqctl_sim.settings import Imperfections, Setup

log = logging.getLogger(__name__)

NOISY_SAMPLES = 16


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
    type=NumberRange(1e-12, 1),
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
    config = read_config(path, with_driver=False)
    if isinstance(config.driver, dict) and config.driver.get("kind") == "sim":
        config = read_config(path)
        source = source or "plant"
    elif source == "plant":
        raise ConfigError(f'{path}: --source plant needs driver.kind = "sim".')
    if config.learning.refine == "local" and (bounds or method == "trajectories"):
        raise ConfigError(
            f'{path}: --bounds and trajectories need a regular grid, not learning.refine = "local".'
        )
    refuse_unless_it_fits(config, str(path))
    if scope.has_range(problem := problem_of(config)) and scope.may_look_ahead(problem, method_of(config)):
        log.warning(
            "Q chooses among a few values of each range. A run in mode learn may go on to the look-ahead."
        )
    began, plant, starts = time.perf_counter(), None, {}
    if source == "plant":
        setup = _ideal_setup(config)
        plant = setup.make_plant()
        starts = {**plant.starts, **setup.start}
    job = Job(
        config, plant, starts, method, tolerance, samples if plant and plant.process_noise else 1, bounds
    )
    with owning(state_dir), progress(lambda: ("solving", None)):
        try:
            result = job.run(state_dir) | {"seconds": time.perf_counter() - began}
        except OSError as error:
            raise CqctlError(f"{error.filename or state_dir}: {error.strerror}.") from None
    show(result, _describe(result))


def _ideal_setup(config: Config) -> Setup:
    setup = resolve(driver_tables(config)[0], None)[1]
    assert isinstance(setup, Setup)
    ignored = ["driver.imperfections"] * (setup.imperfections != Imperfections())
    ignored += [f"driver.{key}" for key in ("loads", "changes", "fields") if getattr(setup, key)]
    ignored += ["the plant's dead time"] * bool(setup.make_plant().dead_time)
    for name, action in config.action.items():
        ignored += [f"action.{name}.{key}" for key in ("slew", "dwell", "delay") if getattr(action, key)]
    if ignored:
        log.warning("The solution is that of the ideal plant: it leaves out %s.", ", ".join(ignored))
    return setup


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
