"""iFAPP-Q on the car on the hill.

Against the rivals there are four ways to explore: random actions, 80% one way, actions that last 0.7 s on
average, and the best policy with 15% of its actions turned round.
"""

import itertools

import numpy as np

from benchmarks.papers.figures import band, panels, save
from benchmarks.papers.rigs import SEEDS, Rig, marks
from benchmarks.papers.rivals import KernelBased, Transitions, soft_aggregation
from cqctl.analysis.solve.solver import anywhere
from cqctl.jit import kernel
from cqctl.learning import tick
from cqctl.learning.agent import Agent
from cqctl.learning.grid.basis import Basis
from cqctl.learning.grid.regular import make_grid
from cqctl.learning.problem import End
from cqctl_sim import scores

NOISE = 1.0  # N √s: 3.2 N in a step, beside a force of 4
CARS = 100  # that gather transitions side by side
SIZES = (5000, 50_000)
NODES, BANDWIDTHS = (9, 17, 33), (0.005, 0.01, 0.02)  # each method gets the best of three
RULES = {
    "Kaczmarz": {},
    "Kronecker": {"update": "kronecker"},
    "iFAPP-Q": {"update": "ifapp"},
    "iFAPP-Q, ω = 0.8": {"update": "ifapp", "rate_exponent": 0.8},
    "iFAPP-Q, ω = 1": {"update": "ifapp", "rate_exponent": 1.0},
    "extension 1": {"update": "ifapp", "refine": "uniform"},
    "extension 2": {"update": "ifapp", "shrink_influence": True},
    "extensions 1 and 2": {"update": "ifapp", "refine": "uniform", "shrink_influence": True},
}


def averaging():
    """The error against a fine solution with sampled successors, and how far V moves in 10,000 steps."""
    fine, at = Rig("car", 129, noise=NOISE), marks(10_000, 3_160_000, 2)
    truth, (figure, (left, right)) = fine.values(arrays := fine.solved(samples=64)), panels(1, 2)
    yield {"rule": "reference", "score": fine.score(arrays)}
    for label, keys in RULES.items():
        errors, moves, ends = [], [], []
        for rig in (Rig("car", 33, noise=NOISE, seed=seed, **keys) for seed in SEEDS):
            values = []
            for agent in rig.learn([mark + later for mark in at for later in (0, 10_000)]):
                values.append(rig.values(agent.memory))
            errors.append(abs(values[::2] - truth).mean(axis=1))
            moves.append(abs(np.subtract(values[1::2], values[::2])).mean(axis=1))
            ends.append(rig.score(agent.memory))
        if label not in ("iFAPP-Q, ω = 0.8", "extension 1", "extension 2"):
            band(left, at, errors, label)
            band(right, at, moves, label)
        error, move = np.median(errors, axis=0), np.median(moves, axis=0)
        row = {"rule": label, "error at 1e5": error[2], "last error": error[-1], "last move": move[-1]}
        yield row | {"score": float(np.median(ends))}
    left.set(xlabel="steps", ylabel="mean error of V")
    right.set(xlabel="steps", ylabel="mean change in 10,000 steps")
    right.legend(fontsize="x-small")
    save(figure, "averaging")


def _explorers(rig, rng):
    """From the cars' states and last actions to their next ones."""
    best = rig.policy(rig.solved(samples=4))._policy
    return {
        "random": lambda states, last: rng.integers(2, size=CARS),
        "lopsided": lambda states, last: 1 * (rng.random(CARS) < 0.2),
        "sticky": lambda states, last: last ^ (rng.random(CARS) < 0.15),
        "near greedy": lambda states, last: best.look_up(states)[0] ^ (rng.random(CARS) < 0.15),
    }


def _gather(rig, explore, rng):
    bellman, rows = rig.solver().bellman, []
    states, actions = anywhere(rig.problem, CARS, rng), rng.integers(2, size=CARS)
    for _ in range(SIZES[-1] // CARS):
        actions = explore(states, actions)
        successors, costs, gamma, fails, succeeds, _ = (
            a[np.arange(CARS), actions] for a in bellman.outcome(states)
        )
        ends = (End.FAILURE * fails + End.SUCCESS * succeeds).astype(np.int64)
        rows.append(
            (states, actions, successors, ends, costs + gamma * fails * bellman.failure, gamma * (ends == 0))
        )
        again = (ends > 0) | (rng.random(CARS) < 0.01)
        states = np.where(again[:, None], anywhere(rig.problem, CARS, rng), successors)
    return Transitions(*map(np.concatenate, zip(*rows, strict=True)))


@kernel
def _teach(learner, data, cost):
    successor, inputs = learner[0].state, learner[1].inputs
    for t in range(len(data.states)):
        for axis in range(2):
            inputs[axis], successor[axis] = data.states[t, axis], data.successors[t, axis]
        tick.update(*learner, data.actions[t], cost, data.ends[t], 1, np.nan)


def _learners(rig, data, rng):
    """Each method's name and Q, for each of its settings."""
    for nodes in NODES:
        basis, learner = Basis(make_grid(rig.problem.axes, (nodes, nodes))), Rig("car", nodes, update="ifapp")
        agent = Agent(learner.problem, learner.method)
        _teach(agent._update.args, data, data.costs.min())
        yield "iFAPP-Q", lambda states, b=basis, q=agent.q: b.interpolate(q.reshape(-1, 2), states)
        yield "soft aggregation", soft_aggregation(data, basis, learner.method.rate_exponent, rng)
    kernel_based = KernelBased(data, np.array([2.0, 6.0]))
    for bandwidth in BANDWIDTHS:
        yield "kernel-based", kernel_based(bandwidth)


def _score(rig, q):
    forces = np.array(rig.problem.actions["force"])[:, None]
    act = scores.by_name(lambda states: forces[q(states).argmin(axis=1)], rig.config.state, ["force"])
    return scores.score(rig.plant, act, rig.problem.h)


def rivals():
    figure, grid = panels(2, 2, sharex=True, sharey="row")
    for noise, row_of_axes in zip((0.0, NOISE), grid.reshape(2, 2), strict=True):
        rig, rng, found = Rig("car", 129, noise=noise), np.random.default_rng(0), {}
        reference, explorers = rig.score(rig.solved(samples=64 if noise else 1)), _explorers(rig, rng)
        for name, _ in itertools.product(explorers, SEEDS):
            data = _gather(rig, explorers[name], rng)
            for size in SIZES:
                for method, q in _learners(rig, data.first(size), rng):
                    found.setdefault(size, {}).setdefault(method, {}).setdefault(name, []).append(
                        _score(rig, q)
                    )
        for axes, size in zip(row_of_axes, SIZES, strict=True):
            for offset, (method, by_explorer) in enumerate(found[size].items()):
                means = np.reshape([*by_explorer.values()], (len(explorers), len(SEEDS), -1)).mean(axis=1)
                best = means[:, means.mean(axis=0).argmax()]
                axes.bar(np.arange(len(best)) + (offset - 1) / 4, best, 0.25, label=method)
                row = {"noise": noise, "transitions": size, "method": method, "reference": reference}
                yield row | dict(zip(explorers, best.tolist(), strict=True))
            axes.axhline(reference, color="black", linestyle=":")
            axes.set_xticks(range(len(explorers)), explorers, fontsize="x-small")
            axes.set_title(f"{'noisy' if noise else 'no noise'}, {size:,} transitions", fontsize="medium")
    figure.legend(*grid[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    figure.supylabel("mean return")
    save(figure, "rivals")
