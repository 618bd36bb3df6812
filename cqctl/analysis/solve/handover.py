"""From a solution to a checkpoint that a run can go on from."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cqctl.analysis.solve.bellman import Bellman
from cqctl.analysis.solve.solver import anywhere
from cqctl.learning.arrays import Arrays, Floats
from cqctl.learning.data.samples import Layout
from cqctl.learning.online import ifapp
from cqctl.learning.problem import Method
from cqctl.learning.sizing import RING
from cqctl.learning.stored import store

WORTH = 100  # visits that iFAPP-Q counts a solution as, so that its first samples do not overwrite it
SEEDED = 0.75  # of the ring: a run's first samples need the rest


def as_planned(bellman: Bellman, method: Method, q: Floats, memory: Arrays) -> dict[str, NDArray[Any]]:
    """What a learner with this memory would store, had its planner found the solution."""
    memory["q"].reshape(-1, q.shape[1])[: len(q)] = q
    if averages := ifapp.open_averages(bellman.problem, method, memory):
        averages.visits[..., ifapp.VISITS], averages.visits[..., ifapp.STAMP] = WORTH, averages.rates["stamp"]
    stored, span = store(bellman.problem, memory), bellman.value_range
    figures = {"least_value": span["low"], "greatest_value": span["high"], "plans": stored["plans"] + 1}
    return stored | {name: np.array(value) for name, value in (figures | {"is_planned": 1}).items()}


def simulated_samples(bellman: Bellman, seed: int) -> dict[str, NDArray[Any]]:
    """Without them, a run's planner would replace Q from its first few real ones."""
    problem, span, layout = bellman.problem, bellman.value_range, Layout(bellman.problem)
    samples, actions = layout.named(np.zeros((int(SEEDED * RING), layout.width))), np.array(problem.choices)
    states, serials = anywhere(problem, len(samples), np.random.default_rng(seed)), np.arange(len(samples))
    chosen = serials, serials % len(actions)
    successors, _, _, fails, succeeds, rates = (array[chosen] for array in bellman.outcome(states))
    moved, widths = successors - states, np.ptp(problem.ranges, axis=1)
    moved -= widths * np.rint(moved / widths) * [axis.periodic for axis in problem.axes]
    samples["state"], samples["action"], samples["displacement"] = states, actions[chosen[1]], moved
    samples["parameters"], samples["count"], samples["serial"] = [*problem.parameters.values()], 1, serials
    samples["cost"] = np.nan_to_num(
        rates / problem.rho, nan=span["high"], posinf=span["high"], neginf=span["low"]
    )
    samples["success"], samples["failure"] = succeeds, fails
    waiting = samples[(abs(moved) <= widths).all(axis=1)]
    return {"waiting": waiting, "samples_made": np.array(len(samples)), "costs_are_rates": np.array(1)}
