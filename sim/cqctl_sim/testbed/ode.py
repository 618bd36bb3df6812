"""A plant that is given by its differential equations: its config and its score."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cqctl_sim.plant import Array
from cqctl_sim.scores import StatePolicy, closed_loop

Slope = tuple[Array, ...]  # of each state
Tables = dict[str, Any]


@dataclass(frozen=True)
class Ode:
    title: str
    tables: Tables
    slope: Callable[..., Slope]  # of the states' and the actions' columns
    starts: list[list[float]]  # lowest and highest
    noise: list[float]  # on each measured state
    is_held: Callable[..., NDArray[np.bool_]]  # of the states' columns
    duration: float  # s of a scored run
    budget: int  # steps

    def advance(self, states: Array, actions: Array) -> Array:
        """Runge-Kutta, for states (..., d)."""
        x, dt = states.T, self.tables["loop"]["h"] / 2

        def slope(x: Array) -> Array:
            return np.array(self.slope(*x, *actions.T))

        for _ in range(2):
            k1 = slope(x)
            k2 = slope(x + dt / 2 * k1)
            k3 = slope(x + dt / 2 * k2)
            x = x + dt / 6 * (k1 + 2 * k2 + 2 * k3 + slope(x + dt * k3))
        return x.T

    def measure(self, states: Array, rng: np.random.Generator) -> Array:
        return states + self.noise * rng.normal(size=states.shape)

    def score(self, policy: StatePolicy) -> float:
        """The percentage of 20 starts that stay near the ranges, and are held for the last quarter."""
        rng, axes = np.random.default_rng(1000), self.tables["state"].values()
        (low, high), periodic = np.array([axis["range"] for axis in axes]).T, [a["periodic"] for a in axes]

        def step(states: Array) -> Array:
            states = self.advance(states, np.asarray(policy(self.measure(states, rng))))
            states = np.where(periodic, (states - low) % (high - low) + low, states)
            return states.clip(2 * low - high, 2 * high - low)  # lost already, but must not overflow

        starts = rng.uniform(self.starts[0], self.starts[1], (20, len(axes)))
        history = closed_loop(step, starts, round(self.duration / self.tables["loop"]["h"]))
        stays_near = (abs(history - (low + high) / 2) < high - low).all(axis=(0, 2))
        is_held = self.is_held(*history[math.ceil(0.75 * len(history)) :].T).all(axis=1)
        return 100 * float(np.mean(stays_near & is_held))


def tables(
    name: str,
    h: float,
    states: Tables,
    actions: Tables,
    objective: Tables,
    episode: Tables,
    periodic: str = "",
) -> Tables:
    return {
        "loop": {"h": h},
        "driver": {"kind": "cqctl_sim.testbed.ode_plants:OdeDriver", "plant": name},
        "state": {
            state: {"range": bounds, "periodic": state == periodic} for state, bounds in states.items()
        },
        "action": {action: {"values": values, "safe": values[0]} for action, values in actions.items()},
        "objective": objective,
        "episode": episode,
    }
