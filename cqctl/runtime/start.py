"""From a config and a state directory to a daemon that is ready to fork."""

import contextlib
import logging
import time
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

from cqctl.config.schema import Config
from cqctl.control.modes import HALTED, Event, Mode, Standing
from cqctl.driver import Driver
from cqctl.errors import CqctlError
from cqctl.runtime.commands import refuse_unless_possible
from cqctl.runtime.parts import Parts
from cqctl.runtime.recorder import Recorder
from cqctl.runtime.supervisor import Supervisor
from cqctl.storage.conditions import conditions_of
from cqctl.storage.latch import Latch, read_latch, write_latch
from cqctl.storage.recording import Header
from cqctl.storage.recording_writer import RecordingWriter
from cqctl.storage.resume import resume
from cqctl.storage.state_dir import owning

log = logging.getLogger(__name__)


@contextlib.contextmanager
def daemon(
    config: Config, driver: Driver[Any], folder: Path, mode: Mode | None = None, arm: bool = False
) -> Iterator[Supervisor]:
    with owning(folder):
        found = read_latch(folder)
        latch = found.model_copy(update={"halted": None, "fault": None}) if arm else found
        standing = first_standing(latch, mode)
        refuse_unless_possible(standing.selected, driver)
        parts = Parts(config, driver, standing, latch.parameters(config.parameters))
        try:
            if start := resume(folder, parts.agent, conditions_of(config, parts.problem)):
                parts.controller.has_new_objective = start.conditions.problem != parts.problem
                log.info("Going on from %s updates in %s.", f"{parts.agent.updates:,}", folder)
            elif standing.selected is Mode.FROZEN:
                log.warning("Nothing is learnt yet: mode frozen will hold the value nearest the safe one.")
            driver.attach()
            supervisor = Supervisor(
                parts, folder, latch, _recorder(parts, folder, start.path if start else None)
            )
            if found.halted:
                write_latch(folder, latch)
        except OSError as error:
            raise CqctlError(f"{error.filename or folder}: {error.strerror}.") from None
        if latch.halted:
            reason = latch.fault or "it was stopped"
            log.warning(
                "The rig will not move (%s). `cqctl arm` or `cqctl run --arm` resumes control.", reason
            )
        yield supervisor


def _recorder(parts: Parts, folder: Path, start: Path | None) -> Recorder:
    config, controller = parts.config, parts.controller
    if not config.recording.enabled:
        return Recorder(None)
    header = Header(
        version=version("cqctl"),
        started=time.time(),
        config=config.model_dump(mode="json", exclude_unset=True),
        parameters=controller.parameters,
        mode=controller.standing.mode,
        selected=controller.standing.selected,
        resumed=start is not None,
    )
    reserve = 3 * sum(array.nbytes for array in parts.agent.arrays.values())  # newest, previous and draft
    # Opened now and copied later: by then a new checkpoint may have taken its name.
    checkpoint = start.open("rb") if start else None
    return Recorder(RecordingWriter(folder, header, checkpoint, config.recording, reserve))


def first_standing(latch: Latch, mode: Mode | None) -> Standing:
    """`mode` is this run's; it neither sets a latch nor clears one."""
    selected = Mode(latch.selected) if mode is None or mode in HALTED else mode
    standing = Standing(selected, selected)
    if latch.halted == "fault":
        return standing.after(Event.FAULT, latch.fault or "unknown")
    return standing.after(Event.STOP) if latch.halted or mode is Mode.SAFE else standing
