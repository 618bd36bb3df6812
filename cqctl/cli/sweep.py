"""`cqctl sweep`."""

import itertools
import logging
import os
import signal
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor, Executor, as_completed
from pathlib import Path
from typing import Any

import click

from cqctl.analysis.sweep import executors
from cqctl.analysis.sweep.cases import as_text, make_cases, parse_varied
from cqctl.analysis.sweep.results import Result, draw, write_table
from cqctl.analysis.sweep.runs import Curve, Job, learning_curve, scoring_ticks
from cqctl.cli.options import NumberRange, json_option, show
from cqctl.cli.progress import progress
from cqctl.errors import CqctlError
from cqctl.storage.files import require_writable, unused_name

log = logging.getLogger(__name__)

MOST_RUNS = 100_000


@click.command()
@click.argument("path", metavar="CONFIG", type=click.Path(path_type=Path, readable=False))
@click.option(
    "--vary", metavar="KEY=A,B,...", multiple=True, help="Any config key; `state.*.nodes` sets every state's."
)
@click.option(
    "--seeds", type=click.IntRange(1), default=3, show_default=True, help="Runs of each combination."
)
@click.option("--steps", type=click.IntRange(1), default=2000, show_default=True, help="Ticks a run.")
@click.option(
    "--duration",
    type=NumberRange(0, 1e12, min_open=True),
    help="Seconds of plant time a run, in place of --steps: the fair way to vary loop.h.",
)
@click.option("--points", type=click.IntRange(1, 40), default=6, show_default=True, help="Scores a run.")
@click.option(
    "--trials", type=click.IntRange(1, 10_000), default=10, show_default=True, help="Trials a score."
)
@click.option("--jobs", type=click.IntRange(1), help="Local processes. Default: one for each CPU.")
@click.option("--dask", metavar="ADDRESS", help="Run on the Dask cluster whose scheduler this is.")
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path, dir_okay=False, readable=False),
    help="The table goes to this name with .csv, and the plot with .png. Default: a new name beside CONFIG.",
)
@json_option
def sweep(
    path: Path,
    vary: tuple[str, ...],
    seeds: int,
    steps: int,
    duration: float | None,
    points: int,
    trials: int,
    jobs: int | None,
    dask: str | None,
    output: Path | None,
) -> None:
    """Learn a simulated plant from nothing, for every combination of values and seeds, and compare."""
    results = [Result(case, {}) for case in make_cases(path, parse_varied(vary))]
    if len(results) * seeds > MOST_RUNS:
        raise click.BadParameter(f"that makes over {MOST_RUNS:,} runs.", param_hint="--seeds")
    stem = (output or unused_name(path.with_suffix(".csv"), "sweep")).as_posix()
    csv, png = (Path(stem.removesuffix(".csv").removesuffix(".png") + suffix) for suffix in (".csv", ".png"))
    require_writable(csv)
    work = []
    for result, number in itertools.product(results, range(seeds)):
        config = result.case.config
        ticks = max(1, round(duration / config.loop.h)) if duration else steps
        job = Job(
            config, path.resolve().parent, config.loop.seed + number, scoring_ticks(ticks, points), trials
        )
        work.append((result, job))
    workers = min(jobs or len(os.sched_getaffinity(0)), len(work))
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that no worker is left running
    try:
        with executors.cluster(dask) if dask else executors.local(workers) as executor:
            _run(executor, work)
    except BrokenExecutor:
        raise CqctlError("a worker was killed, perhaps for lack of memory. Give fewer --jobs.") from None
    finally:
        if any(result.curves for result in results):  # what has finished outlasts an interruption
            _save(results, csv, png)
    summaries = [result.summary() for result in results]
    show({"cases": summaries, "table": str(csv), "plot": str(png)}, _describe(summaries))


def _run(executor: Executor, work: Sequence[tuple[Result, Job]]) -> None:
    futures, done = {executor.submit(learning_curve, job): (result, job.seed) for result, job in work}, 0
    with progress(lambda: (f"{done} of {len(work)} runs", done / len(work))):
        for future in as_completed(futures):
            result, seed = futures[future]
            error, done = future.exception(), done + 1
            if isinstance(error, BrokenExecutor):
                raise error
            # A user's driver can raise anything, and that is no reason to lose the other runs.
            curve = Curve([], f"{type(error).__name__}: {error}") if error else future.result()
            result.curves[seed] = curve
            if curve.fault:
                log.warning("%s, seed %d: a fault %s", result.case.label, seed, curve.fault)


def _save(results: Sequence[Result], csv: Path, png: Path) -> None:
    try:
        write_table(results, csv)
        draw(results, png)
    except OSError as error:
        raise CqctlError(f"{error.filename or csv}: {error.strerror}.") from None
    log.info("Wrote %s and %s.", csv, png)


def _describe(summaries: Sequence[dict[str, Any]]) -> str:
    """A column for each key that differs between the cases."""
    first = summaries[0]["values"]
    keys = [key for key in first if any(summary["values"][key] != first[key] for summary in summaries)]
    rows = [[*keys, "median cost", "best", "worst", "successes", "failures", "faults"]]
    for summary in summaries:
        figures = *summary["cost"].values(), summary["successes"], summary["failures"], len(summary["faults"])
        values = (as_text(summary["values"][key]) for key in keys)
        rows.append([*values, *("-" if n is None else format(n, ".4g") for n in figures)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.rjust, row, widths)) for row in rows)
