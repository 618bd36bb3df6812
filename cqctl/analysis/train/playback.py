"""One log, shown tick by tick to the controller that also runs the rig."""

import contextlib
import itertools
import math
from collections.abc import Callable

import numpy as np

from cqctl.analysis.offline import with_keys
from cqctl.analysis.train.resampling import BREAK, REBOOTED, resample
from cqctl.analysis.train.rows import HALTED, Log, RowCounts
from cqctl.control.controller import Controller, NoOutputs
from cqctl.control.modes import Mode, ModeState
from cqctl.control.transitions import DelayLine
from cqctl.driver import BadSample, Drop, Sample
from cqctl.errors import CqctlError
from cqctl.learning.agent import Agent
from cqctl.learning.arrays import Floats
from cqctl.learning.sizing import RING

OBSERVING = ModeState(Mode.OBSERVE, Mode.OBSERVE)
BATCH = RING // 4  # ticks, whose samples the learner's ring has room for


class _Observer(Controller):
    stretch = 0  # a new number wherever the state may not follow from the last
    _numbers = itertools.count(1)
    _was_inside, _code = False, math.nan

    def act(self, index: int, sample: Sample | BadSample, late: bool = False) -> None:
        super().act(index, sample, late)
        if self.signals.outside and not self.bad and (complaint := self._error_code()):
            self.bad, self._usable = BadSample(Drop.INVALID, complaint), False
            self.signals.restart(counters=False)
        self._was_inside = not self.signals.outside

    def _error_code(self) -> str | None:
        """Such as -127. On a rig it ends in a fault, which takes back what it has taught."""
        for (name, state), value in zip(self._config.state.items(), self.signals.state, strict=True):
            low, high = state.range
            is_far = not state.periodic and max(low - value, value - high) > high - low
            if is_far and (self._was_inside or value == self._code):
                self._code = value
                return f"{name} leaps to {value:g}, far outside state.{name}.range"
        return None

    def break_off(self, is_safe: bool = False) -> None:
        super().break_off(is_safe)
        self.stretch = next(self._numbers)


class Playback:
    def __init__(self, log: Log, agent: Agent, counts: RowCounts) -> None:
        config = with_keys(log.config, loop={"time_field": ""})  # the ticks are on time
        self._log, self._counts = log, counts
        self._controller = _Observer(config, agent, NoOutputs(), OBSERVING, agent.parameters)
        self._delay = DelayLine(config).length
        self._stuck: tuple[int, float] | None = None  # a sensor's slot, and the value that it is stuck at

    def run(self, take: Callable[[Floats], None]) -> bool:
        """`take` gets the usable ticks in batches, as a trace's. Returns whether a parameter moved."""
        controller, counts, signals = self._controller, self._counts, self._controller.signals
        values, state = signals.values, signals.state.data
        success, failure = signals.slot("episode.success"), signals.slot("episode.failure")
        serial = controller.agent.memory["queue"]["head"].data
        batch: list[tuple[float, ...]] = []
        index = known_from = 0
        was_over = was_halted = has_begun = False
        controller.break_off()
        for advance, number, sample, rows in resample(self._log, counts):
            index += max(advance, 1)
            # The first halted row still shows the way into a trip. After it, anything may have moved the rig.
            is_idle, was_halted = was_halted, bool(sample.get(HALTED))
            if is_idle and was_halted:
                counts.drop("halted", self._log.where(number), "the rig was stopped", rows)
                continue
            if advance != 1 or is_idle:
                counts.segments += 1
                known_from = index + self._delay  # until then, actions from before the gap are in force
                if advance <= BREAK or is_idle:
                    self._cut(counters=advance == REBOOTED)
            was_faulty = controller.mode_state.fault is not None
            controller.act(index, sample, index < known_from)
            is_over = values[success] > 0 or values[failure] > 0
            may_be_reset, was_over = was_over and not is_over, is_over and not controller.episodes.jumps
            if may_be_reset:
                controller.transitions.cut()
            stretch, is_complete = controller.stretch, signals.complete
            controller.learn()
            if may_be_reset:  # its derivatives span the jump
                self._cut(counters=False)
            if controller.bad:
                counts.drop(controller.bad.reason, self._log.where(number), controller.bad.detail, rows)
            elif was_faulty:
                reason = "stuck" if self._stuck else "tripped"
                counts.drop(reason, self._log.where(number), str(controller.mode_state.fault), rows)
            else:
                counts.used += rows
                if not has_begun:  # the first row's parameters are no change
                    has_begun, controller.has_new_objective = True, False
                if is_complete and not may_be_reset:
                    batch.append((index, stretch, serial[0], *state, *controller.action))
                if len(batch) == BATCH:
                    take(np.array(batch))
                    batch.clear()
            if controller.mode_state.fault is not None:
                self._arm()
        if batch:
            take(np.array(batch))
        return controller.has_new_objective

    def _cut(self, counters: bool) -> None:
        self._controller.signals.restart(counters=counters)
        self._controller.transitions.cut()
        self._controller.break_off()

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
