"""The user's own controller: a PID, expressions, or the safe action."""

import math
from typing import Protocol

from cqctl.config.names import Names, baseline_action
from cqctl.config.schema import Baseline, Config
from cqctl.control.signals import Signals

DERIVATIVE_GAIN = 10  # the filter's time constant is kd / kp over this, as is usual


class Law(Protocol):
    def want(self, time: float, applied: tuple[float, ...]) -> tuple[float, ...]:
        """The action for the present signals. `applied` is what the guard let through at the last tick."""

    def inherit(self, action: tuple[float, ...] | None) -> None:
        """The next `want` goes on from another controller's action, if the law can. None takes that back."""


def make_baseline(config: Config, signals: Signals) -> Law:
    if config.baseline is not None and config.baseline.kind == "pid":
        return Pid(config, config.baseline, signals)
    return Expressions(config, signals)


class Expressions:
    def __init__(self, config: Config, signals: Signals) -> None:
        self._values = signals.values
        self._outputs = [
            (signals.slots.get(f"baseline.actions.{name}"), action.safe)
            for name, action in config.action.items()
        ]

    def want(self, time: float, applied: tuple[float, ...]) -> tuple[float, ...]:
        return tuple(safe if slot is None else self._values[slot] for slot, safe in self._outputs)

    def inherit(self, action: tuple[float, ...] | None) -> None:
        """An expression has no memory to keep it in."""


def filter_time(gains: Baseline, h: float) -> float:
    return abs(gains.kd / gains.kp) / DERIVATIVE_GAIN if gains.kp else h


def patience(h: float) -> float:
    """Seconds that another controller may drive before the PID starts afresh."""
    return max(10 * h, 1.0)


class Pid:
    """Parallel form. The derivative is of the measurement, so a setpoint's jump gives no kick."""

    def __init__(self, config: Config, gains: Baseline, signals: Signals) -> None:
        self._gains, self._h, self._values = gains, config.loop.h, signals.values
        self._signal, self._setpoint = signals.slots["baseline.signal"], signals.slots["baseline.setpoint"]
        low, high = Names(config).wrap(str(gains.signal)) or (0, math.inf)
        self._period = high - low
        self._tau = filter_time(gains, self._h)
        self._safe = tuple(action.safe for action in config.action.values())
        self._index = list(config.action).index(baseline_action(config))
        self._time = -math.inf
        self._integral = self._slope = self._measured = self._wanted = 0.0
        self._inherited: float | None = None

    def inherit(self, action: tuple[float, ...] | None) -> None:
        """Without integral action, the difference would stay for ever."""
        self._inherited = action[self._index] if action and self._gains.ki else None

    def want(self, time: float, applied: tuple[float, ...]) -> tuple[float, ...]:
        gains, measured, dt = self._gains, self._values[self._signal], time - self._time
        error = self._values[self._setpoint] - measured
        if math.isfinite(error):  # or else the guard faults on the action
            error = math.remainder(error, self._period)
        if self._inherited is not None:
            self._integral, self._slope = self._inherited - gains.bias - gains.kp * error, 0.0
            self._inherited = None
        elif dt > patience(self._h):
            self._integral = self._slope = 0.0
        else:
            change = math.remainder(measured - self._measured, self._period)
            self._slope += (change - self._slope * dt) / (self._tau + dt)
            push = gains.ki * error * dt
            if push * (self._wanted - applied[self._index]) <= 0:  # anti-windup: never push against the guard
                self._integral += push
        self._time, self._measured = time, measured
        self._wanted = gains.bias + gains.kp * error + self._integral - gains.kd * self._slope
        return (*self._safe[: self._index], self._wanted, *self._safe[self._index + 1 :])
