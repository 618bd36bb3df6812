"""Everyday loops, from nothing: what the estimator, the response and the look-ahead do together."""

import math

import numpy as np
import pytest

from cqctl.analysis.offline import OfflineLoop, make_agent
from cqctl.config.drivers import make_driver
from cqctl.config.reader import validate
from cqctl.control.controller import Controller
from cqctl.learning.model.response import summed_lags
from tests.support.closed_loop import HEATER, ClosedLoop, Lags
from tests.support.workbench import preset

PID = {"kind": "pid", "signal": "y", "setpoint": "setpoint", "kp": 4, "ki": 0.033}  # SIMC's for `Lags()`
TOUR = [45, 55, 35]


def learnt(plant=None, tables=HEATER, setpoints=TOUR, **changes):
    loop = ClosedLoop(plant or Lags(), tables, **changes)
    loop.tour(setpoints)
    assert (loop.agent.acting, loop.fault) == ("look_ahead", None)
    return loop


@pytest.fixture(scope="module")
def heater():
    return learnt()


def frozen(loop, plant=None, **changes):
    return ClosedLoop(plant or Lags(seed=1), loop.tables, "frozen", loop, **changes)


@pytest.mark.parametrize(("lags", "dead_time"), [((10, 50), 4), ((20,), 30), ((40,), 0)])
def test_gain_lags_and_dead_time_are_found(lags, dead_time):
    (response,) = learnt(Lags(lags, dead_time)).agent.stored()["responses"]
    last = response["order"] - 1
    gain = response["b"][0, last] / response["a"][last] * 25 / 50
    zero = response["b"][0, last - 1] / response["b"][0, last] if last else 0.0
    assert gain == pytest.approx(0.6, rel=0.03)
    # How a delay is shared out is open, but not its sum. The plant's lags pass their input on within a tick.
    total = summed_lags(response) - zero + response["dead_time"][0]
    assert total == pytest.approx(sum(lags) + dead_time - len(lags) + 1, rel=0.04)
    assert response["noise"] * 25 == pytest.approx(0.05, rel=0.3)


def test_it_beats_the_pid_and_is_quiet_at_rest(heater):
    def errors(loop):
        loop.run(300)
        loop.plant.load = -15
        return loop.tour([45, 55, 40])

    ours = frozen(heater)
    assert errors(ours) < 0.7 * errors(ClosedLoop(Lags(seed=1), mode="baseline", baseline=PID))
    ys, us = ours.run(300)
    assert abs(ys.mean() - 40) < 0.03
    assert np.median(abs(np.diff(us))) < 0.2


@pytest.mark.parametrize("change", [{"gain": 0.42}, {"gain": 0.78}, {"dead_time": 5}])
def test_it_settles_on_a_plant_that_differs(heater, change):
    assert abs(frozen(heater, Lags(**change)).run(600)[0][-200:] - 45).max() < 0.2


def test_a_new_setpoint_acts_in_its_own_tick(heater):
    loop = frozen(heater)
    loop.run(300)
    assert loop.run(1, setpoint=55)[1] > 90


def test_a_profile_is_seen_coming(heater):
    step = {"setpoint": {"profile": [[0, 40], [800, 40], [800, 50]]}}
    ys, us = ClosedLoop(Lags(), HEATER | {"parameters": step}, "frozen", heater).run(600)
    assert us[380:400].max() > 90
    assert abs(ys[400] - 45) < 2.5


def test_an_uneven_cost_is_kept_on_its_cheap_side(heater):
    cost = {"cost": "abs(y - setpoint) + 20*max(y - setpoint, 0)"}
    ys, _ = frozen(heater, objective=cost).run(500)
    assert ys.max() < 45.1
    assert 44.8 < ys[-200:].mean() < 45


@pytest.mark.parametrize(
    "cost", ["(y - setpoint)**2", "min(abs(y - setpoint), 3)", "max(abs(y - setpoint) - 0.3, 0)"]
)
def test_other_costs_lead_to_their_least(heater, cost):
    assert abs(frozen(heater, objective={"cost": cost}).run(500)[0][-100:] - 45).max() < 0.5


def test_a_cost_on_the_action_leaves_the_offset_that_it_should(heater):
    ys, _ = frozen(heater, objective={"cost": "(y - setpoint)**2 + 0.002*u**2"}).run(800)
    assert 0.1 < 45 - ys[-200:].mean() < 0.25  # 0.13 at rest, and more by the discount


def test_it_keeps_clear_of_a_limit_below_the_setpoint(heater):
    loop = frozen(heater, limits={"trip": "y > 42"})
    assert 40.5 < loop.run(500)[0][-100:].min() < 42
    assert loop.fault is None


def test_a_slew_is_planned_with(heater):
    ys, us = frozen(heater, action={"u": {"slew": 1}}).run(500)
    assert abs(np.diff(us)).max() <= 2 + 1e-9
    assert ys.max() < 45.5


