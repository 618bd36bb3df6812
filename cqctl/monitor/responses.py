"""What the look-ahead knows of the plant, as curves: they stand in for Q's maps while it acts."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cqctl.learning.arrays import Floats, Record
from cqctl.learning.model.response import SEGMENTS
from cqctl.learning.problem import Problem

POINTS = 150  # of a step response, at most
HORIZONS = 1.5  # of 1/ρ each, that it spans after the dead time
STEP = 0.1  # of the action's range, about its middle
PLACES = np.linspace(-1, 1, SEGMENTS + 1)  # of a curve's points


def response_curves(problem: Problem, responses: NDArray[Any], step_ticks: int) -> dict[str, Any]:
    """By action, each modelled state's step response, and the action's effect over its range."""
    seconds, curves = problem.h * step_ticks, {}
    for action, (name, values) in enumerate(problem.actions.items()):
        states = [_curves(it, action, HORIZONS / problem.rho / seconds, seconds) for it in responses]
        for state, response in zip(states, responses, strict=True):
            state["name"] = problem.axes[response["state"]].name
        curves[name] = {"step": STEP * (max(values) - min(values)), "states": states}
    return curves


def _curves(response: Record, action: int, steps: float, seconds: float) -> dict[str, Any]:
    inner, outer, dead_time = (
        response["action_curves"][action],
        response["curve"],
        response["dead_time"][action],
    )
    stride = math.ceil(steps / POINTS)
    unit = _unit_step(response, action, stride, math.ceil(steps / stride) + 1)
    below, above = np.interp([-STEP, STEP], PLACES, inner["points"])
    slope = np.gradient(outer["points"], PLACES)[len(PLACES) // 2]
    change = np.nan_to_num(unit * (above - below) * outer["half"] / slope)
    times = seconds * (dead_time + stride * np.arange(len(unit)))
    effect = (inner["points"] - inner["points"][0]) / np.ptp(inner["points"])
    return {
        "dead_time": float(seconds * dead_time),
        "uncertainty": float(response["uncertainty"]),
        "response": [[0.0, 0.0], *np.column_stack([times, change]).tolist()],
        "effect": np.column_stack([inner["middle"] + inner["half"] * PLACES, 100 * effect]).tolist(),
    }


def _unit_step(response: Record, action: int, stride: int, count: int) -> Floats:
    """Every `stride` steps. The action takes the place of the load, as the last of the states."""
    order = response["order"]
    change = np.eye(order + 1, k=1)
    change[:order, order] = response["b"][action, :order]
    change[:order, 0] -= response["a"][:order]
    leap, x = np.linalg.matrix_power(np.eye(order + 1) + change, stride), np.eye(order + 1)[order]
    outputs = np.zeros(count)
    for index in range(count):
        outputs[index], x = x[0], leap @ x
    return outputs
