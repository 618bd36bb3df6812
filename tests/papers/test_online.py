"""Refinement and iFAPP-Q, on x' = u with g = |x|."""

import math

import numpy as np
import pytest

import cqctl
from cqctl.errors import ConfigError
from cqctl.learning.slices import BACKUP_NS, SLICE_NS
from tests.export.test_header import agreement
from tests.support import process
from tests.support.compiled import Compiled, needs_compiler
from tests.support.tables import merged, tables
from tests.support.workbench import Workbench, preset

H = 0.1
X = np.linspace(-0.9, 0.9, 181)
EXACT = abs(X) + np.expm1(-abs(X))


def learner(folder=None, nodes=129, cost="abs(x)", **learning):
    changes = {"loop": {"h": H}, "state": {"x": {"nodes": nodes}}, "objective": {"cost": cost}}
    return cqctl.Learner(tables(learning=learning, parameters={"p": 0}, **changes), folder)


def teach(agent, count, seed=0, noise=0.0):
    rng = np.random.default_rng(seed)
    for x, index, kick in zip(
        rng.uniform(-1, 1, count), rng.integers(3, size=count), rng.normal(0, noise, count), strict=True
    ):
        z = x + H * agent.actions[index, 0]
        cost = H * (abs(x) + math.exp(-H) * abs(z)) / 2 + kick
        agent.update([x], agent.actions[index], cost, [z], 0, 1)
        assert agent.plan() * BACKUP_NS < 2 * SLICE_NS
    return agent


def values(agent):
    return agent.policy().value({"x": X})


def once(agent, x, cost):
    """A transition that ends in a success, whose value is 0, so that its target is its cost."""
    agent.update([x], agent.actions[0], cost, [0.0], 1, 1)


@pytest.mark.parametrize("update", ["kaczmarz", "kronecker"])
@pytest.mark.parametrize("refine", ["uniform", "local"])
def test_starting_coarse_learns_sooner(refine, update):
    plain, refined = (
        teach(learner(update=update, refine=how, nodes=1025), 12_000) for how in ("off", refine)
    )
    assert 9 < refined.progress()["vertices"] <= 1025
    assert abs(values(refined) - EXACT).mean() < abs(values(plain) - EXACT).mean() / 2


@pytest.mark.parametrize(("refine", "vertices"), [("uniform", 17), ("local", 20)])
def test_refinement_stops_at_its_limit(refine, vertices):
    assert teach(learner(refine=refine, max_vertices=20), 10_000).progress()["vertices"] == vertices


def test_the_estimate_and_the_vertices_follow_the_error():
    agent, rng = learner(refine="local", max_vertices=30), np.random.default_rng(0)
    for x in rng.uniform(-1, 1, 6000):
        once(agent, x, 1 + math.tanh((x - 0.3) / 0.03))
        agent.plan()
    policy = agent.policy()
    assert np.mean(abs(policy._policy.basis.vertices() - 0.3) < 0.2) > 0.6
    assert np.nanmax(policy.error({"x": X[abs(X - 0.3) < 0.1]})) > 100 * policy.error({"x": -0.8})
    assert math.isnan(learner(refine="local").policy().error({"x": 0.0}))


def test_a_refining_run_goes_on_from_its_checkpoint_as_if_never_stopped(tmp_path):
    first = teach(learner(tmp_path, refine="local", update="ifapp"), 3000)
    while first.plan():
        pass
    first.save()
    assert (cqctl.load(tmp_path).value({"x": X}) == values(first)).all()
    second, vertices = learner(tmp_path, refine="local", update="ifapp"), first.progress()["vertices"]
    assert (values(teach(first, 5000, seed=1)) == values(teach(second, 5000, seed=1))).all()
    assert second.progress()["vertices"] > vertices


@pytest.mark.parametrize("before", ["off", "uniform", "local"])
@pytest.mark.parametrize("after", ["off", "uniform", "local"])
def test_q_is_carried_between_kinds_of_grid(tmp_path, before, after):
    first = teach(learner(tmp_path, nodes=33, refine=before), 4000)
    first.save()
    assert values(learner(tmp_path, nodes=129, refine=after)) == pytest.approx(values(first), abs=0.01)


