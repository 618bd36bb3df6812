"""`cqctl run`."""

import logging
import math
import os
import signal
import sys
from pathlib import Path
from typing import Any

import click

from cqctl.cli import describe, logs
from cqctl.cli.options import FAULT_EXIT, NumberRange, rig_options, show
from cqctl.cli.progress import progress
from cqctl.cli.web import web_options
from cqctl.config.drivers import make_driver
from cqctl.config.goals import refuse_goals_outside
from cqctl.config.problem import refuse_unless_it_fits
from cqctl.config.reader import read_config
from cqctl.config.schema import Config
from cqctl.control.modes import Mode
from cqctl.monitor.port import listen
from cqctl.runtime.exits import exit_signals
from cqctl.runtime.extent import Extent
from cqctl.runtime.start import daemon

log = logging.getLogger(__name__)


@click.command()
@rig_options
@click.option(
    "--mode",
    type=click.Choice([str(mode) for mode in Mode if mode is not Mode.FAULT], case_sensitive=False),
    help="For this run. Default: the last that `cqctl mode` selected, at first learn.",
)
@click.option("--steps", type=click.IntRange(min=1), help="End after this many ticks.")
@click.option("--duration", type=NumberRange(min=0, min_open=True), help="End after this many seconds.")
@click.option("--arm", is_flag=True, help="Clear a remembered stop, fault or unclean exit.")
@web_options
def run(
    path: Path,
    state_dir: Path,
    mode: str | None,
    steps: int | None,
    duration: float | None,
    arm: bool,
    port: int | None,
) -> None:
    """Run the daemon, going on from its checkpoint."""
    config = read_config(path)
    refuse_unless_it_fits(config, str(path))
    refuse_goals_outside(config, str(path))
    extent = Extent(steps or math.inf, duration or math.inf)
    status = run_daemon(config, path, state_dir, extent, Mode(mode) if mode else None, arm, port)
    show(status, describe.describe(status))
    if status["mode"] == Mode.FAULT:
        sys.exit(FAULT_EXIT)
    if "error" in status:
        sys.exit(1)


def run_daemon(
    config: Config,
    path: Path,
    state_dir: Path,
    extent: Extent,
    mode: Mode | None = None,
    arm: bool = False,
    port: int | None = None,
) -> dict[str, Any]:
    """With a `port`, it serves the live page."""
    for number in exit_signals():
        signal.signal(number, _end_early)
    listener = None if port is None else listen(port)
    with daemon(config, path, make_driver(config, path.resolve().parent), state_dir, mode, arm) as supervisor:

        def look() -> tuple[str, float | None]:
            status = supervisor.status()
            return describe.one_line(status), extent.share(status["ticks"], status["missed"], config.loop.h)

        site = []
        if listener:
            from cqctl.jit import compiled_apart
            from cqctl.monitor import live, web

            compiled_apart(lambda: live.compile_maps(config))
            site.append(web.Site(listener, supervisor, path, state_dir).serving)
        status = supervisor.run(extent, [lambda _: logs.in_background(), *site, lambda _: progress(look)])
    if supervisor.unsaved:
        status["error"] = f"the run's last state is lost: {supervisor.unsaved}."
        log.error("%s", status["error"])
    return status


def _end_early(number: int, _frame: object) -> None:
    """Until the daemon takes over, there is nothing to undo."""
    try:
        log.info("The run ended: %s during the start.", signal.Signals(number).name)
    finally:
        os._exit(0)
