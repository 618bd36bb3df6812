"""One log, shown tick by tick to the controller that also runs the rig."""

import contextlib
from collections.abc import Mapping

import numpy as np

from cqctl.analysis.train.intake import Intake
from cqctl.analysis.train.pacing import AFRESH, REBOOTED, ticks
from cqctl.analysis.train.rows import HALTED, TIME, Log, Tally
from cqctl.analysis.train.survey import Survey
from cqctl.control.controller import Controller, NoOutputs
from cqctl.control.modes import Mode, ModeState
from cqctl.errors import CqctlError
from cqctl.learning.agent import Agent

SURVEYED = 8192  # ticks at a time


class Observer:
    def __init__(self, log: Log, agent: Agent, parameters: Mapping[str, float], tally: Tally) -> None:
        loop = log.config.loop.model_copy(update={"time_field": TIME, "time_scale": 1.0})
        config, self._log, self._tally = log.config.model_copy(update={"loop": loop}), log, tally
        self._controller = Controller(
            config, agent, NoOutputs(), ModeState(Mode.OBSERVE, Mode.OBSERVE), parameters
        )
        self._delay = max(round(action.delay / loop.h) for action in config.action.values())
        self._stuck: tuple[int, float] | None = None  # a sensor's slot, and the value that it is stuck at

    def watch(self, intake: Intake, survey: Survey) -> None:
        controller, tally, signals = self._controller, self._tally, self._controller.signals
        values, state = signals.values, signals.state.data
        success, failure = signals.slot("episode.success"), signals.slot("episode.failure")
        states, actions = bytearray(), list[tuple[float, ...]]()
        index = known_from = 0
        was_over = was_halted = False

        def pass_on() -> None:
            if actions:
                survey.add(np.hstack([np.frombuffer(bytes(states)).reshape(len(actions), -1), actions]))
            states.clear()
            actions.clear()

        for advance, place, sample, rows in ticks(self._log, tally):
            index += max(advance, 1)
            # The first halted row still shows the way into a trip. After it, anything may have moved the rig.
            is_idle, was_halted = was_halted, bool(sample.get(HALTED))
            if is_idle and was_halted:
                tally.drop("halted", self._log.where(place), "the rig was stopped", rows)
                continue
            if advance != 1 or is_idle:
                tally.pieces += 1
                known_from = index + self._delay  # until then, actions from before the gap are in force
                if advance <= AFRESH or is_idle:
                    self._cut(counters=advance == REBOOTED)
            was_faulty = controller.mode_state.fault is not None
            controller.act(index, sample, index < known_from)
            is_over = values[success] > 0 or values[failure] > 0
            may_be_reset, was_over = was_over and not is_over, is_over and not controller.episodes.jumps
            if may_be_reset:
                controller.transitions.cut()
            controller.learn()
            if may_be_reset:  # its derivatives span the jump
                self._cut(counters=False)
            if controller.bad:
                tally.drop(controller.bad.reason, self._log.where(place), controller.bad.detail, rows)
            elif was_faulty:
                reason = "stuck" if self._stuck else "tripped"
                tally.drop(reason, self._log.where(place), str(controller.mode_state.fault), rows)
            else:
                tally.used += rows
                states += state
                actions.append(controller.action)
                if len(actions) % intake.batch == 0:
                    intake.attend()
                    if len(actions) >= SURVEYED:
                        pass_on()
            if controller.mode_state.fault is not None:
                self._arm()
        pass_on()
        intake.attend()

    def _cut(self, counters: bool) -> None:
        self._controller.signals.restart(counters=counters)
        self._controller.transitions.cut()

    def _arm(self) -> None:
        """As the rig's owner would, once the cause has gone."""
        controller, signals = self._controller, self._controller.signals
        for name in self._log.config.signal:
            if not self._stuck and str(controller.mode_state.fault).startswith(f"signal.{name} is stuck"):
                self._stuck = signals.slots[name], signals.values[signals.slots[name]]
        if self._stuck and (controller.bad or signals.values[self._stuck[0]] == self._stuck[1]):
            return
        self._stuck = None
        with contextlib.suppress(CqctlError):  # it is still past limits.trip
            controller.arm()
