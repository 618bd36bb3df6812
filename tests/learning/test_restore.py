from dataclasses import replace

import numpy as np
import pytest

from cqctl.learning.agent import Agent
from cqctl.learning.counters import COUNTERS
from cqctl.learning.policy.greedy import Policy
from cqctl.learning.problem import Method
from tests.learning.plants import (
    PENDULUM,
    follow,
    settle,
    swing,
    swing_cost,
    swings_up,
    taught,
    teach,
    with_nodes,
)

OBSERVED = replace(PENDULUM, cost=None, measured="the plant's")


@pytest.fixture(scope="module")
def learnt():
    return taught(PENDULUM, swing, swing_cost, 150)


def restored(source, problem, **method):
    agent = Agent(problem, Method(**method))
    agent.restore(source.arrays, source.problem)
    return agent


def test_two_restored_agents_go_on_alike(learnt):
    first, second = (restored(learnt, PENDULUM, seed=seed) for seed in (1, 2))
    assert np.array_equal(first.q, learnt.q)
    assert first.updates == 150
    for agent in (first, second):
        teach(agent, swing, swing_cost, 50)
    np.testing.assert_equal(first.arrays, second.arrays)
    assert swings_up(first)


def test_the_usual_share_of_surprises_outlasts_a_restart():
    def stepped(state):
        return swing_cost(state) + 3 * (state[1] % 1 > 0.5)

    before = taught(OBSERVED, swing, stepped, 600)
    after = restored(before, OBSERVED)
    settle(after)
    teach(after, swing, stepped, 1, seed=1)
    was, now = (agent.arrays["counters"].view(COUNTERS)[0]["rough"][2] for agent in (before, after))
    assert was > 0
    assert now > 0.97 * was


def test_a_restart_is_no_change_of_the_plant(learnt):
    agent = restored(learnt, PENDULUM)
    teach(agent, swing, swing_cost, 5)
    assert agent.arrays["counters"].view(COUNTERS)[0]["seen"] == 155


def test_halving_every_edge_keeps_the_function(learnt):
    finer = restored(learnt, with_nodes(PENDULUM, 96, 81))
    states = np.random.default_rng(0).uniform(-8, 8, (500, 2))
    assert Policy(PENDULUM, finer.q).many(states)[1] == pytest.approx(
        Policy(PENDULUM, learnt.q).many(states)[1]
    )


def test_another_range_is_planned_on_the_old_samples(learnt):
    angle, speed = PENDULUM.axes
    agent = restored(learnt, replace(PENDULUM, axes=(angle, replace(speed, low=-10, high=12))))
    agent.q[:] = 0
    settle(agent)
    assert swings_up(agent)


def test_a_new_cost_and_a_new_parameter_are_planned_on_the_old_model(learnt):
    agent = restored(
        learnt, replace(PENDULUM, cost="gain*cos(angle) + speed**2", parameters={"gain": 1.0}, rho=1)
    )
    settle(agent)
    assert abs(follow(agent, swing, [[2.0, 0]], 300)[0, 0]) > 3


def test_new_action_values_start_from_the_nearest_and_are_planned(learnt):
    agent = restored(learnt, replace(PENDULUM, actions={"torque": (1.5, 0, -1.5, 2.5)}))
    assert np.array_equal(agent.q, learnt.q[..., [2, 0, 1, 2]])
    settle(agent)
    assert swings_up(agent)


def test_the_model_outlasts_a_spell_without_planning(learnt):
    plain = restored(learnt, PENDULUM, planning=False)
    teach(plain, swing, swing_cost, 50)
    assert not np.array_equal(plain.q, learnt.q)
    plain.q[:] = 0
    agent = restored(plain, PENDULUM)
    settle(agent)
    assert swings_up(agent)


def test_a_cost_measured_in_another_way_is_learnt_afresh():
    agent = restored(taught(OBSERVED, swing, swing_cost, 300), replace(OBSERVED, measured="another"))
    teach(agent, swing, lambda state: np.cos(state[0]) + state[1] ** 2, 300)
    assert abs(follow(agent, swing, [[2.0, 0]], 300)[0, 0]) > 2.8


@pytest.mark.parametrize("name", ["q", "counters", "samples", "scales"])
def test_arrays_of_the_wrong_shape_are_refused_before_anything_changes(learnt, name):
    agent = Agent(PENDULUM, Method())
    with pytest.raises(ValueError, match="does not fit"):
        agent.restore(learnt.arrays | {name: learnt.arrays[name][..., 1:]}, PENDULUM)
    assert not agent.q.any()
