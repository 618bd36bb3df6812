"""The policy as a NumPy archive."""

from typing import Any, BinaryIO

import numpy as np

from cqctl.learning.arrays import Floats
from cqctl.learning.policy.greedy import Policy


def write_npz(policy: Policy, q: Floats, file: BinaryIO) -> None:
    """`q` is a regular table. If it stands for a refined grid, that grid's own values go beside it."""
    problem, axes, actions, basis = policy.problem, policy.problem.axes, policy.actions, policy.basis
    arrays: dict[str, Any] = {
        "q": q,
        "value": q.min(axis=-1),
        "policy": actions[q.argmin(axis=-1)],
        "actions": actions,
        "action_names": list(problem.actions),
        "state_names": [axis.name for axis in axes],
        "low": [axis.low for axis in axes],
        "high": [axis.high for axis in axes],
        "periodic": [axis.periodic for axis in axes],
        "h": problem.h,
        "hold": problem.hold,
        "rho": problem.rho,
    }
    for axis, count in zip(axes, q.shape, strict=False):
        arrays[f"nodes_{axis.name}"] = np.linspace(axis.low, axis.high, count, endpoint=not axis.periodic)
    if basis.mesh:
        arrays |= {"mesh_vertices": basis.vertices(), "mesh_q": policy.q[: basis.size]}
    np.savez(file, allow_pickle=False, **arrays)
