"""The learner's arrays that outlast a run, which the loop and the supervisor share. See also stored.py."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cqctl.learning import sizing
from cqctl.learning.arrays import Allocate, Boxed
from cqctl.learning.data.dataset import DATASET
from cqctl.learning.data.samples import QUEUE, Layout
from cqctl.learning.grid.mesh import mesh_arrays
from cqctl.learning.model.change_detector import ACCURACY
from cqctl.learning.model.regimes import REGIME
from cqctl.learning.model.regression import SCALES
from cqctl.learning.online.estimate import CELL
from cqctl.learning.online.refine import PACE
from cqctl.learning.online.updates import ONLINE
from cqctl.learning.plan.stage import PLANS
from cqctl.learning.policy.jumps import JUMPS, set_up_jumps
from cqctl.learning.policy.linear import LINEAR, open_law
from cqctl.learning.policy.path_model import open_path_arrays
from cqctl.learning.problem import Method, Problem
from cqctl.learning.value_range import VALUE_RANGE, make_value_range

# Each owner's record. They lie side by side since every argument of a kernel costs the tick some 30 ns.
OWNERS = {
    "online": ONLINE,
    "jumps": JUMPS,
    "value_range": VALUE_RANGE,
    "queue": QUEUE,
    "plans": PLANS,
    "dataset": DATASET,
    "regime": REGIME,
    "accuracy": ACCURACY,
    "pace": PACE,
    "linear": LINEAR,
}
RECORDS = np.dtype(list(OWNERS.items()))


def by_owner(records: Boxed) -> dict[str, Boxed]:
    return {"records": records} | {name: records[name] for name in OWNERS}


def make_memory(problem: Problem, method: Method, allocate: Allocate = np.zeros) -> dict[str, NDArray[Any]]:
    """The model's part is there even when planning is off, so that a checkpoint's is not lost."""
    nodes, actions, layout = sizing.nodes(problem, method), sizing.action_count(problem), Layout(problem)
    memory = by_owner(allocate((1,), RECORDS))
    shapes: dict[str, tuple[int, ...]] = {
        "ring": (sizing.RING, layout.width),
        "samples": (sizing.SAMPLES, layout.width),
        "gaps": (sizing.SAMPLES,),
        "outlying": (layout.outputs, sizing.SAMPLES),
        "scales": (layout.outputs, SCALES),
    }
    if method.refine == "off":
        shapes["q"], vertices = (*nodes, actions), math.prod(nodes)
    else:  # all the room that refinement will ever have
        extent = sizing.extent(problem.axes, nodes, method)
        vertices = extent.capacity
        memory |= mesh_arrays(extent, actions, allocate) | {"cells": allocate((vertices,), CELL)}
    if method.update == "ifapp":
        shapes["visits"] = (vertices, actions, 3)
        shapes["density"] = (math.prod(nodes) * method.shrink_influence, actions)
    online = memory["online"]
    online["is_kronecker"], online["hold"], online["chosen"] = method.update == "kronecker", problem.hold, -1
    online["rho"], online["decay"] = problem.rho, problem.rho * problem.h
    memory["queue"]["stride"] = sizing.stride(problem) if method.planning else 0
    memory["value_range"][:] = make_value_range(problem)
    set_up_jumps(memory["jumps"], problem, method)
    memory["linear"][:] = open_law(problem, {})
    memory |= open_path_arrays(problem, {}, allocate)
    return memory | {name: allocate(shape, np.float64) for name, shape in shapes.items()}
