"""Plants of a line or two, in discrete time: for tests of the learner, and of any size for timing."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from cqctl.driver import Action, Driver, Sample
from cqctl_sim.plant import Array

CASCADE_STEP = 0.05  # s


def wrap(angle: Array) -> Array:
    return (angle + math.pi) % math.tau - math.pi


def integrator(state: Array, action: Array, h: float) -> Array:
    return np.clip(state + h * action, -1, 1)


def pendulum(state: Array, action: Array, h: float) -> Array:
    speed = state[..., 1] + h * (15 * np.sin(state[..., 0]) + 3 * action[..., 0])
    return np.stack([wrap(state[..., 0] + h * speed), speed], axis=-1)


def cascade(states: Sequence[Any], push: Any) -> list[Any]:
    """Damped lags in a row, each driving the next. Of numbers or of arrays."""
    pairs = zip(states, [push, *states], strict=False)
    return [x + CASCADE_STEP * (source - 0.5 * x - 0.3 * x**3) for x, source in pairs]


class Cascade(Driver[Any]):
    """Its fields are x0, x1 and so on, and its action is u."""

    simulated = True

    def open(self) -> None:
        self._random = np.random.default_rng(self.rig.seed)
        self.reset()

    def reset(self) -> bool:
        self._state = self._random.uniform(-1, 1, len(self.rig.fields)).tolist()
        return True

    def read(self, deadline: float) -> Sample:
        return {f"x{i}": x for i, x in enumerate(self._state)}

    def write(self, action: Action) -> None:
        self._state = cascade(self._state, action["u"])


class Chain(Driver[Any]):
    """Linear lags of 0.2 s in a row. It stands in for a rig, so it has no reset."""

    def open(self) -> None:
        self._state = dict.fromkeys(self.rig.fields, 0.5)

    def read(self, deadline: float) -> Sample:
        return self._state

    def write(self, action: Action) -> None:
        drive = action["u"]
        for name, value in self._state.items():
            self._state[name], drive = value + 5 * self.rig.h * (drive - value), value
