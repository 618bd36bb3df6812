"""`cqctl model`."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import click

from cqctl.analysis.model import words
from cqctl.analysis.model.summary import summarise
from cqctl.analysis.train.reader import Reader
from cqctl.cli.logs import printable
from cqctl.cli.options import by_name, rig_options, show, table
from cqctl.cli.progress import progress
from cqctl.cli.train import fit_rows, log_options
from cqctl.config.problem import refuse_unless_it_fits
from cqctl.config.reader import read_config

PICTURES = (".png", ".svg", ".pdf")


def _point(_ctx: click.Context, _option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, float]:
    return by_name(pairs, float, "give a state and its value, such as T=50.")


def _picture(_ctx: click.Context, _option: click.Parameter, path: Path | None) -> Path | None:
    if path and path.suffix.lower() not in PICTURES:
        raise click.BadParameter(f"give a file that ends in {', '.join(PICTURES)}.")
    return path


@click.command()
@rig_options
@click.argument("logs", metavar="[LOG]...", nargs=-1, type=click.Path(exists=True, path_type=Path))
@log_options
@click.option(
    "--at",
    metavar="STATE=VALUE",
    multiple=True,
    callback=_point,
    help="The working point. Default: where the cost is least.",
)
@click.option(
    "--plot",
    type=click.Path(dir_okay=False, path_type=Path),
    callback=_picture,
    help="Draw the forecasts and step responses, as PNG, SVG or PDF.",
)
def model(
    path: Path,
    state_dir: Path,
    logs: tuple[Path, ...],
    mapping: dict[str, str],
    decimal: str | None,
    encoding: str | None,
    at: dict[str, float],
    plot: Path | None,
) -> None:
    """What was learnt about the plant, and how well it predicts each LOG, or else samples that the fit did
    not use. Nothing is learnt from the logs, and the daemon may be running."""
    config = read_config(path, with_driver=False)
    refuse_unless_it_fits(config, str(path))
    reader = Reader(config, mapping, decimal, encoding)
    with progress(lambda: (f"{reader.counts.read:,} rows read" if logs else "working", None)):
        summary = summarise(config, state_dir, logs, reader, at)
    if plot:
        from cqctl.analysis.model.picture import draw  # Matplotlib takes half a second to load

        draw(summary, f"The model of {printable(path.name)}", plot)
    lines = [
        *table(_rows(summary)).splitlines(),
        *(f"Dropped {line}." for line in reader.counts.drops()),
        *words.advice(summary),
        *summary["notes"],
        "",
        *_pid(summary["pid"]),
        "",
        f"Wrote {plot}." if plot else "--plot FILE.png draws it, and --json has A, B, C and D.",
    ]
    show(summary, "\n".join(map(printable, lines)))


def _rows(summary: Mapping[str, Any]) -> dict[str, object]:
    rows: dict[str, object] = {"model": "Q's, a Gaussian process"}
    if summary["acting"] == "look_ahead":
        rows["model"] = f"the look-ahead's; its step responses are uncertain by {summary['uncertainty']:.1%}"
    rows |= fit_rows(summary)
    rows["working point"] = words.working_point(summary)
    return rows | {f"  {pair}": text for pair, text in words.responses(summary).items()}


def _pid(pid: Mapping[str, Any] | None) -> Iterator[str]:
    if pid is None:
        yield words.NO_PID
        return
    yield f"# A PID for the working point. Its sensitivity peaks at {pid['sensitivity_peak']:.2g}."
    if "action" in pid["baseline"]:
        yield "# It leaves the other actions at their safe values."
    yield "[baseline]"
    for key, value in pid["baseline"].items():
        yield f"{key} = {json.dumps(value, ensure_ascii=False)}"
