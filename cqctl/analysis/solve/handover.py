"""From a solution to arrays that a run can go on from."""

import numpy as np

from cqctl.analysis.solve.links import Linker
from cqctl.analysis.solve.solver import anywhere
from cqctl.learning import sizing
from cqctl.learning.arrays import Arrays, Floats
from cqctl.learning.counters import COUNTERS
from cqctl.learning.data import samples
from cqctl.learning.grid.basis import Basis
from cqctl.learning.online import ifapp
from cqctl.learning.policy.greedy import action_table
from cqctl.learning.problem import End, Method

WORTH = 100  # visits that iFAPP-Q counts a solution as, so that its first samples do not overwrite it
SEEDED = 0.75  # of the ring: a run's first samples need the rest


def adopt(linker: Linker, method: Method, q: Floats, arrays: Arrays) -> None:
    """Put a solution into a learner's arrays, as if the planner had found it."""
    counters = arrays["counters"].view(COUNTERS)[0]
    arrays["q"].reshape(-1, q.shape[1])[: len(q)] = q
    counters["low"], counters["high"] = linker.counters["low"], linker.counters["high"]
    counters["plans"], counters["steering"] = counters["plans"] + 1, 1
    if averages := ifapp.open_averages(linker.problem, sizing.nodes(linker.problem, method), method, arrays):
        averages.visits[..., ifapp.VISITS], averages.visits[..., ifapp.STAMP] = WORTH, averages.rates["stamp"]


def seed_model(linker: Linker, basis: Basis, arrays: Arrays, seed: int) -> None:
    """Queue simulated samples. Without them, a run's planner would replace Q from its first few real ones."""
    problem, rng, ring = linker.problem, np.random.default_rng(seed), arrays["ring"]
    counters, actions = arrays["counters"].view(COUNTERS)[0], action_table(problem)
    states = anywhere(problem, int(SEEDED * len(ring)), rng)
    chosen = np.arange(len(states)), np.arange(len(states)) % len(actions)
    successors, _, _, fails, succeeds, rates = (array[chosen] for array in linker.outcome(states))
    inputs = np.hstack(
        [states, actions[chosen[1]], np.tile(list(problem.parameters.values()), (len(states), 1))]
    )
    costs = np.nan_to_num(
        rates / problem.rho, nan=counters["high"], posinf=counters["high"], neginf=counters["low"]
    )
    ends = (End.FAILURE * fails + End.SUCCESS * succeeds).astype(np.int64)
    for state, successor, cost, end in zip(inputs, successors, costs, ends, strict=True):
        samples.record(basis.grid[0], counters, ring, 1, state, successor, 1.0, cost, end)
    counters["random"], counters["rates"] = seed, 1
