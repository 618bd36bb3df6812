import shutil
import subprocess

import numpy as np
import pytest

import cqctl
from cqctl_sim import scores
from cqctl_sim.plants import PLANTS
from tests.support.compiled import Compiled, compile_c, needs_compiler
from tests.support.tables import tables
from tests.support.workbench import Workbench, write_log
from tests.train.logs import integrator, walk

pytestmark = needs_compiler


def agreement(bench, compiled, count=5000):
    """With `policy.act`, on states from a box that is wider than the grid."""
    policy = cqctl.load(bench.state)
    axes = policy.problem.axes
    shares = np.random.default_rng(7).uniform(-0.2, 1.2, (count, len(axes)))
    states = [axis.low for axis in axes] + shares * [axis.high - axis.low for axis in axes]
    wanted = policy.act({axis.name: column for axis, column in zip(axes, states.T, strict=True)})
    wanted = np.column_stack(list(wanted.values())).astype(np.float32)
    return np.mean((compiled.policy(states, wanted.shape[1]) == wanted).all(axis=1))


def test_the_pendulum_policy_agrees_with_python_and_balances(pendulum):
    compiled = Compiled(pendulum)

    def act(fields):
        return {
            "torque": compiled.policy(np.column_stack([fields["angle"], fields["speed"]]))[:, 0].astype(float)
        }

    assert compiled.library.cqctl_selftest() == 0
    assert agreement(pendulum, compiled) >= 0.995
    assert scores.score(PLANTS["pendulum"], act, 0.02) == 100


TABLES = {
    "noise": lambda rng, shape: rng.random(shape),
    "all ties": lambda rng, shape: np.full(shape, 3.3),
    "many ties": lambda rng, shape: 0.1 * (rng.random(shape) < 0.15),
    "small differences between large values": lambda rng, shape: -1e6 + 1e-4 * rng.random(shape),
    "many scales": lambda rng, shape: rng.random(shape) * 10.0 ** rng.integers(-6, 6, (*shape[:-1], 1)),
}


@pytest.mark.parametrize(("kind", "dims"), [*zip(TABLES, [6, 1, 2, 3, 4], strict=True)])
def test_any_table_gives_pythons_action(tmp_path, kind, dims):
    states = {
        f"s{i}": {"range": [i - 3, 2.5 + i**2], "nodes": 2 + (7 - i) % 5, "periodic": i % 2 == 1}
        for i in range(dims)
    }
    actions = {"u": {"values": [3, 0.1, -2]}, "v": {"values": [5, 7], "safe": 7}}
    config = tables(state={"x": None, **states}, action=actions, objective={"cost": "s0"})
    bench = Workbench(tmp_path, config).knowing(
        lambda agent: TABLES[kind](np.random.default_rng(0), agent.q.shape)
    )
    compiled = Compiled(bench)
    assert compiled.library.cqctl_selftest() == 0
    assert agreement(bench, compiled) >= 0.995
    assert compiled.report["agreement"] >= 0.995


def test_a_state_that_is_not_finite_gets_the_safe_action(tmp_path):
    config = tables(action={"u": {"safe": 0.25}}, state={"x": {"periodic": True}})
    compiled = Compiled(Workbench(tmp_path, config).knowing(lambda agent: [1, 1, 0]))
    assert (
        compiled.policy([[np.nan], [np.inf], [-np.inf], [3e38], [-3e38]]).ravel().tolist()
        == [0.25] * 3 + [-1] * 2
    )


def test_the_test_vectors_notice_a_damaged_table(pendulum, tmp_path):
    pendulum("export", "-o", header := tmp_path / "policy.h", "--max-bytes", 5000)
    (tmp_path / "main.c").write_text('#include "policy.h"\nint main(void) { return cqctl_selftest(); }\n')

    def failures():
        compile_c(tmp_path / "main.c", "-o", tmp_path / "main")  # with no libm
        return subprocess.run([tmp_path / "main"], check=False).returncode

    assert failures() == 0
    header.write_text(header.read_text().replace("cqctl_table[index]", "cqctl_table[index / 2]"))
    assert failures() > 0


@pytest.mark.parametrize("compiler", [("cc", "-std=c99"), ("c++", "-std=c++11", "-xc++")], ids=["c", "c++"])
def test_two_files_may_include_it_and_use_nothing(tmp_path, compiler):
    if not shutil.which(compiler[0]):
        pytest.skip(f"there is no {compiler[0]}")
    bench = Workbench(tmp_path, tables(signal={"x": {"expr": "abs(y) > 1"}})).knowing(lambda agent: 0)
    bench("export", "-o", tmp_path / "policy.h")
    (tmp_path / "a.c").write_text('#include "policy.h"\n#include "policy.h"\n')
    (tmp_path / "b.c").write_text('#include "policy.h"\nint main(void) { return 0; }\n')
    compile_c("-O2", tmp_path / "a.c", tmp_path / "b.c", "-o", tmp_path / "main", compiler=compiler)


def test_users_names_stay_names_and_text(tmp_path):
    hostile = '*/ "\n#error broke out ??/'
    config = tables(
        state={"x": None, "int": {"range": [0, 1]}, "NULL": {"range": [0, 1]}, "raw": {"range": [0, 1]}},
        signal={
            "int": {"field": hostile},
            "NULL": {"field": "a b\\"},
            "raw": {"expr": "θ + main"},
        },
        action={"u": None, "float": {"values": [0, 1], "safe": 0}},
        objective={"cost": "int"},
    )
    compiled = Compiled(Workbench(tmp_path, config).knowing(lambda agent: 0))
    assert compiled.sense([1, 2, 3, 4])[:3].tolist() == [1, 2, 7]


def test_it_states_the_tick_the_units_and_the_size(tmp_path):
    bench = Workbench(tmp_path, tables(state=None, limits={"trip": "x > 2"}))
    bench.config.write_text(
        bench.config.read_text() + "[state.x]  # µm from the stop\nrange = [-1, 1]\nnodes = 21\n"
    )
    bench.knowing(lambda agent: 0)("export", "-o", tmp_path / "policy.h")
    text = (tmp_path / "policy.h").read_text()
    for fact in [
        "h = 0.02 s",
        "-1 to 1, clamped; µm from the stop",
        "21 nodes x 3 choices, 126 bytes",
        "x > 2",
    ]:
        assert fact in text


def test_a_grid_that_training_has_refined_exports_too(tmp_path):
    bench = integrator(tmp_path, learning={"planning": False, "refine": "local"}, state={"x": {"nodes": 65}})
    assert bench("train", write_log(tmp_path / "log.csv", walk(5000, hold=3)))["vertices"] > 9
    assert agreement(bench, Compiled(bench)) >= 0.995
