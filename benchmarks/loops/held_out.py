"""Three nonlinear loops that play no part in choosing the defaults. Do not read or run them before."""

import math

import numpy as np

from benchmarks.loops.conventional import Gains, simc
from benchmarks.loops.everyday import sensor
from benchmarks.loops.loop import Channel, Loop, random_setpoints
from cqctl_sim.plant import DeadTime, Plant
from cqctl_sim.settings import Setup
from cqctl_sim.sim_driver import SimDriver


class Equations(Plant):
    """A plant with `slope(*state, action)`, moved by the midpoint rule."""

    def motion(self):
        def move(rows, actions, physics, dt):
            now = self.model_copy(update=dict(zip(physics.dtype.names, physics[0].item(), strict=True)))
            for x, (action,) in zip(rows, actions.tolist(), strict=True):
                for _ in range(2):
                    middle = x + dt / 4 * np.array(now.slope(*x, action))
                    x += dt / 2 * np.array(now.slope(*middle, action))

        return move


class Aerator(Equations):
    """Dissolved oxygen in an activated-sludge tank, in mg/L, under an air flow in m³/h.

    The transfer saturates with the air flow and falls towards saturation; the uptake is Monod's.
    """

    name = "aerator"
    starts = {"oxygen": (1.0, 1.0), "dissolved": (1.0, 1.0), "blown": (800.0, 800.0)}
    safe = {"air": 2000.0}

    uptake: float = 30.0  # mg/L an hour

    def slope(self, oxygen, dissolved, blown, air):
        transfer = 12 * -math.expm1(-max(blown, 0) / 2400)  # an hour
        hourly = transfer * (9.1 - dissolved) - self.uptake * dissolved / (0.3 + dissolved) - 0.2 * dissolved
        return (dissolved - oxygen) / 45, hourly / 3600, (air - blown) / 30


class Receiver(Equations):
    """A gas vessel in kPa, fed through a restriction. Its vent valve takes 4 to 20 mA, and lowers it."""

    name = "receiver"
    starts = {"pressure": (400.0, 400.0), "opening": (0.4, 0.4)}
    safe = {"current": 20.0}

    supply: float = 800.0  # kPa
    dead_time: DeadTime = 0.6

    @property
    def resting(self):
        return {"current": 10.4}

    def slope(self, pressure, opening, current):
        inflow = 0.02 * math.sqrt(max(self.supply * (self.supply - pressure), 0))
        outflow = 0.08 * opening * math.sqrt(max(pressure * (pressure - 101), 0))
        return inflow - outflow, (min(max((current - 4) / 16, 0), 1) - opening) / 2.5


class Diver(Equations):
    """The depth of a buoyant underwater vehicle in m, with quadratic drag and thrust. The action is ±1."""

    name = "diver"
    starts = {"depth": (10.0, 10.0), "sinking": (0.0, 0.0), "propeller": (0.0, 0.0)}
    safe = {"thruster": 0.0}

    buoyancy: float = 12.0  # N

    def slope(self, _depth, sinking, propeller, thruster):
        force = 120 * propeller * abs(propeller) - self.buoyancy - (15 + 160 * abs(sinking)) * sinking
        return sinking, force / 90, (thruster - propeller) / 0.4


class HeldOutSetup(Setup):
    plants = {plant.name: plant() for plant in (Aerator, Receiver, Diver)}


class HeldOutDriver(SimDriver):
    Settings = HeldOutSetup


def _loop(name, h, state, action, rho, trip, noise, **scenarios):
    (measured, span), (driven, bounds) = state, action
    config = f"""
    [parameters]
    setpoint = {{ field = "sp" }}
    [state.{measured}]
    range = {span}
    [action.{driven}]
    range = {bounds}
    safe = {HeldOutSetup.plants[name].safe[driven]}
    [objective]
    rho = {rho}
    cost = "abs({measured} - setpoint)"
    [limits]
    trip = "{trip}"
    """
    plant = {"plant": name, "imperfections": sensor(*noise, measured)}
    channels = (Channel(measured, measured, driven),)
    return Loop(
        name, h, config, plant, channels, kind=f"{__name__}:HeldOutDriver", settings=HeldOutSetup, **scenarios
    )


# Each PID comes from the plant's linearisation in the middle of its setpoints.
_LOOPS = (
    _loop(
        "aerator",
        10.0,
        ("oxygen", [0, 6]),
        ("air", [0, 5000]),
        0.0005,
        "oxygen > 7",
        (0.02, 0.01),
        learn_s=7200,
        learning=random_setpoints(1800, 1, 3.5),
        test={
            "fields": {"sp": [[0, 2], [3000, 3], [9000, 1.2], [15000, 2]]},
            "changes": {"uptake": [[6000, 42], [12000, 24]]},
        },
        edges=tuple(range(3000, 18001, 3000)),
        pids=lambda: {"SIMC": [simc(0.0039, 640, 57, bias=900)]},  # a PI, by the half rule
    ),
    _loop(
        "receiver",
        0.5,
        ("pressure", [200, 650]),
        ("current", [4, 20]),
        0.012,
        "pressure > 720",
        (0.5, 0.25),
        learn_s=300,
        learning=random_setpoints(75, 300, 550),
        test={
            "fields": {"sp": [[0, 400], [120, 520], [360, 310], [600, 380]]},
            "changes": {"supply": [[240, 700], [480, 880]]},
        },
        edges=tuple(range(120, 721, 120)),
        pids=lambda: {"SIMC": [simc(-37, 21, 2.1, bias=10.4)]},  # a PI, by the half rule
    ),
    _loop(
        "diver",
        0.1,
        ("depth", [2, 20]),
        ("thruster", [-1, 1]),
        0.05,
        "depth < 0.5 or depth > 28",
        (0.005, 0.002),
        learn_s=120,
        learning=random_setpoints(20, 7, 13),
        test={
            "fields": {"sp": [[0, 10], [30, 13], [90, 8], [150, 8.5]]},
            "changes": {"buoyancy": [[60, 30], [120, -10]]},
        },
        edges=tuple(range(30, 181, 30)),
        # Three poles at 0.8 rad/s, for 76 N a unit of action on 90 kg.
        pids=lambda: {"PID": [Gains(2.27, 0.61, 2.64, 0.15, bias=0.32)]},
    ),
)
HELD_OUT = {loop.name: loop for loop in _LOOPS}
