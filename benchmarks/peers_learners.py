"""Each peer library behind the same two calls: `learn` until told to stop, and `act` greedily."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

import gymnasium
import numpy as np
import stable_baselines3
import torch
from mushroom_rl.algorithms import value
from mushroom_rl.core import MDPInfo
from mushroom_rl.features import Features
from mushroom_rl.features.tiles import Tiles
from mushroom_rl.policy import EpsGreedy
from mushroom_rl.utils.parameters import Parameter
from mushroom_rl.utils.spaces import Box, Discrete
from numpy.typing import ArrayLike, NDArray
from stable_baselines3.common.callbacks import ConvertCallback

Policy = Callable[[NDArray[np.float32]], ArrayLike]  # of a batch of observations


class StableBaselines:
    def __init__(self, algorithm: str, env: str, seed: int, settings: dict[str, Any]) -> None:
        torch.set_num_threads(1)
        self._model = getattr(stable_baselines3, algorithm)("MlpPolicy", env, seed=seed, **deepcopy(settings))

    def act(self, observations: NDArray[np.float32]) -> ArrayLike:
        return self._model.predict(observations, deterministic=True)[0]

    def learn(self, budget: int, goes_on: Callable[[], bool]) -> None:
        self._model.learn(budget, callback=ConvertCallback(lambda _locals, _globals: goes_on()))


class Mushroom:
    """Tile-coded, greedy and undiscounted. Training episodes have no time limit."""

    def __init__(self, algorithm: str, env: str, seed: int, settings: dict[str, Any]) -> None:
        np.random.seed(seed)  # the library breaks ties with NumPy's global generator
        self._env, self._seed = gymnasium.make(env).unwrapped, seed
        space, actions = self._env.observation_space, int(self._env.action_space.n)
        tiles = [settings["tiles"]] * len(space.low)
        self._features = Features(tilings=Tiles.generate(settings["tilings"], tiles, space.low, space.high))
        shapes = {"input_shape": (self._features.size,), "output_shape": (actions,), "n_actions": actions}
        self._agent = getattr(value, algorithm)(
            MDPInfo(Box(space.low, space.high), Discrete(actions), gamma=1.0, horizon=np.inf),
            EpsGreedy(Parameter(0.0)),
            Parameter(settings["alpha"]),
            settings["lambda"],
            self._features,
            shapes,
        )

    def act(self, observations: NDArray[np.float32]) -> ArrayLike:
        return [np.argmax(self._agent.Q.predict(self._features(one))) for one in observations]

    def learn(self, budget: int, goes_on: Callable[[], bool]) -> None:
        # The library's own loop cannot be stopped in mid-episode.
        agent = self._agent
        state, _ = self._env.reset(seed=self._seed)
        for _ in range(budget):
            action = agent.draw_action(state)
            successor, reward, ended, _, _ = self._env.step(action[0])
            agent.fit([(state, action, reward, successor, ended, ended)])
            if not goes_on():
                return
            state = successor
            if ended:
                state, _ = self._env.reset()
                agent.episode_start()
                agent.next_action = None


LEARNERS = {"stable-baselines3": StableBaselines, "mushroom-rl": Mushroom}
