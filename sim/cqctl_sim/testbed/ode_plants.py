"""Plants of other scales and kinds, each with sensor noise and configured as a user first would."""

import numpy as np

from cqctl.driver import Action, Driver, Sample, Table
from cqctl_sim.plant import Array
from cqctl_sim.testbed.ode import Ode, Slope, tables


def _levitator(gap: Array, speed: Array, current: Array, volts: Array) -> Slope:
    """A ball of 68 g under a coil of 11 Ω and 0.41 H. 1 A holds it at 7 mm."""
    return speed, 9.81 * (1 - (0.007 * current / np.maximum(gap, 0.001)) ** 2), (volts - 11 * current) / 0.41


def _reactor(concentration: Array, temperature: Array, coolant: Array) -> Slope:
    """An exothermic stirred tank, which is unstable at 350 K."""
    reaction = 1.2e9 * np.exp(-8750 / np.minimum(temperature, 400)) * concentration
    heating = (350 - temperature) / 60 + 209 * reaction + 0.0349 * (coolant - temperature)
    return (1 - concentration) / 60 - reaction, heating


def _drone(
    x: Array, z: Array, tilt: Array, vx: Array, vz: Array, spin: Array, thrust: Array, torque: Array
) -> Slope:
    """0.5 kg, in a vertical plane."""
    return vx, vz, spin, -2 * thrust * np.sin(tilt) - 0.2 * vx, 2 * thrust * np.cos(tilt) - 9.81, 250 * torque


def _furuta(arm: Array, arm_speed: Array, angle: Array, speed: Array, volts: Array) -> Slope:
    """A pendulum of 24 g and 129 mm on an arm of 85 mm, which a motor of 8.4 Ω and 0.042 N m/A turns."""
    sin, cos, pole, moment = np.sin(angle), np.cos(angle), 1.33e-4, 1.548e-3
    m11, m12 = 2.3e-4 + pole * sin**2, -0.085 * moment * cos
    torque = 0.005 * (volts - 0.042 * arm_speed) - 1e-4 * arm_speed
    f1 = torque - sin * speed * (2 * pole * cos * arm_speed + 0.085 * moment * speed)
    f2 = sin * (pole * cos * arm_speed**2 + 9.81 * moment) - 1e-5 * speed
    determinant = m11 * pole - m12**2
    return arm_speed, (pole * f1 - m12 * f2) / determinant, speed, (m11 * f2 - m12 * f1) / determinant


def _converter(current: Array, volts: Array, switch: Array) -> Slope:
    """A synchronous buck converter from 12 V, with 10 mH, 470 µF and a load of 10 Ω."""
    return (12 * switch - volts - 0.3 * current) / 0.01, (current - volts / 10) / 470e-6


def _ship(heading: Array, turning: Array, rudder: Array, order: Array) -> Slope:
    """Norrbin's model of a ship that is unstable on a straight course, in degrees, with a slow rudder."""
    return turning, (0.05 * rudder + turning - 4 * turning**3) / 40, np.clip((order - rudder) / 2, -3, 3)


def _bioreactor(cells: Array, sugar: Array, dilution: Array) -> Slope:
    """A chemostat, in g/l and changes an hour. Much sugar inhibits growth (Haldane): the cells wash out."""
    food = np.maximum(sugar, 0)
    growth = 0.53 * food / (0.12 + food + 0.4545 * food**2)
    return (growth - dilution) * cells / 3600, (dilution * (4 - sugar) - growth * cells / 0.4) / 3600


ODES = {
    "furuta": Ode(
        "Furuta pendulum, 4-D, 100 Hz",
        tables(
            "furuta",
            0.01,
            {"arm": [-2, 2], "arm_speed": [-15, 15], "angle": [-np.pi, np.pi], "speed": [-25, 25]},
            {"volts": [0, -4, -1.5, 1.5, 4]},
            {"rho": 1, "cost": "1 - cos(angle) + 0.05*arm**2"},
            {"failure": "abs(arm) > 2", "time_limit": 5},
            periodic="angle",
        ),
        _furuta,
        [[-0.1, 0, 3, 0], [0.1, 0, 3.14, 0]],
        [0.001, 0.03, 0.001, 0.03],
        lambda _arm, _arm_speed, angle, _speed: abs(angle) < 0.3,
        duration=5,
        budget=5000,
    ),
    "levitator": Ode(
        "Magnetic levitation, 3-D, 1 kHz",
        tables(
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
    "reactor": Ode(
        "Exothermic reactor, 2-D, h = 3 s",
        tables(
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
    "drone": Ode(
        "Planar drone, 6-D, two actions",
        tables(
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
    # These three played no part in choosing the defaults.
    "converter": Ode(
        "Buck converter, 2-D, 10 kHz",
        tables(
            "converter",
            0.0001,
            {"current": [-1, 2.5], "volts": [0, 9]},
            {"switch": [0, 1]},
            {"rho": 50, "cost": "abs(volts - 5)"},
            {"failure": "current > 2.5", "time_limit": 0.05},
        ),
        _converter,
        [[0, 0], [0, 1]],
        [0.005, 0.01],
        lambda _, volts: abs(volts - 5) < 0.1,
        duration=0.04,
        budget=5000,
    ),
    "ship": Ode(
        "Course-unstable ship, 3-D, h = 1 s",
        tables(
            "ship",
            1.0,
            {"heading": [-45, 45], "turning": [-1, 1], "rudder": [-35, 35]},
            {"order": [0, -35, -10, 10, 35]},
            {"rho": 0.005, "cost": "abs(heading)"},
            {"time_limit": 400},
        ),
        _ship,
        [[-30, -0.2, 0], [30, 0.2, 0]],
        [0.1, 0.005, 0.1],
        lambda heading, *_: abs(heading) < 2,
        duration=400,
        budget=4000,
    ),
    "bioreactor": Ode(
        "Bioreactor at its unstable point, 2-D, h = 60 s",
        tables(
            "bioreactor",
            60.0,
            {"cells": [0.4, 1.7], "sugar": [0, 3]},
            {"dilution": [0, 0.2, 0.4, 0.6]},
            {"rho": 4e-5, "cost": "abs(cells - 1)"},
            {"time_limit": 72_000},
        ),
        _bioreactor,
        [[0.6, 1], [0.8, 2]],
        [0.002, 0.01],
        lambda cells, _: abs(cells - 1) < 0.03,
        duration=43_200,
        budget=5000,
    ),
}


class Settings(Table):
    plant: str


class OdeDriver(Driver[Settings]):
    Settings = Settings
    simulated = True

    def open(self) -> None:
        self._plant, self._rng = ODES[self.settings.plant], np.random.default_rng(self.rig.seed)
        self.reset()

    def reset(self) -> bool:
        self._state = self._rng.uniform(*np.array(self._plant.starts))
        return True

    def read(self, deadline: float) -> Sample:
        measured = self._plant.measure(self._state, self._rng)
        return dict(zip(self._plant.tables["state"], measured.tolist(), strict=True))

    def write(self, action: Action) -> None:
        self._state = self._plant.advance(self._state, np.array(list(action.values())))
