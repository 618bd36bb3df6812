"""The built-in plants: their names and parameters. The equations are in `dynamics`."""

import math

from pydantic import NonNegativeFloat, PositiveFloat

from cqctl_sim.linear import Linear
from cqctl_sim.plant import Plant
from cqctl_sim.processes import Flow, Furnace, HotEnd, Servo, Tanks

HANGING = (math.pi - 0.1, math.pi + 0.1)  # angles are in radians from upright


class Oscillator(Plant):
    """Pareigis's linear oscillator in the unit square, whose amplitude is to follow an L.

    The paper leaves out the L's corners (`dynamics.L_CORNERS`), the actions and the starts of its score. The
    preset has five values in ±3, the least bound that can follow this L. Its boundary equations (39) and (40)
    lack the shift by v, so we project the right side of (38). Its implicit midpoint rule is taken in steps of
    at most 10 ms, not of h, so that the plant does not depend on h.
    """

    name = "oscillator"
    starts = {"y1": (0.0, 1.0), "y2": (0.0, 1.0)}
    outputs = ("distance", "cost")
    safe = {"u": 0.0}

    frequency: PositiveFloat = 1.0
    """Of the rotation, in rad/s."""


class Pendulum(Plant):
    """A uniform rod on a motor that is too weak to lift it."""

    name = "pendulum"
    starts = {"angle": HANGING, "speed": (-0.1, 0.1)}
    safe = {"torque": 0.0}

    mass: PositiveFloat = 1.0
    """In kg."""
    length: PositiveFloat = 1.0
    """In m."""
    gravity: NonNegativeFloat = 9.81
    """In m/s²."""
    damping: NonNegativeFloat = 0.02
    """In N m s."""
    dry_friction: NonNegativeFloat = 0.0
    """In N m."""


class CartPole(Plant):
    """A uniform pole that swings freely on a cart, on a track with hard stops."""

    name = "cartpole"
    starts = {"position": (-0.1, 0.1), "velocity": (-0.1, 0.1), "angle": HANGING, "speed": (-0.1, 0.1)}
    safe = {"force": 0.0}

    cart_mass: PositiveFloat = 0.5
    """In kg."""
    pole_mass: PositiveFloat = 0.5
    """In kg."""
    length: PositiveFloat = 0.6
    """Of the whole pole, in m."""
    gravity: NonNegativeFloat = 9.81
    """In m/s²."""
    damping: NonNegativeFloat = 0.1
    """Of the cart, in N s/m."""
    dry_friction: NonNegativeFloat = 0.0
    """Of the cart, in N."""
    wall: PositiveFloat = 3.0
    """From the middle of the track to each stop, in m."""


class Car(Plant):
    """The car on the hill of Ernst, Geurts and Wehenkel, which must back up before it can climb.

    Szepesvári and Smart's slides name the task without a model. The random starts, the wall and the friction
    are ours. The preset charges for time, in place of a reward of ±1 at the end; the score is that reward.
    """

    name = "car"
    starts = {"position": (-1.0, 1.0), "speed": (-3.0, 3.0)}
    safe = {"force": 0.0}

    mass: PositiveFloat = 1.0
    """In kg."""
    gravity: NonNegativeFloat = 9.81
    """In m/s²."""
    dry_friction: NonNegativeFloat = 0.0
    """A horizontal force, in N."""
    wall: PositiveFloat = 2.0
    """How far to the left of 0 a wall stands, in m. Below 1, the car cannot fall off that side."""


class Heater(Plant):
    """A heating element that loses heat to the room, and a load whose temperature lags behind it."""

    name = "heater"
    starts = {"temperature": (20.0, 25.0), "element": (20.0, 25.0)}
    safe = {"power": 0.0}

    ambient: float = 21.0
    """In °C."""
    gain: PositiveFloat = 0.6
    """The final rise, in K for each percent of power."""
    time_constant: PositiveFloat = 120.0
    """Of the element, in s."""
    lag: PositiveFloat = 30.0
    """Of the load behind the element, in s."""


PLANTS: dict[str, Plant] = {
    plant.name: plant()
    for plant in (Oscillator, Pendulum, CartPole, Car, Heater, Flow, Servo, Furnace, Tanks, HotEnd, Linear)
}
