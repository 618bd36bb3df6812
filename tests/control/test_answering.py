"""A plant that stops answering is a fault and teaches nothing. What only looks like it is none."""

import math

import numpy as np
import pytest

from cqctl.learning.model.likelihood import B
from tests.support.closed_loop import HEATER, ClosedLoop, Lags

PID = {"kind": "pid", "signal": "y", "setpoint": "setpoint", "kp": 6, "ki": 0.06}
SERVO = {
    "loop": {"h": 0.005},
    "parameters": {"setpoint": 1},
    "state": {"y": {"range": [-3.5, 3.5]}},
    "action": {"u": {"range": [-12, 12], "safe": 0}},
    "objective": {"rho": 2, "cost": "abs(y - setpoint)"},
}
LISTED = HEATER | {"action": {"u": {"values": [0, 50, 100], "safe": 0}}}
LAG = 60  # ticks, of the heater


def motor():
    return Lags((30, math.inf), dead_time=0, gain=0.11, rest=0.0, noise=0.001)


@pytest.fixture(scope="module")
def heater():
    loop = ClosedLoop(Lags())
    loop.tour([45, 55, 35])
    return loop


@pytest.fixture(scope="module")
def servo():
    loop = ClosedLoop(motor(), SERVO)
    loop.tour([1, -2, 2, 0])
    return loop


def settled(learnt, plant, mode="learn", **changes):
    loop = ClosedLoop(plant, learnt.tables, mode, learnt, **changes)
    loop.run(400)
    assert loop.fault is None
    return loop


@pytest.mark.parametrize("mode", ["learn", "frozen", "baseline"])
def test_a_sensor_that_falls_off_is_caught_within_half_the_lag(heater, mode):
    loop = settled(heater, Lags(), mode, baseline=PID)
    loop.plant.sense = lambda y: 22.0
    ys, _ = loop.run(1000)
    assert loop.fault.startswith("u has had no effect on y for ")
    assert len(ys) <= LAG / 2
    assert loop.controller.action == (0,)


def test_the_leap_of_a_loose_sensor_is_taken_back_with_all_since(heater):
    loop = settled(heater, Lags())
    loop.plant.sense = lambda y: 22.0
    seconds = 2 * len(loop.run(1000)[0])
    assert f" for {seconds} s" in loop.fault
    assert loop.agent.stored()["history"]["states"][-100:].min() > 40


def test_a_floating_input_is_a_fault(heater):
    loop = settled(heater, Lags())
    loop.plant.sense, loop.plant.noise = lambda y: 0.0, 4.0
    assert len(loop.run(1000)[0]) < 2 * LAG
    assert "no effect" in loop.fault


def test_a_sensor_that_sticks_high_is_a_fault_though_the_action_lets_go(heater):
    loop = settled(heater, Lags())
    loop.plant.sense = lambda y: 70.0
    assert len(loop.run(1000)[0]) <= LAG / 2
    assert "no effect" in loop.fault


def test_a_plant_that_is_quenched_while_it_cools_is_none(heater):
    loop = settled(heater, Lags())
    loop.run(15, setpoint=10)
    loop.plant.x = [0.0, 0.0]
    assert len(loop.run(200)[0]) == 200


def test_under_other_ranges_the_model_is_still_the_one_to_beat(heater):
    wider = {"state": {"y": {"range": [-30, 120]}}, "action": {"u": {"range": [0, 80]}}}
    loop = ClosedLoop(Lags(), learnt=heater, **wider)
    ((candidate,), (order,)) = (
        loop.agent.memory["candidates"]["theta"],
        loop.agent.memory["candidates"]["order"],
    )
    gain = candidate[B + order - 1] / candidate[order - 1]  # between halves of the ranges
    assert gain * 75 / 40 == pytest.approx(loop.plant.gain, rel=0.05)


