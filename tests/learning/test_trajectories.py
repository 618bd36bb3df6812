"""Trajectories on Q's model, against SciPy's optimum on the true plant."""

import math

import numpy as np
import pytest
from scipy.optimize import minimize

import cqctl
from cqctl_sim.plants import PLANTS
from tests.support.tables import merged, toml
from tests.support.workbench import Workbench, pendulum_log, preset

H, RHO, TICKS = 0.02, 0.4, 300
START = (2.6, 0.0)


def coarse(**changes):
    tables = preset("pendulum", state={"angle": {"nodes": 8}, "speed": {"nodes": 7}}, **changes)
    return tables | {"action": {"torque": {"range": [-2, 2], "safe": 0}}}


def trained(folder, tables):
    bench = Workbench(folder, tables)
    bench("train", pendulum_log(bench.folder / "log.csv"))
    return bench


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("pendulum"), coarse())


def swing(decide, start=START, ticks=TICKS):
    """The angle, the speed and the torque at each tick."""
    state, rows = np.array([start]), []
    for _ in range(ticks):
        torque = decide(dict(zip(("angle", "speed"), state[0].tolist(), strict=True)))["torque"]
        state = PLANTS["pendulum"].step(state, np.array([[torque]]), H)[:, :2]
        rows.append([*state[0], torque])
    return np.array(rows).T


def cost(angles, speeds, torques):
    rates = ((angles + math.pi) % math.tau - math.pi) ** 2 + 0.1 * speeds**2 + 0.001 * torques**2
    return H * rates @ np.exp(-RHO * H * np.arange(rates.shape[-1]))


def least_cost(torques, held=5):
    """Of the first ticks, over torques near these. All differences are taken in one batch."""

    def with_slope(guess):
        plans = (guess + 1e-6 * np.eye(len(guess) + 1, len(guess), k=-1)).repeat(held, axis=1)
        states, rows = np.tile(START, (len(plans), 1)), []
        for column in plans.T:
            rows.append(states := PLANTS["pendulum"].step(states, column[:, None], H)[:, :2])
        costs = cost(*np.transpose(rows), plans)
        return costs[0], (costs[1:] - costs[0]) / 1e-6

    guess = torques.reshape(-1, held).mean(axis=1)
    return minimize(with_slope, guess, jac=True, bounds=[(-2, 2)] * len(guess), options={"maxiter": 60}).fun


def test_it_comes_close_to_the_optimum_where_the_grid_does_not(bench):
    policy = cqctl.load(bench.state)
    path, by_q = swing(policy.step), swing(policy.act)
    least = least_cost(path[2])
    assert cost(*path) < 1.005 * least < 1.015 * least < cost(*by_q)
    assert abs(path[2]).max() <= 2


def test_at_the_goal_the_linear_law_acts_alone(bench):
    policy = cqctl.load(bench.state)
    assert np.array_equal(swing(policy.step, (0.05, 0.0)), swing(policy.act, (0.05, 0.0)))


def test_after_a_push_it_leaves_the_old_path_to_q_at_once(bench):
    policy = cqctl.load(bench.state)
    swing(policy.step, ticks=20)
    pushed = {"angle": 3.0, "speed": -7.0}
    assert policy.step(pushed) == policy.act(pushed)


def test_a_reset_and_a_restart_give_the_same_actions(bench):
    policy = cqctl.load(bench.state)
    first = swing(policy.step, ticks=60)
    policy.reset()
    for again in (policy, cqctl.Learner(coarse(), bench.state).policy()):
        assert np.array_equal(swing(again.step, ticks=60), first)


@pytest.mark.parametrize(
    "changes",
    [{"learning": {"planning": False}}, {"action": {"torque": {"delay": 2 * H}}}],
    ids=["no planning", "a delay"],
)
def test_a_config_that_it_does_not_suit_drops_the_stored_model(bench, changes):
    assert "path_stride" in cqctl.Learner(coarse(), bench.state).stored()
    assert "path_stride" not in cqctl.Learner(merged(coarse(), changes), bench.state).stored()


def test_a_stored_model_in_another_layout_is_passed_over(bench):
    learner = cqctl.Learner(coarse(), bench.state)
    learner.restore(learner.stored() | {"gp.means": np.ones(3)}, learner.problem)
    policy = learner.policy()
    assert np.array_equal(swing(policy.step, ticks=60), swing(policy.act, ticks=60))


def test_it_keeps_within_a_limit_that_the_cheapest_path_would_cross(bench, tmp_path):
    fastest = abs(swing(cqctl.load(bench.state).step)[1]).max()
    limit = round(fastest - 0.3, 1)
    tables = coarse(episode={"failure": f"abs(speed) > {limit}"})
    tables["state"]["speed"]["nodes"] = tables["state"]["angle"]["nodes"] = 40
    assert abs(swing(cqctl.load(trained(tmp_path, tables).state).step)[1]).max() < limit


def test_after_a_new_setpoint_it_waits_for_the_new_plan(tmp_path):
    tables = coarse(parameters={"aim": 0}, objective={"cost": "(angle - aim)**2 + 0.1*speed**2"})
    tables["state"]["speed"]["nodes"] = tables["state"]["angle"]["nodes"] = 24
    learner = cqctl.Learner(tables, trained(tmp_path, tables).state)
    assert "path_stride" in learner.stored()
    learner.set_parameters({"aim": 0.2})
    assert "path_stride" not in learner.stored()
    while learner.plan():
        pass
    assert "path_stride" in learner.stored()
    assert swing(learner.policy().step)[0, -1] % math.tau == pytest.approx(0.2, abs=0.02)


def test_a_model_in_which_the_action_does_nothing_has_no_trajectory():
    learner, rng = cqctl.Learner(coarse()), np.random.default_rng(0)
    for state in rng.uniform([-3, -5], [3, 5], (200, 2)):
        after = PLANTS["pendulum"].step(state[None], np.zeros((1, 1)), H)[0, :2]
        learner.update(state, [rng.uniform(-2, 2)], 0.0, after)
    learner.converge()
    assert learner.stored()["is_inert"]
    assert "path_stride" not in learner.stored()


def test_eval_tries_it_and_export_says_that_it_is_left_out(bench, tmp_path):
    assert "trajectories" in bench("export", "-o", tmp_path / "policy.h")["stderr"]
    with_paths = bench("eval", "--plain", "--trials", 2)
    plain = Workbench(tmp_path / "plain", coarse())
    plain.state.symlink_to(bench.state)
    plain.config.write_text(toml(coarse(learning={"planning": False})))
    by_q = plain("eval", "--plain", "--trials", 2)
    assert with_paths["policy"]["cost"]["mean"] < 0.95 * by_q["policy"]["cost"]["mean"]
