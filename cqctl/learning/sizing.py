"""The defaults that follow from a problem, and what they cost in memory. Loads without Numba."""

import math

from cqctl.learning.problem import Method, Problem

# Vertices of a default grid, by dimension. The plain updates must visit every one, so they get fewer.
PLANNED_VERTICES = (513, 97**2, 37**3, 120_000, 200_000, 300_000)
PLAIN_VERTICES = (65, 33**2, 15**3, 9**4, 7**5, 5**6)
MOST_VALUES = 1_500_000  # vertices times actions in a default grid
PERIODIC_SHARE = 1.6  # a whole turn holds more detail than a range chosen to fit


def action_count(problem: Problem) -> int:
    return math.prod(len(values) for values in problem.actions.values())


def nodes(problem: Problem, method: Method) -> tuple[int, ...]:
    """Nodes along each axis. Derived counts put a vertex at the middle of the range."""
    axes = problem.axes
    vertices = (PLANNED_VERTICES if method.planning else PLAIN_VERTICES)[len(axes) - 1]
    shares = [PERIODIC_SHARE if axis.periodic else 1.0 for axis in axes]
    side = (min(vertices, MOST_VALUES / action_count(problem)) / math.prod(shares)) ** (1 / len(axes))
    return tuple(
        axis.nodes
        or (2 * max(2, round(side * share / 2)) if axis.periodic else 2 * max(1, int(side / 2)) + 1)
        for axis, share in zip(axes, shares, strict=True)
    )


def memory(problem: Problem, method: Method) -> int:
    """Bytes that an Agent holds."""
    values = math.prod(nodes(problem, method)) * action_count(problem)
    return values * (8 + method.planning * (40 + 12 * len(problem.axes)))
