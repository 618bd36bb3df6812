import csv

import numpy as np
import pytest

import cqctl
from tests.support import process
from tests.support.tables import tables
from tests.support.workbench import Workbench, preset, write_log
from tests.train.logs import integrator, walk


@pytest.fixture
def bench(tmp_path):
    return Workbench(tmp_path, tables()).knowing(lambda agent: np.random.default_rng(0).random(agent.q.shape))


def test_the_arrays_give_the_policy_at_every_node(pendulum, tmp_path):
    pendulum("export", "--format", "npz", "-o", tmp_path / "policy")
    arrays, policy = np.load(tmp_path / "policy"), cqctl.load(pendulum.state)
    nodes = {"angle": arrays["nodes_angle"][:, None], "speed": arrays["nodes_speed"]}
    assert arrays["state_names"].tolist() == ["angle", "speed"]
    assert arrays["value"] == pytest.approx(policy.value(nodes))
    assert np.mean(arrays["policy"][..., 0] == policy.act(nodes)["torque"]) > 0.995


def test_the_installed_command_writes_the_recording(tmp_path):
    config = preset("pendulum", loop={"clock": "plant"}, learning={"planning": False})
    bench = Workbench(tmp_path, process.merged(config, process.TOLERANT))
    process.cqctl("run", bench.config, "--steps", 30)
    assert (
        "30 rows" in process.cqctl("export", bench.config, "--format", "csv", "-o", tmp_path / "out").stdout
    )
    assert len([row["torque"] for row in csv.DictReader((tmp_path / "out").read_text().splitlines())]) == 30


@pytest.mark.parametrize("name", ["rig.toml", "rig.state/checkpoint.npz"])
def test_the_rigs_own_files_are_not_overwritten(bench, name):
    before = bench.files(), bench.config.read_text()
    assert (
        "belongs to the rig"
        in bench("export", "--format", "npz", "-o", bench.folder / name, status=2)["error"]
    )
    assert (bench.files(), bench.config.read_text()) == before


@pytest.mark.parametrize(
    ("changes", "key"),
    [({"loop": {"h": 0.03}}, "loop.h"), ({"action": {"u": {"values": [0, 1]}}}, "action.u.values")],
)
def test_a_policy_that_the_config_no_longer_describes_is_refused(bench, changes, key):
    Workbench(bench.folder, tables(**changes))
    assert key in bench("export", "-o", bench.folder / "policy.h", status=2)["error"]
    assert not (bench.folder / "policy.h").exists()


def test_after_a_change_of_the_setpoint_the_policy_is_for_the_new_one(tmp_path):
    objective = {"cost": "abs(x - goal)"}
    bench = integrator(tmp_path, objective=objective, parameters={"goal": 0})
    bench("train", write_log(tmp_path / "log.csv", walk()))
    before = integrator(tmp_path, objective=objective, parameters={"goal": 0.5}).files()
    bench("export", "-o", tmp_path / "policy.npz")
    arrays = np.load(tmp_path / "policy.npz")
    assert arrays["nodes_x"][arrays["value"].argmin()] == pytest.approx(0.5)
    assert bench.files() == before


def test_after_a_change_of_a_range_the_arrays_give_the_ends_of_their_own_table(bench):
    Workbench(bench.folder, tables(state={"x": {"range": [-2, 2]}}))
    bench("export", "-o", bench.folder / "policy.npz")
    arrays = np.load(bench.folder / "policy.npz")
    assert [*arrays["low"], *arrays["high"]] == arrays["nodes_x"][[0, -1]].tolist()


def test_what_cannot_be_done_is_explained(bench):
    assert "--format" in bench("export", "-o", bench.folder / "policy", status=2)["error"]
    assert "No such file" in bench("export", "-o", bench.folder / "no/policy.h", status=1)["error"]
    assert "coarsest" in bench("export", "-o", bench.folder / "policy.h", "--max-bytes", 9, status=2)["error"]
    unlearnt = bench(
        "export", "-o", bench.folder / "policy.h", "--state-dir", bench.folder / "none", status=1
    )
    assert "no policy yet" in unlearnt["error"]


def test_a_range_that_floats_cannot_resolve_is_not_exported_in_silence(tmp_path):
    bench = Workbench(tmp_path, tables(state={"x": {"range": [1e7, 1e7 + 10]}}))
    result = bench.knowing(lambda agent: np.random.default_rng(0).random(agent.q.shape))(
        "export", "-o", tmp_path / "p.h"
    )
    assert result["agreement"] < 0.9
    assert "cannot resolve" in result["stderr"]
