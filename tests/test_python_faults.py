"""The Python calls do not go on driving a plant that has stopped answering."""

import math

import pytest

import cqctl
from tests.support.closed_loop import HEATER, Lags
from tests.support.tables import merged

CART = {
    "loop": {"h": 0.05},
    "state": {"x": {"range": [-1, 1], "nodes": 21}, "v": {"range": [-2, 2], "nodes": 21}},
    "action": {"u": {"values": [-1, 1], "safe": 0}},
    "objective": {"rho": 1, "cost": "abs(x)"},
}


class Cart:
    def __init__(self):
        self.x, self.v, self.drive = 0.8, 0.0, float

    def sample(self):
        return {"x": self.x, "v": self.v}

    def step(self, u):
        self.v += 0.2 * (self.drive(u) - self.v)
        self.x = min(max(self.x + 0.05 * self.v, -1), 1)


RIGS = {"the look-ahead": (HEATER, Lags), "Q": (CART, Cart)}


def drive(learner, plant, ticks):
    """From `begin`. Returns the actions."""
    choice, actions = learner.begin(list(plant.sample().values())), []
    for _ in range(ticks):
        actions.append(learner.actions[choice][0])
        plant.step(actions[-1])
        choice = learner.step(list(plant.sample().values()), 0.0)
        learner.think()
    return actions


def dead(make):
    plant = make()
    plant.drive = lambda u: 0.0
    return plant


@pytest.fixture(scope="module", params=RIGS)
def learnt(request, tmp_path_factory):
    (tables, make), folder = RIGS[request.param], tmp_path_factory.mktemp("state")
    learner = cqctl.Learner(tables, folder)
    drive(learner, make(), 400)
    assert learner.fault is None
    learner.save()
    return tables, make, folder


def test_a_learner_goes_safe_until_it_begins_again(learnt):
    tables, make, folder = learnt
    learner = cqctl.Learner(tables, folder)
    actions = drive(learner, dead(make), 200)
    assert "u has had no effect" in learner.fault
    assert any(actions)
    assert not any(actions[60:])
    drive(learner, plant := make(), 200)
    assert learner.fault is None
    assert next(iter(plant.sample().values())) == pytest.approx(45 if make is Lags else 0, abs=0.3)


def test_a_learner_with_the_fault_off_goes_on(learnt):
    tables, make, folder = learnt
    learner = cqctl.Learner(merged(tables, {"limits": {"response_time": math.inf}}), folder)
    assert any(drive(learner, dead(make), 200)[100:])
    assert learner.fault is learner.policy().fault is None


@pytest.mark.parametrize("seconds", [None, math.inf])
def test_a_policy_goes_safe_unless_it_is_told_to_wait(learnt, seconds):
    _, make, folder = learnt
    policy, plant = cqctl.load(folder, response_time=seconds), dead(make)
    for _ in range(100):
        plant.step(action := policy.step(plant.sample())["u"])
    assert bool(action) == bool(seconds) == ("no effect" not in str(policy.fault))


def test_a_learner_finds_a_rig_that_is_dead_from_the_start():
    drive(learner := cqctl.Learner(CART), dead(Cart), 100)
    assert "no effect" in learner.fault


def test_a_learner_that_has_only_q_tries_a_dead_rig_with_one_of_its_values():
    changes = {"action": {"u": {"values": None, "range": [-1, 1.5]}}, "learning": {"planning": False}}
    drive(learner := cqctl.Learner(merged(CART, changes)), dead(Cart), 3000)
    assert "no effect" in learner.fault


def test_a_baseline_that_leads_back_into_the_grid_may_want_an_unlisted_value():
    changes = {
        "parameters": {"goal": {"profile": [[0, 0], [100, 0]]}},
        "action": {"u": {"values": [-1, 0, 1]}},
        "baseline": {"kind": "expr", "expr": "-0.25 * x"},
        "limits": {"response_time": math.inf},
    }
    learner = cqctl.Learner(merged(CART, changes))
    learner.begin([2.0, 0.0])
    assert [learner.actions[learner.step([2.0, 0.0], 0.0)][0] for _ in range(30)][-1] == -0.5
