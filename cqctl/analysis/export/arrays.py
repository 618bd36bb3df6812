"""The policy as a NumPy archive."""

from typing import Any, BinaryIO

import numpy as np

from cqctl.analysis.export.found import Found
from cqctl.learning.arrays import Floats
from cqctl.learning.policy import linear
from cqctl.learning.policy.greedy import Policy
from cqctl.learning.regulation import Regulation


def write_npz(found: Found, q: Floats | None, file: BinaryIO) -> None:
    """`q` is a regular table of `found.grid`."""
    problem = found.problem
    axes = (found.grid.problem if found.grid else problem).axes  # the config may have changed since
    arrays: dict[str, Any] = {
        "acting": found.acting,
        "action_names": list(problem.actions),
        "state_names": [axis.name for axis in axes],
        "low": [axis.low for axis in axes],
        "high": [axis.high for axis in axes],
        "periodic": [axis.periodic for axis in axes],
        "h": problem.h,
        "hold": problem.hold,
        "rho": problem.rho,
    }
    if found.law:
        arrays |= _law(found.law)
    if found.grid and q is not None:
        arrays |= _grid(found.grid, q)
    np.savez(file, allow_pickle=False, **arrays)


def _grid(policy: Policy, q: Floats) -> dict[str, Any]:
    """If `q` stands for a refined grid, that grid's own values go beside it."""
    actions, basis = policy.actions, policy.basis
    arrays = {"q": q, "value": q.min(axis=-1), "policy": actions[q.argmin(axis=-1)], "actions": actions}
    for axis, count in zip(policy.problem.axes, q.shape, strict=False):
        arrays[f"nodes_{axis.name}"] = np.linspace(axis.low, axis.high, count, endpoint=not axis.periodic)
    if basis.mesh:
        arrays |= {"mesh_vertices": basis.vertices(), "mesh_q": policy.q[: basis.size]}
    if policy.linear["reach"][0]:
        named = linear.named(policy.linear, policy.problem)
        arrays |= {name.replace(".", "_"): part for name, part in named.items()}
    return arrays


def _law(regulation: Regulation) -> dict[str, Any]:
    problem, law, stored = regulation.problem, regulation.regulator.law, regulation.stored()
    responses, actions, seconds = law.responses, len(problem.actions), problem.h * stored["step_ticks"]
    lags = np.arange(responses["order"].max()) < responses["order"][:, None]
    return {
        "step": seconds,
        "response_names": [problem.axes[state].name for state in responses["state"]],
        "order": responses["order"],
        "a": responses["a"][:, : lags.shape[1]] * lags,
        "b": responses["b"][:, :actions, : lags.shape[1]] * lags[:, None],
        "dead_time": responses["dead_time"][:, :actions] * seconds,
        "state_curves": _curves(responses["curve"]),
        "action_curves": _curves(responses["action_curves"][0, :actions]),
        "noise": responses["noise"] * responses["curve"]["half"],
        "uncertainty": responses["uncertainty"],
        "estimator_bandwidth": stored["estimator_bandwidth"] / seconds,
        "move_cost": stored["move_costs"],
        "switch_period": law.designs["period"][0, :actions] * seconds,
    }


def _curves(curves: Any) -> Floats:
    even = np.linspace(-1, 1, curves["points"].shape[1])
    return np.array([(it["middle"] + it["half"] * even, it["points"]) for it in curves])
