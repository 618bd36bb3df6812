"""The plants of everyday loops: their names and parameters. The equations are in `dynamics`."""

import math

from pydantic import NonNegativeFloat, PositiveFloat

from cqctl_sim.plant import DeadTime, Plant, Share


class Flow(Plant):
    """A valve, a pipe and a flow meter."""

    name = "flow"
    starts = {"flow": (0.0, 0.0)}
    safe = {"valve": 0.0}

    gain: PositiveFloat = 0.8
    """In L/min for each percent of the valve."""
    time_constant: PositiveFloat = 4.0
    """In s."""
    dead_time: DeadTime = 1.5


class Servo(Plant):
    """A DC motor with an encoder. The current and the torques are given as the volts that match them."""

    name = "servo"
    starts = {"position": (0.0, 0.0), "speed": (0.0, 0.0), "current": (0.0, 0.0)}
    outputs = ("enc",)
    safe = {"volts": 0.0}

    gain: PositiveFloat = 22.0
    """The final speed, in rad/s for each volt."""
    time_constant: PositiveFloat = 0.15
    """Of the speed, in s."""
    lag: PositiveFloat = 0.002
    """Of the current, in s."""
    dry_friction: NonNegativeFloat = 0.5
    """While it turns, in V."""
    stiction: NonNegativeFloat = 0.7
    """What it takes to start it, in V."""
    torque: float = 0.0
    """On the shaft, against positive volts, in V."""
    counts: PositiveFloat = 2048.0
    """Of the encoder, in a turn."""


class Furnace(Plant):
    """A thermocouple on a charge that radiates, behind an element whose supply drifts."""

    name = "furnace"
    starts = {"T": (25.0, 25.0), "charge": (25.0, 25.0), "element": (0.0, 0.0), "phase": (0.0, math.tau)}
    safe = {"power": 0.0}

    ambient: float = 25.0
    """In °C."""
    gain: PositiveFloat = 6.0
    """The final rise without radiation, in K for each percent of power."""
    time_constant: PositiveFloat = 900.0
    """Of the charge, in s."""
    element_lag: PositiveFloat = 90.0
    """In s."""
    sensor_lag: PositiveFloat = 10.0
    """In s."""
    radiation: NonNegativeFloat = 8e-10
    """The loss by radiation beside that by conduction, in 1/K³."""
    drift: NonNegativeFloat = 0.04
    """The amplitude of the supply's drift, as a share of the power."""
    dead_time: DeadTime = 30.0


class Tanks(Plant):
    """Johansson's four tanks. Each pump feeds a lower tank, and the upper tank that drains into the other."""

    name = "tanks"
    starts = {
        "h1": (12.4, 12.4),
        "h2": (12.7, 12.7),
        "h3": (1.8, 1.8),
        "h4": (1.4, 1.4),
        "pump1": (3.0, 3.0),
        "pump2": (3.0, 3.0),
    }
    safe = {"v1": 0.0, "v2": 0.0}

    split1: Share = 0.7
    """The share of pump 1 that goes to tank 1. The rest goes to tank 4."""
    split2: Share = 0.6
    """The share of pump 2 that goes to tank 2. The rest goes to tank 3."""
    lag: PositiveFloat = 2.0
    """Of the pumps, in s."""
    leak: NonNegativeFloat = 0.0
    """A hole in tank 1, as a share of its outlet."""


class HotEnd(Plant):
    """The heated block of a 3D printer, and a thermistor that lags behind it."""

    name = "hotend"
    starts = {"T": (25.0, 25.0), "block": (25.0, 25.0)}
    safe = {"power": 0.0}

    ambient: float = 25.0
    """In °C."""
    capacity: PositiveFloat = 22.311
    """Of the block, in J/K."""
    loss: PositiveFloat = 0.155
    """To the air, in W/K."""
    responsiveness: PositiveFloat = 0.0999
    """Of the thermistor, in 1/s."""
    rating: PositiveFloat = 50.0
    """The most power, in W."""
