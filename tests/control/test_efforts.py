"""The fault where there is no trusted law: under Q, the baseline or a young model."""

import itertools
import math

import numpy as np
import pytest

from cqctl.control import sketch
from tests.control.test_answering import PID, SERVO, motor
from tests.learning.test_regression import finish
from tests.support.closed_loop import HEATER, ClosedLoop, Lags
from tests.support.tables import merged

SERVO_PID = {"kind": "pid", "signal": "y", "setpoint": "setpoint", "kp": 20, "kd": 0.5}
NO_MODEL = {"learning": {"planning": False}, "action": {"u": {"range": None, "values": [-12, 0, 12]}}}
SWING = {
    "loop": {"h": 0.05},
    "state": {
        "y": {"range": [-math.pi, math.pi], "periodic": True, "nodes": 32},
        "v": {"range": [-9, 9], "nodes": 31},
    },
    "action": {"u": {"values": [-2, 0, 2], "safe": 0}},
    "objective": {"rho": 0.5, "cost": "y**2 + 0.1*v**2"},
}


class Pendulum:
    """Without friction it never comes to rest."""

    def __init__(self):
        self.y, self.v, self.gain = 2.0, 0.0, 1.0

    def sample(self):
        return {"y": self.y, "v": self.v}

    def step(self, u):
        self.v += 0.05 * (15 * math.sin(self.y) + 3 * self.gain * u)
        self.y = math.remainder(self.y + 0.05 * self.v, math.tau)


def is_up(loop):
    return abs(loop.run(300)[0][-50:]).max() < 0.4 and loop.fault is None


@pytest.fixture(scope="module")
def swing():
    loop = ClosedLoop(Pendulum(), SWING)
    loop.run(200)
    assert is_up(loop)
    return loop


@pytest.mark.parametrize("model", ["none", "trusted"])
def test_the_baseline_pulls_back_from_a_wall_and_faults_on_a_dead_motor(model):
    learnt = None
    if model == "trusted":
        (learnt := ClosedLoop(motor(), SERVO)).tour([1, -2, 2, 0])
    tables = SERVO if learnt else merged(SERVO, NO_MODEL)
    loop = ClosedLoop(motor(), tables, "baseline", learnt, baseline=SERVO_PID)
    loop.plant.wall = 1.5
    ys, us = loop.run(1000, setpoint=3)
    assert loop.fault is None
    assert us[50:600].min() < 0 < us[600:].min()
    assert ys[50:].min() > 0.8
    loop.plant.drive = lambda u: 0.0
    assert len(loop.run(1000, setpoint=-1)[0]) < 200
    assert loop.fault.startswith("u has had no effect on y")


def test_a_goal_that_a_cooling_room_puts_out_of_reach_is_none():
    changes = {
        "baseline": PID,
        "learning": {"planning": False},
        "action": {"u": {"range": None, "values": [0, 100]}},
    }
    loop = ClosedLoop(Lags(gain=0.25), HEATER, "baseline", **changes)
    for _ in range(40):
        loop.plant.rest -= 0.1
        us = loop.run(50)[1]
    assert (loop.fault, us.min()) == (None, 100)


def test_a_sensor_that_sticks_during_the_warm_up_is_a_fault():
    loop = ClosedLoop(Lags(), HEATER, "baseline", baseline=PID)
    loop.plant.sense = lambda y: min(y, 28)
    assert (loop.run(2000)[1] > 85).sum() < 160
    assert "no effect" in loop.fault


@pytest.mark.parametrize("ticks", [25, 50, 75])
def test_a_sensor_that_falls_off_while_the_model_is_young_is_a_fault(ticks):
    loop = ClosedLoop(Lags())
    loop.run(ticks)
    loop.plant.sense = lambda y: 22.0
    assert len(loop.run(2000)[0]) < 450
    assert "no effect" in loop.fault


@pytest.mark.parametrize("mode", ["learn", "baseline"])
@pytest.mark.parametrize("noise", [3, 8])
def test_a_floating_input_is_at_rest(mode, noise):
    changes = {"baseline": PID | {"kp": 20}} if mode == "baseline" else {}
    loop = ClosedLoop(Lags(gain=0, rest=0, noise=noise), HEATER, mode, **changes)
    assert len(loop.run(2000)[0]) < 600
    assert "no effect" in loop.fault


