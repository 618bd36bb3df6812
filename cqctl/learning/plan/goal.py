"""The cheapest state in which the plant can stay, and the linear-quadratic regulator about it.

States and actions are scaled to halves of their ranges here. The matrices are so small that each call of
LAPACK fits a time slice.
"""

import math
from typing import NamedTuple

import numpy as np

from cqctl.jit import inlined, kernel
from cqctl.learning.algebra import copy
from cqctl.learning.arrays import Boxed, Floats, Record
from cqctl.learning.model.dynamics import Dynamics, cost_at, linearise
from cqctl.learning.model.model import Model
from cqctl.learning.objective import Objective
from cqctl.learning.problem import Problem
from cqctl.learning.slices import PAUSE, Job, Working, charge

GUESSES = 512  # random places, of which the cheapest starts the search
WIDTH = 0.05  # of the differences that give the cost's curvature: a kink counts as a bend of this width
LONGEST_MOVE, STILL, MOST_MOVES = 0.5, 1e-3, 8
UNWEIGHTED = 1e-3  # of the greatest curvature: what a state or action gets for which the cost has none
FLAT = 1e-6  # of it: the least that counts in an expression. A learnt cost is not so exact.
DOUBLINGS = 30
PATIENT = 1 / 16  # of ρ: the discount of a law that under the full one would let the plant drift off


class Lqr(NamedTuple):
    """In the config's units."""

    place: Floats  # the goal, and then the action there
    gain: Floats
    value: Floats
    cost: float  # g/ρ there
    fastest: float  # of the plant's and the loop's modes, a decision


class _Local(NamedTuple):
    jacobian: Floats  # [A B]
    drift: Floats  # in a decision
    hessian: Floats
    gradient: Floats


@kernel
def _costs(
    dynamics: Dynamics, objective: Objective, grids: Boxed, places: Floats, out: Floats, start: int, stop: int
) -> None:
    for i in range(start, stop):
        out[i] = cost_at(dynamics, objective, grids[0], places[i])


@inlined
def _cost_beside(
    dynamics: Dynamics, objective: Objective, grid: Record, places: Floats, i: int, j: int, a: int, b: int
) -> float:
    """The rows of `places` are the place, the widths and room."""
    copy(places[2], places[0])
    places[2, i] += a * places[1, i]
    places[2, j] += b * places[1, j]
    return cost_at(dynamics, objective, grid, places[2])


@kernel
def _differentiate(
    dynamics: Dynamics, objective: Objective, grids: Boxed, places: Floats, out: Floats, start: int, stop: int
) -> None:
    """The Hessian, with the gradient as a last row."""
    for index in range(start, stop):
        i, j = divmod(index, out.shape[1])
        bend = slope = 0.0
        for corner in range(4 * (j <= i)):
            a, b = 1 - 2 * (corner & 1), 1 - (corner & 2)
            cost = _cost_beside(dynamics, objective, grids[0], places, i, j, a, b)
            bend, slope = bend + a * b * cost, slope + a * cost
        if j <= i:
            out[i, j] = out[j, i] = bend / (4 * WIDTH**2)
        if j == i:
            out[-1, i] = slope / (4 * WIDTH)


@kernel
def _linearise(
    dynamics: Dynamics, at: Floats, after: Floats, jacobian: Floats, start: int, stop: int
) -> None:
    linearise(dynamics, at, after, jacobian)


