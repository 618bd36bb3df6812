"""The migration of a format 1 checkpoint, which was the memory of cqctl 0.1.0's learner.

All that it needs to know of that memory is written out here, so that the learner may change.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cqctl.learning.arrays import Arrays
from cqctl.learning.problem import Problem

# In order, under the names of format 2. Those with an underscore first were of no use after a run.
COUNTERS = np.dtype(
    [
        ("random_state", "u8"),
        ("updates", "i8"),
        ("explored_seconds", "f8"),
        ("_jump", "i8", 2),
        ("least_value", "f8"),
        ("greatest_value", "f8"),
        ("samples_made", "i8"),
        ("_tail", "i8"),
        ("_open_row", "i8", 2),
        ("costs_are_rates", "i8"),
        ("is_planned", "i8"),
        ("_size", "i8"),
        ("samples_since_change", "i8"),
        ("samples_before_change", "i8"),
        ("samples_explored", "i8"),
        ("regime", "i8"),
        ("_rough", "f8", 7),
        ("plans", "i8"),
        ("model_error", "f8"),
        ("coverage", "f8"),
    ]
)
FEATURES = 24


def migrate(problem: Problem, old: Arrays) -> dict[str, NDArray[Any]]:
    counters, dims, features = old["counters"].view(COUNTERS)[0], len(problem.axes), _features(problem)
    row = [
        ("state", "f8", (dims,)),
        ("action", "f8", (len(problem.actions),)),
        ("parameters", "f8", (len(problem.parameters),)),
        ("regime", "f8", ()),
        ("displacement", "f8", (dims,)),
        *((name, "f8", ()) for name in ("cost", "success", "failure", "count", "serial")),
    ]
    size, waiting = counters["_size"], np.arange(counters["_tail"], counters["samples_made"])
    new = {name: counters[name] for name in COUNTERS.names or () if name[0] != "_"} | {
        "q": old["q"],
        "samples": old["samples"].view(row)[:size, 0],
        "waiting": old["ring"].view(row)[waiting % len(old["ring"]), 0],
        "gaps": old["gaps"][:size],
        "outlying": old["outlying"][:, :size],
        "surprise_rates": counters["_rough"][: dims + 1],
        "gp.features": features,
        "gp.inverse_lengths": old["scales"][:, : len(features)],
        "gp.slopes": old["scales"][:, FEATURES : FEATURES + len(features)],
        "gp.amplitudes": old["scales"][:, 2 * FEATURES :],
    }
    vertices = None
    if "mesh" in old:
        vertices, levels, *nodes = old["mesh"].tolist()
        cells = (count - (not axis.periodic) for axis, count in zip(problem.axes, nodes, strict=True))
        bits = np.array([(count << levels).bit_length() for count in cells])  # of each coordinate in a key
        new["mesh.vertices"] = old["keys"][:vertices, None] >> bits.cumsum() - bits & (1 << bits) - 1
        new |= {"q": old["q"][0, :vertices], "mesh.nodes": nodes, "mesh.levels": levels}
        new["mesh.cells"] = old["cells"][:vertices]
        new["refinement_began"], new["grid_error"], new["grid_error_before"] = old["pace"][0].tolist()
    if "visits" in old:
        new |= {"ifapp.visits": old["visits"][:vertices], "ifapp.density": old["density"]}
    return {name: np.asarray(value, order="C") for name, value in new.items()}


def _features(problem: Problem) -> list[str]:
    prefixes = {False: [""], True: ["cos ", "sin "]}
    own = [f"{prefix}state.{axis.name}" for axis in problem.axes for prefix in prefixes[axis.periodic]]
    own += [f"action.{name}" for name in problem.actions]
    context = ["regime", *(f"parameters.{name}" for name in problem.parameters)]
    return [*own, *context, *(f"former {name}" for name in own)][:FEATURES]
