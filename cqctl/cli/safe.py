"""`cqctl stop` and `cqctl safe`. They look for a daemon first, so that a broken config blocks no stop."""

import contextlib
import logging
import os
from pathlib import Path
from typing import Any

import click

from cqctl.cli import describe
from cqctl.cli.options import FAULT_EXIT, rig_options, show
from cqctl.cli.talk import ask_daemon
from cqctl.errors import CheckRig, CqctlError
from cqctl.runtime.control_socket import Ending, Starting, ask
from cqctl.runtime.remote_stop import PATIENCE, stop_daemon

log = logging.getLogger(__name__)

EXIT_TIME = 10.0  # s for a cqctl that is ending to let go of the rig
VERDICTS = {
    "confirmed": "The device confirmed the stop.",
    "sent": "The stop was sent, but nothing on this link confirms it.",
}


@click.command()
@rig_options
def stop(path: Path, state_dir: Path) -> None:
    """Apply the safe action until `arm`, also across restarts. The daemon stays up."""
    _stop(path, state_dir, is_forced=False)


@click.command()
@rig_options
def safe(path: Path, state_dir: Path) -> None:
    """Send the safe action and `on_stop`. If a daemon is running, this is `stop`."""
    if "SERVICE_RESULT" not in os.environ:
        _stop(path, state_dir, is_forced=True)
    elif _service_left_it_on(state_dir):
        _stop_directly(path, state_dir, PATIENCE)
    else:
        show({"by": None}, "Nothing was sent: the service has left nothing on.")


def _stop(path: Path, state_dir: Path, is_forced: bool) -> None:
    """Unless it is forced, only a rig that may have been left on is sent the stop with no daemon."""
    try:
        status = stop_daemon(path, state_dir)
    except Ending:
        _stop_directly(path, state_dir, EXIT_TIME)
        return
    except CqctlError as error:  # whatever we send, it may drive on
        from cqctl.runtime.direct_stop import stop_directly

        with contextlib.suppress(CqctlError):
            stop_directly(path, state_dir, None, may_latch=False)
        raise CheckRig(str(error)) from None
    if status is None:
        from cqctl.storage.latch import read_latch

        if is_forced or read_latch(state_dir).stop_error:
            _stop_directly(path, state_dir, PATIENCE)
        else:
            _show_status(ask_daemon(path, state_dir, "stop"))  # it says why there is none
    elif status.get("starting") and (is_forced or status["stop_error"]):  # it has only noted the stop
        _stop_directly(path, state_dir, None)
    else:
        _show_status(status)


def _show_status(status: dict[str, Any]) -> None:
    status, text = status | {"by": "daemon"}, f"Mode {describe.mode(status)}."
    if status.get("stop") != "failed":
        show(status, f"{text} {VERDICTS.get(status.get('stop', ''), '')}".rstrip())
        return
    log.critical("%s", error := CheckRig(status["stop_error"]))
    show(status | {"error": str(error)}, text)
    click.get_current_context().exit(FAULT_EXIT)


def _stop_directly(path: Path, state_dir: Path, patience: float | None) -> None:
    from cqctl.runtime.direct_stop import stop_directly  # here, so that a daemon is reached fast

    driver, verdict = stop_directly(path, state_dir, patience)
    sent = ", ".join(f"{name} = {value:g}" for name, value in driver.rig.safe.items())
    show({"action": driver.rig.safe, "by": "driver", "stop": verdict}, f"Sent {sent}. {VERDICTS[verdict]}")


def _service_left_it_on(state_dir: Path) -> bool:
    """As ExecStopPost, which also follows each refused start. Then the rig, or the daemon, is another's."""
    from cqctl.storage.latch import is_marked_running

    try:
        ask(state_dir, "status", PATIENCE)
    except Starting:
        return False
    except CqctlError:
        return is_marked_running(state_dir)
    return False
