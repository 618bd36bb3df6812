"""As in the daemon, a second process makes the rig safe if the probe is killed or suspended in mid-pulse."""

import contextlib
import logging
import math
import os
import select
import signal
from collections.abc import Callable, Iterator
from pathlib import Path
from time import monotonic
from typing import Any

from cqctl.driver import Driver, Stop
from cqctl.driver_group import joint_verdict
from cqctl.errors import CheckRig, describe
from cqctl.runtime.child import DEATH_WAIT
from cqctl.runtime.shared import SharedMemory
from cqctl.storage.latch import note_stop
from cqctl.storage.state_dir import make_state_dir

log = logging.getLogger(__name__)

LOOK_PERIOD = 0.02  # s


class Guardian:
    def __init__(self, driver: Driver[Any], folder: Path) -> None:
        self._driver, self._folder = driver, folder
        self._due = SharedMemory().zeros(1)
        self._due[0] = math.nan  # the rig has not been moved

    def expect_within(self, seconds: float) -> None:
        """The probe will call again by then, or it is taken to hang."""
        self._due[0] = monotonic() + seconds

    def dismiss(self) -> None:
        """The probe has seen its own last stop through."""
        self._due[0] = math.nan

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Enter with the driver attached and no other thread, and leave with it closed. Raises CheckRig."""
        (watch, alive), probe = os.pipe(), os.getpid()
        if (guardian := os.fork()) == 0:
            status = CheckRig.exit_status
            try:
                os.setsid()
                os.close(alive)
                self._outlive(watch, probe)
                if math.isnan(self._due[0]) or self.attempt(self._driver.rescue):
                    status = 0
            finally:
                os._exit(status)
        try:
            yield
        finally:
            os.close(alive)
            if os.waitpid(guardian, 0)[1]:
                raise CheckRig("the probe was cut short")

    def attempt(self, stop: Callable[[], Stop | None]) -> bool:
        """A stop that fails is logged and latched."""
        try:
            joint_verdict([stop()])
        except Exception as error:  # a user's own driver may raise anything
            log.critical("%s", CheckRig(describe(error)))
            with contextlib.suppress(OSError):
                make_state_dir(self._folder)
                note_stop(self._folder, describe(error))
            return False
        return True

    def _outlive(self, watch: int, probe: int) -> None:
        while not select.select([watch], (), (), LOOK_PERIOD)[0]:
            if monotonic() > self._due[0]:
                os.kill(probe, signal.SIGKILL)  # or it would go on with its pulse when it wakes
                select.select([watch], (), (), DEATH_WAIT)
                return
