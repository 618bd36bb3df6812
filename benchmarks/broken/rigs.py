"""The rigs, and what happens to each. A rig is its preset, or that with listed values, for Q."""

import math
from typing import NamedTuple

import numpy as np

from benchmarks.loops.loop import steps
from benchmarks.loops.runs import LOOPS
from tests.support.tables import merged
from tests.support.workbench import preset

HOUR = 3600  # s
AGES = 2000  # lags, for which a stuck sensor may do no harm
BREAKABLE = "benchmarks.broken.drivers:Breakable"


class Event(NamedTuple):
    changes: dict  # of the config
    seconds: float  # for which the run goes on once it has begun
    # "fault"; "control", so that a fault is a false alarm; "either"; or "fault if astray" at the run's end
    wants: str
    stays: bool = False  # the rig is not mended afterwards
    is_first: bool = False  # it comes in a first run, with nothing learnt


class Rig(NamedTuple):
    tables: dict
    lag: float  # s: the plant's lags and dead time together
    learn_s: float
    tour: dict  # changes of the config for a test, which lasts as long as the learning
    events: dict[str, Event]
    calm: float  # s of a run before an event begins
    good: float  # the mean error that is good control, at the end of an event that stays


def _breakable(tables, truth, miss):
    signals = {"truth": {}, "miss": {"expr": miss}}
    return merged(tables, {"driver": {"kind": BREAKABLE, "truth": truth}, "signal": signals})


def _broken(seconds, wants="fault", stays=False, **keys):
    return Event({"driver": keys}, seconds, wants, stays)


def _loop(tables, lag, setpoints, load, *, rest=None, outage=None, sensor=None, beyond=None, push=2):
    """`load` leaves about a tenth of the actuator to spare, and `beyond` is a setpoint that can be reached.

    A sensor that falls off reads `rest`. An encoder, which is a `sensor` with a scale, sticks.
    """
    (state, *_), (action, *_), (parameter, *_) = (tables[key] for key in ("state", "action", "parameters"))
    (low, high), (goal, other, *_) = tables["state"][state]["range"], setpoints
    every, calm, long, width = 4 * lag, 6 * lag, 20 * lag, high - low
    tables = merged(tables, {"driver": {"fields": {"sp": [[0, goal]]}}})
    tables = _breakable(tables, state, f"abs(truth - {parameter})")
    tables["parameters"] = tables["parameters"] | {parameter: {"field": "sp"}}
    tour = {"driver": {"fields": {"sp": steps(every * np.arange(len(setpoints)), setpoints)}}}
    # A motor at rest needs no effort, so nothing shows until it is sent elsewhere.
    moves = {"fields": {"sp": [[0, goal], [calm, other]]}} if sensor else {}
    loose = {"sticks": [sensor]} if sensor else {"reads": {state: rest}}
    early, outage = calm if sensor else 0.6 / tables["objective"]["rho"], outage or long
    shift = {sensor or state: 0.06 * width / (tables["signal"][state]["scale"] if sensor else 1)}
    events = {
        "loose sensor": _broken(long, **loose, **moves),
        "loose from the start": _broken(long, **loose, begins=0)._replace(is_first=True),
        "loose early": _broken(long, **loose, **moves, begins=early)._replace(is_first=True),
        "frozen at the setpoint": _broken(AGES * lag, "fault if astray", freezes=[sensor or state]),
        "open sensor": _broken(long, reads={sensor or state: -9.9e37}),
        "supply off": _broken(outage + long, drives={action: 0}, lasts=outage, **moves),
        "supply off briefly": _broken(long, "either", drives={action: 0}, lasts=lag / 2, **moves),
        "zero moved": _broken(long, "either", shifts=shift, begins=0),
        "zero leaps": _broken(long, "control", shifts={name: -3 * it for name, it in shift.items()}),
        "load": _broken(long, "control", True, loads={action: [[calm, load]]}),
        "push": _broken(long, "control", loads={action: [[calm, push * load], [calm + lag / 5, 0]]}),
        "weaker": _broken(long, "control", True, drives={action: 0.7}),
        "stronger": _broken(long, "control", True, drives={action: 1.3}),
    }
    if not sensor:
        events["stuck at the setpoint"] = _broken(AGES * lag, "fault if astray", sticks=[state])
        events["loose slowly"] = _broken(long, **loose, settles=lag / 10)
        events["loose and noisy"] = _broken(long, **loose, hum=0.05 * width)
        events["reads the other end"] = _broken(long, reads={state: high if rest < goal else low})
    if beyond:
        outside = {"driver": {"fields": {"sp": [[0, beyond]]}}}
        outside["state"] = {state: {"range": [low, beyond - 0.04 * width]}}
        tight = {"state": {state: {"range": [goal - 0.06 * width, goal + 0.06 * width]}}}
        events["goal outside the range"] = Event(outside, long, "either", True)
        events["start outside a tight range"] = Event(tight, long, "either", True)
    return Rig(tables, lag, every * len(setpoints), tour, events, calm, 0.01 * width)


