"""The `cqctl` command. A subcommand's module is imported only when it is used, so that `stop` starts fast."""

import json
import logging
import os
import pkgutil
from typing import Any

import click

from cqctl.cli import logs
from cqctl.errors import CqctlError

COMMANDS = {
    "demo": ("demo:demo", "Learn a built-in plant and show the result."),
    "init": ("configs:init", "Write a commented config from a preset."),
    "check": ("configs:check", "Validate and size a config."),
    "probe": ("probe:probe", "Test the wiring."),
    "run": ("run:run", "Run the daemon."),
    "status": ("talk:status", "Show how the daemon is doing."),
    "stop": ("talk:stop", "Apply the safe action until `arm`."),
    "arm": ("talk:arm", "Resume control after a stop or fault."),
    "mode": ("talk:mode", "Choose who acts and whether to learn."),
    "set": ("talk:set_parameters", "Change parameters live."),
    "safe": ("safe:safe", "Make the plant safe, with no daemon running."),
    "report": ("report:report", "Draw what was learnt and recorded, as one HTML file."),
    "replay": ("replay:replay", "Run a recording again, and compare bit for bit."),
    "solve": ("solve:solve", "Compute the reference Q of a simulated plant or the model."),
    "sweep": ("sweep:sweep", "Compare configs over seeds on a simulated plant."),
    "sim": ("serve:sim", "Serve a simulated rig."),
    "train": ("train:train", "Learn from CSV logs or recordings."),
    "eval": ("evaluate:evaluate", "Compare the frozen policy with the baseline."),
    "export": ("export:export", "Write the policy as C or NumPy, or the recording as CSV."),
    "service": ("service:service", "Set up the systemd service."),
}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return pkgutil.resolve_name(f"cqctl.cli.{COMMANDS[cmd_name][0]}") if cmd_name in COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except CqctlError as error:
            logging.getLogger("cqctl").error("%s", error)
            if ctx.meta.get("json"):
                click.echo(json.dumps({"error": str(error)}))
            ctx.exit(error.exit_status)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="cqctl")
def main() -> None:
    """A real-time controller that learns. Try `cqctl demo`."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its threads slow the start and do not survive a fork
    logs.set_up()
