"""A linear sketch of Q's samples: what each action clearly does. It is small enough to consult in a tick."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cqctl.learning.arrays import Floats
from cqctl.learning.problem import Problem
from cqctl.learning.slices import PAUSE, Working

SPARE, MOST = 8, 256  # samples: beyond the number of weights, and in all
CLEAR = 6.0  # standard errors, below which an effect counts as none
RIDGE = 1e-9  # an input that has never moved must not make the fit singular
HOLDS = 0.5  # of an effect's mean, which it must keep at a place for the sketch to hold there
FINEST = 1e-9  # of a range: the least scatter


class Sketch(NamedTuple):
    """A decision's displacement is `drift` @ features + `effects` @ (actions - safe), give or take `scatter`.

    The features are 1, and then each state's two: itself and 0, or if it is periodic its cosine and sine.
    """

    drift: Floats
    effects: Floats
    scatter: Floats
    extents: Floats  # by state and action, the least and greatest states at which the effect was seen


def draw(problem: Problem, samples: NDArray[Any]) -> Working[Sketch | None]:
    """From the newest regime that has samples enough. Each state is scaled to ±1, or to ±π if periodic."""
    unknowns = 1 + sum(1 + axis.periodic for axis in problem.axes) + len(problem.actions)
    if len(samples) < (fewest := unknowns + SPARE):
        return None
    regimes = samples["regime"]
    rows = np.flatnonzero(regimes >= np.partition(regimes, -fewest)[-fewest])
    chosen = samples[rows[:: math.ceil(len(rows) / MOST)]]
    yield PAUSE
    (low, high), is_periodic = np.transpose(problem.ranges), [axis.periodic for axis in problem.axes]
    scaled = (2 * chosen["state"] - low - high) / (high - low)
    pairs = np.where(is_periodic, [np.cos(np.pi * scaled), np.sin(np.pi * scaled)], [scaled, 0 * scaled])
    yield PAUSE
    widths = np.array([max(values) - min(values) or 1.0 for values in problem.actions.values()])
    efforts = (chosen["action"] - [actuator.safe for actuator in problem.actuators.values()]) / widths
    x = np.column_stack([np.ones(len(chosen)), pairs.transpose(1, 2, 0).reshape(len(chosen), -1), efforts])
    yield PAUSE
    inverse = np.linalg.inv(x.T @ x + RIDGE * np.eye(x.shape[1]))
    weights = inverse @ (x.T @ chosen["displacement"])
    yield PAUSE
    squares = ((chosen["displacement"] - x @ weights) ** 2).sum(axis=0)
    scatter = np.maximum(np.sqrt(squares / (len(x) - unknowns)), FINEST * (high - low))
    drift, effects = np.split(weights.T, [-len(widths)], axis=1)
    errors = np.outer(scatter, np.sqrt(abs(inverse.diagonal()[-len(widths) :])))
    yield PAUSE
    effects = np.where(abs(effects) > CLEAR * errors, effects, 0.0)
    extents = np.zeros((*effects.shape, 2, len(low)))
    for action, means in enumerate(effects.T):
        gains = _gains(x, drift.shape[1], action, chosen["displacement"])
        yield PAUSE
        for axis in np.flatnonzero(means):
            places = chosen["state"][gains[:, axis] / means[axis] >= HOLDS]
            box = places.min(0, initial=np.inf), places.max(0, initial=-np.inf)
            extents[axis, action] = np.where(is_periodic, [[-np.inf], [np.inf]], box)
            yield PAUSE
    return Sketch(drift, effects / widths, scatter, extents)


def _gains(x: Floats, features: int, action: int, displacements: Floats) -> Floats:
    """The action's effect at each sample, if it may vary with the features, as a flow's with the pressure."""
    column = features + action
    wide = np.column_stack([x, x[:, 1:features] * x[:, column, None]])
    weights = np.linalg.solve(wide.T @ wide + RIDGE * np.eye(wide.shape[1]), wide.T @ displacements)
    return np.asarray(weights[column] + x[:, 1:features] @ weights[x.shape[1] :])
