"""Solving a plant on a grid, by each of the methods."""

import functools
from typing import NamedTuple

import numpy as np

from cqctl.analysis.solve import errors, iteration
from cqctl.analysis.solve.bellman import Bellman
from cqctl.analysis.solve.diagonals import recut
from cqctl.analysis.solve.iteration import Solution
from cqctl.analysis.solve.trajectories import along_trajectories
from cqctl.learning.arrays import Floats
from cqctl.learning.grid.basis import Basis
from cqctl.learning.plan.transitions import Transitions
from cqctl.learning.problem import Problem
from cqctl.learning.value_range import hull

ROUGH = 1e-3  # the tolerance while the grid or its diagonals still change
RECUTS = 2  # times that the diagonals are chosen
PROBES = 2000  # points at which the grid's error is estimated


class Solver(NamedTuple):
    bellman: Bellman
    method: str = "gauss-seidel"
    tolerance: float = 1e-6  # as a share of the range that values can have
    seed: int = 0

    @property
    def allowed(self) -> float:
        """The tolerance in units of cost, once the plant has been stepped."""
        low, high = hull(self.bellman.value_range)
        return self.tolerance * (high - low)

    def solve(self, basis: Basis) -> Solution:
        return self.converge(self.bellman.transitions(basis, basis.vertices()))

    def solve_as_planned(self, basis: Basis) -> Solution:
        """With each cell cut along the diagonal that suits V, as the planner cuts it."""
        transitions, start, backups = self.bellman.transitions(basis, basis.vertices()), None, 0
        for _ in range(RECUTS if basis.dims > 1 else 0):
            rough = self._rough.converge(transitions, start)
            start, backups = rough.values(), backups + rough.backups
            recut(basis.grid, transitions, start)
        solution = self.converge(transitions, start)
        return solution._replace(backups=backups + solution.backups)

    @property
    def _rough(self) -> "Solver":
        return self._replace(tolerance=max(self.tolerance, ROUGH))

    def converge(self, transitions: Transitions, start: Floats | None = None) -> Solution:
        # From above, every sweep lowers V, so those with fixed actions do no harm.
        start = np.full(len(transitions.costs), hull(self.bellman.value_range)[1]) if start is None else start
        sweep = iteration.jacobi if self.method == "jacobi" else iteration.gauss_seidel
        return sweep(transitions, self.bellman.gamma, start, self.allowed)

    def solve_from(self, basis: Basis, starts: Floats) -> tuple[Solution, Floats]:
        """Along trajectories. Also returns the points where the solution holds."""
        vertices, bellman = basis.vertices(), self.bellman
        transitions = bellman.transitions(basis, vertices)
        first, lowest = np.unique(basis.simplices(starts)[0]).astype(np.int64), hull(bellman.value_range)[0]
        solution, reached = along_trajectories(
            transitions, bellman.gamma, lowest, self.allowed, first, self.seed
        )
        return solution, vertices[reached]

    def solve_locally(self, basis: Basis, q: Floats) -> Solution:
        """Solve, bisect where the residual does most harm, and so on until `q` has no rows left."""

        def harm(values: Floats, traffic: Floats, points: Floats) -> Floats:
            # The root: crowded paths part again once the policy improves.
            crowding = basis.interpolate(traffic, points) ** 0.5
            return errors.residuals(self.bellman, basis, values, points) * crowding

        start = None
        while True:
            transitions = self.bellman.transitions(basis, basis.vertices())
            rough = self._rough.converge(transitions, start)
            q[: basis.size], traffic = rough.q, errors.traffic(transitions, basis, rough.q)
            if not basis.bisect(q, functools.partial(harm, rough.values(), traffic), len(q)):
                return self.converge(transitions)
            start = q[: basis.size].min(axis=1)

    def grid_error(self, basis: Basis, values: Floats, near: Floats | None = None) -> dict[str, float]:
        """Estimates of V's error against the plant's own V_h, everywhere or `near` some vertices."""
        rng, gamma = np.random.default_rng(self.seed), self.bellman.gamma
        if near is None:
            points = anywhere(self.bellman.problem, PROBES, rng)
        else:
            points = rng.choice(near, PROBES)
            points += rng.uniform(-0.5, 0.5, points.shape) / basis.grid["density"][0, : basis.dims]
        residuals = errors.residuals(self.bellman, basis, values, points)
        return {
            "typical": float(residuals.mean()) / (1 - gamma),
            "worst_at_least": float(residuals.max()) / (1 + gamma),
            "worst_at_most": float(residuals.max()) / (1 - gamma),
        }


def anywhere(problem: Problem, count: int, rng: np.random.Generator) -> Floats:
    low, high = np.transpose(problem.ranges)
    return rng.uniform(low, high, (count, len(low)))
