"""Orders of convergence on known answers, beside Theorems 2 to 4."""

import math

import numpy as np

from benchmarks.papers.figures import order, panels, save
from cqctl.analysis.solve.bellman import Bellman, Outcome
from cqctl.analysis.solve.solver import Solver, anywhere
from cqctl.learning.grid.basis import Basis
from cqctl.learning.grid.regular import make_grid
from cqctl.learning.problem import Axis, Problem

ACTIONS = np.array([-1.0, 0.0, 1.0])
RHO = 2.0  # above every L_f here, as the theorems ask


class Known:
    """A plant on [-1, 1]^dims with its exact `value`. `move` gives successors and costs."""

    dims = 2

    def __init__(self, h):
        self.h, self.gamma = h, math.exp(-RHO * h)
        axes = tuple(Axis(f"x{i}", -1, 1) for i in range(self.dims))
        self.problem = Problem(axes, {"u": tuple(ACTIONS)}, h, RHO)

    def __call__(self, states):
        successors, costs = self.move(states[:, None])
        return Outcome(
            successors, costs, np.full(costs.shape, self.gamma), 0 * costs, 0 * costs, costs / self.h
        )

    def solved(self, cells, displaced=False):
        """V at fixed points. `displaced`: Kronecker's fixed point, with a sample anywhere in each box."""
        basis, rng = Basis(make_grid(self.problem.axes, (cells + 1,) * self.dims)), np.random.default_rng(0)
        points, samples, bellman = (
            anywhere(self.problem, 100_000, rng),
            basis.vertices(),
            Bellman(self.problem, self),
        )
        samples += displaced * rng.uniform(-1, 1, samples.shape) / cells
        q = Solver(bellman, tolerance=1e-9).converge(bellman.transitions(basis, samples)).q
        return points, basis.interpolate(q.min(axis=1), points)

    def error(self, cells):
        points, values = self.solved(cells)
        return abs(values - self.value(points)).max()

    def kronecker_error(self, cells):
        return abs(self.solved(cells, displaced=True)[1] - self.solved(cells)[1]).max()


class Kinked(Known):
    """A spiral whose costs are made so that V_h is `value` at every h: r = V(x) - γV(z) + hu²."""

    def value(self, x):
        return abs(np.hypot(x[..., 0], x[..., 1]) - 0.5)

    def move(self, x):
        z = (x[..., 0] + 1j * x[..., 1]) * np.exp(self.h * (1j + 0.5 * ACTIONS))
        successors = np.stack([z.real, z.imag], axis=-1).clip(-1, 1)
        return successors, self.value(x) - self.gamma * self.value(successors) + self.h * ACTIONS**2


class Smooth(Kinked):
    def value(self, x):
        return (x**2).sum(axis=-1)


class Integrator(Known):
    """x' = u and g = |x|, whose V in continuous time is known."""

    dims = 1

    def value(self, x):
        return abs(x[:, 0]) / RHO + np.expm1(-RHO * abs(x[:, 0])) / RHO**2

    def move(self, x):
        times = (np.arange(32) + 0.5) / 32 * self.h
        paths = (x + ACTIONS[:, None] * times).clip(-1, 1)
        costs = (abs(paths) * np.exp(-RHO * times)).mean(axis=-1) * self.h
        return (x + ACTIONS[:, None] * self.h).clip(-1, 1), costs


def orders():
    cells, periods = np.array([32, 64, 128, 256, 512]), np.array([0.4, 0.2, 0.1, 0.05, 0.025, 0.0125])
    k, fine = 2 / cells, 8 * cells
    series = [  # panel, label, x, errors, the theorem's order
        (0, "Theorem 2, kinked V", k, [Kinked(0.1).error(n) for n in cells], 1),
        (0, "Theorem 2, smooth V", k, [Smooth(0.1).error(n) for n in cells], 1),
        (0, "Theorem 4, kinked V", k, [Kinked(0.1).kronecker_error(n) for n in cells], 1),
        (1, "Theorem 2, kinked V", periods, [Kinked(h).error(128) for h in periods], -1),
        (1, "Theorem 2, smooth V", periods, [Smooth(h).error(128) for h in periods], -1),
        (1, "Theorem 4, kinked V", periods, [Kinked(h).kronecker_error(128) for h in periods], -1),
        (2, "Theorem 3, h = 0.7k", 2 / fine, [Integrator(1.4 / n).error(n) for n in fine], 0.5),
        (2, "Theorem 3, h = √k", 2 / fine, [Integrator((2 / n) ** 0.5).error(n) for n in fine], 0.25),
    ]
    figure, grid = panels(1, 3)
    labels = ("k, at h = 0.1", "h, at k = 1/64", "k, with h tied to it")
    for panel, label, x, errors, claimed in series:
        grid[panel].loglog(x, errors, "o-", markersize=3, label=label)
        yield {"case": label, "in": labels[panel], "theorem": claimed, "measured": order(x, errors)}
    for axes, label in zip(grid, labels, strict=True):
        axes.set_xlabel(label)
        axes.legend(fontsize="x-small")
    grid[0].set_ylabel("greatest error of V")
    save(figure, "orders")
