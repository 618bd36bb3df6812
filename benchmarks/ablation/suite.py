"""The plants, and one figure for a run: the share of its tests at which the frozen policy has met its goal.

python -m benchmarks.ablation.suite FIRST_SEED FACTOR [PLANT ...]

It prints JSON. The factor is on each plant's number of seeds.
"""

import json
import sys
from dataclasses import replace

import numpy as np

from benchmarks.hard.rows import ROWS
from benchmarks.hard.runs import Run
from benchmarks.learning.rig import Rig
from benchmarks.learning.studies import STUDIES
from cqctl.errors import CqctlError

TESTS, FIRST = 16, 30  # spaced evenly in the logarithm of the steps, from a thirtieth of them
HARD_TESTS = 4  # these take longer than the learning

# Steps and seeds. The plants that take seconds to plan for get fewer seeds.
LEARNING = {
    "pendulum-observed": (300, 5),
    "mountaincar": (1000, 5),
    "cartpole-reported": (100, 5),
    "mass": (150, 5),
    "oscillator-0.1": (4000, 5),
    "friction": (5000, 5),
    "wall": (5000, 5),
    "levitator": (2500, 5),
    "reactor": (500, 5),
    "converter": (1000, 5),
    "bioreactor": (500, 5),
    "ship": (300, 3),
    "drone": (120, 3),
    "acrobot": (100, 2),
    "swingup": (250, 2),
    "furuta": (1500, 2),
}
HARD = {"chain4": (150, 2), "double-inverted": (240, 2), "mountaincar": (500, 3), "pendulum": (3000, 3)}
PLANTS = [*LEARNING, *(f"hard-{name}" for name in HARD)]
# Under dry friction the true model's plan holds no more starts than this.
GOALS = {"friction": replace(STUDIES["friction"], goal=80)}


def learning(name, budget, seed):
    study = (STUDIES | GOALS)[name]
    rig, goal = Rig(study.tables, seed), study.goal() if callable(study.goal) else study.goal
    if study.change:
        study.change(rig)
    for steps in rig.ticks + np.geomspace(budget / FIRST, budget, TESTS).round().astype(int):
        try:
            rig.run(steps)
        except CqctlError:  # after a fault, the remaining tests are missed
            return
        yield study.score(rig.policy) >= goal


def hard(name, budget, seed):
    row = replace(ROWS[name], episodes=3)
    with Run(row, seed) as run:
        for steps in np.linspace(0, budget, HARD_TESTS + 1)[1:].astype(int):
            run.learn(steps)
            score, target = run.score(row.tests[0]), row.tests[0].target
            yield score <= target if row.is_relative else score >= target


def shares(plant, first_seed, factor):
    name = plant.removeprefix("hard-")
    run, tests, sizes = (learning, TESTS, LEARNING) if name == plant else (hard, HARD_TESTS, HARD)
    budget, seeds = sizes[name]
    return [float(sum(run(name, budget, first_seed + index)) / tests) for index in range(factor * seeds)]


if __name__ == "__main__":
    first_seed, factor, *plants = sys.argv[1:]
    print(json.dumps({plant: shares(plant, int(first_seed), int(factor)) for plant in plants or PLANTS}))
