"""One plant in motion, for a driver or a server. It has no clock: the caller says how much time passes."""

import math
from collections import deque
from collections.abc import Sequence

import numpy as np

from cqctl.driver import Action
from cqctl_sim.plant import Array
from cqctl_sim.plants import PLANTS
from cqctl_sim.settings import Imperfections, Setup

SIMULTANEOUS = 1e-9  # s; so that rounding does not split a step when the delay is a whole number of them


def simulate(setup: Setup, seed: int = 0) -> "Simulation":
    """A simulation at its first start, with its kernel compiled."""
    perfect = setup.imperfections == Imperfections()
    return (Simulation if perfect else ImperfectSimulation)(setup, seed)


class Simulation:
    def __init__(self, setup: Setup, seed: int) -> None:
        self.plant = PLANTS[setup.plant].changed(**setup.physics)
        self._starts = np.array(list({**self.plant.starts, **setup.start}.values()))
        self._motion, self._physics = self.plant.motion(), self.plant.record()
        self._rows = np.zeros((1, len(self.plant.fields)))
        self._actions = np.zeros((1, len(self.plant.safe)))
        # From Python, a memoryview is quicker than an array.
        self._row, self._action = self._rows[0].data, self._actions[0].data
        self._field_slots = tuple(enumerate(self.plant.fields))
        self._action_slots = tuple(enumerate(self.plant.safe))
        self._rng = np.random.default_rng(seed)
        self.reset()

    @property
    def state(self) -> Array:
        """A copy of the true state, in the order of `plant.starts`."""
        return self._rows[0, : len(self._starts)].copy()

    def reset(self, state: Sequence[float] | Array | None = None, seed: int | None = None) -> None:
        """Start again under the safe action, from `state` or a random start. A seed also fixes the noise."""
        if seed is not None:
            self._rng = np.random.default_rng(seed)
        if state is None:
            low, high = self._starts.T
            state = low + (high - low) * self._rng.random(len(low))
        self._rows[0, : len(self._starts)] = state
        self._actions[0] = list(self.plant.safe.values())
        self._motion(self._rows, self._actions, self._physics, 0.0)

    def change(self, **physics: float) -> None:
        """Change physical parameters in mid-run."""
        self.plant = self.plant.changed(**physics)
        self._physics = self.plant.record()

    def apply(self, action: Action) -> None:
        """Hold this action from now on."""
        for slot, name in self._action_slots:
            self._action[slot] = action[name]

    def advance(self, dt: float) -> None:
        actions = self._actions
        if self.plant.process_noise:
            actions = actions.copy()
            self.plant.disturb(actions, dt, self._rng)
        self._motion(self._rows, actions, self._physics, dt)

    def sample(self) -> dict[str, float] | None:
        """Every field as it is measured now, or None if the sample is lost."""
        sample: dict[str, float] = {}
        for slot, name in self._field_slots:  # twice as quick as dict(zip(...))
            sample[name] = self._row[slot]
        return sample


class ImperfectSimulation(Simulation):
    def __init__(self, setup: Setup, seed: int) -> None:
        self._flaws = setup.imperfections
        self._time = 0.0
        self._on_the_way: deque[tuple[float, Action]] = deque()  # each with the time it takes effect
        super().__init__(setup, seed)

    def reset(self, state: Sequence[float] | Array | None = None, seed: int | None = None) -> None:
        self._on_the_way.clear()
        super().reset(state, seed)

    def apply(self, action: Action) -> None:
        delivered = {name: self._delivered(action[name]) for name in self.plant.safe}
        self._on_the_way.append((self._time + self._flaws.delay, delivered))

    def advance(self, dt: float) -> None:
        end = self._time + dt
        while self._on_the_way and self._on_the_way[0][0] < end - SIMULTANEOUS:
            due, action = self._on_the_way.popleft()
            if due > self._time + SIMULTANEOUS:
                super().advance(due - self._time)
                self._time = due
            super().apply(action)
        super().advance(end - self._time)
        self._time = end

    def sample(self) -> dict[str, float] | None:
        sample = super().sample()
        if sample is None or (self._flaws.dropped and self._rng.random() < self._flaws.dropped):
            return None
        for name, deviation in self._flaws.noise.items():
            sample[name] += deviation * self._rng.standard_normal()
        for name, step in self._flaws.resolution.items():
            sample[name] = round(sample[name] / step, 0) * step
        return sample

    def _delivered(self, value: float) -> float:
        size = max(abs(value) - self._flaws.dead_zone, 0.0)
        return math.copysign(min(size, self._flaws.saturation or math.inf), value)
