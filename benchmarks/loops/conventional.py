"""The controllers that these loops would else have: PIDs with their tuning rules, and a thermostat."""

import itertools
import math
from typing import NamedTuple

import numpy as np


class Gains(NamedTuple):
    """Parallel form, in the unit of the channel's truth."""

    kp: float
    ki: float
    kd: float = 0.0
    filter: float = 0.0  # s, of the derivative
    bias: float = 0.0  # the action at the start
    weight: float = 1.0  # of the setpoint in the proportional term


def simc(gain, lag, dead_time, second_lag=0.0, bias=0.0):
    """Skogestad's rule, for a closed loop as slow as the dead time. A second lag gives a PID."""
    kc = lag / (2 * gain * dead_time)
    ti = min(lag, 8 * dead_time)
    return Gains(kc * (1 + second_lag / ti), kc / ti, kc * second_lag, second_lag / 6, bias)


def amigo(gain, lag, dead_time, bias=0.0):
    """Åström and Hägglund's rule."""
    kp = (0.2 + 0.45 * lag / dead_time) / gain
    ti = dead_time * (0.4 * dead_time + 0.8 * lag) / (dead_time + 0.1 * lag)
    td = 0.5 * dead_time * lag / (0.3 * dead_time + lag)
    return Gains(kp, kp / ti, kp * td, td / 5, bias)


class Pid:
    """The derivative is of the measurement. The integral stops where it would push past a bound."""

    def __init__(self, gains, h, low, high):
        self._gains, self._h, self._low, self._high = gains, h, low, high
        self._previous, self._rate, self._integral = None, 0.0, 0.0

    def act(self, setpoint, measured):
        kp, ki, kd, lag, bias, weight = self._gains
        if self._previous is None:  # a setpoint weight must not bump the start
            self._previous, self._integral = measured, bias + kp * (1 - weight) * measured
        self._rate += (measured - self._previous - self._h * self._rate) / (lag + self._h)
        self._previous = measured
        free = self._integral + kp * (weight * setpoint - measured) - kd * self._rate
        action, growth = min(max(free, self._low), self._high), ki * self._h * (setpoint - measured)
        if (free - action) * growth <= 0:
            self._integral += growth
        return action


def bounds(loop, channel):
    table = loop.tables["action"][channel.action]
    values = table.get("range") or table["values"]
    return min(values), max(values)


def pid_law(loop, gains):
    """A PID for each channel. It may take any value between the bounds, even where cqctl has a list."""
    pids = [
        (Pid(g, loop.h, *bounds(loop, c)), c.sensor, c.count)
        for g, c in zip(gains, loop.channels, strict=True)
    ]

    def law(_tick, sample, setpoints):
        return [
            pid.act(round(setpoint / count) * count, sample[sensor] * count)
            if count
            else pid.act(setpoint, sample[sensor])
            for (pid, sensor, count), setpoint in zip(pids, setpoints, strict=True)
        ]

    return law


def thermostat(loop, band, shift):
    """On below setpoint + shift - band/2, and off a band above that. It keeps the action's dwell."""
    (channel,) = loop.channels
    (off, on), dwell = bounds(loop, channel), loop.tables["action"][channel.action]["dwell"]
    action, switched = off, -math.inf

    def law(tick, sample, setpoints):
        nonlocal action, switched
        excess = sample[channel.sensor] - setpoints[0] - shift
        wanted = on if excess < -band / 2 else off if excess > band / 2 else action
        if wanted != action and (tick - switched) * loop.h >= dwell:
            action, switched = wanted, tick
        return [action]

    return law


def thermostats(scenario):
    """The scores of a grid of bands and shifts, in K."""
    grid = itertools.product([0, *np.geomspace(0.2, 12, 15)], np.linspace(-1.5, 1.5, 7))
    return [scenario.play(thermostat(scenario.loop, band, shift)) for band, shift in grid]


def best_thermostat(scenario, switches):
    """The least IAE on this very scenario with at most so many switches, or else with the fewest."""
    scores = thermostats(scenario)
    allowed = max(switches, min(score.switches for score in scores))
    return min((score for score in scores if score.switches <= allowed), key=lambda score: score.iae)
