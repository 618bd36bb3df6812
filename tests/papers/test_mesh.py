import numpy as np
import pytest

from cqctl.learning.grid.basis import Basis
from cqctl.learning.grid.mesh import NONE, mesh_arrays
from cqctl.learning.problem import Axis, Method
from cqctl.learning.sizing import Extent, extent, halved

SHAPES = [(False,), (True,), (False, False), (True, False), (True, True), (False, True, False), (False,) * 4]


def coarse(periodic, capacity=3000):
    axes = [Axis(f"x{i}", -1.0, 2.0 + i, flag) for i, flag in enumerate(periodic)]
    arrays = mesh_arrays(Extent((2, 3, 2, 2)[: len(axes)], 4, capacity), 1, np.zeros)
    return Basis.of(axes, arrays), arrays["q"]


def anywhere(basis, count, rng):
    return rng.uniform(-1, 2 + np.arange(basis.dims), (count, basis.dims))


def dig(basis, q, rng):
    """Bisect all the way down at a few points."""
    for point in anywhere(basis, 4, rng):
        while (key := basis.cells(point[None])[1, 0]) != NONE and basis.size < len(q):
            basis.add([key], q, len(q))


@pytest.mark.parametrize("periodic", SHAPES, ids=str)
def test_bisection_keeps_the_function(periodic):
    (basis, q), rng = coarse(periodic), np.random.default_rng(0)
    points = anywhere(basis, 2000, rng)
    for _ in range(3):
        q[: basis.size] = rng.random((basis.size, 1))
        before, size = basis.interpolate(q, points), basis.size
        dig(basis, q, rng)
        assert basis.size > size or size == len(q)
        assert basis.interpolate(q, points) == pytest.approx(before, abs=1e-12)


@pytest.mark.parametrize("periodic", SHAPES, ids=str)
@pytest.mark.parametrize("capacity", [40, 3000])
def test_a_mesh_interpolates_and_has_no_cracks_even_when_room_runs_out(periodic, capacity):
    (basis, q), rng = coarse(periodic, capacity), np.random.default_rng(1)
    dig(basis, q, rng)
    q[:] = rng.random(q.shape)
    vertices = basis.vertices()
    assert len(np.unique(vertices, axis=0)) == basis.size <= capacity
    # A crack would leave a vertex on the face of a simplex that does not have it.
    for _ in range(30):
        near = vertices + rng.normal(0, 1e-9, vertices.shape)
        assert basis.interpolate(q, near) == pytest.approx(q[: basis.size], abs=1e-6)


def test_weights_are_barycentric():
    (basis, q), rng = coarse((False,) * 3), np.random.default_rng(2)
    dig(basis, q, rng)
    points = np.vstack([anywhere(basis, 500, rng), basis.vertices()])
    assert basis.simplices(points)[1].min() >= 0
    assert basis.interpolate(basis.vertices(), points) == pytest.approx(points)


@pytest.mark.parametrize(("nodes", "finest"), [((33, 64), (33, 64)), ((50, 30), (53, 32)), ((2, 2), (3, 4))])
def test_uniform_refinement_ends_on_the_configs_nodes_or_a_few_more(nodes, finest):
    axes = [Axis("x", 0, 1), Axis("angle", 0, 1, periodic=True)]
    base, levels, capacity = extent(axes, nodes, Method(refine="uniform"))
    assert halved(axes, base, levels) == finest
    assert capacity == np.prod(finest)
    assert extent(axes, nodes, Method(refine="uniform", max_vertices=capacity - 1)).levels == levels - 1