def test_refinement_with_planning_is_refused_by_key():
    with pytest.raises(ConfigError, match=r"learning\.refine needs learning\.planning = false"):
        learner(refine="local", planning=True)


def test_ifapp_follows_the_slides_equations():
    agent = learner(nodes=3, update="ifapp", rate_exponent=1.0, influence_threshold=0.2)
    once(agent, 0.25, 8.0)  # influences 0.75 and 0.25, both at the rate 1
    assert agent.q[:, 0] == pytest.approx([0, 6, 2])
    once(agent, 0.1, 10.0)  # 0.9 at the rate 1/2; 0.1 is under the threshold
    once(agent, 1.0, 4.0)  # so this is only the last vertex's second visit
    assert agent.q[:, 0] == pytest.approx([0, 6 + 0.45 * 4, 3])
    assert not agent.q[:, 1:].any()


def test_ifapp_settles_on_a_noisy_plant_where_kaczmarz_wanders():
    errors = {
        update: abs(values(teach(learner(nodes=21, update=update), 30_000, noise=0.1)) - EXACT).mean()
        for update in ("ifapp", "kaczmarz")
    }
    assert errors["ifapp"] < min(0.06, errors["kaczmarz"] / 5)


def test_adding_basis_points_takes_ifapp_past_its_first_grid():
    first, grown = (teach(learner(update="ifapp", refine="uniform", max_vertices=n), 20_000) for n in (5, 33))
    assert abs(values(grown) - EXACT).mean() < abs(values(first) - EXACT).mean() / 2


def test_ifapp_counts_anew_when_a_parameter_changes():
    agent = learner(nodes=3, update="ifapp", cost="abs(x - p)")
    for _ in range(100):
        once(agent, 0.0, 1.0)
    agent.set_parameters({"p": 0.5})
    once(agent, 0.0, 5.0)
    assert agent.q[1, 0] == 5


def test_shrinking_influence_removes_the_bias_of_smoothing_and_of_uneven_samples():
    errors, rng = [], np.random.default_rng(0)
    for shrink in (False, True):
        agent = learner(nodes=5, update="ifapp", shrink_influence=shrink, rate_exponent=0.8)
        for x in rng.triangular(-0.5, 1, 1, 30_000):
            once(agent, x, 1 + x + x**2)
        errors.append(abs(agent.q[2, 0] - 1))
    assert errors[1] < errors[0] / 4


@pytest.mark.parametrize("learning", [{"refine": "local"}, {"update": "ifapp"}], ids=str)
def test_the_daemon_runs_and_replays(tmp_path, learning):
    config = preset("oscillator", loop={"clock": "plant"}, learning=learning)
    bench = Workbench(tmp_path, merged(config, process.TOLERANT))
    process.cqctl("run", bench.config, "--steps", 5000 if "refine" in learning else 20)
    assert "refine" not in learning or cqctl.load(bench.state)._policy.basis.size > 25
    process.cqctl("replay", bench.config)


@needs_compiler
def test_a_local_grid_exports_as_it_is(tmp_path):
    bench = Workbench(
        tmp_path, preset("pendulum", learning={"planning": False, "refine": "local", "max_vertices": 700})
    )
    bench("solve")
    compiled = Compiled(bench)
    assert compiled.library.cqctl_selftest() == 0
    assert compiled.report["table_bytes"] < 11_000
    assert agreement(bench, compiled) >= 0.998
    assert (
        Compiled(
            Workbench(tmp_path / "less", preset("pendulum")), "--state-dir", bench.state, "--max-bytes", 4000
        ).report["table_bytes"]
        <= 4000
    )
    bench("export", "-o", tmp_path / "policy.npz")
    arrays = np.load(tmp_path / "policy.npz")
    states = dict(zip(arrays["state_names"], arrays["mesh_vertices"].T, strict=True))
    assert arrays["mesh_q"].min(axis=1) == pytest.approx(cqctl.load(bench.state).value(states))
