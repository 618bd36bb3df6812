"""The true model's solution on the learner's grid, by value iteration apart from the planner's code."""

import numpy as np
from scipy.ndimage import map_coordinates

from benchmarks.learning.rig import greedy
from cqctl.config.problem import method_of, problem_of
from cqctl.config.reader import validate
from cqctl.learning import sizing


def true_policy(tables, step):
    """`step(states, action)` gives the successors and the costs, for a plant whose episodes do not end."""
    config = validate(tables)
    problem = problem_of(config)
    axes, nodes = problem.axes, sizing.nodes(problem, method_of(config))
    lines = [np.linspace(a.low, a.high, n, endpoint=not a.periodic) for a, n in zip(axes, nodes, strict=True)]
    vertices = np.stack(np.meshgrid(*lines, indexing="ij"), axis=-1)
    outcomes = [step(vertices.reshape(-1, len(axes)), action) for action in np.array(problem.choices)]
    successors, costs = (np.stack(part, axis=1) for part in zip(*outcomes, strict=True))
    places = []
    for i, (axis, line) in enumerate(zip(axes, lines, strict=True)):
        place = (successors[..., i] - line[0]) / (line[1] - line[0])
        places.append(place if axis.periodic else np.clip(place, 0, len(line) - 1))
    gamma, q = np.exp(-problem.rho * problem.h), costs
    for _ in range(round(10 / (1 - gamma))):
        q = costs + gamma * map_coordinates(q.min(axis=1).reshape(nodes), places, order=1, mode="grid-wrap")
    return greedy(problem, q.reshape(*nodes, -1))
