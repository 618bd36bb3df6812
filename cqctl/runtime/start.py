"""From a config and a state directory to a daemon that is ready to fork."""

import contextlib
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cqctl.config.advice import NO_TRIP
from cqctl.config.schema import Config
from cqctl.control.modes import HALTED, Event, Mode, ModeState
from cqctl.driver import Driver
from cqctl.errors import CqctlError
from cqctl.runtime.claims import claiming
from cqctl.runtime.commands import refuse_unless_possible
from cqctl.runtime.control_socket import ControlServer, ControlSocket
from cqctl.runtime.direct_stop import driven_config, stop_former_rig
from cqctl.runtime.home import Home
from cqctl.runtime.reception import Reception
from cqctl.storage.last_config import keep_config
from cqctl.storage.latch import Latch, read_latch
from cqctl.storage.parameters import in_force, positions
from cqctl.storage.state_dir import owning, unwritable

if TYPE_CHECKING:
    from cqctl.runtime.supervisor import Supervisor

log = logging.getLogger(__name__)


@contextlib.contextmanager
def daemon(
    config: Config, path: Path, driver: Driver[Any], folder: Path, mode: Mode | None = None, arm: bool = False
) -> Iterator["Supervisor"]:
    """`path` is the config's file."""
    with owning(folder) as lock, claiming(driver, path) as claims, contextlib.ExitStack() as stack:
        found = read_latch(folder)
        latch = found.model_copy(update={"halted": None, "fault": None}) if arm else found
        mode_state = first_mode_state(latch, mode)
        refuse_unless_possible(mode_state.selected, driver)
        try:
            control = ControlSocket(folder)
        except OSError as error:
            raise unwritable(folder, error) from None
        stack.callback(control.remove)
        reception = Reception(folder, found, ControlServer(control, claims))
        stack.callback(reception.close)
        stop_former_rig(driver, path, folder)

        # Numba loads only now that a stop is heard.
        from cqctl.jit import compiled_apart
        from cqctl.runtime.parts import Parts
        from cqctl.runtime.recorder import make_recorder
        from cqctl.runtime.supervisor import Supervisor

        parts = compiled_apart(lambda: Parts(config, driver, mode_state, in_force(config, latch)))
        parts.controller.tracker.resume({name: at.clock for name, at in positions(config, latch).items()})
        try:
            if start := parts.resume(folder):
                log.info("Going on from %s updates in %s.", f"{parts.agent.updates:,}", folder)
            elif mode_state.selected is Mode.FROZEN:
                log.warning("Nothing is learnt yet: mode frozen will hold the value nearest the safe one.")
            if driver.simulated:  # its plant may need compiling, and no hardware minds a second try
                compiled_apart(driver.attach)
            else:
                driver.attach()
            recorder = make_recorder(parts, folder, start)
        except OSError as error:
            raise CqctlError(f"{error.filename or folder}: {error.strerror}.") from None
        if parts.controller.is_real and not config.limits.trip:
            log.warning("%s", NO_TRIP)
        if latch.halted:
            reason = latch.fault or "it was stopped"
            log.warning(
                "The rig will not move (%s). `cqctl arm` or `cqctl run --arm` resumes control.", reason
            )
        supervisor = Supervisor(parts, Home(folder, lock, control), latch, recorder, reception)
        driven = driven_config(path, folder)
        keep_config(folder, config)
        try:
            yield supervisor
        finally:
            if driven and supervisor.refusal:  # the rig is as the last run left it, and so is its stop
                keep_config(folder, driven)


def first_mode_state(latch: Latch, mode: Mode | None) -> ModeState:
    """`mode` is this run's; it neither sets a latch nor clears one."""
    selected = Mode(latch.selected) if mode is None or mode in HALTED else mode
    mode_state = ModeState(selected, selected)
    if latch.halted == "fault":
        return mode_state.after(Event.FAULT, latch.fault or "unknown")
    return mode_state.after(Event.STOP) if latch.halted or mode is Mode.SAFE else mode_state
