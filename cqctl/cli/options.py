"""What the commands have in common."""

import functools
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import click

from cqctl.cli import output
from cqctl.storage.state_dir import default_state_dir

Command = Callable[..., None]
FAULT_EXIT = 3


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
