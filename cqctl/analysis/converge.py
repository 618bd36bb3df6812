"""Planning with no clock to mind."""

import numpy as np

from cqctl.learning.agent import Agent
from cqctl.learning.counters import COUNTERS

STILL = 0.002  # of the range of V: the mean change in a round at which Q has converged
MOST_ROUNDS = 6


def converge(agent: Agent) -> float | None:
    """Refit and plan until Q is still. Returns the last round's change, as a share of the range of V.

    None if there are too few samples for a model.
    """
    counters = agent.arrays["counters"].view(COUNTERS)[0]
    for _ in range(MOST_ROUNDS):
        before, plans = agent.q.min(axis=-1), counters["plans"]
        agent.refit()  # left alone, the planner refits only once enough is new
        while agent.plan():
            pass
        if counters["plans"] == plans:
            return None
        after = agent.q.min(axis=-1)
        change = float(np.abs(after - before).mean() / (np.ptp(after) or 1.0))
        if change <= STILL:
            break
    return change
