"""A plant that has stopped answering its actuator, where there is no model to judge by."""

import math

import numpy as np

from cqctl.config.schema import Config
from cqctl.control.signals import COST, Signals
from cqctl.learning import scope
from cqctl.learning.problem import Problem

EFFORT = 0.85  # of the way from the safe value to the far end
BETTER = 0.98  # of the cost when the effort began
STILL = 0.02  # of a state's range
SMOOTHING = 0.1  # of the patience: the time constant that tells a motion from noise


def no_effect(action: str, states: str, seconds: float) -> str:
    return (
        f"{action} has had no effect on {states} for {seconds:.3g} s: check the sensor and the actuator. "
        "If the plant is only slow, lower objective.rho or raise limits.response_time"
    )


class Efforts:
    """An action at full effort for 1/ρ must lower the cost, or at least keep the state moving.

    Only actions that push one way are judged: one that can also pull may be standing at a wall.
    """

    def __init__(self, config: Config, problem: Problem, signals: Signals) -> None:
        self._patience = config.limits.response_time or 1 / problem.rho + scope.latency(problem)
        self._values, self._cost, self._state = signals.values, signals.slots[COST], signals.state
        self._states, self._still = " or ".join(config.state), STILL * np.ptp(problem.ranges, axis=1)
        self.watched: list[tuple[int, str, float, float]] = []  # its place, name, safe value and reach
        for index, (name, values) in enumerate(problem.actions.items()):
            safe = config.action[name].safe
            reach = max((value - safe for value in values), key=abs)
            if reach and self._patience < math.inf and all((value - safe) * reach >= 0 for value in values):
                self.watched.append((index, name, safe, reach))
        self._anchor, self._smoothed = np.zeros_like(self._state), np.zeros_like(self._state)
        self._samples, self._most_samples = 0, 1 + SMOOTHING * self._patience / problem.h
        self._index = -1  # of the action that is at full effort
        self._began = self._moved = self._first_cost = self._smoothed_cost = 0.0
        self._has_answered = False

    def forget(self) -> None:
        self._index = -1

    def note_parameters(self) -> None:
        """The cost is another now, so only motion can count as an answer."""
        self._has_answered |= self._moved > self._began
        self._first_cost = math.nan

    def check(self, time: float, action: tuple[float, ...]) -> tuple[str, float] | None:
        """After a good sample. Returns the cause of a fault, and for how long it has been going on."""
        for index, name, safe, reach in self.watched:
            if (action[index] - safe) / reach >= EFFORT:
                if index != self._index:
                    self._index, self._has_answered, self._first_cost = index, False, math.nan
                    self._began, self._moved, self._anchor[:], self._samples = time, time, self._state, 0
                if not self._has_answered and self._is_dead(time):
                    return no_effect(name, self._states, time - self._began), time - self._began
                return None
        self._index = -1
        return None

    def _is_dead(self, time: float) -> bool:
        self._samples += 1
        share, cost = 1 / min(self._samples, self._most_samples), self._values[self._cost]
        self._smoothed += share * (self._state - self._smoothed)
        self._smoothed_cost += share * (cost - self._smoothed_cost)
        if math.isnan(self._first_cost):
            self._first_cost = self._smoothed_cost = cost
        if self._samples >= self._most_samples and (abs(self._smoothed - self._anchor) > self._still).any():
            self._moved, self._anchor[:] = time, self._smoothed
            self._has_answered = self._smoothed_cost < self._first_cost - (1 - BETTER) * abs(self._first_cost)
        return time - self._began >= self._patience and time - self._moved >= self._patience / 2
