"""`cqctl safe`."""

import logging
import os
from pathlib import Path

import click

from cqctl.cli.options import rig_options, show
from cqctl.config.drivers import make_driver
from cqctl.config.reader import read_config
from cqctl.config.schema import Config
from cqctl.errors import ConfigError, CqctlError
from cqctl.runtime.control_socket import ask
from cqctl.storage.last_config import last_config
from cqctl.storage.latch import read_latch

log = logging.getLogger(__name__)

PATIENCE = 2.0  # s with a daemon that does not answer, before the plant is tried directly


@click.command()
@rig_options
def safe(path: Path, state_dir: Path) -> None:
    """Send the safe action and `on_stop`. If a daemon is running, this is `stop`."""
    if _service_only_observed(state_dir):
        show({"by": None}, "Nothing was sent: the service only observed, and ended cleanly.")
    elif _stop_daemon(state_dir):
        show({"by": "daemon"}, "The running daemon is stopped, and applies the safe action until `arm`.")
    else:
        driver = make_driver(_config(path, state_dir), path.resolve().parent)
        if not driver.simulated:  # a simulation ended with its daemon
            driver.make_safe_unattached()
        sent = ", ".join(f"{name} = {value:g}" for name, value in driver.rig.safe.items())
        show({"action": driver.rig.safe, "by": "driver"}, f"Sent {sent}.")


def _stop_daemon(state_dir: Path) -> bool:
    """Whether one has sent the safe action. One that is still starting has only noted the stop."""
    try:
        return not ask(state_dir, "stop", PATIENCE).get("starting")
    except CqctlError:
        return False


def _service_only_observed(state_dir: Path) -> bool:
    """As ExecStopPost. A daemon that ends cleanly has made safe whatever it drove; the rest is another's."""
    if os.environ.get("SERVICE_RESULT") != "success":
        return False
    latch = read_latch(state_dir)
    return not latch.halted and "observe" in (os.environ.get("CQCTL_MODE"), latch.selected)


def _config(path: Path, state_dir: Path) -> Config:
    try:
        return read_config(path)
    except ConfigError as error:
        if (config := last_config(state_dir, path.resolve().parent)) is None:
            raise
        log.warning("%s\nUsing the config of the last run instead.", error)
        return config
