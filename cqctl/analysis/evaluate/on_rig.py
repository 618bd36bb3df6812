"""Trials on a rig, which run in the daemon."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cqctl.analysis.evaluate.trial_runner import TrialRunner
from cqctl.analysis.evaluate.trials import Schedule
from cqctl.analysis.replay import EVALUATION
from cqctl.config.schema import Config
from cqctl.control.modes import Mode
from cqctl.driver import Driver
from cqctl.errors import CqctlError
from cqctl.runtime.extent import Extent
from cqctl.runtime.start import daemon
from cqctl.runtime.supervisor import Companion, Supervisor
from cqctl.storage.latch import read_latch
from cqctl.storage.recording import Event
from cqctl.storage.state_dir import owning


def run_on_rig(
    config: Config,
    path: Path,
    driver: Driver[Any],
    folder: Path,
    schedule: Schedule,
    scores: NDArray[Any],
    arm: bool,
    companions: Iterable[Companion],
) -> dict[str, Any]:
    """`scores` is in shared memory. Returns the daemon's last status."""
    with owning(folder):
        latch = read_latch(folder)
    if latch.halted and not arm:
        cause = latch.fault or "it was stopped"
        raise CqctlError(f"the rig will not move ({cause}). Once it is safe, give --arm.")
    with daemon(config, path, driver, folder, Mode.FROZEN, arm) as supervisor:
        parts = supervisor.parts
        parts.controller = TrialRunner(
            config, parts.agent, driver, schedule, scores, parts.counters, is_real=parts.controller.is_real
        )
        supervisor.saves_plans = supervisor.parameters.keeps_profiles = False  # trials leave no trace
        supervisor.listeners.remove(supervisor.follow_progress)  # rests and upsets are no decline
        # A stop or a fault is remembered with the mode that the rig's owner chose, not with ours.
        mode_state = replace(supervisor.mode_state, selected=Mode(latch.selected))
        supervisor.mode_state = parts.controller.mode_state = mode_state
        supervisor.only_stops = "not now: `cqctl eval` is running. `cqctl stop` ends it."
        _record_trials(supervisor, schedule, scores)
        return supervisor.run(Extent(), companions)


def _record_trials(supervisor: Supervisor, schedule: Schedule, scores: NDArray[Any]) -> None:
    """The ticks are all in mode frozen, so events say who drove."""
    waiting, note = deque(_beginnings(schedule, scores)), supervisor.recorder.note

    def note_those_begun(_records: NDArray[Any]) -> None:
        while waiting:
            event, result, score = waiting[0]
            is_over, after = score["ticks"] > 0, int(result["begun"])
            if not (after or is_over):  # a trial that ends early leaves its last tests out
                return
            waiting.popleft()
            if after:
                note(event | {"after": after})

    note({"kind": EVALUATION, "after": 0})
    supervisor.listeners.append(note_those_begun)


def _beginnings(schedule: Schedule, scores: NDArray[Any]) -> Iterator[tuple[Event, np.void, np.void]]:
    """Each event, the record that will say when it was, and its trial's score."""
    for trial, score in zip(schedule.trials, scores, strict=True):
        yield {"kind": "trial", **trial.description()}, score, score
        for test, result in zip(trial.point.tests[1:], score["tests"][1:], strict=False):
            yield {"kind": "test", "name": test.name, "parameters": trial.point.during(test)}, result, score
