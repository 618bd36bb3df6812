"""Problems on the simplest plants, and a loop that teaches an Agent with them."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from cqctl.learning.agent import Agent
from cqctl.learning.discount import cost_weights
from cqctl.learning.problem import Axis, End, Method, Problem
from cqctl_sim.scores import closed_loop
from cqctl_sim.testbed import simple

LINE = Problem((Axis("x", -1, 1),), {"u": (0, -1, 1)}, h=0.02, rho=1, cost="abs(x)")
PENDULUM = Problem(
    (Axis("angle", -math.pi, math.pi, periodic=True, nodes=48), Axis("speed", -8, 8, nodes=41)),
    {"torque": (0, -2, 2)},
    h=0.05,
    rho=0.4,
    cost="angle**2 + 0.1*speed**2",
)


wrap = simple.wrap
slide, swing = partial(simple.integrator, h=LINE.h), partial(simple.pendulum, h=PENDULUM.h)


def distance(state):
    return abs(state[0])


def swing_cost(state):
    return state[0] ** 2 + 0.1 * state[1] ** 2


def with_nodes(problem, *nodes):
    axes = tuple(replace(axis, nodes=count) for axis, count in zip(problem.axes, nodes, strict=True))
    return replace(problem, axes=axes)


def line_of(agent, axis=0):
    span = agent.problem.axes[axis]
    return np.linspace(span.low, span.high, agent.q.shape[axis], endpoint=not span.periodic)


def bits(arrays):
    return {name: array.tobytes() for name, array in arrays.items()}


def settle(agent):
    """Plan until nothing is left, and return the work that took."""
    return sum(iter(agent.plan, 0))


def teach(
    agent, move, cost, steps, *, episode=50, end=lambda state: End.NONE, sense=lambda state: state, seed=0
):
    """Act and learn, from a random state at each episode's start. Returns the work planned at each step."""
    problem, rng, work = agent.problem, np.random.default_rng(seed), []
    (w0, w1), age = cost_weights(problem.rho, problem.h), episode
    for _ in range(steps):
        if age >= episode:
            state, age = np.array([0.9 * rng.uniform(axis.low, axis.high) for axis in problem.axes]), 0
            seen = sense(state)
        action = np.array(agent.choose(seen, True))
        successor = move(state, action)
        arrived, ending = sense(successor), end(successor)
        agent.update(seen, action, w0 * cost(state) + w1 * cost(successor), arrived, ending, 1)
        state, seen, age = successor, arrived, episode if ending else age + 1
        work.append(settle(agent))
    return work


def taught(problem, move, cost, steps, method=Method(), **options):  # noqa: B008
    agent = Agent(problem, method)
    teach(agent, move, cost, steps, **options)
    return agent


def shown(problem, move, count=200, cost=lambda state: 0.0, end=lambda state: End.NONE, reach=0.9):
    """An agent that has seen random actions from random states, and has not planned yet."""
    agent, rng = Agent(problem, Method()), np.random.default_rng(0)
    for state in reach * rng.uniform(*np.transpose(problem.ranges), (count, len(problem.axes))):
        action = agent.actions[rng.integers(len(agent.actions))]
        successor = move(state, action)
        agent.update(state, action, problem.h * cost(successor), successor, end(successor), teaches_q=False)
    return agent


def follow(agent, move, states, steps):
    """Where the frozen policy takes these states."""
    policy, states = agent.live_policy, np.array(states, dtype=float)
    return closed_loop(lambda now: move(now, policy.act(now)), states, steps)[-1]


def swings_up(agent, move=swing, seconds=10):
    final = follow(agent, move, [[3.0, 0], [-2.0, 1], [1.0, -1]], round(seconds / agent.problem.h))
    return np.abs(final[:, 0]).max() < 0.2
