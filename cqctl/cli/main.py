"""The `cqctl` command. A subcommand's module is imported only when it is used, so that `stop` starts fast."""

import atexit
import gc
import json
import logging
import os
import pkgutil
from typing import Any

import click

from cqctl.cli import logs, output
from cqctl.errors import CqctlError
from cqctl.runtime.systemd import Notifier

OPEN_TIME = 300  # s that a driver may take to open: the unit's TimeoutStartSec

COMMANDS = {
    "demo": ("demo:demo", "Learn a built-in plant and show the result."),
    "init": ("init:init", "Write a commented config from a preset."),
    "check": ("check:check", "Validate and size a config."),
    "probe": ("probe:probe", "Test the wiring."),
    "run": ("run:run", "Run the daemon."),
    "status": ("talk:status", "Show how the daemon is doing."),
    "stop": ("safe:stop", "Apply the safe action until `arm`."),
    "arm": ("talk:arm", "Resume control after a stop or fault."),
    "mode": ("talk:mode", "Choose who acts and whether to learn."),
    "set": ("talk:set_parameters", "Change parameters live."),
    "safe": ("safe:safe", "Make the plant safe, with no daemon running."),
    "rollback": ("rollback:rollback", "List the kept checkpoints, or go back to one."),
    "report": ("report:report", "Draw what was learnt and recorded, as one HTML file."),
    "replay": ("replay:replay", "Run a recording again, and compare bit for bit."),
    "solve": ("solve:solve", "Compute the reference Q of a simulated plant or the model."),
    "sweep": ("sweep:sweep", "Compare configs over seeds on a simulated plant."),
    "sim": ("serve:sim", "Serve a simulated rig."),
    "train": ("train:train", "Learn from CSV logs or recordings."),
    "model": ("model:model", "Show what was learnt about the plant, and how well it predicts."),
    "eval": ("evaluate:evaluate", "Compare the frozen policy with the baseline."),
    "export": ("export:export", "Write the policy as C or NumPy, or the recording as CSV."),
    "service": ("service:service", "Set up the systemd service."),
}


class Commands(click.Group):
    """Holds a stand-in for each command, which is enough for the help and for suggestions."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, _, rest = super().resolve_command(ctx, args)
        return name, None if name is None else _load(name), rest

    def main(self, *arguments: Any, **options: Any) -> Any:
        logs.set_up()
        with output.checked():
            return super().main(*arguments, **options)

    def invoke(self, ctx: click.Context) -> Any:
        ctx.meta["json"] = "--json" in ctx.args  # known even if the other arguments cannot be parsed
        if "SERVICE_RESULT" in os.environ:  # as ExecStopPost, which TimeoutStopSec would cut short
            Notifier().notify(EXTEND_TIMEOUT_USEC=OPEN_TIME * 10**6)
        try:
            return super().invoke(ctx)
        except click.ClickException as error:
            _echo_json_error(ctx, error.format_message())
            raise
        except CqctlError as error:
            logging.getLogger("cqctl").error("%s", error)
            _echo_json_error(ctx, str(error))
            ctx.exit(error.exit_status)
        except OSError as error:
            _echo_json_error(ctx, output.complaint(error))
            raise


def _load(name: str) -> click.Command:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its threads slow the start and do not survive a fork
    # Modules live to the end, so looking for garbage among them would only slow the start and the exit.
    gc.disable()
    command: click.Command = pkgutil.resolve_name(f"cqctl.cli.{COMMANDS[name][0]}")
    gc.freeze()
    gc.enable()
    atexit.register(gc.freeze)
    return command


def _echo_json_error(ctx: click.Context, message: str) -> None:
    if ctx.meta["json"]:
        output.echo(json.dumps({"error": message}))


@click.group(
    cls=Commands,
    commands=[click.Command(name, short_help=summary) for name, (_, summary) in COMMANDS.items()],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="cqctl")
def main() -> None:
    """A real-time controller that learns. Try `cqctl demo`."""
