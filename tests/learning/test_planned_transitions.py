"""The planner's transitions and sweeps, on tables that are filled in by hand: x moves by u/8 a decision."""

import math
from dataclasses import replace

import numpy as np
import pytest

from cqctl.learning.grid.regular import make_grid
from cqctl.learning.memory import make_memory
from cqctl.learning.model.model import Model
from cqctl.learning.model.tables import UNCERTAINTY
from cqctl.learning.plan.sweeps import TALLY, evaluate, sweep
from cqctl.learning.plan.transitions import EXPLORER, POLICY, Transitions, build, make_steps
from cqctl.learning.problem import Axis, Method, Problem

PROBLEM = Problem((Axis("x", 0, 2, nodes=5),), {"u": (0, -1, 1)}, h=0.1, rho=1, cost="x")
GAMMA = math.exp(-0.1)
STAY, LEFT, RIGHT = range(3)
FAILURE = 4  # twice the greatest cost


def built(problem=PROBLEM, longest=1, optimism=0.0, hazard=0.0):
    grid = make_grid(problem.axes, [5])
    tabulator = Model(problem, grid, make_memory(problem, Method())).tabulator(grid)
    list(tabulator.tabulate_cost())
    tables, steps = tabulator.tables, make_steps(problem)
    tables.motion[0], tables.variance[:, UNCERTAINTY] = tables.actions[:, 0] / 8, 1
    tables.ends[1], tables.has_ends[1] = hazard, hazard > 0
    steps["longest"], steps["optimism"] = longest, optimism
    transitions = Transitions.zeros((5, 3), 2, 2, np.float32)
    build(steps, tables, np.zeros((5, 2)), transitions, 0, 5)
    return transitions


def onward(transitions, vertex, action):
    return np.bincount(transitions.corners[vertex, action], transitions.weights[vertex, action], 5)


def test_a_transition_is_the_discounted_simplex_and_the_integral_of_the_cost():
    transitions, times = built(), np.linspace(0, 0.1, 1001)
    assert onward(transitions, 2, RIGHT) == pytest.approx(GAMMA * np.array([0, 0, 0.75, 0.25, 0]))
    cost = np.trapezoid((1 + 1.25 * times) * np.exp(-times), times)
    assert transitions.costs[2, RIGHT] == pytest.approx([cost, cost], rel=1e-5)


def test_a_long_step_holds_its_action_and_is_discounted_for_as_long():
    assert onward(built(longest=4), 2, LEFT) == pytest.approx([0, GAMMA**4, 0, 0, 0])


@pytest.mark.parametrize(("key", "value"), [("failure", FAILURE), ("success", 0)])
def test_an_end_replaces_the_successor_by_its_value(key, value):
    transitions = built(replace(PROBLEM, **{key: "x > 1.1"}))
    assert not onward(transitions, 2, RIGHT).any()
    assert transitions.costs[2, RIGHT, POLICY] == pytest.approx(
        built().costs[2, RIGHT, POLICY] + GAMMA * value
    )


@pytest.mark.parametrize(("hazard", "fails"), [(0.05, 0), (0.35, 0.5), (0.7, 1)])
def test_a_learnt_failure_is_a_ramp(hazard, fails):
    transitions = built(hazard=hazard)
    assert onward(transitions, 2, STAY).sum() == pytest.approx(GAMMA * (1 - fails), abs=1e-6)
    assert transitions.costs[2, STAY, POLICY] == pytest.approx(1 - GAMMA + GAMMA * fails * FAILURE, rel=1e-5)


def test_the_explorer_hopes_where_the_model_is_unsure_unless_a_limit_is_near():
    costs = built(replace(PROBLEM, failure="x > 1.7"), optimism=0.5).costs
    assert costs[2, LEFT, EXPLORER] == pytest.approx(costs[2, LEFT, POLICY] / 2)
    assert costs[3, RIGHT, EXPLORER] > costs[3, RIGHT, POLICY]


def test_sweeps_reach_the_fixed_point_of_plain_value_iteration_for_both_costs():
    transitions, values, tallies = built(optimism=0.5), np.zeros((5, 2)), np.zeros(1, TALLY)
    for _ in range(50):
        sweep(tallies, transitions, values, 0, 5)
    evaluate(transitions, values, q := np.zeros((5, 3)), explorer := np.zeros((5, 3)), 0, 5)
    for column, found in ((POLICY, q), (EXPLORER, explorer)):
        exact = np.zeros((5, 3))
        for _ in range(300):
            exact = transitions.costs[..., column] + (
                transitions.weights * exact.min(axis=1)[transitions.corners]
            ).sum(axis=2)
        assert found == pytest.approx(exact, abs=1e-6)
