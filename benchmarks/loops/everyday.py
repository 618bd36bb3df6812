"""Loops on the simulator's named plants, each with the config that a user would first write."""

import math

from benchmarks.loops.conventional import Gains, simc
from benchmarks.loops.loop import Channel, Loop, random_setpoints


def sensor(noise, resolution, *fields):
    return {"noise": dict.fromkeys(fields, noise), "resolution": dict.fromkeys(fields, resolution)}


FLOW = Loop(
    "flow",
    0.25,
    """
    [parameters]
    setpoint = { field = "sp" }
    [state.flow]
    range = [0, 80]
    [action.valve]
    range = [0, 100]
    safe = 0
    [objective]
    rho = 0.05
    cost = "abs(flow - setpoint)"
    """,
    {"plant": "flow", "imperfections": sensor(0.15, 0.05, "flow")},
    (Channel("flow", "flow", "valve"),),
    learn_s=180,
    learning=random_setpoints(45, 15, 60),
    test={
        "fields": {"sp": [[0, 30], [60, 45], [120, 22], [180, 37], [360, 50]]},
        "loads": {"valve": [[238.5, -10], [298.5, 8], [418.5, -5]]},  # each leaves the dead time at an edge
    },
    edges=tuple(range(0, 481, 60)),
    pids=lambda: {"SIMC": [Gains(1.54, 1.54 / 4)]},
)


def _three_poles(pole=35, acceleration=22 / 0.15, damping=1 / 0.15):
    """Placed at 35 rad/s, from the motor's data sheet."""
    kp, ki, kd = (term / acceleration for term in (3 * pole**2, pole**3, 3 * pole - damping))
    return {"PID": [Gains(kp, ki, kd, 0.002)]}


SERVO = Loop(
    "servo",
    0.005,
    """
    [parameters]
    setpoint = { field = "sp" }
    [signal.position]
    field = "enc"
    scale = 0.00306796
    [signal.speed]
    derivative_of = "position"
    [state.position]
    range = [-3.5, 3.5]
    [state.speed]
    range = [-80, 80]
    [action.volts]
    range = [-12, 12]
    safe = 0
    [objective]
    rho = 2
    cost = "abs(position - setpoint)"
    [limits]
    trip = "abs(position) > 12"
    """,
    {"plant": "servo"},
    (Channel("position", "enc", "volts", count=math.tau / 2048),),
    learn_s=15,
    learning=random_setpoints(1.5, -3, 3),
    test={
        "fields": {"sp": [[0, 0], [0.5, 1], [2, -2.2], [4, 0.37], [6, 0.42], [10, 2.5]]},
        "changes": {"torque": [[8, 2]]},
    },
    edges=(0.5, 2, 4, 6, 8, 10, 12),
    pids=_three_poles,
)

FURNACE = Loop(
    "furnace",
    5.0,
    """
    [parameters]
    setpoint = { profile = [[0, 25], [300, 25], [2400, 200], [4200, 200], [5400, 300], [7500, 300]] }
    [state.T]
    range = [20, 330]
    [action.power]
    range = [0, 100]
    safe = 0
    [objective]
    rho = 0.001
    cost = "abs(T - setpoint) + 5*max(T - setpoint, 0)"
    [limits]
    trip = "T > 350"
    """,
    {"plant": "furnace", "start": {"phase": [0, 6]}, "imperfections": sensor(0.05, 0.1, "T")},
    (Channel("T", "T", "power", setpoint="setpoint"),),
    learn_s=7500,
    learning=lambda _rng: {},
    test={},
    edges=(0, 2400, 4200, 5400, 7500),
    pids=lambda: {"SIMC": [simc(5.5, 800, 42, second_lag=90)]},  # from a step test
)

TANKS = Loop(
    "tanks",
    2.0,
    """
    [parameters]
    r1 = { field = "sp1" }
    r2 = { field = "sp2" }
    [state.h1]
    range = [7, 18]
    [state.h2]
    range = [7, 18]
    [action.v1]
    range = [0, 6]
    safe = 0
    [action.v2]
    range = [0, 6]
    safe = 0
    [objective]
    rho = 0.005
    cost = "abs(h1 - r1) + abs(h2 - r2)"
    [limits]
    trip = "h1 > 19.5 or h2 > 19.5"
    """,
    {"plant": "tanks", "imperfections": sensor(0.03, 0.01, "h1", "h2")},
    (Channel("h1", "h1", "v1", "sp1"), Channel("h2", "h2", "v2", "sp2")),
    learn_s=1200,
    learning=random_setpoints(300, 10.5, 14, ("sp1", "sp2")),
    test={
        "fields": {"sp1": [[0, 12.4], [400, 14.5], [1600, 10]], "sp2": [[0, 12.7], [800, 10.5], [1600, 11]]},
        "changes": {"leak": [[1200, 0.2]]},
    },
    edges=tuple(range(400, 2001, 400)),
    pids=lambda: {"PI": [Gains(3, 3 / 30, bias=3), Gains(2.7, 2.7 / 40, bias=3)]},  # Johansson's
)

HOT_END = Loop(
    "hotend",
    0.3,
    """
    [parameters]
    setpoint = { field = "sp" }
    [state.T]
    range = [20, 260]
    [action.power]
    range = [0, 50]
    safe = 0
    [objective]
    rho = 0.005
    cost = "abs(T - setpoint)"
    [limits]
    trip = "T > 280"
    """,
    {"plant": "hotend", "fields": {"sp": [[0, 200]]}, "imperfections": sensor(0.05, 0.1, "T")},
    (Channel("T", "T", "power"),),
    learn_s=480,
    learning=lambda _rng: {},
    test={},
    edges=(0, 480),
    # It has no dead time, so the rule is given 2 s as a margin.
    pids=lambda: {"SIMC": [simc(1 / 0.155, 22.311 / 0.155, 2, second_lag=1 / 0.0999)]},
)


def _heater(name, action, imperfections, pids):
    return Loop(
        name,
        2.0,
        f"""
        [parameters]
        setpoint = {{ field = "sp" }}
        [state.temperature]
        range = [20, 70]
        [action.power]
        {action}
        safe = 0
        [objective]
        rho = 0.01
        cost = "abs(temperature - setpoint)"
        [limits]
        trip = "temperature > 85"
        """,
        {"plant": "heater", "imperfections": sensor(0.1, 0.32, "temperature") | imperfections},
        (Channel("temperature", "temperature", "power"),),
        learn_s=2160,  # 12 T, as in the batch
        learning=random_setpoints(540, 35, 60),
        test={
            "fields": {"sp": [[0, 50], [1800, 40], [2700, 55]]},
            "loads": {"power": [[900, -15], [3600, 5]]},
        },
        edges=tuple(range(0, 4501, 900)),
        pids=pids,
    )


DELAYED = _heater(
    "delay",
    "values = [0, 25, 50, 75, 100]\ndelay = 30",
    {"delay": 30},
    lambda: {"SIMC": [simc(0.6, 120, 31, second_lag=30)]},
)
RELAY = _heater("relay", "values = [0, 100]\ndwell = 20", {}, dict)

EVERYDAY = {loop.name: loop for loop in (FLOW, SERVO, FURNACE, TANKS, HOT_END, DELAYED, RELAY)}
