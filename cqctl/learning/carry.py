"""From what was stored to a learner's memory: which parts still hold when the problem has changed."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cqctl.learning.arrays import Arrays, Floats
from cqctl.learning.data.features import feature_names
from cqctl.learning.data.samples import Layout, Queue
from cqctl.learning.grid.basis import Basis
from cqctl.learning.grid.mesh import COUNT, LEVELS, enrol
from cqctl.learning.grid.regular import resample
from cqctl.learning.model.regimes import count_afresh
from cqctl.learning.model.regression import AMPLITUDE, SLOPE
from cqctl.learning.online.refine import lattice_size, next_lattice
from cqctl.learning.policy.greedy import Policy
from cqctl.learning.policy.linear import open_law
from cqctl.learning.policy.path_model import open_path_arrays
from cqctl.learning.problem import Problem
from cqctl.learning.sizing import RING, SAMPLES
from cqctl.learning.stored import FIGURES, open_policy

ROOM = 0.5  # of a local grid's vertices, the share that a Q from another grid may take


def carry_over(stored: Arrays, before: Problem, memory: Arrays, after: Problem) -> None:
    """The dynamics always hold. Q stays as the start from which to learn on."""
    policy = open_policy(before, stored)
    samples, waiting = (_rows(stored.get(name), before, after) for name in ("samples", "waiting"))
    for name in FIGURES.keys() & stored.keys():
        owner, field = FIGURES[name]
        memory[owner][field] = stored[name]
    size = memory["dataset"]["size"] = min(len(samples), SAMPLES)
    memory["samples"][:size] = samples[:size]
    memory["gaps"][:size] = stored["gaps"][:size] if "gaps" in stored else 0.0
    memory["outlying"][:, :size] = stored["outlying"][:, :size] if "outlying" in stored else 1.0
    memory["accuracy"]["rough"][0, : len(after.axes) + 1] = stored.get("surprise_rates", 0.0)
    memory["jumps"]["left"] = memory["scales"][:] = 0
    memory["linear"][:] = open_law(after, stored)
    Queue(memory).drop_open_row()
    Queue(memory).replace(waiting[-RING:])
    if before.ranges == after.ranges and "gp.features" in stored:  # the scales are relative to the ranges
        _carry_scales(stored, memory["scales"], feature_names(after))
    is_same_grid = _carry_q(policy, memory, after)
    for name in memory.keys() & {"visits", "density"}:  # iFAPP-Q's counts hold only for the same basis points
        old, new = stored.get(f"ifapp.{name}"), memory[name]
        new[...] = 0.0
        if is_same_grid and old is not None and old.shape[1:] == new.shape[1:] and len(old) <= len(new):
            new[: len(old)] = old
    has_new_cost = (before.cost, before.rho, before.measured) != (after.cost, after.rho, after.measured)
    if has_new_cost:
        costs, span = (
            Layout(after).named(samples)["cost"] if after.cost is None else (),
            memory["value_range"],
        )
        span["low"], span["high"] = np.nanmin([0, *costs]), np.nanmax([0, *costs])
    is_cost_unknown = after.cost is None and (before.cost, before.measured) != (None, after.measured)
    if has_new_cost or before.parameters != after.parameters or before.ranges != after.ranges:
        count_afresh(memory, explore=is_cost_unknown or before.ranges != after.ranges)
    memory["jumps"]["explored"] *= not is_cost_unknown
    is_same_model = not has_new_cost and list(before.parameters.items()) == list(after.parameters.items())
    for name, array in open_path_arrays(after, stored if is_same_model else {}).items():
        memory[name][:] = array


def _rows(old: NDArray[Any] | None, before: Problem, after: Problem) -> Floats:
    layout = Layout(after)
    rows = np.zeros((0 if old is None else len(old), layout.width))
    if old is None:
        return rows
    new, earlier = layout.named(rows), dict(zip(before.parameters, old["parameters"].T, strict=True))
    for name in set(new.dtype.names or ()) - {"parameters"}:
        new[name] = old[name]
    for column, (name, number) in enumerate(after.parameters.items()):
        new["parameters"][:, column] = earlier.get(name, number)
    new["cost"] *= before.rho / after.rho
    if (before.cost, before.measured) != (after.cost, after.measured):
        new["cost"] = math.nan
    if before.measured != after.measured:
        ended = (new["success"] != 0) | (new["failure"] != 0)
        new["success"][ended] = new["failure"][ended] = math.nan
    return rows


def _carry_scales(stored: Arrays, scales: Floats, features: list[str]) -> None:
    scales[:, AMPLITUDE:] = stored["gp.amplitudes"]
    for old, name in enumerate(stored["gp.features"].tolist()):
        if name in features:
            scales[:, features.index(name)] = stored["gp.inverse_lengths"][:, old]
            scales[:, SLOPE + features.index(name)] = stored["gp.slopes"][:, old]


def _carry_q(old: Policy, memory: Arrays, problem: Problem) -> bool:
    """Returns whether the vertices are the same. Each action takes the values of the nearest one before."""
    actions, table = np.array(problem.choices), old.q.reshape(-1, len(old.actions))
    if not np.array_equal(actions, old.actions):
        spread = np.ptp(np.vstack([actions, old.actions]), axis=0) + 1e-300
        table = table.take(
            [(abs(old.actions - action) / spread).sum(axis=1).argmin() for action in actions], 1
        )
    if "mesh" in memory:
        memory["slots"][:] = memory["cells"][:] = memory["mesh"][COUNT] = 0
    source, target = old.basis, Basis.of(problem.axes, memory)
    q, size, mesh = memory["q"].reshape(-1, len(actions)), source.size, target.mesh
    fits = old.problem.ranges == problem.ranges and size <= len(q)
    if mesh and source.mesh and fits and np.array_equal(source.mesh.header[LEVELS:], mesh.header[LEVELS:]):
        enrol(mesh, source.mesh.keys[target.size :])
        q[:size], memory["cells"][:size] = table, old.arrays.get("cells", 0)
        return True
    memory["pace"][:] = 0
    if mesh or source.mesh:
        _carry_to_other_mesh(source, table, target, q, problem)
    elif fits and old.q.shape[:-1] == memory["q"].shape[:-1]:
        q[:] = table
        return True
    else:
        resample(source.grid, table, target.grid, q, np.zeros(source.dims), 0, len(q))
    return False


def _carry_to_other_mesh(source: Basis, table: Floats, target: Basis, q: Floats, problem: Problem) -> None:
    def copy() -> None:
        q[: target.size] = source.interpolate(table, target.vertices())

    def loss(points: Floats) -> Floats:
        return np.asarray(abs(source.interpolate(table, points) - target.interpolate(q, points)).max(axis=1))

    if (mesh := target.mesh) and len(q) == lattice_size(problem, mesh, int(mesh.header[LEVELS])):
        while target.size < min(source.size, len(q)):
            target.add(next_lattice(problem, mesh), q, len(q))
    elif mesh:
        copy()
        while target.bisect(q, loss, min(source.size, int(ROOM * len(q)))):
            copy()
    copy()
