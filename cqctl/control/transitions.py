"""From ticks to the transitions that teach: one a decision, credited to the action that was in force."""

import math
from collections import deque

import numpy as np

from cqctl.config.schema import Config
from cqctl.control.signals import COST, Signals
from cqctl.learning.agent import Agent
from cqctl.learning.discount import cost_weights


class DelayLine:
    """Actions on their way to taking effect."""

    def __init__(self, config: Config) -> None:
        self._safe = [action.safe for action in config.action.values()]
        self._delays = [round(action.delay / config.loop.h) for action in config.action.values()]
        self.length = max(self._delays)
        self._queue: deque[tuple[tuple[float, ...], bool]] = deque(maxlen=self.length + 1)
        self.clear()

    def clear(self) -> None:
        self._queue.extend([(tuple(self._safe), False)] * (self.length + 1))

    def push(self, action: tuple[float, ...], decided: bool) -> tuple[tuple[float, ...], bool]:
        """The action in force at this tick, and whether a decision begins to act with it."""
        queue = self._queue
        queue.appendleft((action, decided))
        return tuple(queue[delay][0][index] for index, delay in enumerate(self._delays)), queue[-1][1]

    def skip(self, ticks: int) -> None:
        self._queue.extendleft([(self._queue[0][0], False)] * min(ticks, self.length))


class Transitions:
    def __init__(self, config: Config, signals: Signals, agent: Agent) -> None:
        h, rho = config.loop.h, config.objective.rho
        self._agent, self._hold, self._gamma = agent, config.loop.hold, math.exp(-rho * h)
        self._values, self._cost_slot, self._state = signals.values, signals.slots[COST], signals.state
        w0, w1 = cost_weights(rho, h)
        self._span = w0 + w1
        # In each form a tick's cost is a weighted sum of the cost at its two ends.
        forms = {"rate": (w0, w1), "interval": (0.0, 1.0), "cumulative": (-self._span / h, self._span / h)}
        self._w0, self._w1 = forms[config.objective.cost_form]
        self._is_rate = config.objective.cost_form == "rate"
        self._signals, self._start = signals, np.zeros_like(signals.state)
        self._widths = np.ptp(agent.problem.ranges, axis=1)
        self._actions: list[tuple[float, ...]] = []  # in force since `_start`, one a tick
        self._cost, self._discount, self._teaches_q = 0.0, 1.0, True
        self._length, self._last_cost = self._hold, math.nan
        self.cost_rate = math.nan  # over the tick that has just ended

    def cut(self) -> None:
        """The next sample does not follow on from the last, so nothing is learnt between them."""
        self._actions.clear()
        self._last_cost = self.cost_rate = math.nan

    def drop(self) -> None:
        """The state has jumped though the plant has not, so the cost is still the rig's."""
        self._actions.clear()

    def close_early(self) -> None:
        """A decision is about to cut the held one short."""
        self._length = 0

    def arrive(self, end: int, teach: bool) -> None:
        cost = self._w0 * self._last_cost + self._w1 * self._values[self._cost_slot]
        self.cost_rate = cost / self._span
        actions = self._actions
        if not actions:
            return
        self._cost += self._discount * cost
        self._discount *= self._gamma
        ticks = len(actions)
        if not end and ticks < self._length and not (self._signals.outside and self._has_leapt()):
            return
        if teach and math.isfinite(self._cost):
            action, teaches_q = actions[0], self._teaches_q
            if actions.count(action) < ticks:
                action, teaches_q = tuple(sum(column) / ticks for column in zip(*actions, strict=True)), False
            rate = self._values[self._cost_slot] if self._is_rate else math.nan
            self._agent.update(self._start, action, self._cost, self._state, end, ticks, rate, teaches_q)
        actions.clear()

    def _has_leapt(self) -> bool:
        """The learner knows a glitch by its leap, so one must not hide in the middle of a held decision."""
        return bool((abs(self._state - self._start) > self._widths).any())

    def leave(self, action: tuple[float, ...], decided: bool, cost: float, teaches_q: bool) -> None:
        if decided or not self._actions:
            self._actions.clear()
            self._start[:], self._length = self._state, self._hold
            self._cost, self._discount, self._teaches_q = 0.0, 1.0, teaches_q
        self._actions.append(action)
        self._last_cost = cost
