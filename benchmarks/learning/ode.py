"""A plant that is given by its differential equations: its config and its score."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Ode:
    title: str
    tables: dict
    slope: Callable  # of the states' and the actions' columns
    starts: list  # lowest and highest
    noise: list  # on each measured state
    is_held: Callable  # of the states' columns
    duration: float  # s of a scored run
    budget: int  # steps

    def advance(self, states, actions):
        """Runge-Kutta, for states (..., d)."""
        x, dt = states.T, self.tables["loop"]["h"] / 2

        def slope(x):
            return np.array(self.slope(*x, *actions.T))

        for _ in range(2):
            k1 = slope(x)
            k2 = slope(x + dt / 2 * k1)
            k3 = slope(x + dt / 2 * k2)
            x = x + dt / 6 * (k1 + 2 * k2 + 2 * k3 + slope(x + dt * k3))
        return x.T

    def measure(self, states, rng):
        return states + self.noise * rng.normal(size=states.shape)

    def score(self, policy):
        """The percentage of 20 starts that stay near the ranges, and are held for the last quarter."""
        rng = np.random.default_rng(1000)
        states, good = rng.uniform(*self.starts, (20, len(self.noise))), np.ones(20, bool)
        low, high = np.array([state["range"] for state in self.tables["state"].values()]).T
        periodic = [state["periodic"] for state in self.tables["state"].values()]
        steps = round(self.duration / self.tables["loop"]["h"])
        for step in range(steps):
            states = self.advance(states, policy(self.measure(states, rng)))
            states = np.where(periodic, (states - low) % (high - low) + low, states)
            good &= (abs(states - (low + high) / 2) < high - low).all(axis=1)
            good &= self.is_held(*states.T) | (step < 0.75 * steps)
            states = states.clip(2 * low - high, 2 * high - low)  # lost already, but must not overflow
        return 100 * good.mean()


def tables(name, h, states, actions, objective, episode, periodic=None):
    return {
        "loop": {"h": h},
        "driver": {"kind": "benchmarks.learning.plants:OdeDriver", "plant": name},
        "state": {
            state: {"range": bounds, "periodic": state == periodic} for state, bounds in states.items()
        },
        "action": {action: {"values": values, "safe": values[0]} for action, values in actions.items()},
        "objective": objective,
        "episode": episode,
    }
