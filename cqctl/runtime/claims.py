"""One rig, one cqctl, whatever the user or the state directory. Imports nothing heavy.

A claim is an abstract socket named after one of the rig's addresses. Such a name needs no file, so a
sandbox's private /tmp does not hide it, and it ends with its last process. A stop finds its owner by it.
"""

import contextlib
import errno
import os
import socket
import time
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cqctl.errors import CqctlError
from cqctl.runtime.control_socket import BACKLOG, NotRunning, Unanswered, abstract_name, ask
from cqctl.storage.state_dir import PATIENCE, SERVICE_CONFIGS, Busy

if TYPE_CHECKING:
    from cqctl.driver import Driver

ASKING_TIME = 0.2  # s for the owner to say who it is


def file_address(config: Path) -> str:
    return os.path.realpath(config)


def rig_addresses(driver: "Driver[Any]", config: Path) -> list[str]:
    """A driver that names none is known by its config file, and `service install` makes a copy of that."""
    return list(dict.fromkeys(each for member in driver.members() for each in _addresses(member, config)))


def _addresses(driver: "Driver[Any]", config: Path) -> Sequence[str]:
    if (own := driver.addresses()) or driver.simulated or not driver.has_stop():
        return own
    installed = SERVICE_CONFIGS / config.name
    with contextlib.suppress(OSError, ValueError, KeyError):
        theirs, ours = (tomllib.loads(file.read_text("utf-8-sig"))["driver"] for file in (installed, config))
        if theirs == ours:
            return [file_address(installed)]
    return [file_address(config)]


@contextlib.contextmanager
def claiming(
    driver: "Driver[Any]", config: Path, patience: float = PATIENCE
) -> Iterator[list[socket.socket]]:
    """Raises Busy or Unanswered. The config file is claimed too, if it is free, for a stop to find."""
    with claiming_rig(driver, config, patience) as claims, contextlib.ExitStack() as stack:
        if claim := _take(file_address(config)):
            claims.append(stack.enter_context(claim))
        yield claims


@contextlib.contextmanager
def claiming_rig(driver: "Driver[Any]", config: Path, patience: float) -> Iterator[list[socket.socket]]:
    """Without the config file, by which another of several devices may be known."""
    addresses, deadline = rig_addresses(driver, config), time.monotonic() + patience
    with contextlib.ExitStack() as stack:
        yield [stack.enter_context(_wait_for(address, deadline)) for address in addresses]


def _wait_for(address: str, deadline: float) -> socket.socket:
    """An owner that does not answer may be on its way out."""
    while not (claim := _take(address)):
        is_overdue = time.monotonic() >= deadline
        try:
            status = ask(address, "status", ASKING_TIME)
        except (NotRunning, Unanswered):
            if is_overdue:
                raise Unanswered(f"{address} is in use by another cqctl, which does not answer.") from None
        except CqctlError as error:
            if is_overdue:
                raise Busy(f"{address} is in use by another cqctl: {error}") from None
        else:
            if is_overdue or status.get("stop") != "pending":
                raise Busy(
                    f"{address} is in use by another cqctl (process {status.get('pid')}, with its state in "
                    f"{status.get('state_dir')}). A rig has one daemon: end that one first."
                )
        time.sleep(0.02)
    return claim


def _take(address: str) -> socket.socket | None:
    claim = socket.socket(socket.AF_UNIX)
    try:
        claim.bind(abstract_name(address))
    except OSError as error:
        claim.close()
        if error.errno == errno.EADDRINUSE:
            return None
        raise
    claim.listen(BACKLOG)
    return claim
