"""The defaults that follow from a problem, and what they cost in memory. Loads without Numba."""

import math
from collections.abc import Sequence

from cqctl.learning.adaptive import sizing as adaptive
from cqctl.learning.problem import Axis, Method, Problem

MAX_DIMS = 6

# Vertices of a default grid, by dimension. The plain updates must visit every one, so they get fewer.
PLANNED_VERTICES = (513, 97**2, 37**3, 200_000, 250_000, 300_000)
PLAIN_VERTICES = (65, 33**2, 15**3, 9**4, 7**5, 5**6)
MOST_VALUES = 1_500_000  # vertices times actions in a default grid
PERIODIC_SHARE = 1.6  # a whole turn holds more detail than a range chosen to fit

# The model's bounds.
RING = 1024  # samples that can wait for it
SAMPLES = 2000  # that it keeps
CENTRES = 256  # of one output's regression
FEATURES = 24  # parameters that would pass this are not inputs
LEVEL_VERTICES = (256, 1024, 4096, 16384)  # of the local correction's grids
DOUBT_VERTICES = (65, 625, 2000, 3000, 3200, 4000)  # by dimension

STEP_DISCOUNT = 0.02  # ρ times the longest step that the model takes as one


def action_count(problem: Problem) -> int:
    return math.prod(len(values) for values in problem.actions.values())


def lattice(axes: Sequence[Axis], vertices: float) -> tuple[int, ...]:
    """Nodes for about so many vertices, with one at the middle of each range."""
    shares = [PERIODIC_SHARE if axis.periodic else 1.0 for axis in axes]
    side = (vertices / math.prod(shares)) ** (1 / len(axes))
    return tuple(
        2 * max(2, round(side * share / 2)) if axis.periodic else 2 * max(1, int(side / 2)) + 1
        for axis, share in zip(axes, shares, strict=True)
    )


def nodes(problem: Problem, method: Method) -> tuple[int, ...]:
    """Nodes along each axis: the config's, or else derived."""
    vertices = (PLANNED_VERTICES if method.planning else PLAIN_VERTICES)[len(problem.axes) - 1]
    derived = lattice(problem.axes, min(vertices, MOST_VALUES / action_count(problem)))
    return tuple(axis.nodes or count for axis, count in zip(problem.axes, derived, strict=True))


def stride(problem: Problem) -> int:
    """The most decisions that a sample averages, and that a planned step spans."""
    return max(1, int(STEP_DISCOUNT / (problem.rho * problem.h * problem.hold) + 1e-9))


def memory(problem: Problem, method: Method) -> int:
    """Bytes that an Agent holds."""
    counts, actions, dims = nodes(problem, method), action_count(problem), len(problem.axes)
    vertices = math.prod(counts)
    total = 8 * vertices * actions + adaptive.memory(problem.axes, counts, actions, method)
    if method.planning:
        # The explorer's Q, the links and the fields; the two V; the local correction; the regressions.
        total += vertices * actions * (44 + 12 * dims) + 16 * vertices
        total += 16 * actions * (min(vertices, LEVEL_VERTICES[-1]) + CENTRES)
        total += 8 * CENTRES * (SAMPLES + 2 * CENTRES * (dims + 4))
    return total