def test_a_dearer_move_gives_less_travel(heater):
    def travel(cost):
        return abs(np.diff(frozen(heater, action={"u": {"move_cost": cost}}).run(500)[1])).sum()

    assert travel(30.0) < 0.7 * travel(0.01)


def test_a_relay_keeps_its_dwell_and_has_no_offset():
    relay = HEATER | {"action": {"u": {"values": [0, 100], "safe": 0, "dwell": 12}}}
    loop = frozen(learnt(tables=relay))
    loop.run(300)
    ys, us = loop.run(400)
    assert set(us) == {0, 100}
    assert np.diff(np.flatnonzero(np.diff(us))).min() >= 6
    assert abs(ys.mean() - 45) < 0.1


def test_a_reversed_and_curved_actuator_is_learnt():
    def cooler(seed):
        plant = Lags(rest=70.0, gain=-0.5, seed=seed)
        plant.drive = lambda u: 100 * (u / 100) ** 2
        return plant

    loop = learnt(cooler(0), setpoints=[55, 35, 62, 45])
    assert abs(frozen(loop, cooler(1)).run(400)[0][-150:] - 45).max() < 0.2


def test_a_valve_that_bends_behind_its_positioner_does_not_cycle():
    def valve(seed):
        plant, position = Lags((35,), dead_time=10, seed=seed), [0.0]

        def drive(u):
            position[0] += (u - position[0]) / 8
            return 100 * 50 ** (position[0] / 100 - 1)

        plant.drive = drive
        return plant

    loop = learnt(valve(0), setpoints=[45, 30, 60, 35])
    assert loop.agent.stored()["responses"]["action_curves"]["lag"][0, 0] == pytest.approx(7, abs=1.5)
    assert abs(frozen(loop, valve(1)).run(400)[0][-150:] - 45).max() < 0.2


def test_a_drag_is_found():
    class Boat(Lags):
        def step(self, u):
            self.x[0] += 1e-3 * (u - 50) - 0.2 * self.x[0] * abs(self.x[0])
            self.x[1] += self.x[0]

    action = {"u": {"safe": 50}}
    (response,) = learnt(Boat(rest=45.0, noise=0.01), action=action).agent.stored()["responses"]
    assert response["drag"] == pytest.approx(0.2 * 25, rel=0.25)


def test_a_heater_and_a_cooler_do_not_both_stay_on():
    class Chamber(Lags):
        def step(self, heat, cool):
            super().step(heat - cool)

    loop = learnt(Chamber(), action={"cool": {"range": [0, 100], "safe": 0}})
    ys, heat, cool = frozen(loop, Chamber(seed=1)).run(600)[:, -200:]
    assert abs(ys.mean() - 45) < 0.05
    assert (heat.mean(), cool.mean()) == pytest.approx((23 / 0.6, 0), abs=1.5)


def test_ticks_that_are_far_quicker_than_the_plant_are_averaged():
    loop = ClosedLoop(Lags((100, 500), 40), loop={"h": 0.2})
    loop.tour(TOUR, 1500)
    assert loop.agent.stored()["step_ticks"] == 3
    assert abs(loop.run(500)[0] - 35).max() < 0.1


def test_learning_starts_small_and_ends_its_jumps():
    loop = ClosedLoop(Lags(), parameters={"setpoint": 24})
    ys, us = loop.run(600)
    assert us[:5].max() <= 7
    assert ys.max() < 30
    loop.tour(TOUR)
    assert abs(loop.run(300)[0] - 35).max() < 0.1


@pytest.mark.parametrize("seed", range(6))
def test_an_actuator_that_is_far_too_strong_does_not_overshoot_the_range(seed):
    plant = Lags((8, 40), dead_time=12, gain=5, seed=seed)
    loop = ClosedLoop(plant, objective={"rho": 0.005}, loop={"seed": seed})
    ys, _ = loop.run(400)
    assert ys.max() < 62
    assert ys[-1] == pytest.approx(45, abs=0.5)


@pytest.mark.parametrize("lost", [1, 5])
def test_a_lost_sample_does_not_blind_the_probing(lost):
    loop = ClosedLoop(Lags((8, 40), dead_time=12, gain=5), objective={"rho": 0.005})
    loop.run(lost)
    loop.plant.sense = lambda y: math.nan
    loop.run(1)
    loop.plant.sense = float
    paces = []
    for _ in range(80):
        loop.run(1)
        paces.append(loop.agent.memory["regulation"]["probing"]["pace"][0])
    assert max(paces) > 1  # the brisk motion was noticed


def test_a_law_that_fails_after_a_restart_gives_way_to_gentle_probing():
    loop = ClosedLoop(Lags())
    while loop.agent.acting == "probing" or loop.agent.stored()["probing_amplitude"] < 1:
        loop.run(1)
    plant = Lags(gain=0, noise=3)
    restarted = ClosedLoop(plant, learnt=loop, limits={"response_time": math.inf})
    while restarted.agent.acting == "look_ahead" and restarted.tick < 300:
        restarted.run(1)
    assert restarted.agent.acting == "probing"
    assert restarted.agent.stored()["probing_amplitude"] < 0.5


