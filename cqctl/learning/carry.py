"""Which parts of what was learnt still hold when the problem has changed."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cqctl.learning.arrays import Arrays, Floats
from cqctl.learning.counters import COUNTERS
from cqctl.learning.data.samples import COST, FAILURE, SUCCESS, Layout
from cqctl.learning.grid.basis import Basis
from cqctl.learning.grid.mesh import COUNT, LEVELS, enrol
from cqctl.learning.grid.regular import make_grid, resample
from cqctl.learning.online.refine import lattice_keys, lattice_size, next_level
from cqctl.learning.policy.greedy import action_table
from cqctl.learning.problem import Problem

ROOM = 0.5  # of a local grid's vertices, the share that a Q from another grid may take


def carry_over(old: Arrays, before: Problem, new: Arrays, after: Problem) -> None:
    """Fill `new` from `old`. The dynamics always hold. Q stays as the start from which to learn on."""
    q = _with_new_actions(old["q"], before, after)
    if "mesh" in old or "mesh" in new:
        _carry_mesh(old, q, before, new, after)
    else:
        _carry_q(q, before, new["q"], after)
    _carry_averages(old, new, before.ranges == after.ranges)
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
    new[:, : now.parameters], new[:, now.regime :] = old[:, : was.parameters], old[:, was.regime :]
    columns = {name: column for column, name in enumerate(before.parameters, was.parameters)}
    for column, (name, number) in enumerate(after.parameters.items(), now.parameters):
        new[:, column] = old[:, columns[name]] if name in columns else number
    new[:, COST] *= before.rho / after.rho
    if before.cost != after.cost or before.measured != after.measured:
        new[:, COST] = math.nan
    if before.measured != after.measured:
        ended = (new[:, SUCCESS] != 0) | (new[:, FAILURE] != 0)
        new[ended, SUCCESS] = new[ended, FAILURE] = math.nan


def _carry_mesh(old: Arrays, table: Floats, before: Problem, new: Arrays, problem: Problem) -> None:
    """`table` is the old Q with the new actions."""
    if "mesh" in new:
        for name in ("keys", "slots", "cells", "pace"):
            new[name][...] = 0
        new["mesh"][COUNT] = 0
    source, target = Basis.of(before.axes, old), Basis.of(problem.axes, new)
    table, q = (array.reshape(-1, array.shape[-1]) for array in (table, new["q"]))
    size, mesh = source.size, target.mesh
    fits = before.ranges == problem.ranges and size <= len(q)
    if mesh and source.mesh and fits and np.array_equal(old["mesh"][LEVELS:], mesh.header[LEVELS:]):
        enrol(mesh, source.mesh.keys[target.size : size])
        q[:size], new["cells"][:size], new["pace"][:] = table[:size], old["cells"][:size], old["pace"]
        return

    def copy() -> None:
        q[: target.size] = source.interpolate(table, target.vertices())

    def loss(points: Floats) -> Floats:
        return np.asarray(abs(source.interpolate(table, points) - target.interpolate(q, points)).max(axis=1))

    if mesh and len(q) == lattice_size(problem, mesh, int(mesh.header[LEVELS])):
        while target.size < min(size, len(q)):
            target.add(lattice_keys(problem, mesh, next_level(problem, mesh)), q, len(q))
    elif mesh:
        copy()
        while target.bisect(q, loss, min(size, int(ROOM * len(q)))):
            copy()
    copy()


def _carry_averages(old: Arrays, new: Arrays, same_ranges: bool) -> None:
    """iFAPP-Q's counts hold only for the same basis points."""
    same = (
        same_ranges
        and old["q"].shape == new["q"].shape
        and np.array_equal(old.get("keys", ()), new.get("keys", ()))
    )
    for name in new.keys() & {"visits", "density"}:
        new[name][...] = old[name] if same and name in old and old[name].shape == new[name].shape else 0.0
