"""What the commands have in common."""

import functools
import json
import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import click

from cqctl.cli import output
from cqctl.storage.state_dir import default_state_dir

Command = Callable[..., None]
Value = TypeVar("Value")
FAULT_EXIT = 3


class NumberRange(click.FloatRange):
    """Click's own lets NaN through."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        if math.isnan(number := super().convert(value, param, ctx)):
            self.fail("give a number.", param, ctx)
        return float(number)


def by_name(texts: Sequence[str], parse: Callable[[str], Value], advice: str) -> dict[str, Value]:
    """An option's NAME=TEXT pairs. Where `parse` raises ValueError, the user gets the `advice`."""
    try:
        found = {name.strip(): parse(text) for name, text in (pair.split("=", 1) for pair in texts)}
    except ValueError:
        raise click.BadParameter(advice) from None
    if len(found) < len(texts):
        raise click.BadParameter("give each name once.")
    return found


def numbers(text: str) -> list[float]:
    return [float(part) for part in text.split(",")]


def points(text: str) -> list[list[float]]:
    """From SECONDS:VALUE,..."""
    return [[float(time), float(value)] for time, value in (part.split(":") for part in text.split(","))]


# The group notes it in `meta`, before the command's arguments are parsed.
json_option = click.option("--json", is_flag=True, expose_value=False, help="Print one JSON object.")


def rig_options(command: Command) -> Command:
    """Adds CONFIG, --state-dir and --json. The command gets `path` and `state_dir`."""

    @click.argument("path", metavar="CONFIG", type=click.Path(path_type=Path, dir_okay=False, readable=False))
    @click.option(
        "--state-dir",
        type=click.Path(path_type=Path, file_okay=False, readable=False),
        help="Default: NAME.state beside NAME.toml, or the service's.",
    )
    @json_option
    @functools.wraps(command)
    def with_state_dir(path: Path, state_dir: Path | None, **arguments: Any) -> None:
        command(path=path, state_dir=state_dir or default_state_dir(path), **arguments)

    return with_state_dir


def show(result: Mapping[str, Any], text: str) -> None:
    """A command's result: the JSON object if asked for, otherwise the text."""
    output.end_if_lost()
    output.echo(json.dumps(result) if click.get_current_context().meta.get("json") else text)


def table(rows: Mapping[str, object]) -> str:
    """Two columns. Empty rows are left out."""
    width = max(map(len, rows))
    return "\n".join(f"{name:<{width}}  {value}" for name, value in rows.items() if value not in (None, ""))