@pytest.mark.parametrize("seed", range(3))
def test_a_short_lag_behind_a_long_dead_time_is_found(seed):
    loop = ClosedLoop(Lags((20,), dead_time=350, seed=seed), objective={"rho": 0.0011}, loop={"seed": seed})
    loop.run(1200)
    assert loop.agent.memory["responses"]["dead_time"][0, 0] == pytest.approx(350, abs=3)


@pytest.mark.parametrize("seed", range(4))
def test_a_level_that_drains_by_itself_is_learnt(seed):
    plant = Lags((12, math.inf), dead_time=1, gain=0.01, rest=45.0, seed=seed)
    plant.load = -50
    ys, _ = ClosedLoop(plant, loop={"seed": seed}).run(1500)
    assert ys[-1] == pytest.approx(45, abs=0.5)


def test_a_relay_does_not_wait_out_a_cycle_when_its_setpoint_is_far(heater):
    relay = HEATER | {"action": {"u": {"values": [0, 100], "safe": 0, "dwell": 20, "move_cost": 0.02}}}
    assert ClosedLoop(Lags(), relay, "frozen", heater).run(4)[1][-1] == 100


def test_with_a_baseline_it_stays_near_that_until_it_has_a_model():
    ours, pid = ClosedLoop(Lags(), baseline=PID), ClosedLoop(Lags(), mode="baseline", baseline=PID)
    while ours.agent.acting == "probing":
        assert abs(ours.run(1)[1] - pid.run(1)[1]) < 15
    assert ours.tick > 16


def test_changes_of_mode_make_no_bump(heater):
    loop = ClosedLoop(Lags(), mode="baseline", learnt=heater, baseline=PID)
    loop.plant.load = -20
    _, before = loop.run(700)
    loop.controller.obey({"command": "mode", "mode": "frozen"})
    ys, _ = loop.run(100)
    assert abs(ys - 45).max() < 0.1
    assert before[-1] == pytest.approx(23 / 0.6 + 20, abs=1)


def test_a_quiet_spell_and_loads_alone_do_not_spoil_the_model(heater):
    loop, random = ClosedLoop(Lags(), learnt=heater), np.random.default_rng(0)
    for load in random.uniform(-25, 25, 40):
        loop.plant.load = load
        loop.run(200)

    def error(learnt):
        """With a load too, since it is now tuned for those."""
        test = frozen(learnt)
        total, test.plant.load = test.tour(TOUR), -15
        return total + test.tour(TOUR[-1:])

    assert error(loop) < 1.05 * error(heater)


def test_a_pid_at_one_setpoint_is_not_taken_for_the_plant():
    loop, random = ClosedLoop(Lags(), mode="baseline", baseline=PID), np.random.default_rng(0)
    loop.run(300)
    rows = len(loop.agent.stored()["history"])
    for load in random.uniform(-25, 25, 10):
        loop.plant.load = load
        loop.run(200)
    assert len(loop.agent.stored()["history"]) == rows


@pytest.mark.parametrize("factor", [0.5, 3])
def test_a_change_of_the_plant_is_followed(heater, factor):
    loop = ClosedLoop(Lags(gain=0.6 * factor), learnt=heater)
    loop.tour([40, 35, 45, 30] * 3)
    (response,) = loop.agent.stored()["responses"]
    last = response["order"] - 1
    assert response["b"][0, last] / response["a"][last] / 2 == pytest.approx(0.6 * factor, rel=0.1)


def test_a_plant_that_runs_away_by_itself_is_left_to_q():
    class Pole:
        x = v = 0.0
        y = property(lambda self: self.x)

        def sample(self):
            return {"y": self.x, "v": self.v}

        def step(self, u):
            self.v += 0.05 * (4 * math.sin(self.x) + u - 0.1 * self.v)
            self.x += 0.05 * self.v

    tables = {
        "loop": {"h": 0.05},
        "state": {"y": {"range": [-3.5, 3.5]}, "v": {"range": [-6, 6]}},
        "action": {"u": {"range": [-8, 8], "safe": 0}},
        "objective": {"rho": 0.5, "cost": "y**2 + 0.1*v**2"},
    }
    loop = ClosedLoop(Pole(), tables)
    loop.plant.x = 0.3
    assert abs(loop.run(800)[0][-100:]).max() < 0.3


@pytest.mark.parametrize("seed", [1, 3, 12])
def test_a_motor_that_sticks_at_its_goal_does_not_unlearn_its_gain(seed):
    config = validate(preset("servo", loop={"clock": "plant", "seed": seed}))
    agent, driver = make_agent(config), make_driver(config)
    with OfflineLoop(Controller(config, agent, driver), driver) as loop:
        loop.run(3200)
    assert loop.controller.signals.state[0] == pytest.approx(1, abs=0.02)
    assert agent.progress()["uncertainty"] < 0.1
