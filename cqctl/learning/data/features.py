"""What the regression sees of a row's inputs: numbers within about ±1, whatever the user's units."""

import math

import numpy as np

from cqctl.jit import inlined, kernel
from cqctl.learning.arrays import Boxed, Floats, Record
from cqctl.learning.data.samples import Layout
from cqctl.learning.problem import Problem
from cqctl.learning.sizing import FEATURES

STRAIGHT, COSINE, SINE, FORMER = range(4)
FEATURE = np.dtype([("column", "i8"), ("shape", "i8"), ("centre", "f8"), ("gain", "f8"), ("original", "i8")])
FARTHEST = 30.0  # a wild sample must not overflow the covariance


def make_features(problem: Problem) -> Boxed:
    """A periodic axis is a point on a circle. The regime and parameters are scaled at each fit."""
    layout, rows = Layout(problem), []
    for column, axis in enumerate(problem.axes):
        middle, span = (axis.low + axis.high) / 2, axis.high - axis.low
        if axis.periodic:
            rows += [(column, shape, middle, math.tau / span) for shape in (COSINE, SINE)]
        else:
            rows.append((column, STRAIGHT, middle, 2 / span))
    for column, values in enumerate(problem.actions.values(), layout.dims):
        low, high = min(values), max(values)
        rows.append((column, STRAIGHT, (low + high) / 2, 2 / (high - low) if high > low else 0.0))
    rows += [
        (column, STRAIGHT, 0.0, 0.0) for column in (layout.regime, *range(layout.parameters, layout.regime))
    ]
    # Earlier regimes alone have a copy of each feature of state and action, so that one slope can change.
    copies = [
        (layout.regime, FORMER, 0.0, 0.0, i) for i, row in enumerate(rows) if row[0] < layout.parameters
    ]
    return np.array([*((*row, -1) for row in rows), *copies][:FEATURES], FEATURE)


def feature_names(problem: Problem) -> list[str]:
    """Such as `cos state.angle` or `former action.u`, by which what was learnt of a feature is stored."""
    inputs = [f"state.{axis.name}" for axis in problem.axes] + [f"action.{name}" for name in problem.actions]
    inputs += [*(f"parameters.{name}" for name in problem.parameters), "regime"]
    names: list[str] = []
    for column, shape, _, _, original in make_features(problem).tolist():
        prefix = ("", "cos ", "sin ", "former ")[shape]
        names.append(prefix + (names[original] if shape == FORMER else inputs[column]))
    return names


@kernel
def embed(features: Boxed, inputs: Floats, out: Floats) -> None:
    for i in range(len(features)):
        feature = features[i]
        x = (inputs[feature.column] - feature.centre) * feature.gain
        if feature.shape == FORMER:
            out[i] = out[feature.original] if x < 0 else 0.0
        elif feature.shape == STRAIGHT:
            out[i] = min(max(x, -FARTHEST), FARTHEST)
        else:
            out[i] = math.cos(x) if feature.shape == COSINE else math.sin(x)


@inlined
def feature_slope(feature: Record, inputs: Floats) -> float:
    """The derivative of a feature of the state or the action."""
    x = (inputs[feature.column] - feature.centre) * feature.gain
    if feature.shape == STRAIGHT:
        return float(feature.gain * (abs(x) < FARTHEST))
    return float(feature.gain * (-math.sin(x) if feature.shape == COSINE else math.cos(x)))


@kernel
def embed_rows(features: Boxed, rows: Floats, out: Floats, start: int, stop: int) -> None:
    for i in range(start, stop):
        embed(features, rows[i], out[:, i])