class GoalFinder:
    def __init__(self, problem: Problem, model: Model, grid: Boxed) -> None:
        spans = np.array([*problem.ranges, *((min(it), max(it)) for it in problem.actions.values())])
        self._middle, self._half = spans.mean(axis=1), np.ptp(spans, axis=1) / 2
        self._dims, size = len(problem.axes), len(spans)
        self._edge = np.ones(size)
        self._edge[: self._dims] = [math.inf if axis.periodic else 1.0 for axis in problem.axes]
        self._decay = problem.rho * problem.h * problem.hold
        self._is_learnt = problem.cost is None
        self._model, self._random = model, np.random.default_rng(0).uniform(-1, 1, (GUESSES, size))
        self._places, self._costs = np.zeros((GUESSES, size)), np.zeros(GUESSES)
        self._derivatives = np.zeros((size + 1, size))
        self._after, self._jacobian = np.zeros(self._dims), np.zeros((self._dims, size))
        fixed, dynamics = (model.dynamics, model.objective, grid, self._places), model.dynamics
        self._price = Job(_costs, *fixed, self._costs, ns=model.cost_ns)
        self._differentiate = Job(_differentiate, *fixed, self._derivatives, ns=lambda: 3 * model.cost_ns())
        self._linearise = Job(
            _linearise,
            dynamics,
            self._places[0],
            self._after,
            self._jacobian,
            ns=lambda: 2 * dynamics.motion_ns(),
        )

    def find(self) -> Working[Lqr | None]:
        """None if the cost has no least value, or the model no way to hold it."""
        at = yield from self._guess()
        try:
            for _ in range(MOST_MOVES):
                if (local := (yield from self._approximate(at))) is None:
                    return None
                before, move = at, _towards_rest(*local)
                at = np.clip(at + move / max(abs(move).max() / LONGEST_MOVE, 1), -self._edge, self._edge)
                yield charge(100_000)
                if abs(at - before).max() < STILL:
                    break
            assert local
            return (yield from self._regulate(at, local))
        except np.linalg.LinAlgError:
            return None

    def _regulate(self, at: Floats, local: _Local) -> Working[Lqr]:
        a, b = np.hsplit(local.jacobian, [self._dims])
        for decay in (self._decay, PATIENT * self._decay):
            gain, value = yield from _riccati(a, b, local.hessian / 2, math.exp(-decay))
            poles = np.linalg.eigvals(a + b @ gain)
            yield charge(60_000)
            if abs(poles).max() <= 1:
                break
        np.linalg.cholesky(value)  # raises unless the value rises all round the goal
        fastest = abs(np.append(poles, np.linalg.eigvals(a)) - 1).max() + 1e-300
        yield charge(80_000)
        states, actions = np.split(self._half, [self._dims])
        value *= -math.expm1(-self._decay) / np.outer(states, states)
        self._places[0] = place = self._middle + self._half * at
        yield from self._price(1)
        return Lqr(place, gain * actions[:, None] / states, value, self._costs[0], fastest)

    def _guess(self) -> Working[Floats]:
        """The cheapest of some samples and random places. What the cost does not mind is at its middle."""
        places, costs, dataset = self._places, self._costs, self._model.dataset
        seen = dataset.rows[: len(dataset) : 1 + 2 * len(dataset) // GUESSES, : places.shape[1]]
        places[:], places[: len(seen)] = self._middle + self._half * self._random, seen
        yield PAUSE
        # A learnt cost may well be lowest where there are no samples.
        yield from self._price(count := len(seen) if self._is_learnt else GUESSES)
        best = np.nan_to_num(costs[:count], nan=math.inf).argmin()
        places[0], least = places[best], costs[best]
        for index, middle in enumerate(self._middle):
            kept, places[0, index] = places[0, index], middle
            yield from self._price(1)
            places[0, index], least = (middle, costs[0]) if costs[0] <= least else (kept, least)
        return np.asarray((places[0] - self._middle) / self._half)

    def _approximate(self, at: Floats) -> Working[_Local | None]:
        dims, half, derivatives = self._dims, self._half, self._derivatives
        self._places[:2] = self._middle + half * at, WIDTH * half
        yield from self._linearise(1)
        yield from self._differentiate(len(at) ** 2)
        if not np.isfinite(derivatives).all():
            return None
        curvatures, directions = np.linalg.eigh(derivatives[:-1])
        yield charge(60_000)
        if (most := curvatures[-1]) <= 0:
            return None
        curvatures[curvatures < (UNWEIGHTED if self._is_learnt else FLAT) * most] = UNWEIGHTED * most
        drift = (self._after - self._places[0, :dims]) / half[:dims]
        jacobian = self._jacobian * half / half[:dims, None]
        return _Local(jacobian, drift, directions * curvatures @ directions.T, derivatives[-1].copy())


def _towards_rest(jacobian: Floats, drift: Floats, hessian: Floats, gradient: Floats) -> Floats:
    """Newton's step to the least cost at which nothing moves."""
    dims, size = jacobian.shape
    rates = jacobian - np.eye(dims, size)
    scale, unit = np.linalg.norm(rates, axis=1).max() + 1e-300, hessian.max()
    # The slack keeps it regular where a state drifts whatever is done.
    system = np.block([[hessian / unit, rates.T / scale], [rates / scale, -1e-9 * np.eye(dims)]])
    return np.asarray(np.linalg.solve(system, -np.append(gradient / unit, drift / scale))[:size])


def _riccati(a: Floats, b: Floats, weights: Floats, discount: float) -> Working[tuple[Floats, Floats]]:
    """The gain and P for the cost [x u] weights [x u]ᵀ a decision. Each round doubles the horizon."""
    dims, (a, b) = len(a), (math.sqrt(discount) * it for it in (a, b))
    q, cross, r = weights[:dims, :dims], weights[dims:, :dims], weights[dims:, dims:]
    shift, spread = np.hsplit(np.linalg.solve(r, np.hstack([cross, b.T])), 2)
    onward, reached, p = a - b @ shift, b @ spread, q - cross.T @ shift
    yield charge(40_000)
    for _ in range(DOUBLINGS):
        both = np.linalg.solve(np.eye(dims) + reached @ p, np.hstack([onward, reached]))
        more = onward.T @ p @ both[:, :dims]
        onward, reached, p = onward @ both[:, :dims], reached + onward @ both[:, dims:] @ onward.T, p + more
        yield charge(40_000)
        if not 1e-10 * abs(p).max() < abs(more).max() < 1e30:
            break
    return -np.linalg.solve(r + b.T @ p @ b, b.T @ p @ a + cross), (p + p.T) / 2