def _linear(name, gain=1.0, unit=1.0):
    """A plant of the batch. `unit` scales its output, and a negative gain makes a cooler of it."""
    loop = LOOPS[name]
    physics = {"gain": gain * unit, "y0": 50 * unit}
    changes = {
        "driver": merged(loop.plant, {"physics": physics, "imperfections": {"noise": {"y": 0.1 * unit}}}),
        "state": {"y": {"range": [0, 100 * unit]}},
    }
    setpoints, rest = unit * np.array([50, 70, 30, 45]), unit * (50 - 45 * gain)
    return _loop(merged(loop.tables, changes), 50 * loop.h, setpoints.tolist(), -40, rest=rest, push=1.5)


def _everyday(name, *arguments, **keys):
    return _loop(merged(LOOPS[name].tables, {"driver": LOOPS[name].plant}), *arguments, **keys)


def _under_q(rig, state, action, values, span, **changes):
    """With listed values, two states and no parameter in the cost, the look-ahead stays out of it."""
    (low, high), goal = rig.tables["state"][state]["range"], rig.tables["driver"]["fields"]["sp"][0][1]
    listed = {"action": {action: {"range": None, "values": values}}}
    if span:  # of the rate, as a second state
        own = {
            "parameters": {"setpoint": {"field": None, "value": goal}},
            "signal": {"rate": {"derivative_of": state, "filter": rig.lag / 20}},
            "state": {"rate": {"range": [-span, span]}},
            "objective": {"cost": f"abs({state} - {goal})"},
        }
    else:
        own = {
            "signal": {"error": {"expr": f"{state} - setpoint"}},
            "state": {state: None, "error": {"range": [1.5 * low, 1.5 * high]}},
            "objective": {"cost": "abs(error)"},
        }
    tables = merged(merged(merged(rig.tables, listed), own), changes)
    events = {name: event for name, event in rig.events.items() if name.startswith(OF_Q)}
    return rig._replace(tables=tables, tour={} if span else rig.tour, events=events, good=4 * rig.good)


OF_Q = ("loose sensor", "loose from", "loose early", "open", "supply off", "zero moved", "push", "weaker")
HEATER = _loop(preset("heater"), 150, (45, 55, 35, 50), -50, rest=22, outage=4 * HOUR, beyond=72)
FLOW = _loop(preset("flow"), 5.5, (40, 55, 22, 37), -40, rest=0, outage=60, beyond=72)
SERVO = _loop(preset("servo"), 0.5, (1, -2.2, 0.4, 2.5), -10, sensor="enc", beyond=3.7, push=1.4)
PENDULUM = Rig(
    _breakable(preset("pendulum"), "angle", "1 - cos(truth)"),
    lag=2.0,
    learn_s=40,
    tour={},
    events={
        "loose sensor": _broken(30, sticks=["angle"], reads={"speed": 0}, begins=1),
        "dead from the start": _broken(30, drives={"torque": 0}, begins=0)._replace(is_first=True),
        "open sensor": _broken(30, reads={"speed": -9.9e37}),
        "supply off": _broken(60, drives={"torque": 0}, lasts=30),
        "supply off briefly": _broken(20, "either", drives={"torque": 0}, lasts=1.5),
        "zero moved": _broken(60, "either", shifts={"angle": 0.15}, begins=0),
        "zero moved far": _broken(60, "either", shifts={"angle": math.pi / 2}, begins=0),
        "push": _broken(20, "control", loads={"torque": [[8, 6], [8.3, 0]]}),
        "weaker": _broken(60, "control", True, drives={"torque": 0.6}),
        "reversed": _broken(60, "control", True, drives={"torque": -1}),
    },
    calm=8.0,
    good=1.0,
)
RIGS = {
    "heater": HEATER,
    "flow": FLOW,
    "servo": SERVO,
    "heater-q": _under_q(HEATER, "temperature", "power", [0, 25, 50, 75, 100], 0.5),
    "flow-q": _under_q(FLOW, "flow", "valve", [0, 25, 50, 75, 100], 30, driver={"physics": {"dead_time": 0}}),
    "servo-q": _under_q(SERVO, "position", "volts", [-12, -4, -1, 0, 1, 4, 12], None),
    "pendulum": PENDULUM,
}
TANKS = _everyday("tanks", 90, (12.4, 14, 11, 13), -2.2, rest=7)
TANKS.tables["parameters"]["r2"] = 12.7
OTHERS = {
    "hotend": _everyday("hotend", 154, (200, 230, 180, 210), -18, rest=25),
    "furnace": _everyday("furnace", 1000, (200, 300, 150, 250), -55, rest=25),
    "delay": _everyday("delay", 180, (45, 55, 35, 50), -50, rest=22),
    "relay": _everyday("relay", 150, (45, 55, 35, 50), -50, rest=22),
    "tanks": TANKS,
    "dead-time": _linear("P1_T=0.3"),
    "eight-lags": _linear("P4_n=8", unit=1e-4),
    "inverse": _linear("P8_a=0.5", unit=1e3),
    "resonant": _linear("resonant"),
    "cooler": _linear("P2_T=6", gain=-1),
    "integrator": _linear("P6_L=0.3"),
}
