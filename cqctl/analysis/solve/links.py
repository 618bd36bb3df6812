"""A plant on a grid: each point and action linked to the vertices around its successors."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cqctl.config.problem import memory_limit
from cqctl.errors import CqctlError
from cqctl.jit import inlined, kernel
from cqctl.learning.arrays import Boxed, Floats, Record
from cqctl.learning.counters import COUNTERS, end_value
from cqctl.learning.grid.basis import Basis
from cqctl.learning.grid.mesh import Mesh, find
from cqctl.learning.problem import End, Problem
from cqctl.learning.sizing import action_count

CHUNK = 16_384  # transitions worked out at a time, so that they stay in the cache


class Outcome(NamedTuple):
    """One decision from each state, under each action."""

    successors: Floats  # by state, action and axis
    costs: Floats  # discounted. This and the rest are by state and action.
    discounts: Floats  # γ, or more where an end cut the decision short
    fails: Floats  # the chance
    succeeds: Floats
    rates: Floats  # g at the successor


Dynamics = Callable[[Floats], Outcome]  # of rows of states. A noisy plant answers differently each time.


class Links(NamedTuple):
    """Q = costs + Σ weights V[corners], by point and action."""

    corners: NDArray[np.uint32]
    weights: Floats  # these hold the discount, and the chance that the episode goes on
    costs: Floats  # these hold the value of an end


@inlined
def store(grid: Record, links: Links, point: int, action: int, first: int, onward: float) -> None:
    """The located simplex, from the column `first` on."""
    for i in range(grid.dims + 1):
        links.corners[point, action, first + i] = grid.corner[i]
        links.weights[point, action, first + i] = onward * grid.weight[i]


@kernel
def _connect(
    grids: Boxed, mesh: Mesh | None, successors: Floats, onward: Floats, links: Links, first: int
) -> None:
    for point in range(len(successors)):
        for action in range(successors.shape[1]):
            find(grids[0], mesh, successors[point, action])
            store(grids[0], links, point, action, first, onward[point, action])


class Linker:
    def __init__(self, problem: Problem, dynamics: Dynamics, samples: int = 1) -> None:
        """A noisy plant's expectation is taken over so many sampled successors."""
        self.problem, self.dynamics, self.samples = problem, dynamics, samples
        self.gamma = math.exp(-problem.rho * problem.h * problem.hold)
        self.counters = np.zeros(1, COUNTERS)[0]  # for the range of g/ρ, which sets the values of the ends

    @property
    def failure(self) -> float:
        given = self.problem.failure_cost
        return end_value(self.counters, End.FAILURE.value, math.nan if given is None else given)

    @property
    def hull(self) -> tuple[float, float]:
        """No value lies outside it."""
        return min(self.counters["low"], self.failure), max(self.counters["high"], self.failure)

    def link(self, basis: Basis, points: Floats) -> Links:
        shape, width = (len(points), action_count(self.problem)), basis.dims + 1
        wide = (*shape, self.samples * width)
        _refuse_unless_it_fits(12 * math.prod(wide) + 32 * math.prod(shape))
        links, ends = Links(np.empty(wide, np.uint32), np.empty(wide), np.zeros(shape)), []
        size = max(1, CHUNK // shape[1])
        for start in range(0, len(points), size):
            rows = slice(start, start + size)
            part = Links._make(array[rows] for array in links)
            fails, succeeds = np.zeros((2, *part.costs.shape))
            for sample in range(self.samples):
                outcome = self.outcome(points[rows])
                share, successors = outcome.discounts / self.samples, np.ascontiguousarray(outcome.successors)
                onward = share * (1 - outcome.fails - outcome.succeeds)
                _connect(*basis, successors, onward, part, sample * width)
                part.costs[...] += outcome.costs / self.samples
                fails += share * outcome.fails
                succeeds += share * outcome.succeeds
            if fails.any() or succeeds.any():
                ends.append((part.costs, fails, succeeds))
        for costs, fails, succeeds in ends:  # what an end is worth is known only now
            costs += fails * self.failure + succeeds * self.counters["low"]
        return links

    def outcome(self, states: Floats) -> Outcome:
        """The plant's answer, which widens the range of values. A cost that is not finite is the dearest."""
        outcome, counters = self.dynamics(states), self.counters
        lost = 1 - outcome.discounts
        rates = outcome.costs / lost
        finite = np.isfinite(rates)
        counters["low"] = rates.min(initial=counters["low"], where=finite)
        counters["high"] = rates.max(initial=counters["high"], where=finite)
        if finite.all():
            return outcome
        return outcome._replace(costs=np.where(finite, outcome.costs, lost * counters["high"]))


def _refuse_unless_it_fits(needed: int) -> None:
    if needed > (there := memory_limit() // 2):
        raise CqctlError(
            f"solving this needs {needed // 2**20:,} MiB, and may take {there // 2**20:,} MiB. "
            "Give fewer nodes or --samples, or do without --bounds."
        )
