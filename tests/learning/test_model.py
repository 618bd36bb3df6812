"""The model at any state and action, and its tables at the vertices, against the plants' own equations."""

from dataclasses import replace

import numpy as np
import pytest

from cqctl.learning.grid.basis import Basis
from cqctl.learning.model.dynamics import linearise
from cqctl.learning.model.tables import UNCERTAINTY
from cqctl.learning.problem import End
from tests.learning.plants import LINE, PENDULUM, settle, shown, slide, swing, swing_cost, wrap

H = PENDULUM.h


def tabulated(agent):
    """The tables, and their vertices."""
    settle(agent)
    model, basis = agent.planner.model, agent.live_policy.basis
    tabulator = model.tabulator(basis.grid)
    list(model.tabulate(tabulator, anew=True))
    return tabulator.tables, basis.vertices()


@pytest.fixture(scope="module")
def pendulum():
    agent = shown(PENDULUM, swing, 300, reach=1)
    return agent, *tabulated(agent)


def test_the_tables_hold_each_actions_displacement_and_the_costs_expression(pendulum):
    agent, tables, vertices = pendulum
    moved = wrap(swing(vertices[:, None] + np.zeros((3, 2)), agent.actions) - vertices[:, None])
    assert np.moveaxis(tables.motion, 0, -1) == pytest.approx(moved, abs=0.01)
    assert tables.cost[:, 0] == pytest.approx(swing_cost(vertices.T) / PENDULUM.rho, rel=1e-6, abs=1e-9)
    assert not tables.has_ends.any()


def test_a_cost_and_an_end_without_expressions_are_tabulated_where_a_step_arrives():
    def end(state):
        return End.SUCCESS if abs(state[0]) < 0.3 else End.NONE

    tables, vertices = tabulated(shown(replace(LINE, cost=None), slide, 400, lambda s: 1 + s[0] ** 2, end))
    x = vertices[:, 0]
    assert tables.cost[abs(x) < 0.8, 0] == pytest.approx(1 + x[abs(x) < 0.8] ** 2, abs=0.03)
    assert tables.has_ends.tolist() == [True, False]
    assert tables.ends[0, abs(x) < 0.2].min() > 0.8
    assert tables.ends[0, (abs(x) > 0.4) & (abs(x) < 0.8)].max() < 0.2


def test_the_tables_are_unsure_where_the_plant_has_not_been():
    tables, _ = tabulated(shown(LINE, lambda x, u: x + 0.02 * (u + np.sin(20 * x)), reach=0.3))
    x, uncertainty = abs(Basis(tables.coarse).vertices()[:, 0]), tables.variance[:, UNCERTAINTY]
    assert uncertainty[x < 0.2].max() < 0.1
    assert uncertainty[x > 0.7].min() > 0.5


@pytest.mark.parametrize(("state", "torque"), [((0.3, 1.0), 0.7), ((-3.1, -4.0), -1.3)])
def test_the_model_predicts_and_linearises_between_the_vertices_and_the_values(pendulum, state, torque):
    successor, a, b = pendulum[0].planner.model.dynamics.linearise(state, [torque])
    assert wrap(successor - swing(np.array(state), np.array([torque]))) == pytest.approx([0, 0], abs=0.005)
    pull = 15 * H * np.cos(state[0])
    assert a == pytest.approx(np.array([[1 + H * pull, H], [pull, 1]]), abs=0.01)
    assert b[:, 0] == pytest.approx([3 * H * H, 3 * H], abs=0.002)


def test_the_derivatives_are_those_of_the_prediction():
    agent = shown(PENDULUM, lambda x, u: swing(x, u * np.cos(x[0]) + np.sin(x[1])), 300)
    settle(agent)
    dynamics, at, steps = agent.planner.model.dynamics, np.array([0.4, -2.0, 0.9]), 1e-4 * np.eye(3)

    def predict(point):
        linearise(dynamics, point, successor := np.zeros(2), None)
        return successor

    differences = np.transpose([(predict(at + step) - predict(at - step)) / 2e-4 for step in steps])
    assert np.hstack(dynamics.linearise(at[:2], at[2:])[1:]) == pytest.approx(differences, abs=1e-5)


def test_the_prediction_holds_while_the_next_fit_is_under_way():
    agent = shown(PENDULUM, swing, 100)
    settle(agent)
    model = agent.planner.model
    forecasts = {model.dynamics.linearise([1, 1], [1])[0].tobytes() for _ in model.fit(np.zeros(0))}
    assert len(forecasts) == 2
