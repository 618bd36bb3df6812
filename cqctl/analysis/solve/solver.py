"""Solving a plant on the config's grid, into arrays that a run can go on from."""

import functools
from typing import NamedTuple

import numpy as np

from cqctl.analysis.solve import errors, sweeps
from cqctl.analysis.solve.links import Linker, Links
from cqctl.analysis.solve.sweeps import Solution
from cqctl.analysis.solve.trajectories import along_trajectories
from cqctl.learning import samples, sizing
from cqctl.learning.adaptive import ifapp
from cqctl.learning.adaptive.basis import Basis
from cqctl.learning.adaptive.mesh import Arrays
from cqctl.learning.counters import COUNTERS
from cqctl.learning.grid import Floats
from cqctl.learning.policy import action_table
from cqctl.learning.problem import End, Method, Problem

ROUGH = 1e-3  # the tolerance while a local grid is still growing
PROBES = 2000  # points at which the grid's error is estimated
WORTH = 100  # visits that iFAPP-Q counts a solution as, so that its first samples do not overwrite it
SEEDED = 0.75  # of the ring: a run's first samples need the rest


class Solver(NamedTuple):
    linker: Linker
    method: str = "gauss-seidel"
    tolerance: float = 1e-6  # as a share of the range that values can have
    seed: int = 0

    @property
    def allowed(self) -> float:
        """The tolerance in units of cost, once the plant has been linked."""
        low, high = self.linker.hull
        return self.tolerance * (high - low)

    def solve(self, basis: Basis) -> Solution:
        return self.converge(self.linker.link(basis, basis.vertices()))

    def converge(self, links: Links, start: Floats | None = None) -> Solution:
        # From above, every sweep lowers V, so those with fixed actions do no harm.
        start = np.full(len(links.costs), self.linker.hull[1]) if start is None else start
        sweep = sweeps.jacobi if self.method == "jacobi" else sweeps.gauss_seidel
        return sweep(links, self.linker.gamma, start, self.allowed)

    def solve_from(self, basis: Basis, starts: Floats) -> tuple[Solution, Floats]:
        """Along trajectories. Also returns the points where the solution holds."""
        vertices, linker = basis.vertices(), self.linker
        links, first = linker.link(basis, vertices), np.unique(basis.simplices(starts)[0]).astype(np.int64)
        solution, reached = along_trajectories(
            links, linker.gamma, linker.hull[0], self.allowed, first, self.seed
        )
        return solution, vertices[reached]

    def solve_locally(self, basis: Basis, q: Floats) -> Solution:
        """Solve, bisect where the residual does most harm, and so on until `q` has no rows left."""

        def harm(traffic: Floats, points: Floats) -> Floats:
            # The root: crowded paths part again once the policy improves.
            return errors.residuals(self.linker, basis, q, points) * basis.interpolate(traffic, points) ** 0.5

        rough, start = self._replace(tolerance=max(self.tolerance, ROUGH)), None
        while True:
            links = self.linker.link(basis, basis.vertices())
            q[: basis.size] = solved = rough.converge(links, start).q
            if not basis.bisect(q, functools.partial(harm, errors.traffic(links, basis, solved)), len(q)):
                return self.converge(links)
            start = q[: basis.size].min(axis=1)

    def grid_error(self, basis: Basis, q: Floats, near: Floats | None = None) -> dict[str, float]:
        """Estimates of V's error against the plant's own V_h, everywhere or `near` some vertices."""
        rng, gamma = np.random.default_rng(self.seed), self.linker.gamma
        if near is None:
            points = anywhere(self.linker.problem, PROBES, rng)
        else:
            points = rng.choice(near, PROBES)
            points += rng.uniform(-0.5, 0.5, points.shape) / basis.grid["density"][0, : basis.dims]
        residuals = errors.residuals(self.linker, basis, q, points)
        return {
            "typical": float(residuals.mean()) / (1 - gamma),
            "worst_at_least": float(residuals.max()) / (1 + gamma),
            "worst_at_most": float(residuals.max()) / (1 - gamma),
        }


def anywhere(problem: Problem, count: int, rng: np.random.Generator) -> Floats:
    low, high = np.array([(axis.low, axis.high) for axis in problem.axes]).T
    return rng.uniform(low, high, (count, len(low)))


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
