"""The commands that talk to a running daemon. They read no config."""

import contextlib
import math
import os
import sys
import time
from pathlib import Path
from typing import Any

import click

from cqctl.cli import describe
from cqctl.cli.options import rig_options, show
from cqctl.errors import ConfigError
from cqctl.runtime.control_socket import NotRunning, ask
from cqctl.storage.state_dir import SERVICE_CONFIGS, SERVICE_STATES

WATCH_PERIOD = 0.5  # s


def ask_daemon(path: Path, state_dir: Path, command: str, **arguments: object) -> dict[str, Any]:
    try:
        return ask(state_dir, command, **arguments)
    except NotRunning as error:
        if state_dir.parent != SERVICE_STATES and os.path.exists(SERVICE_STATES / path.stem):  # noqa: PTH110
            raise NotRunning(f"{error} The service's CONFIG is {SERVICE_CONFIGS / path.name}.") from None
        if not path.exists():
            raise ConfigError(f"{path}: there is no such file, and {error}") from None
        cure = "safe {}` sends the safe action without one" if command == "stop" else "run {}` starts one"
        raise NotRunning(f"{error} `cqctl {cure.format(path)}.") from None


def _show_mode(status: dict[str, Any]) -> None:
    show(status, f"Mode {describe.mode(status)}.")


@click.command()
@rig_options
@click.option("--watch", is_flag=True, help="Keep it up to date until Ctrl-C. With --json, an object a line.")
def status(path: Path, state_dir: Path, watch: bool) -> None:
    """Show the mode, the timing and how learning is going."""
    if watch:
        with contextlib.suppress(KeyboardInterrupt):
            _watch(path, state_dir)
    else:
        answer = ask_daemon(path, state_dir, "status")
        show(answer, describe.describe(answer))


def _watch(path: Path, state_dir: Path) -> None:
    """Until the daemon ends, which is an error like any that `status` meets."""
    from rich.live import Live  # here, so that the other commands start fast
    from rich.text import Text

    redraws = sys.stdout.isatty() and not click.get_current_context().meta.get("json")
    with Live(auto_refresh=False) if redraws else contextlib.nullcontext() as display:
        while True:
            answer = ask_daemon(path, state_dir, "status")
            text = f"{path} at {time.strftime('%X')}\n{describe.describe(answer)}\n"
            if display:
                display.update(Text(text), refresh=True)
            else:
                show(answer, text)
            time.sleep(WATCH_PERIOD)


@click.command()
@rig_options
def arm(path: Path, state_dir: Path) -> None:
    """Resume control after a stop or a fault."""
    _show_mode(ask_daemon(path, state_dir, "arm"))


@click.command()
@rig_options
@click.argument(
    "name", type=click.Choice(["learn", "frozen", "baseline", "observe", "safe"], case_sensitive=False)
)
def mode(path: Path, state_dir: Path, name: str) -> None:
    """Choose who acts. After a stop or fault, this is the mode that `arm` resumes."""
    _show_mode(ask_daemon(path, state_dir, "mode", mode=name))


@click.command("set")
@rig_options
@click.argument("assignments", metavar="NAME=VALUE...", nargs=-1, required=True)
def set_parameters(path: Path, state_dir: Path, assignments: tuple[str, ...]) -> None:
    """Change values of [parameters]. They are kept until the config gives them another value.

    A value overrides a profile for the rest of the run. NAME.clock=SECONDS goes to that time in it.
    """
    answer = ask_daemon(path, state_dir, "set", parameters=dict(map(_assignment, assignments)))
    show(answer, ", ".join(f"{name} = {value:g}" for name, value in answer["parameters"].items()))


def _assignment(text: str) -> tuple[str, float]:
    name, _, value = text.partition("=")
    try:
        if math.isfinite(float(value)):
            return name.strip(), float(value)
    except ValueError:
        pass
    raise ConfigError(f"{text!r} should be NAME=VALUE with a finite number, such as setpoint=1.5.")
