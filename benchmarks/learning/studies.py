"""What is learnt and how it is scored. Scores are of the frozen policy, and higher is better.

No config here sets nodes or a key of [learning] or [exploration], except to run the plain update.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from benchmarks.learning.reference import true_policy
from cqctl.learning.discount import cost_weights
from cqctl_sim import scores
from cqctl_sim.plants import PLANTS
from cqctl_sim.testbed.gym_tasks import TASKS
from cqctl_sim.testbed.ode_plants import ODES
from tests.support.tables import merged
from tests.support.workbench import preset


@dataclass(frozen=True)
class Study:
    title: str
    tables: dict
    score: Callable  # of a policy from states to actions
    goal: Callable[[], float] | float
    budget: int  # steps
    change: Callable | None = None  # given the rig, changes the plant before the steps are counted
    steadier: Callable | None = None  # a score from more starts, to tell a relapse from the luck of a few


def gym(env, budget, **changes):
    task = TASKS[env]
    return Study(env, preset(task.preset, **changes), task.score, task.threshold, budget)


def simulated(title, name, goal, budget, starts=None, **changes):
    tables = preset(name, **changes)
    plant, trial = PLANTS[name].changed(**tables["driver"].get("physics", {})), scores.TRIALS[name]

    def score(policy):
        act = scores.by_name(policy, tables["state"], tables["action"])
        return scores.score(plant, act, tables["loop"]["h"], starts) * (1 if trial.higher_is_better else -1)

    return Study(title, tables, score, goal, budget)


def near_truth(study, step, share):
    """The study, with a goal of at most `share` worse than the true model's solution."""
    return replace(
        study, goal=functools.cache(lambda: study.score(true_policy(study.tables, step)) * (1 + share))
    )


def plain(study, budget):
    tables = merged(study.tables, {"learning": {"planning": False}})
    return replace(study, title=f"{study.title}, plain Kaczmarz", tables=tables, budget=budget)


def pendulum(mass=1.0):
    """In Pendulum-v1 the mass only divides the torque."""
    task = TASKS["Pendulum-v1"]

    def move(states, actions, rewards, terminated):
        task.move(states, actions / mass, rewards, terminated)
        rewards -= 0.001 * actions**2 * (1 - mass**-2)

    changed = replace(task, move=move)

    def step(states, action):
        successors, rewards, _ = changed.step(states, action)
        return successors, -rewards

    study = replace(
        gym(task.env, 1500), title="Pendulum-v1, within 3% of the true model's", score=changed.score
    )
    return near_truth(study, step, 0.03)


def acrobot():
    wide = replace(TASKS["Acrobot-v1"])
    wide.__dict__["starts"] = np.random.default_rng(1000).uniform(-0.1, 0.1, (500, 4))
    return replace(gym(wide.env, 20_000), steadier=wide.score)


def _add_mass(rig):
    rig.run(400)
    rig.driver.env.unwrapped.m = 1.3


def oscillator(h, budget, planning=True):
    """The plain update has a coarser grid, and is held only to the solution on that grid."""
    starts = np.random.default_rng(1000).uniform(
        size=(200, 2)
    )  # with few, one on a watershed decides the score
    study = simulated(f"Oscillator, h = {h}", "oscillator", 0.0, budget, starts, loop={"h": h})
    plant, (w0, w1) = PLANTS["oscillator"], cost_weights(study.tables["objective"]["rho"], h)

    def step(states, action):
        before, after = plant.step(states, action, 0.0), plant.step(states, action, h)
        return after[:, :2], w0 * before[:, -1] + w1 * after[:, -1]

    return near_truth(study if planning else plain(study, budget), step, 0.1)


def friction():
    """A start that sticks just short of the top is not held, but costs less than another swing would."""
    physics, h = {"dry_friction": 0.5}, preset("pendulum")["loop"]["h"]
    starts = np.random.default_rng(1000).uniform(-0.2, 0.2, (200, 2)) + np.array([np.pi, 0])

    def cost(policy):
        act = scores.by_name(policy, ["angle", "speed"], ["torque"])
        fields = scores.rollout(PLANTS["pendulum"].changed(**physics), act, starts, h, 12)
        return -np.mean(fields["angle"] ** 2 + 0.1 * fields["speed"] ** 2)

    study = simulated("Pendulum with dry friction", "pendulum", 100, 10_000, driver={"physics": physics})
    return replace(study, steadier=cost)


OBSERVED = {"cost": None, "cost_form": "interval"}
CONTACTS = {
    "friction": friction(),
    "wall": simulated("Car on the hill with a wall", "car", 0.4, 10_000, driver={"physics": {"wall": 0.8}}),
}
STUDIES = {
    "pendulum": gym("Pendulum-v1", 1500),
    "pendulum-true": pendulum(),
    "pendulum-observed": replace(
        gym("Pendulum-v1", 3000, objective=OBSERVED), title="Pendulum-v1, cost observed"
    ),
    "mountaincar": gym("MountainCar-v0", 6000),
    "cartpole": gym("CartPole-v1", 1500),
    "cartpole-reported": replace(
        gym("CartPole-v1", 1500, episode=None), title="CartPole-v1, failure only reported"
    ),
    "acrobot": acrobot(),
    "swingup": simulated("Cart-pole swing-up", "cartpole", 100, 3400),
    "mass": replace(pendulum(1.3), title="Pendulum-v1, after its mass grows by 30%", change=_add_mass),
    "oscillator-0.1": oscillator(0.1, 15_000),
    "oscillator-0.1-plain": oscillator(0.1, 300_000, planning=False),
    "oscillator-0.01": oscillator(0.01, 50_000),
    "oscillator-0.01-plain": oscillator(0.01, 1_000_000, planning=False),
    **CONTACTS,
    **{f"{name}-plain": plain(study, 500_000) for name, study in CONTACTS.items()},
    **{
        name: Study(plant.title, plant.tables, plant.score, 100, plant.budget) for name, plant in ODES.items()
    },
}