def test_a_noisy_plant_that_falls_short_of_its_setpoint_is_none():
    loop = ClosedLoop(Lags(gain=0.2, noise=2), HEATER, "baseline", baseline=PID)
    assert loop.run(1000, setpoint=65)[1][-200:].min() > 90
    assert loop.fault is None


def test_a_sensor_that_leaps_and_still_answers_is_none():
    (loop := ClosedLoop(Lags())).tour([45, 55, 35, 45])
    loop.plant.sense = lambda y: y - 20
    assert loop.run(400)[0][-1] == pytest.approx(65, abs=0.5)
    assert loop.fault is None


@pytest.mark.parametrize("mode", ["learn", "frozen"])
def test_a_dead_motor_shows_while_the_pendulum_swings_and_spoils_nothing(swing, mode):
    loop = ClosedLoop(Pendulum(), SWING, mode, swing)
    loop.plant.gain = 0.0
    assert len(loop.run(1000)[0]) < 80
    assert loop.fault.startswith("u has had no effect on ")
    loop.run(50)
    loop.plant.gain = 1.0
    loop.controller.arm()
    assert is_up(loop)
    assert not loop.agent.samples["regime"].any()


@pytest.mark.parametrize("gain", [0.6, -1])
def test_a_weaker_or_reversed_motor_is_followed(swing, gain):
    loop = ClosedLoop(Pendulum(), SWING, learnt=swing)
    loop.plant.gain = gain
    loop.run(200)
    assert is_up(loop)


def test_a_short_outage_is_taken_back_with_no_fault(swing):
    loop = ClosedLoop(Pendulum(), SWING, learnt=swing)
    loop.plant.gain = 0.0
    loop.run(35)
    loop.plant.gain = 1.0
    assert is_up(loop)
    samples = loop.agent.samples
    torques = (samples["displacement"][:, 1] / 0.05 - 15 * np.sin(samples["state"][:, 0])) / 3
    assert (abs(torques - samples["action"][:, 0]) > 1).sum() <= 3


def test_with_the_fault_off_a_long_outage_leaves_the_action_in_use(swing):
    loop = ClosedLoop(Pendulum(), SWING, learnt=swing, limits={"response_time": math.inf})
    loop.plant.gain = 0.0
    assert loop.run(1000)[1][-300:].any()
    assert loop.agent.stored()["is_inert"]
    loop.plant.gain = 1.0
    assert is_up(loop)


def test_a_rig_that_is_dead_from_the_start_is_a_fault_under_q():
    loop = ClosedLoop(Pendulum(), SWING)
    loop.plant.y, loop.plant.gain = math.pi, 0.0
    assert len(loop.run(1000)[0]) < 130
    assert "no effect" in loop.fault


def test_a_sensor_that_sticks_where_most_of_the_action_is_needed_is_a_fault():
    (loop := ClosedLoop(Lags())).tour([45, 35, 55, 68])
    loop.plant.sense = lambda y: 67.0
    assert len(loop.run(3000)[0]) < 800
    assert "no effect" in loop.fault


class Spiral:
    """The action is the rate at which the radius grows, so it has no hold on the centre."""

    def __init__(self, z):
        self.y, self.z = 0.0, z

    def sample(self):
        return {"y": self.z.real, "v": self.z.imag}

    def step(self, u):
        self.z *= np.exp(0.01 * (u + 1j))


SPIRAL = {
    "loop": {"h": 0.01},
    "state": {name: {"range": [-1, 1], "nodes": 21} for name in "yv"},
    "action": {"u": {"values": [-3, 0, 3], "safe": 0}},
    "objective": {"rho": 5, "cost": "y**2 + v**2"},
}


@pytest.mark.parametrize(("start", "u"), [(0.3 + 0.4j, "-3"), (1e-3, "3")])
def test_a_place_where_the_action_has_little_hold_is_none(start, u):
    loop = ClosedLoop(Spiral(start), SPIRAL, "baseline", baseline={"kind": "expr", "expr": u})
    loop.run(600 if u == "-3" else 200)
    assert loop.fault is None


def test_the_sketch_does_not_hold_where_the_effect_fades():
    rng = np.random.default_rng(0)
    samples = np.zeros(
        200,
        [("regime", float), *((name, float, 2) for name in ("state", "displacement")), ("action", float, 1)],
    )
    samples["state"], samples["action"] = rng.uniform(0, 1, (200, 2)), rng.choice([-3, 3], (200, 1))
    samples["displacement"] = 0.01 * samples["action"] * [(y, 1) for y, _ in samples["state"]]
    found = finish(sketch.draw(ClosedLoop(Spiral(0), SPIRAL).agent.problem, samples))
    fading, steady = found.extents[:, 0, :, 0]
    assert (*fading, *steady) == pytest.approx((0.25, 1, 0, 1), abs=0.05)


