"""The benchmarks' compiled tasks are Gymnasium's."""

import gymnasium
import numpy as np
import pytest

from cqctl.config.catalogue import preset
from cqctl.config.drivers import make_driver
from cqctl.config.reader import read_config
from cqctl.control.signals import Signals
from cqctl_sim.testbed.gym_tasks import TASKS

# Of observations. Each is good enough to end some episodes early or late.
POLICIES = {
    "Pendulum-v1": lambda seen: np.where(seen[:, 2:] > 0, -1.0, 0.5),
    "MountainCar-v0": lambda seen: np.where(seen[:, 1] >= 0, 2, 0),
    "CartPole-v1": lambda seen: np.where(seen[:, 2] + 0.02 * seen[:, 3] > 0, 1, 0),
    "Acrobot-v1": lambda seen: np.where(seen[:, 5] > 0, 2, 0),
}


@pytest.mark.parametrize("name", TASKS)
def test_a_step_is_gymnasiums_from_anywhere_in_the_presets_grid(name):
    task, env = TASKS[name], gymnasium.make(name).unwrapped
    low, high = np.transpose([state.range for state in read_config(preset(task.preset)).state.values()])
    env.action_space.seed(0)
    for state in np.random.default_rng(0).uniform(low, high, (500, len(low))):
        env.reset()
        env.state, action = state.copy(), env.action_space.sample()
        observation, reward, terminated, _, _ = env.step(action)
        successors, rewards, ends = task.step([state], action)
        assert task.observe(successors)[0] == pytest.approx(observation, abs=1e-5)
        assert (rewards[0], ends[0]) == (pytest.approx(reward), terminated)


@pytest.mark.parametrize("name", TASKS)
def test_the_score_is_the_mean_return_in_gymnasium(name):
    task, env, total = TASKS[name], gymnasium.make(name), 0.0
    for seed in range(1000, 1020):
        (observation, _), over = env.reset(seed=seed), False
        while not over:
            observation, reward, terminated, truncated, _ = env.step(POLICIES[name](observation[None])[0])
            total, over = total + reward, terminated or truncated
    assert task.score(lambda states: POLICIES[name](task.observe(states))) == pytest.approx(total / 20)


@pytest.mark.parametrize("name", TASKS)
def test_the_presets_state_is_the_tasks(name):
    config = read_config(preset(TASKS[name].preset))
    driver, signals = make_driver(config), Signals(config, {})
    driver.reset(seed=1000)
    signals.take(driver.read(0.0), 0.0)
    assert signals.state == pytest.approx(TASKS[name].starts[0], abs=1e-6)
