"""The successor of any state under any action, and its derivatives, by the last finished fit.

This is the regression's mean alone: the local correction and the average of fits are only in the tables.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cqctl.jit import kernel
from cqctl.learning.algebra import assign, copy, dot
from cqctl.learning.arrays import Allocate, Arrays, Floats, Record, fill
from cqctl.learning.data.features import FEATURE, embed, feature_slope, make_features
from cqctl.learning.data.samples import Layout
from cqctl.learning.model.regression import AMPLITUDE, FIT, SLOPE, covariance, similarity
from cqctl.learning.model.tables import Fitted
from cqctl.learning.objective import RATE, Objective, cost, has, wrap
from cqctl.learning.problem import Problem
from cqctl.learning.sizing import CENTRES, FEATURES

# Not in FIT's order, or Numba would warn that it passes one for the other.
MEAN = np.dtype([(n, FIT[n]) for n in ("centre", "weight", "variance", "features", "size", "mean", "unit")])
FITTED = ("gp.means", "gp.embedding", "gp.inputs")  # the names of a `Fitted` in the memory


def fitted_memory(problem: Problem, allocate: Allocate = np.zeros) -> dict[str, NDArray[Any]]:
    layout = Layout(problem)
    shapes = (layout.observed, MEAN), (len(make_features(problem)), FEATURE), (layout.inputs, np.dtype(float))
    return {name: allocate((size,), dtype) for name, (size, dtype) in zip(FITTED, shapes, strict=True)}


class Dynamics(NamedTuple):
    """A copy, so that it holds while the next fit is under way. Before the first, nothing moves."""

    fitted: Fitted
    dims: int
    width: int  # numbers in a state and an action
    point: Floats  # scratch
    near: Floats  # scratch

    @classmethod
    def of(cls, problem: Problem, memory: Arrays) -> "Dynamics":
        own, layout = Fitted(*(memory[name] for name in FITTED)), Layout(problem)
        return cls(own, layout.dims, layout.parameters, np.zeros(FEATURES), np.zeros(CENTRES))

    def follow(self, fitted: Fitted) -> None:
        means, features, inputs = self.fitted
        means[:] = fitted.fits[list(MEAN.names or ())][: len(means)]
        features[:], inputs[:] = fitted.features, fitted.inputs

    def motion_ns(self) -> float:
        """The time of a prediction."""
        return self._ns(slice(self.dims))

    def cost_ns(self, objective: Objective) -> float:
        return 50 + 3 * len(objective.code) + self._ns(slice(self.dims, None))

    def _ns(self, outputs: slice) -> float:
        fits = self.fitted.fits[outputs]
        return float((100 + fits["size"] * (4 + 0.6 * fits["features"])).sum())

    def linearise(self, state: ArrayLike, action: ArrayLike) -> tuple[Floats, Floats, Floats]:
        """The successor after one decision, A and B. It allocates, unlike the kernel."""
        dims, at = self.dims, np.zeros(self.width)
        fill(at[:dims], state)
        fill(at[dims:], action)
        successor, jacobian = np.zeros(dims), np.zeros((dims, len(at)))
        linearise(self, at, successor, jacobian)
        return successor, jacobian[:, :dims], jacobian[:, dims:]


@kernel
def linearise(dynamics: Dynamics, at: Floats, successor: Floats, jacobian: Floats | None) -> None:
    """`at` is the state and then the action, and `jacobian` [A B], or None only to predict."""
    (means, features, inputs), point = dynamics.fitted, dynamics.point
    copy(inputs, at)
    embed(features, inputs, point)
    for axis in range(dynamics.dims):
        fit = means[axis]
        near, weight, total, bumps = dynamics.near[: fit.size], fit.weight[: fit.size], 0.0, 0.0
        similarity(fit, point, fit.centre, 0, fit.features, 0, near)
        for j in range(fit.size):
            near[j] *= fit.variance[AMPLITUDE] * weight[j]
            total, bumps = total + weight[j], bumps + near[j]
        if jacobian is not None:
            assign(jacobian[axis], 0.0)
            jacobian[axis, axis] = 1.0
        for i in range(fit.features):
            slope = fit.variance[SLOPE + i] * dot(weight, fit.centre[i])
            total += slope * point[i]
            if jacobian is not None and features[i].column < dynamics.width:
                slope += fit.variance[i] * (dot(near, fit.centre[i]) - bumps * point[i])
                jacobian[axis, features[i].column] += fit.unit * slope * feature_slope(features[i], inputs)
        successor[axis] = at[axis] + fit.mean + fit.unit * (total + bumps)


@kernel
def cost_at(dynamics: Dynamics, objective: Objective, grid: Record, at: Floats) -> float:
    """g/ρ at a state and an action, from its expression or as it was learnt. The frame is left there."""
    (means, features, inputs), point = dynamics.fitted, dynamics.point
    copy(objective.frame, at)
    wrap(grid, objective.frame)
    if has(objective, RATE):
        return cost(objective)
    copy(inputs, at)
    embed(features, inputs, point)
    fit = means[dynamics.dims]
    near = dynamics.near[: fit.size]
    covariance(fit, point, fit.centre, 0, near)
    return float(fit.mean + fit.unit * dot(near, fit.weight))
