import itertools
import math

import numpy as np
import pytest
from scipy.integrate import quad

from cqctl.learning import sizing
from cqctl.learning.discount import cost_weights
from cqctl.learning.grid.regular import locate_mirrored, make_grid
from cqctl.learning.policy.greedy import Policy
from cqctl.learning.problem import Axis, Method, Problem


def problem_with(axes, actions=(0,)):
    return Problem(tuple(axes), {"u": actions}, h=1, rho=1)


def vertices(axes, nodes):
    lines = [np.linspace(a.low, a.high, n, endpoint=not a.periodic) for a, n in zip(axes, nodes, strict=True)]
    return np.stack(np.meshgrid(*lines, indexing="ij"), axis=-1)


@pytest.mark.parametrize("dims", range(1, 7))
def test_interpolation_is_exact_for_affine_functions(dims):
    rng = np.random.default_rng(dims)
    axes, slope = [Axis(f"x{i}", -i - 1, 2 * i + 1) for i in range(dims)], rng.normal(size=dims)
    q = (vertices(axes, rng.integers(2, 5, dims)) @ slope + 3)[..., None]
    points = rng.uniform(-1, 1, (200, dims))
    assert Policy(problem_with(axes), {"q": q}).look_up(points)[1] == pytest.approx(points @ slope + 3)


def test_weights_are_the_gaps_between_the_sorted_fractions():
    axes = [Axis(name, 0, 1) for name in "xyz"]
    walk = {(0, 0, 0): 0.3, (0, 0, 1): 0.2, (1, 0, 1): 0.4, (1, 1, 1): 0.1}
    for corner in itertools.product((0, 1), repeat=3):
        q = np.zeros((2, 2, 2, 1))
        q[corner] = 1
        assert Policy(problem_with(axes), {"q": q}).look_up([0.5, 0.1, 0.7])[1] == pytest.approx(
            walk.get(corner, 0)
        )


@pytest.mark.parametrize("mirror", range(8))
def test_every_diagonal_gives_a_simplex_around_the_point(mirror):
    axes, nodes, point = [Axis(name, 0, 1) for name in "xyz"], (3, 4, 5), np.array([0.4, 0.9, 0.3])
    grid = make_grid(axes, nodes)[0]
    locate_mirrored(grid, point, mirror)
    corners, weights = vertices(axes, nodes).reshape(-1, 3)[grid["corner"][:4]], grid["weight"][:4]
    assert weights.min() >= 0
    assert weights @ corners == pytest.approx(point)
    assert list(corners[-1] < corners[0]) == [bool(mirror >> axis & 1) for axis in range(3)]


def test_a_periodic_axis_wraps_and_a_plain_one_clamps():
    q = np.array([[0.0], [1], [2], [5]])
    circle, line = (
        Policy(problem_with([Axis("x", 0, 12, periodic)]), {"q": q}) for periodic in (True, False)
    )
    assert circle.look_up([[10.5], [-1.5], [22.5], [12], [-1e-20]])[1] == pytest.approx([2.5, 2.5, 2.5, 0, 0])
    assert line.look_up([[-3], [12], [99]])[1] == pytest.approx([0, 5, 5])


def test_no_number_reads_outside_the_table():
    q = np.random.default_rng(0).uniform(1, 2, (4, 5, 1))
    policy = Policy(problem_with([Axis("x", 0, 1, periodic=True), Axis("y", 0, 1)]), {"q": q})
    values = policy.look_up(list(itertools.product([math.nan, math.inf, -math.inf, 1e308, -1e19], repeat=2)))[
        1
    ]
    assert ((values >= 1) & (values <= 2)).all()


def test_the_policy_minimises_after_interpolating_and_the_first_action_wins_a_tie():
    policy = Policy(
        problem_with([Axis("x", 0, 1)], (1, 2, 3, 4)), {"q": np.array([[0.0, 10, 4, 4], [10, 0, 4, 4]])}
    )
    assert policy.look_up([0.5]) == (2, 4.0)


def test_the_policy_refuses_states_and_tables_of_the_wrong_shape():
    problem = problem_with([Axis("x", 0, 1), Axis("y", 0, 1)])
    policy = Policy(problem, {"q": np.zeros((2, 2, 1))})
    with pytest.raises(ValueError, match="2 numbers"):
        policy.look_up(np.zeros((4, 3)))
    with pytest.raises(ValueError, match="does not fit"):
        Policy(problem, {"q": np.zeros((2, 2, 3))})


@pytest.mark.parametrize("rho_h", [1e-12, 1e-6, 9e-4, 2e-3, 1, 30])
def test_cost_weights_integrate_a_linear_rate(rho_h):
    h = 0.5
    exact = [quad(lambda t, k=k: math.exp(-rho_h * t / h) * abs(k - t / h), 0, h)[0] for k in (1, 0)]
    assert cost_weights(rho_h / h, h) == pytest.approx(exact, rel=1e-9)


@pytest.mark.parametrize("dims", range(1, 7))
def test_default_grids_have_a_vertex_in_the_middle_and_stay_small(dims):
    problem = problem_with([Axis(f"x{i}", -1, 1, periodic=i == 1) for i in range(dims)], tuple(range(9)))
    nodes = sizing.nodes(problem, Method())
    assert [count % 2 for count in nodes] == [i != 1 for i in range(dims)]
    assert sizing.memory(problem, Method()) < 300e6