@pytest.mark.parametrize("broken", ["supply", "sensor"])
def test_a_dead_supply_or_a_stuck_sensor_is_a_fault(heater, broken):
    loop = settled(heater, Lags(), "frozen")
    if broken == "supply":
        loop.plant.drive = lambda u: 0.0
    else:
        loop.plant.sense = lambda y: 44.0
    _, us = loop.run(1000)
    assert (us > 95).sum() <= 1.2 * LAG  # four times the patience, where there is doubt
    assert "no effect" in loop.fault


def test_what_a_broken_rig_showed_is_not_learnt(heater):
    loop = settled(heater, Lags())
    before = loop.tour([55, 40, 45])
    loop.plant.drive = lambda u: 0.0
    loop.run(1000, setpoint=50)
    assert loop.fault
    loop.run(300)
    loop.plant.drive = float
    loop.controller.arm()
    loop.run(300, setpoint=45)
    assert loop.tour([55, 40, 45]) < 1.1 * before
    assert loop.fault is None


@pytest.mark.parametrize("load", [-30, -55])
def test_a_load_that_can_be_overcome_is_none(heater, load):
    loop = settled(heater, Lags())
    loop.plant.load = load  # 38 holds the setpoint
    assert loop.run(600)[0][-1] == pytest.approx(45, abs=0.2)
    assert loop.fault is None


def test_a_weaker_plant_that_cannot_reach_its_setpoint_is_none(heater):
    loop = settled(heater, Lags(gain=0.42), "frozen")
    loop.plant.load = -15
    assert loop.run(600, setpoint=65)[1][-100:].min() == 100
    assert loop.fault is None


def test_a_setpoint_out_of_reach_is_none_even_after_a_restart(heater):
    loop = settled(heater, Lags(), parameters={"setpoint": 95})
    assert loop.run(600)[1][-100:].min() == 100
    again = ClosedLoop(loop.plant, loop.tables, "frozen", loop)
    again.run(600)
    assert loop.fault is again.fault is None


def test_a_push_and_a_wall_are_none_but_a_dead_motor_is(servo):
    loop = settled(servo, motor())
    loop.plant.load = -20
    loop.run(10)
    loop.plant.load, loop.plant.wall = 0, 1.5
    ys, _ = loop.run(1000, setpoint=2.5)
    assert loop.fault is None
    assert (ys[-500:] == 1.5).mean() > 0.8
    assert loop.run(200, setpoint=0)[0][-1] == pytest.approx(0, abs=0.01)
    loop.plant.drive = lambda u: 0.0
    loop.run(1000, setpoint=-1)
    assert "no effect" in loop.fault


def test_a_stuck_encoder_is_caught_before_the_motor_has_gone_far(servo):
    loop = settled(servo, motor())
    loop.plant.sense = lambda y: 1.0
    ys, _ = loop.run(1000, setpoint=-1)
    assert "no effect" in loop.fault
    assert len(ys) <= 50  # half of 1/rho
    assert abs(ys - 1).max() < 3 * 7  # ranges


@pytest.mark.parametrize(
    ("tables", "mode", "changes"),
    [
        (HEATER, "learn", {}),
        (HEATER, "baseline", {"baseline": PID}),
        (HEATER, "learn", {"baseline": PID}),
        (LISTED, "baseline", {"baseline": PID, "learning": {"planning": False}}),
    ],
)
def test_with_no_model_the_bound_comes_from_rho(tables, mode, changes):
    loop = ClosedLoop(Lags(), tables, mode, **changes)
    loop.plant.sense = lambda y: 22.0
    ticks = len(loop.run(2000)[0])
    assert "no effect" in loop.fault
    assert 125 <= ticks <= 200  # 1/rho is 125 ticks, and letting go takes half of that more


@pytest.mark.parametrize("mode", ["learn", "baseline"])
@pytest.mark.parametrize("seed", range(3))
def test_noise_is_no_answer(mode, seed):
    changes = {"baseline": PID} if mode == "baseline" else {}
    loop = ClosedLoop(Lags(gain=0, noise=0.5, seed=seed), HEATER, mode, **changes)
    assert len(loop.run(2000)[0]) < 300
    assert "no effect" in loop.fault


