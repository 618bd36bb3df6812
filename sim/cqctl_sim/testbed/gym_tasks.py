"""The Gymnasium tasks on which cqctl and its peers are scored, all by the same function on the same starts.

Gymnasium steps one state at a time, too slowly for thousands of scores or for a grid's vertices, so each
task's step is compiled here. tests/sim/test_tasks.py holds them to Gymnasium's own.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import gymnasium
import numpy as np
from numpy.typing import ArrayLike, NDArray

from cqctl.jit import inlined, kernel
from cqctl_sim.mechanics import State, plus, wrap
from cqctl_sim.plant import Array
from cqctl_sim.scores import StatePolicy, closed_loop

Flags = NDArray[np.bool_]

SCORING_SEEDS = range(1000, 1020)


@dataclass(frozen=True)
class Task:
    """A state is the environment's own, in the order of the preset's [state] tables."""

    env: str
    preset: str
    threshold: float  # the mean return that counts as solved
    move: Callable[[Array, Array, Array, Flags], None]  # (states, actions, rewards, terminated), in place
    angles: int = 0  # how many of the first states are observed as a cosine and a sine

    @cached_property
    def starts(self) -> Array:
        env, starts = gymnasium.make(self.env), []
        for seed in SCORING_SEEDS:
            env.reset(seed=seed)
            starts.append(env.get_wrapper_attr("state"))
        return np.array(starts, dtype=float)

    def step(self, states: ArrayLike, actions: ArrayLike) -> tuple[Array, Array, Flags]:
        """Successors, rewards and `terminated`, for states (N, d) and actions (N, 1), (N,) or one for all."""
        successors = np.array(states, dtype=float, order="C")
        count = len(successors)
        inputs, rewards, terminated = np.empty(count), np.empty(count), np.zeros(count, dtype=bool)
        inputs[:] = np.ravel(actions)
        self.move(successors, inputs, rewards, terminated)
        return successors, rewards, terminated

    def observe(self, states: Array) -> NDArray[np.float32]:
        """What the environment shows of these states."""
        circles = [wave(states[:, axis]) for axis in range(self.angles) for wave in (np.cos, np.sin)]
        return np.column_stack([*circles, states[:, self.angles :]]).astype(np.float32)

    def score(self, policy: StatePolicy) -> float:
        """The mean return from the scoring seeds."""

        def step(rows: Array) -> Array:  # each is a state, its reward and `terminated`
            return np.column_stack(self.step(rows[:, :-2], policy(rows[:, :-2].copy())))

        starts = np.pad(self.starts, [(0, 0), (0, 2)])
        steps = gymnasium.spec(self.env).max_episode_steps or 0
        history = closed_loop(step, starts, steps, has_ended=lambda rows: rows[:, -1] > 0)
        return float(history[~np.isnan(history[..., -1]), -2].sum() / len(starts))


@inlined
def _clip(value: float, bound: float) -> float:
    return min(max(value, -bound), bound)


@kernel
def _pendulum(states: Array, actions: Array, rewards: Array, _terminated: Flags) -> None:
    for i in range(len(states)):
        angle, speed, torque = wrap(states[i, 0]), states[i, 1], _clip(actions[i], 2.0)
        rewards[i] = -(angle**2 + 0.1 * speed**2 + 0.001 * torque**2)
        speed = _clip(speed + 0.05 * (15 * math.sin(angle) + 3 * torque), 8.0)
        states[i, 0], states[i, 1] = wrap(angle + 0.05 * speed), speed


@kernel
def _mountain_car(states: Array, actions: Array, rewards: Array, terminated: Flags) -> None:
    for i in range(len(states)):
        speed = _clip(states[i, 1] + 0.001 * (actions[i] - 1) - 0.0025 * math.cos(3 * states[i, 0]), 0.07)
        position = min(max(states[i, 0] + speed, -1.2), 0.6)
        states[i, 0], states[i, 1] = position, max(speed, 0.0) if position == -1.2 else speed
        rewards[i], terminated[i] = -1.0, position >= 0.5 and speed >= 0


@inlined
def _accelerations(m11: float, m12: float, m22: float, f1: float, f2: float) -> tuple[float, float]:
    determinant = m11 * m22 - m12 * m12
    return (m22 * f1 - m12 * f2) / determinant, (m11 * f2 - m12 * f1) / determinant


@kernel
def _cart_pole(states: Array, actions: Array, rewards: Array, terminated: Flags) -> None:
    moment = 0.05  # a pole of 0.1 kg and 1 m, on a cart of 1 kg
    for i in range(len(states)):
        position, velocity, angle, speed = states[i, 0], states[i, 1], states[i, 2], states[i, 3]
        lean, force = moment * math.sin(angle), 10.0 if actions[i] == 1 else -10.0
        cart, pole = _accelerations(
            1.1, moment * math.cos(angle), 0.1 / 3, force + lean * speed**2, 9.8 * lean
        )
        states[i, 0], states[i, 1] = position + 0.02 * velocity, velocity + 0.02 * cart
        states[i, 2], states[i, 3] = angle + 0.02 * speed, speed + 0.02 * pole
        rewards[i], terminated[i] = 1.0, abs(states[i, 0]) > 2.4 or abs(states[i, 2]) > math.radians(12)


@kernel
def _acrobot(states: Array, actions: Array, rewards: Array, terminated: Flags) -> None:
    for i in range(len(states)):
        x, torque = (states[i, 0], states[i, 1], states[i, 2], states[i, 3]), actions[i] - 1
        k1 = _acrobot_slope(x, torque)  # one Runge-Kutta step of 0.2 s
        k2 = _acrobot_slope(plus(x, k1, 0.1), torque)
        k3 = _acrobot_slope(plus(x, k2, 0.1), torque)
        k4 = _acrobot_slope(plus(x, k3, 0.2), torque)
        x = plus(x, plus(plus(k1, k4, 1.0), plus(k2, k3, 1.0), 2.0), 0.2 / 6)
        states[i, 0], states[i, 1] = wrap(x[0]), wrap(x[1])
        states[i, 2], states[i, 3] = _clip(x[2], 4 * math.pi), _clip(x[3], 9 * math.pi)
        terminated[i] = -math.cos(x[0]) - math.cos(x[0] + x[1]) > 1
        rewards[i] = 0.0 if terminated[i] else -1.0


@inlined
def _acrobot_slope(x: State, torque: float) -> State:
    """Two links of 1 kg, 1 m and 1 kg m²."""
    shoulder, elbow, shoulder_speed, elbow_speed = x
    bend, coupling, forearm = math.cos(elbow), 0.5 * math.sin(elbow), 4.9 * math.sin(shoulder + elbow)
    f1 = coupling * elbow_speed * (elbow_speed + 2 * shoulder_speed) - 14.7 * math.sin(shoulder) - forearm
    f2 = torque - coupling * shoulder_speed**2 - forearm
    a1, a2 = _accelerations(3.5 + bend, 1.25 + 0.5 * bend, 1.25, f1, f2)
    return shoulder_speed, elbow_speed, a1, a2


TASKS = {
    task.env: task
    for task in (
        Task("Pendulum-v1", "gym-pendulum", -200, _pendulum, angles=1),
        Task("MountainCar-v0", "gym-mountaincar", -110, _mountain_car),
        Task("CartPole-v1", "gym-cartpole", 475, _cart_pole),
        Task("Acrobot-v1", "gym-acrobot", -100, _acrobot, angles=2),
    )
}
