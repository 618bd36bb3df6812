from dataclasses import replace

import numpy as np
import pytest

from cqctl.learning.agent import Agent
from cqctl.learning.model.regression import SLOPE
from cqctl.learning.policy.greedy import Policy
from cqctl.learning.problem import Method
from tests.learning.plants import (
    PENDULUM,
    bits,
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
    agent.restore(source.stored(), source.problem)
    return agent


def test_two_restored_agents_go_on_alike(learnt):
    first, second = (restored(learnt, PENDULUM, seed=seed) for seed in (1, 2))
    assert np.array_equal(first.q, learnt.q)
    assert first.updates == 150
    for agent in (first, second):
        teach(agent, swing, swing_cost, 50)
    assert bits(first.memory) == bits(second.memory)
    assert swings_up(first)


def test_the_usual_share_of_surprises_outlasts_a_restart():
    def stepped(state):
        return swing_cost(state) + 3 * (state[1] % 1 > 0.5)

    before = taught(OBSERVED, swing, stepped, 600)
    after = restored(before, OBSERVED)
    settle(after)
    teach(after, swing, stepped, 1, seed=1)
    was, now = (agent.stored()["surprise_rates"][2] for agent in (before, after))
    assert was > 0
    assert now > 0.97 * was


def test_a_restart_is_no_change_of_the_plant(learnt):
    agent = restored(learnt, PENDULUM)
    teach(agent, swing, swing_cost, 5)
    assert agent.stored()["samples_since_change"] == 155


def test_halving_every_edge_keeps_the_function(learnt):
    finer = restored(learnt, with_nodes(PENDULUM, 96, 81))
    states = np.random.default_rng(0).uniform(-8, 8, (500, 2))
    assert Policy(PENDULUM, {"q": finer.q}).look_up(states)[1] == pytest.approx(
        Policy(PENDULUM, {"q": learnt.q}).look_up(states)[1]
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


def test_a_q_of_the_wrong_shape_is_refused_before_anything_changes(learnt):
    agent = Agent(PENDULUM, Method())
    before = bits(agent.memory)
    with pytest.raises(ValueError, match="does not fit"):
        agent.restore(learnt.stored() | {"q": learnt.q[..., 1:]}, PENDULUM)
    assert bits(agent.memory) == before


def test_q_alone_is_enough_to_go_on_from_and_so_is_all_but_any_one_name(learnt):
    stored = learnt.stored()
    for names in [{"q"}, *(stored.keys() - {name} for name in stored if name != "q" and "." not in name)]:
        agent = Agent(PENDULUM, Method(planning=False))
        agent.restore({name: stored[name] for name in names}, PENDULUM)
        assert np.array_equal(agent.q, learnt.q)
        assert len(agent.stored()["samples"]) == len(stored["samples"]) * ("samples" in names)


def test_hyperparameters_follow_their_names_when_parameters_are_added_or_reordered():
    before = Agent(replace(PENDULUM, parameters={"a": 1.0, "b": 2.0}), Method())
    before.memory["scales"][:] = np.random.default_rng(0).normal(size=before.memory["scales"].shape)
    after = restored(before, replace(PENDULUM, parameters={"new": 0.0, "b": 2.0, "a": 1.0}))
    # Three features of the state, one action and the regime; then the parameters, and the former regimes'.
    old, new = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10], [0, 1, 2, 3, 4, 7, 6, 8, 9, 10, 11]
    for first in (0, SLOPE):
        was, now = (agent.memory["scales"][:, first:] for agent in (before, after))
        assert np.array_equal(now[:, new], was[:, old])
        assert not now[:, 5].any()
