"""Three plants that played no part in choosing the defaults, configured as a user first would."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cqctl.driver import Driver, Table


@dataclass(frozen=True)
class Unseen:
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
        steps = round(self.duration / self.tables["loop"]["h"])
        for step in range(steps):
            states = self.advance(states, policy(self.measure(states, rng)))
            good &= (abs(states - (low + high) / 2) < high - low).all(axis=1)
            good &= self.is_held(*states.T) | (step < 0.75 * steps)
            states = states.clip(2 * low - high, 2 * high - low)  # lost already, but must not overflow
        return 100 * good.mean()


def _tables(name, h, states, actions, objective, episode):
    return {
        "loop": {"h": h},
        "driver": {"kind": f"{__name__}:UnseenDriver", "plant": name},
        "state": {state: {"range": bounds} for state, bounds in states.items()},
        "action": {action: {"values": values, "safe": values[0]} for action, values in actions.items()},
        "objective": objective,
        "episode": episode,
    }


def _levitator(gap, speed, current, volts):
    """A ball of 68 g under a coil of 11 Ω and 0.41 H. 1 A holds it at 7 mm."""
    return speed, 9.81 * (1 - (0.007 * current / np.maximum(gap, 0.001)) ** 2), (volts - 11 * current) / 0.41


def _reactor(concentration, temperature, coolant):
    """An exothermic stirred tank, which is unstable at 350 K."""
    reaction = 1.2e9 * np.exp(-8750 / np.minimum(temperature, 400)) * concentration
    heating = (350 - temperature) / 60 + 209 * reaction + 0.0349 * (coolant - temperature)
    return (1 - concentration) / 60 - reaction, heating


def _drone(x, z, tilt, vx, vz, spin, thrust, torque):
    """0.5 kg, in a vertical plane."""
    return vx, vz, spin, -2 * thrust * np.sin(tilt) - 0.2 * vx, 2 * thrust * np.cos(tilt) - 9.81, 250 * torque


UNSEEN = {
    "levitator": Unseen(
        "Magnetic levitation, 3-D, 1 kHz",
        _tables(
            "levitator",
            0.001,
            {"gap": [0.003, 0.011], "speed": [-0.15, 0.15], "current": [0.3, 1.7]},
            {"volts": [0, 12, 24]},
            {"rho": 5, "cost": "(gap - 0.007)**2"},
            {"failure": "gap < 0.003 or gap > 0.011", "time_limit": 1},
        ),
        _levitator,
        [[0.0067, 0, 1], [0.0073, 0, 1]],
        [1e-5, 1e-3, 2e-3],
        lambda gap, *_: abs(gap - 0.007) < 0.0005,
        duration=0.5,
        budget=10_000,
    ),
    "reactor": Unseen(
        "Exothermic reactor, 2-D, h = 3 s",
        _tables(
            "reactor",
            3.0,
            {"concentration": [0, 1], "temperature": [310, 375]},
            {"coolant": [270, 285, 300, 315, 330]},
            {"rho": 0.003, "cost": "abs(temperature - 350)"},
            {"failure": "temperature > 375", "time_limit": 600},
        ),
        _reactor,
        [[0.8, 320], [0.9, 328]],
        [0.002, 0.1],
        lambda _, temperature: abs(temperature - 350) < 2,
        duration=600,
        budget=3000,
    ),
    "drone": Unseen(
        "Planar drone, 6-D, two actions",
        _tables(
            "drone",
            0.05,
            {"x": [-2, 2], "z": [-2, 2], "tilt": [-0.6, 0.6], "vx": [-2, 2], "vz": [-2, 2], "spin": [-3, 3]},
            {"thrust": [3.5, 5, 6.5], "torque": [0, -0.05, 0.05]},
            {"rho": 0.5, "cost": "x**2 + z**2 + tilt**2"},
            {"failure": "abs(x) > 2 or abs(z) > 2", "time_limit": 10},
        ),
        _drone,
        [[-1, -1, -0.1, 0, 0, 0], [1, 1, 0.1, 0, 0, 0]],
        [0.002] * 6,
        lambda x, z, *_: np.hypot(x, z) < 0.5,
        duration=10,
        budget=1000,
    ),
}


class Settings(Table):
    plant: str


class UnseenDriver(Driver):
    Settings = Settings
    simulated = True

    def open(self):
        self._plant, self._rng = UNSEEN[self.settings.plant], np.random.default_rng(self.rig.seed)
        self.reset()

    def reset(self):
        self._state = self._rng.uniform(*self._plant.starts)
        return True

    def read(self, deadline):
        measured = self._plant.measure(self._state, self._rng)
        return dict(zip(self._plant.tables["state"], measured.tolist(), strict=True))

    def write(self, action):
        self._state = self._plant.advance(self._state, np.array(list(action.values())))
