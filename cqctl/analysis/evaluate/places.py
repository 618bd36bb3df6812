"""Where trials run: in this process on a simulation, or in the daemon on a rig."""

import contextlib
import itertools
from collections import deque
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from cqctl.analysis.evaluate.trial_runner import TrialRunner
from cqctl.analysis.evaluate.trials import Schedule
from cqctl.analysis.replay import EVALUATION
from cqctl.config.schema import Config
from cqctl.control.modes import Mode
from cqctl.driver import Driver
from cqctl.errors import CqctlError
from cqctl.learning.agent import Agent
from cqctl.runtime.clock import PlantClock
from cqctl.runtime.command_handler import Finished
from cqctl.runtime.extent import Extent
from cqctl.runtime.start import daemon
from cqctl.runtime.supervisor import Companion, Supervisor
from cqctl.storage.last_config import keep_config
from cqctl.storage.latch import read_latch
from cqctl.storage.state_dir import owning

FIRST_SEED = 1000  # after the config's, so that no start is one that learning began from


def simulate(
    config: Config, agent: Agent, driver: Driver[Any], schedule: Schedule, scores: NDArray[Any]
) -> None:
    """Each trial has a plant of its own, seeded by its pair. A trip ends the trial and latches nothing."""
    for number, trial in enumerate(schedule.trials):
        rig = replace(driver.rig, seed=driver.rig.seed + FIRST_SEED + trial.pair)
        plant, clock = type(driver)(driver.settings, rig), PlantClock(0, lambda _: None)
        alone, score = replace(schedule, trials=[trial]), scores[number : number + 1]
        trial_runner = TrialRunner(config, agent, plant, alone, score, is_at_start=True)
        plant.attach()
        plant.open()
        with contextlib.closing(plant), contextlib.suppress(Finished):
            trial_runner.begin()
            for index in itertools.count():
                trial_runner.act(index, clock.next_sample(plant.read))
                trial_runner.learn()
        if not score["ticks"][0]:
            raise CqctlError(
                f"the simulation's trial {trial.pair + 1} ended in a fault: {trial_runner.mode_state.fault}."
            )


def run_on_rig(
    config: Config,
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
        raise CqctlError(
            f"the rig will not move ({latch.fault or 'it was stopped'}). Once it is safe, give --arm."
        )
    with daemon(config, driver, folder, Mode.FROZEN, arm) as supervisor:
        parts = supervisor.parts
        parts.controller = TrialRunner(config, parts.agent, driver, schedule, scores, parts.counters)
        # A stop or a fault is remembered with the mode that the rig's owner chose, not with ours.
        mode_state = replace(supervisor.mode_state, selected=Mode(latch.selected))
        supervisor.mode_state = parts.controller.mode_state = mode_state
        keep_config(folder, config)
        _record_trials(supervisor, schedule, scores)
        return supervisor.run(Extent(), companions)


def _record_trials(supervisor: Supervisor, schedule: Schedule, scores: NDArray[Any]) -> None:
    """The ticks are all in mode frozen, so events say who drove."""
    waiting, note = deque(zip(schedule.trials, scores, strict=True)), supervisor.recorder.note

    def note_those_begun(_records: NDArray[Any]) -> None:
        while waiting and (after := int(waiting[0][1]["begun"])):
            note({"kind": "trial", "after": after, **waiting.popleft()[0].description()})

    note({"kind": EVALUATION, "after": 0})
    supervisor.listeners.append(note_those_begun)
