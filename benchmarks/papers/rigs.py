"""The oscillator and the car, learnt by the product's own kernels in a compiled loop, or solved."""

import json
import math
import re
import subprocess
import sys

import numpy as np

from cqctl.analysis.solve.bellman import Bellman
from cqctl.analysis.solve.simulated import Simulated
from cqctl.analysis.solve.solver import Solver, anywhere
from cqctl.api import Policy
from cqctl.config import catalogue
from cqctl.config.problem import method_of, problem_of
from cqctl.config.reader import read_tables, validate
from cqctl.jit import kernel
from cqctl.learning import tick
from cqctl.learning.agent import Agent
from cqctl.learning.discount import cost_weights
from cqctl.learning.grid.basis import Basis
from cqctl.learning.memory import make_memory
from cqctl.learning.policy import greedy
from cqctl.learning.problem import End
from cqctl_sim import dynamics, scores
from cqctl_sim.plants import PLANTS

SEEDS = range(3)
BETWEEN_PLANS = 500  # steps
LOOP = np.dtype(
    [
        *[(name, "i8") for name in ("is_car", "episode", "left", "index")],
        *[(name, "f8") for name in ("h", "early", "late", "noise")],
    ]
)


class Rig:
    """A preset without planning. `learning` and `exploration` are further keys of those tables."""

    def __init__(self, name, nodes, h=None, noise=0.0, seed=0, exploration=None, episode=None, **learning):
        tables = read_tables(catalogue.preset(name))
        tables["loop"] |= {"seed": seed, "h": h or tables["loop"]["h"]}
        tables |= {"learning": {"planning": False, **learning}, "exploration": exploration or {}}
        tables["episode"]["time_limit"] = episode or tables["episode"]["time_limit"]
        for state in tables["state"].values():
            state["nodes"] = nodes
        self.config, self.plant = validate(tables), PLANTS[name].changed(process_noise=noise)
        self.problem, self.method = problem_of(self.config), method_of(self.config)

    def solver(self, samples=1, **options):
        return Solver(
            Bellman(self.problem, Simulated(self.config, self.problem, self.plant), samples), **options
        )

    def solved(self, samples=1):
        """The reference's arrays."""
        arrays, solver = make_memory(self.problem, self.method), self.solver(samples)
        basis, q = Basis.of(self.problem.axes, arrays), arrays["q"].reshape(-1, arrays["q"].shape[-1])
        solution = solver.solve_locally(basis, q) if basis.mesh else solver.solve(basis)
        q[: basis.size] = solution.q
        return arrays

    def policy(self, arrays):
        return Policy(greedy.Policy(self.problem, arrays))

    def score(self, arrays):
        return scores.score(self.plant, self.policy(arrays).act, self.problem.h)

    def values(self, arrays):
        """V at 20,000 fixed random points."""
        points = anywhere(self.problem, 20_000, np.random.default_rng(12345))
        return self.policy(arrays).value(dict(zip(self.config.state, points.T, strict=True)))

    def learn(self, marks, agent=None):
        """Yields the agent after each of these numbers of steps."""
        agent, problem = agent or Agent(self.problem, self.method), self.problem
        loop, rows = np.zeros(1, LOOP), np.zeros((1, len(self.plant.fields)))
        loop["is_car"], loop["h"] = self.plant.name == "car", problem.h
        loop["episode"] = math.ceil(self.config.episode.time_limit / problem.h - 1e-6)
        loop["early"], loop["late"] = cost_weights(problem.rho, problem.h)
        loop["noise"] = self.plant.process_noise / math.sqrt(problem.h)
        physics = PLANTS["oscillator"].record(), PLANTS["car"].record()
        starts, done = np.array([*self.plant.starts.values()]), 0
        _seed(self.method.seed)
        for mark in marks:
            while done < mark:
                steps = min(mark - done, BETWEEN_PLANS if self.method.plans else mark)
                _run(agent._step.args, loop, rows, np.zeros((1, 1)), *physics, starts, steps)
                done += steps
                while agent.plan():
                    pass
            yield agent


def rig_file(folder, name, nodes, h, more=""):
    text = re.sub(r"(?m)^range = .*", rf"\g<0>\nnodes = {nodes}", catalogue.preset(name).read_text())
    file = folder / "rig.toml"
    file.write_text(re.sub(r"(?m)^h = .*", f'h = {h}\nclock = "plant"\nrealtime = false', text) + more)
    return file


def command(*arguments):
    words = [sys.executable, "-m", "cqctl", *map(str, arguments), "--json"]
    return json.loads(subprocess.run(words, capture_output=True, check=True).stdout)


def marks(first, last, per_decade=4):
    count = round(per_decade * math.log10(last / first)) + 1
    return np.geomspace(first, last, count).round().astype(int).tolist()


@kernel
def _seed(seed):
    np.random.seed(seed)


@kernel
def _run(learner, loops, rows, action, oscillator, car, starts, steps):
    """The presets' episodes: each starts anywhere, which is the paper's random jump of the state."""
    loop, row = loops[0], rows[0]
    records, state, actions = learner[0].records[0], learner[0].state, learner[-1]
    for _ in range(steps):
        if loop.left == 0:
            for axis in range(2):
                state[axis] = row[axis] = np.random.uniform(starts[axis, 0], starts[axis, 1])
            if not loop.is_car:
                dynamics.oscillator(rows, action, oscillator, 0.0)
            records.online.chosen, records.jumps.left = -1, 0
            loop.left, loop.index = loop.episode, tick.step(*learner, 0.0, 0)
        action[0, 0] = actions[loop.index, 0] + (loop.noise * np.random.normal() if loop.noise else 0.0)
        end = End.NONE.value
        if loop.is_car:
            dynamics.car(rows, action, car, loop.h)
            cost = loop.early + loop.late
            if row[0] < -1 or abs(row[1]) > 3:
                end = End.FAILURE.value
            elif row[0] > 1:
                end = End.SUCCESS.value
        else:
            cost = loop.early * row[3]
            dynamics.oscillator(rows, action, oscillator, loop.h)
            cost += loop.late * row[3]
        state[0], state[1] = row[0], row[1]
        loop.index = tick.step(*learner, cost, end)
        loop.left = 0 if end else loop.left - 1
