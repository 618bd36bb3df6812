"""Where a rig's state lives, and the lock that gives it one owner. Imports nothing heavy."""

import contextlib
import fcntl
import os
import time
from collections.abc import Iterator
from pathlib import Path

from cqctl.errors import CqctlError
from cqctl.storage.files import hand_over

SERVICE_CONFIGS = Path("/etc/cqctl")
SERVICE_STATES = Path("/var/lib/cqctl")
PATIENCE = 3.0  # s: the loop of a killed daemon holds the lock while it makes the plant safe


class Busy(CqctlError):
    """Another process owns the state directory or the rig."""


def default_state_dir(config: Path) -> Path:
    if config.absolute().parent == SERVICE_CONFIGS:
        return SERVICE_STATES / config.stem
    return config.with_name(f"{config.stem}.state")


def make_state_dir(folder: Path) -> None:
    if not folder.is_dir():
        folder.mkdir(parents=True, exist_ok=True)
        hand_over(folder)


def unwritable(folder: Path, error: OSError) -> CqctlError:
    return CqctlError(f"{folder}: {error.strerror}. Give a writable --state-dir.")


@contextlib.contextmanager
def owning(folder: Path, patience: float = PATIENCE) -> Iterator[int]:
    """Lock the directory itself: that needs no disk space, and the kernel unlocks it when its owners die."""
    try:
        make_state_dir(folder)
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    except OSError as error:
        raise unwritable(folder, error) from None
    try:
        deadline = time.monotonic() + patience
        while not _try_lock(descriptor):
            if time.monotonic() >= deadline:
                raise Busy(f"{folder} is in use by another cqctl. End that one first.")
            time.sleep(0.02)
        yield descriptor
    finally:
        os.close(descriptor)


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
