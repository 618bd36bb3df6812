"""Which parts of what was learnt still hold when the problem has changed."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cqctl.learning.adaptive.carry import carry_averages, carry_mesh
from cqctl.learning.counters import COUNTERS
from cqctl.learning.grid import make_grid, resample
from cqctl.learning.policy import action_table
from cqctl.learning.problem import Problem
from cqctl.learning.samples import COST, FAILURE, SUCCESS, Layout

Arrays = Mapping[str, NDArray[Any]]


def carry_over(old: Arrays, before: Problem, new: Arrays, after: Problem) -> None:
    """Fill `new` from `old`. The dynamics always hold. Q stays as the start from which to learn on."""
    q = _with_new_actions(old["q"], before, after)
    if "mesh" in old or "mesh" in new:
        carry_mesh(old, q, before, new, after)
    else:
        _carry_q(q, before, new["q"], after)
    carry_averages(old, new, before.ranges == after.ranges)
    for name in ("counters", "gaps", "outlying", "scales"):
        new[name][...] = old[name]
    for name in ("ring", "samples"):
        _carry_rows(old[name], before, new[name], after)
    counters = new["counters"].view(COUNTERS)[0]
    counters["jump_left"] = counters["window"] = 0
    if _objective(before) != _objective(after):
        costs = new["samples"][: counters["stored"], COST] if after.cost is None else np.zeros(0)
        counters["low"], counters["high"] = np.nanmin([0, *costs]), np.nanmax([0, *costs])
    if _objective(before) != _objective(after) or before.parameters != after.parameters:
        counters["seen"] = counters["seen_before"] = 0
    if before.ranges != after.ranges:
        new["scales"][...] = 0.0  # they are relative to the ranges
        counters["seen"] = counters["seen_before"] = counters["explored_samples"] = 0
    if after.cost is None and (before.cost, before.measured) != (None, after.measured):
        counters["explored"] = counters["explored_samples"] = 0  # the cost must be learnt from nothing


def _objective(problem: Problem) -> tuple[object, ...]:
    return problem.cost, problem.rho, problem.measured


def _with_new_actions(old: NDArray[Any], before: Problem, after: Problem) -> NDArray[Any]:
    """Each action takes the values of the nearest one before."""
    actions, earlier = action_table(after), action_table(before)
    if not np.array_equal(actions, earlier):
        spread = np.ptp(np.vstack([actions, earlier]), axis=0) + 1e-300
        old = old[..., [(abs(earlier - action) / spread).sum(axis=1).argmin() for action in actions]]
    return old


def _carry_q(old: NDArray[Any], before: Problem, new: NDArray[Any], after: Problem) -> None:
    if old.shape == new.shape and before.ranges == after.ranges:
        new[...] = old
        return
    source, target = make_grid(before.axes, old.shape[:-1]), make_grid(after.axes, new.shape[:-1])
    table = np.array(old, order="C").reshape(-1, new.shape[-1])
    out = new.reshape(-1, new.shape[-1])
    resample(source, table, target, out, np.zeros(len(after.axes)), 0, len(out))


def _carry_rows(old: NDArray[Any], before: Problem, new: NDArray[Any], after: Problem) -> None:
    was, now = Layout.of(before), Layout.of(after)
    new[:, : now.parameters], new[:, now.era :] = old[:, : was.parameters], old[:, was.era :]
    columns = {name: column for column, name in enumerate(before.parameters, was.parameters)}
    for column, (name, number) in enumerate(after.parameters.items(), now.parameters):
        new[:, column] = old[:, columns[name]] if name in columns else number
    new[:, COST] *= before.rho / after.rho
    if before.cost != after.cost or before.measured != after.measured:
        new[:, COST] = math.nan
    if before.measured != after.measured:
        ended = (new[:, SUCCESS] != 0) | (new[:, FAILURE] != 0)
        new[ended, SUCCESS] = new[ended, FAILURE] = math.nan
