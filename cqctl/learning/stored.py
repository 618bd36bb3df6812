"""What was learnt as named things, whose meanings docs/storage.md states. A name never changes its meaning.

A reader passes over names that it does not know, and does without any but "q". So to store more, add a name.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cqctl.learning.arrays import Arrays
from cqctl.learning.data.features import feature_names
from cqctl.learning.data.samples import Layout, Queue
from cqctl.learning.grid.mesh import BASE, COUNT, LEVELS, coordinates, enrol, mesh_arrays, open_mesh
from cqctl.learning.model.regression import AMPLITUDE, SLOPE
from cqctl.learning.policy import linear
from cqctl.learning.policy.greedy import Policy
from cqctl.learning.policy.path_model import PATH_ARRAYS, STRIDE, open_path_arrays
from cqctl.learning.problem import Problem
from cqctl.learning.sizing import Extent
from cqctl.learning.value_range import make_value_range

FIGURES = {  # each with its record and field
    "updates": ("online", "updates"),
    "random_state": ("jumps", "random"),
    "explored_seconds": ("jumps", "explored"),
    "least_value": ("value_range", "low"),
    "greatest_value": ("value_range", "high"),
    "samples_made": ("queue", "head"),
    "costs_are_rates": ("queue", "has_rates"),
    "retracted_from": ("dataset", "retracted_from"),
    "retracted_to": ("dataset", "retracted_to"),
    "plans": ("plans", "count"),
    "is_planned": ("plans", "is_steering"),
    "regime": ("regime", "number"),
    "samples_since_change": ("regime", "seen"),
    "samples_before_change": ("regime", "seen_before"),
    "samples_explored": ("regime", "explored"),
    "model_error": ("accuracy", "error"),
    "coverage": ("accuracy", "coverage"),
    "is_inert": ("accuracy", "is_inert"),
    "grid_error": ("pace", "error"),
    "grid_error_before": ("pace", "before"),
    "refinement_began": ("pace", "began"),
}


def store(problem: Problem, memory: Arrays) -> dict[str, NDArray[Any]]:
    """A copy. A figure is an array with no axes."""
    layout, features, size = Layout(problem), feature_names(problem), memory["dataset"]["size"][0]
    stored = {name: memory[owner][field][0] for name, (owner, field) in FIGURES.items()} | {
        "q": memory["q"],
        "samples": layout.named(memory["samples"][:size]),
        "waiting": layout.named(Queue(memory).waiting()),
        "gaps": memory["gaps"][:size],
        "outlying": memory["outlying"][:, :size],
        "surprise_rates": memory["accuracy"]["rough"][0, : layout.dims + 1],
        "gp.features": features,
        "gp.inverse_lengths": memory["scales"][:, : len(features)],
        "gp.slopes": memory["scales"][:, SLOPE : SLOPE + len(features)],
        "gp.amplitudes": memory["scales"][:, AMPLITUDE:],
    }
    if memory["linear"]["reach"][0]:
        stored |= linear.named(memory["linear"], problem)
    if memory[STRIDE][0]:
        stored |= {name: memory[name] for name in PATH_ARRAYS}
        # The state and the action in it are scratch.
        stored["gp.inputs"] = np.where(np.arange(layout.inputs) < layout.parameters, 0.0, memory["gp.inputs"])
    rows = slice(None)
    if "mesh" in memory:
        mesh = open_mesh(problem.axes, memory)[1]
        rows = slice(mesh.header[COUNT])
        stored |= {"q": memory["q"][rows], "mesh.vertices": coordinates(mesh, mesh.keys[rows])}
        stored |= {"mesh.nodes": mesh.header[BASE:], "mesh.levels": mesh.header[LEVELS]}
        stored["mesh.cells"] = memory["cells"][rows]
    if "visits" in memory:
        stored |= {"ifapp.visits": memory["visits"][rows], "ifapp.density": memory["density"]}
    return {name: np.array(value) for name, value in stored.items()}


def open_policy(problem: Problem, stored: Arrays) -> Policy:
    """The policy of a checkpoint that was learnt under `problem`."""
    if "mesh.vertices" not in stored:
        arrays = {"q": stored["q"], "linear": linear.open_law(problem, stored)}
        if STRIDE in stored:
            span = make_value_range(problem)
            span["low"], span["high"] = stored["least_value"], stored["greatest_value"]
            arrays |= open_path_arrays(problem, stored) | {"value_range": span}
        return Policy(problem, arrays)
    vertices = stored["mesh.vertices"]
    extent = Extent(tuple(stored["mesh.nodes"].tolist()), int(stored["mesh.levels"]), len(vertices))
    arrays = mesh_arrays(extent, stored["q"].shape[-1], np.zeros)
    mesh = open_mesh(problem.axes, arrays)[1]
    enrol(mesh, (vertices << mesh.walk["shift"][0, : len(problem.axes)]).sum(axis=1)[mesh.header[COUNT] :])
    arrays["q"][:] = stored["q"]
    return Policy(problem, arrays | ({"cells": stored["mesh.cells"]} if "mesh.cells" in stored else {}))