class TwoLags:
    def __init__(self):
        self.y, self.parts = 0.0, [Lags((20,), 0, seed=seed) for seed in range(2)]

    def sample(self):
        return {name: part.sample()["y"] for name, part in zip("yz", self.parts, strict=True)}

    def step(self, *actions):
        for part, u in zip(self.parts, actions, strict=True):
            part.step(u)


@pytest.mark.parametrize("last", [22.0, math.nan])
def test_one_dead_sensor_of_two_is_a_fault_and_leaves_nothing_behind(last):
    second = {"state": {"z": {"range": [20, 70]}}, "action": {"w": {"range": [0, 100], "safe": 0}}}
    loop = ClosedLoop(TwoLags(), objective={"cost": "abs(y - setpoint) + abs(z - 50)"}, **second)
    readings = itertools.cycle([22.0] * 19 + [last])
    loop.plant.parts[1].sense = lambda y: next(readings)
    loop.run(1000)
    assert loop.fault.startswith("u or w has had no effect on z")
    loop.run(100)
    loop.plant.parts[1].sense = float
    loop.controller.arm()
    loop.run(300)
    assert [part.y for part in loop.plant.parts] == pytest.approx([45, 50], abs=0.5)


@pytest.fixture(scope="module")
def heater():
    (loop := ClosedLoop(Lags())).tour([55, 35, 45])
    return loop


@pytest.mark.parametrize("mode", ["learn", "frozen", "baseline"])
@pytest.mark.parametrize(("reading", "noise"), [(44.92, 0.05), (45.08, 0.05), (45.08, 0.0)])
def test_a_sensor_that_sticks_at_the_setpoint_is_a_fault_before_the_action_is_far(
    heater, mode, reading, noise
):
    loop = ClosedLoop(Lags(), HEATER, mode, heater, baseline=PID)
    loop.run(600)
    loop.plant.sense, loop.plant.noise = lambda y: reading, noise
    ys, _ = loop.run(10_000)
    assert loop.fault.startswith("u has had no effect on y")
    assert abs(ys[:-600] - 45).max() < 15  # a quarter of the action's range, until the test of it begins


@pytest.mark.parametrize("mode", ["frozen", "baseline"])
@pytest.mark.parametrize("step", [1e-6, 0.32])
def test_a_room_that_drifts_costs_nothing_or_if_it_goes_far_a_small_dip(heater, mode, step):
    loop = ClosedLoop(Lags(noise=0), HEATER, mode, heater, baseline=PID)
    random = np.random.default_rng(0)
    loop.plant.sense = lambda y: step * round((y + 0.05 * random.normal()) / step)
    loop.run(600)
    errors = []
    for _ in range(200):
        loop.plant.rest -= 0.1
        errors.extend(loop.run(50)[0] - 45)
    assert loop.fault is None
    assert np.abs(errors[:3000]).max() < 0.4  # in the first 6 K
    assert -2 < min(errors) < max(errors) < 1
    assert np.abs(errors).mean() < 0.15


def test_a_steady_loop_is_left_alone(heater):
    loop = ClosedLoop(Lags(), HEATER, "frozen", heater)
    loop.run(600)
    assert abs(loop.run(5000)[0] - 45).max() < 0.1


def test_a_load_that_has_shown_in_the_reading_calls_for_no_trial(heater):
    loop = ClosedLoop(Lags(), HEATER, "frozen", heater)
    loop.run(200)
    for setpoint in (45.3, 45) * 6:  # what the state did in its calm is not all noise
        loop.run(40, setpoint=setpoint)
    loop.plant.load = -9
    assert abs(loop.run(1000)[0][150:] - 45).max() < 0.15


def test_an_integral_that_creeps_through_a_dead_zone_is_none():
    loop = ClosedLoop(Lags(), HEATER, "baseline", baseline=PID | {"kp": 1, "ki": 0.002})
    loop.plant.drive = lambda u: max(u - 40, 0)
    ys, _ = loop.run(12_000, setpoint=26)
    assert loop.fault is None
    assert ys[-1] == pytest.approx(26, abs=0.5)
    assert ys.max() < 28
