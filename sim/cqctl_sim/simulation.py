"""One plant in motion, for a driver or a server. It has no clock: the caller says how much time passes."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from cqctl.driver import Action
from cqctl_sim.plant import Array
from cqctl_sim.settings import Imperfections, Setup

SIMULTANEOUS = 1e-9  # s; so that rounding does not split a step when the delay is a whole number of them


def simulate(setup: Setup, seed: int = 0) -> "Simulation":
    """A simulation at its first start, with its kernel compiled."""
    is_timed = setup.make_plant().dead_time or setup.loads or setup.changes or setup.fields
    is_plain = setup.imperfections == Imperfections() and not is_timed
    return (Simulation if is_plain else TimedSimulation)(setup, seed)


class Simulation:
    def __init__(self, setup: Setup, seed: int) -> None:
        self.plant = setup.make_plant()
        self._starts = np.array(list({**self.plant.starts, **setup.start}.values())).reshape(-1, 2)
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
        """Start again with the resting action, from `state` or at random. A seed also fixes the noise."""
        if seed is not None:
            self._rng = np.random.default_rng(seed)
        if state is None:
            low, high = self._starts.T
            state = low + (high - low) * self._rng.random(len(low))
        self._rows[0, : len(self._starts)] = state
        self._actions[0] = list(self.plant.resting.values())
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
        return self.truth()

    def truth(self) -> dict[str, float]:
        """Every field as it is."""
        sample: dict[str, float] = {}
        for slot, name in self._field_slots:  # twice as quick as dict(zip(...))
            sample[name] = self._row[slot]
        return sample


class TimedSimulation(Simulation):
    """With a dead time, schedules or imperfections. Its time begins again at each reset."""

    def __init__(self, setup: Setup, seed: int) -> None:
        self._setup, self._flaws, self._first_plant = setup, setup.imperfections, setup.make_plant()
        self._time = 0.0
        self._loads: dict[str, float] = {}
        self._fields: dict[str, float] = {}
        self._arrived: Action = {}
        self._on_the_way: deque[tuple[float, Action]] = deque()  # each with the time it takes effect
        self._scheduled: deque[tuple[float, Callable[[], None]]] = deque()
        super().__init__(setup, seed)

    def reset(self, state: Sequence[float] | Array | None = None, seed: int | None = None) -> None:
        if changes := self._setup.changes:
            self.change(**{name: getattr(self._first_plant, name) for name in changes})
        self._time, self._arrived, self._loads = 0.0, self.plant.resting, dict.fromkeys(self.plant.safe, 0.0)
        self._on_the_way.clear()
        self._scheduled = deque(sorted(self._schedule(), key=lambda event: event[0]))
        self._keep_schedule()
        super().reset(state, seed)

    def apply(self, action: Action) -> None:
        delivered = {name: self._delivered(action[name]) for name in self.plant.safe}
        self._on_the_way.append((self._time + self._flaws.delay + self.plant.dead_time, delivered))

    def advance(self, dt: float) -> None:
        end, actions, scheduled = self._time + dt, self._on_the_way, self._scheduled
        while self._time < end:
            while actions and actions[0][0] <= self._time + SIMULTANEOUS:
                self._arrived = actions.popleft()[1]
            for slot, name in self._action_slots:
                self._action[slot] = self._arrived[name] + self._loads[name]
            due = min(actions[0][0] if actions else end, scheduled[0][0] if scheduled else end)
            until = due if due < end - SIMULTANEOUS else end
            super().advance(until - self._time)
            self._time = until
            self._keep_schedule()

    def truth(self) -> dict[str, float]:
        return super().truth() | self._fields

    def sample(self) -> dict[str, float] | None:
        if self._flaws.dropped and self._rng.random() < self._flaws.dropped:
            return None
        sample = self.truth()
        for name, deviation in self._flaws.noise.items():
            sample[name] += deviation * self._rng.standard_normal()
        for name, step in self._flaws.resolution.items():
            sample[name] = round(sample[name] / step, 0) * step
        return sample

    def _schedule(self) -> Iterator[tuple[float, Callable[[], None]]]:
        for name, steps in self._setup.loads.items():
            yield from ((t + self.plant.dead_time, partial(self._loads.update, {name: v})) for t, v in steps)
        for name, steps in self._setup.fields.items():
            yield from ((t, partial(self._fields.update, {name: v})) for t, v in steps)
        for name, steps in self._setup.changes.items():
            yield from ((t, partial(self.change, **{name: v})) for t, v in steps)

    def _keep_schedule(self) -> None:
        # The time is a sum of many steps, so its rounding grows with it.
        while self._scheduled and self._scheduled[0][0] <= self._time + SIMULTANEOUS * max(self._time, 1.0):
            self._scheduled.popleft()[1]()

    def _delivered(self, value: float) -> float:
        size = max(abs(value) - self._flaws.dead_zone, 0.0)
        return math.copysign(min(size, self._flaws.saturation or math.inf), value)