def test_a_quick_plant_that_falls_short_of_its_setpoint_has_answered():
    loop = ClosedLoop(Lags((1,), dead_time=0, gain=0.05), HEATER, "baseline", baseline=PID)
    assert loop.run(600)[1][-400:].min() == 100
    assert loop.fault is None


@pytest.mark.parametrize("seed", range(2))
def test_a_slow_stroke_is_probed_and_waited_for(seed):
    loop = ClosedLoop(Lags(seed=seed), action={"u": {"slew": 0.1}})
    assert loop.run(2000)[0][-1] == pytest.approx(45, abs=0.3)
    assert loop.fault is None


@pytest.mark.parametrize("mode", ["learn", "baseline"])
def test_a_declared_delay_is_waited_for(mode):
    changes = {"baseline": PID} if mode == "baseline" else {}
    loop = ClosedLoop(Lags(dead_time=200), HEATER, mode, action={"u": {"delay": 400}}, **changes)
    loop.run(400)
    assert loop.fault is None


def test_after_such_a_fault_it_learns_as_if_nothing_had_been(heater):
    loop = ClosedLoop(Lags())
    loop.plant.drive = lambda u: 0.0
    loop.run(2000)
    loop.run(10)
    loop.plant.drive = float
    loop.controller.arm()
    loop.tour([45, 55, 35])
    ours, usual = (ClosedLoop(Lags(), mode="frozen", learnt=it).tour([45, 55]) for it in (loop, heater))
    assert ours < 1.1 * usual
    assert loop.fault is None


def test_the_samples_of_a_broken_rig_leave_the_dataset():
    loop = ClosedLoop(Lags((50,), dead_time=0), LISTED, "baseline", baseline=PID)
    loop.tour([45, 55])
    loop.plant.drive = lambda u: 0.0
    loop.run(2000)
    assert loop.fault
    loop.run(200)
    loop.controller.arm()
    loop.plant.drive = float
    loop.run(20)
    samples = loop.agent.stored()["samples"]
    expected = (0.6 * samples["action"] - (samples["state"] - 22)) / 50
    assert len(samples) > 20
    assert np.abs(samples["displacement"] - expected).max() < 0.3


@pytest.mark.parametrize("seconds", [200, math.inf])
def test_response_time_sets_the_patience(heater, seconds):
    loop = settled(heater, Lags(), "frozen", limits={"response_time": seconds})
    loop.plant.sense = lambda y: 22.0
    ticks = len(loop.run(500)[0])
    assert ticks == pytest.approx(min(seconds / 2, 500), abs=10)
    assert bool(loop.fault) == (seconds < math.inf)


class Clutch(Lags):
    """While a second state is on, the action has so many times its effect."""

    def __init__(self, factor):
        super().__init__((20,), dead_time=0)
        self.ticks, self.factor = 0, factor

    def sample(self):
        self.ticks += 1
        is_on = self.ticks % 97 < 25
        self.gain = 0.6 * (self.factor if is_on else 1)
        return super().sample() | {"z": float(is_on)}


@pytest.mark.parametrize(("factor", "acting"), [(1.1, "look_ahead"), (3, "grid")])
def test_a_model_that_another_state_belies_neither_acts_nor_raises_a_fault(factor, acting):
    loop = ClosedLoop(Clutch(factor), state={"z": {"range": [-1, 1]}})
    loop.tour([45, 55, 35] * 3)
    assert (loop.fault, loop.agent.acting) == (None, acting)


def test_a_sure_model_that_ceases_to_hold_raises_no_fault():
    loop = ClosedLoop(Clutch(1), state={"z": {"range": [-1, 1]}})
    loop.tour([45, 55, 35])
    loop.plant.factor = 2
    loop.tour([45, 55, 35] * 3)
    assert loop.fault is None
    loop.plant.drive = lambda u: 0.0
    loop.plant.sample = lambda: {"y": 22.0, "z": 0.0}
    loop.run(1000, setpoint=50)
    assert "no effect" in loop.fault
