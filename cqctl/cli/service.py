"""`cqctl service install`."""

import logging
import os
import shlex
import shutil
import subprocess
from pathlib import Path

import click

from cqctl.cli.options import rig_options, show
from cqctl.cli.output import complaint
from cqctl.cli.web import web_options
from cqctl.config.reader import read_config
from cqctl.errors import CqctlError
from cqctl.runtime.sandbox import obstacles
from cqctl.runtime.service import UNITS, Installation, installation, under
from cqctl.storage.files import replacing, unused_name

log = logging.getLogger(__name__)

CURES = {PermissionError: " Run it with sudo.", FileNotFoundError: " Installing needs systemd."}


@click.group()
def service() -> None:
    """Run a rig under systemd."""


@service.command()
@rig_options
@click.option(
    "--mode",
    type=click.Choice(["safe", "learn", "frozen", "baseline", "observe"]),
    default="safe",
    help="The mode that it comes up in. Default: safe, until `cqctl arm`.",
)
@click.option("--dry-run", is_flag=True, help="Show what would be written and run.")
@click.option(
    "--root", type=click.Path(path_type=Path, file_okay=False), default="/", help="Install into an image."
)
@web_options
def install(path: Path, state_dir: Path, mode: str, port: int | None, dry_run: bool, root: Path) -> None:
    """Copy CONFIG and what it has learnt to the service, and enable that. It is not started."""
    root = root.resolve()
    config = read_config(path)
    plan = installation(path, config, state_dir, mode, port, root)
    for obstacle in obstacles(config, plan.unit):
        log.warning("%s", obstacle)
    if not dry_run:
        _carry_out(plan, root)
    write, run = ("Would write", "Would run") if dry_run else ("Wrote", "Ran")
    unit = plan.files[UNITS / "cqctl@.service"].decode()
    lines = [
        *([unit] if dry_run else []),
        *(f"{write} {under(root, file)}" for file in plan.files),
        *(f"{run} {shlex.join(command)}" for command in plan.commands),
        f"Start it with `systemctl start {plan.unit}`. Its CONFIG is then {plan.config}.",
    ]
    files = [str(under(root, file)) for file in plan.files]
    result = {
        "unit": plan.unit,
        "unit_text": unit,
        "files": files,
        "commands": plan.commands,
        "dry_run": dry_run,
    }
    show(result, "\n".join(lines))


def _carry_out(plan: Installation, root: Path) -> None:
    os.umask(0o022)  # whatever root's is, the service's user must be able to read all this
    try:
        for file, content in plan.files.items():
            target = under(root, file)
            target.parent.mkdir(parents=True, exist_ok=True)
            if file in plan.users_files and target.exists() and target.read_bytes() != content:
                log.info(
                    "The old %s is kept as %s.", target, shutil.copy(target, unused_name(target, "kept"))
                )
            with replacing(target) as output:
                output.write(content)
        for command in plan.commands:
            subprocess.run(command, check=True, capture_output=True, text=True)
    except OSError as error:
        raise CqctlError(complaint(error) + CURES.get(type(error), "")) from None
    except subprocess.CalledProcessError as error:
        raise CqctlError(f"`{shlex.join(error.cmd)}` failed: {error.stderr.strip()}") from None
