"""`cqctl train`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from cqctl.analysis.train.reader import Reader
from cqctl.analysis.train.training import Training
from cqctl.cli.describe import ACTING
from cqctl.cli.logs import printable
from cqctl.cli.options import Command, by_name, rig_options, show, table
from cqctl.cli.progress import progress
from cqctl.config.problem import refuse_unless_it_fits
from cqctl.config.reader import read_config
from cqctl.runtime.words import short


def _mapping(_ctx: click.Context, _option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    return by_name(pairs, str.strip, "give NAME=TITLE or NAME=NUMBER.")


def _encoding(_ctx: click.Context, _option: click.Parameter, name: str | None) -> str | None:
    try:
        b"0".decode(name or "utf-8", "replace")
    except (LookupError, ValueError):
        raise click.BadParameter(f"there is no text encoding {name!r}. Try cp1252 or utf-16-le.") from None
    return name


def log_options(command: Command) -> Command:
    """How to read a log. The command gets `mapping`, `decimal` and `encoding`."""
    column = click.option(
        "--column",
        "mapping",
        metavar="NAME=TITLE",
        multiple=True,
        callback=_mapping,
        help="The column for a field, signal or action, or for `time`, by its title or its number from 1. "
        "`time=` ignores the log's time.",
    )
    decimal = click.option(
        "--decimal", type=click.Choice([".", ","]), help="The decimal mark, where 1,234 is ambiguous."
    )
    encoding = click.option(
        "--encoding",
        callback=_encoding,
        help="Of a log with no byte-order mark, such as cp1252. Default: UTF-8.",
    )
    return column(decimal(encoding(command)))


@click.command()
@rig_options
@click.argument(
    "logs", metavar="LOG...", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path)
)
@log_options
@click.option("--fresh", is_flag=True, help="Start from nothing, rather than from the checkpoint.")
def train(
    path: Path,
    state_dir: Path,
    logs: tuple[Path, ...],
    mapping: dict[str, str],
    decimal: str | None,
    encoding: str | None,
    fresh: bool,
) -> None:
    """Learn from logs. Each LOG is a text file, a state directory, or the folder of one recorded run."""
    config = read_config(path, with_driver=False)
    refuse_unless_it_fits(config, str(path))
    training = Training(config, Reader(config, mapping, decimal, encoding))
    with progress(lambda: (f"{training.counts.read:,} rows read{', planning' * training.is_planning}", None)):
        report = training.run(logs, state_dir, fresh)
    lines = [
        *_describe(report).splitlines(),
        *(f"Dropped {line}." for line in training.counts.drops()),
        *report["notes"],
    ]
    lines.append(f"Saved in {state_dir}.")
    if report["kept"]:
        lines.append(f"What was learnt before is kept as {report['kept']}.")
    show(report, "\n".join(map(printable, lines)))


def _describe(report: Mapping[str, Any]) -> str:
    has_grid = report["acting"] == "grid"
    coverage = f"{report['visited']:.0%} of the {'grid' if has_grid else 'ranges'} visited"
    read, used = report["rows"], report["used"]
    rows = {
        "rows": f"{read:,} read, {used:,} used, {read - used:,} dropped",
        "transitions": f"{report['transitions']:,}",
        "gaps": f"{report['pieces'] - 1:,}",
        "policy": ACTING[report["acting"]],
        "coverage": coverage,
        "uncertainty": None if has_grid else f"{report['uncertainty']:.1%} of the step response",
    }
    for name, (least, most) in report["ranges"].items():
        text = f"{least:.4g} to {most:.4g}"
        if share := report["outside"][name]:
            text += f", {share:.1%} outside the config's range"
        if has_grid and (tried := report["tried"].get(name)):
            text += f"; ticks nearest to {', '.join(f'{value}: {count:,}' for value, count in tried.items())}"
        rows[f"  {name}"] = text
    return table(rows | fit_rows(report))


def fit_rows(report: Mapping[str, Any]) -> dict[str, str]:
    """How well the model predicts, for a table."""
    if not report["samples"]:
        return {}
    forecast, unused = report["forecast"], "that the fit did not use"
    source = {"logs": "of the logs", "recording": f"at the recording's end, {unused}"}.get(
        report["source"], unused
    )
    rows = {"free run": f"over {report['samples']:,} samples {source}"}
    for name, rmse in report["rmse"].items():
        fit = report["fit"][name]
        rows[f"  {name} "] = f"rms error {rmse:.3g}" + ("" if fit is None else f"; fit {fit:.0%}")
    rows["forecast"] = f"up to {short(forecast['horizon'])} s ahead"
    for name, rmse in forecast["rmse"].items():
        blind = forecast["rmse_without_actions"][name]
        rows[f"  {name}  "] = f"rms error {rmse:.3g}; without the actions {blind:.3g}"
    return rows
