"""A plant on a grid: each point and action linked to the vertices around its successors."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cqctl.config.problem import memory_limit
from cqctl.errors import CqctlError
from cqctl.learning.adaptive.basis import Basis
from cqctl.learning.counters import COUNTERS, end_value
from cqctl.learning.grid import Floats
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
    """Q = costs + Σ weights V[corners], by vertex, action and point of the vertex's box."""

    corners: NDArray[np.uint32]
    weights: Floats  # these hold the discount, and the chance that the episode goes on
    costs: Floats  # these hold the value of an end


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

    def link(self, basis: Basis, points: Floats, offsets: Floats | None = None) -> Links:
        """Link each of `points`, or each moved by each of `offsets` and kept within the grid."""
        offsets = np.zeros((1, basis.dims)) if offsets is None else offsets
        shape = (len(points), action_count(self.problem), len(offsets))
        wide = (*shape, self.samples, basis.dims + 1)
        _refuse_unless_it_fits(12 * math.prod(wide) + 32 * math.prod(shape))
        corners, weights = np.empty(wide, np.uint32), np.empty(wide)
        costs, fails, succeeds = np.zeros(shape), np.zeros(shape), np.zeros(shape)
        size = max(1, CHUNK // shape[1])
        for start, box, sample in np.ndindex(-(-len(points) // size), len(offsets), self.samples):
            rows = slice(start * size, (start + 1) * size)
            outcome = self.outcome(self._within(points[rows] + offsets[box]))
            share = outcome.discounts / self.samples
            corners[rows, :, box, sample], found = basis.simplices(outcome.successors)
            weights[rows, :, box, sample] = (
                found * (share * (1 - outcome.fails - outcome.succeeds))[..., None]
            )
            costs[rows, :, box] += outcome.costs / self.samples
            fails[rows, :, box] += share * outcome.fails
            succeeds[rows, :, box] += share * outcome.succeeds
        costs += fails * self.failure + succeeds * self.counters["low"]
        return Links(corners.reshape(*shape, -1), weights.reshape(*shape, -1), costs)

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

    def _within(self, points: Floats) -> Floats:
        for column, axis in zip(points.T, self.problem.axes, strict=True):
            if not axis.periodic:
                column.clip(axis.low, axis.high, out=column)
        return points


def _refuse_unless_it_fits(needed: int) -> None:
    if needed > (there := memory_limit() // 2):
        raise CqctlError(
            f"solving this needs {needed // 2**20:,} MiB, and may take {there // 2**20:,} MiB. "
            "Give fewer nodes or --samples, or do without --bounds."
        )
