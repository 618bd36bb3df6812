"""Each folder in fixtures/ is a rig as the release with that format left it, which every release must open.

Beside it, NAME.json has the actions and values that that release's `cqctl.load` gave. None is rewritten.
"""

import csv
import json
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import cqctl
from cqctl.analysis.replay import Replay
from cqctl.cli.main import main
from cqctl.storage import checkpoint, segments
from cqctl.storage.checkpoint import NEWEST, load_checkpoint
from cqctl.storage.latch import read_latch
from cqctl.storage.recording import recordings

FIXTURES = Path(__file__).with_name("fixtures")
NAMES = sorted(path.name for path in FIXTURES.glob("*/"))
PLANNED = ("format-1", "format-1-parameter", "format-2")


class Rig:
    def __init__(self, tmp_path, name):
        self.name, self.folder = name, shutil.copytree(FIXTURES / name, tmp_path / "rig")
        self.config, self.state = self.folder / "rig.toml", self.folder / "state"
        self.status = json.loads((self.folder / "status.json").read_text())
        self.given = json.loads((FIXTURES / f"{name}.json").read_text())

    def __call__(self, command, *arguments):
        words = [command, self.config, "--state-dir", self.state, *arguments]
        return CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)

    def agreement(self, policy):
        actions = policy.act(self.given["states"])
        return np.mean([actions[name] == values for name, values in self.given["actions"].items()])

    def learner(self):
        """Under the parameters that were in force."""
        tables = tomllib.loads(self.config.read_text()) | {"parameters": self.status["parameters"]}
        return cqctl.Learner(tables, self.state)


@pytest.fixture(params=NAMES)
def rig(tmp_path, request):
    return Rig(tmp_path, request.param)


def test_every_format_has_a_fixture():
    assert {f"format-{n + 1}" for n in range(max(checkpoint.FORMAT, segments.FORMAT))} <= set(NAMES)


def test_it_acts_as_it_did_also_once_it_is_saved_again(rig):
    original, loaded = (rig.state / NEWEST).read_bytes(), cqctl.load(rig.state)
    (learner := rig.learner()).save()
    for policy in (loaded, learner.policy(), cqctl.load(rig.state)):
        assert rig.agreement(policy) == 1
        assert policy.value(rig.given["states"]) == pytest.approx(rig.given["values"], rel=1e-12)
    assert learner.updates == rig.status["updates"]
    assert {name: rig.status["learning"].get(name) for name in learner.progress()} == learner.progress()
    assert load_checkpoint(rig.state).format == checkpoint.FORMAT
    if rig.name.startswith("format-1"):  # so that one can go back
        assert [path.read_bytes() for path in rig.state.glob("checkpoint.kept-*")] == [original]


@pytest.mark.parametrize("name", PLANNED)
def test_its_samples_alone_give_its_policy_again(tmp_path, name):
    rig = Rig(tmp_path, name)
    assert read_latch(rig.state).halted == "safe"
    learner = rig.learner()
    assert len(learner.stored()["samples"]) > 20
    learner.q[...] = 0
    learner.converge()
    assert rig.agreement(learner.policy()) > 0.9


@pytest.mark.parametrize("name", [name for name in NAMES if name != "format-1"])  # whose driver is a test's
def test_the_daemon_goes_on_learning_from_it(tmp_path, name):
    rig = Rig(tmp_path, name)
    words = ["run", rig.config, "--state-dir", rig.state, "--arm", "--steps", "10", "--json"]
    status = json.loads(subprocess.check_output([sys.executable, "-m", "cqctl", *words]))
    assert status["updates"] > rig.status["updates"]
    assert status["parameters"] == rig.status["parameters"]
    assert rig.agreement(cqctl.load(rig.state)) > 0.8
    assert "the last Q are the same" in rig("replay").stdout


def test_it_is_reported_and_exported(rig):
    report = json.loads(rig("report", "-o", rig.folder / "report.html", "--json").stdout)
    assert report["updates"] == rig.status["updates"]
    assert json.loads(rig("export", "-o", rig.folder / "policy.h", "--json").stdout)["agreement"] > 0.99
    rig("export", "-o", rig.folder / "policy.npz")
    with np.load(rig.folder / "policy.npz") as exported:
        assert np.array_equal(exported.get("mesh_q", exported["q"]), cqctl.load(rig.state).q)
    rig("export", "-o", rig.folder / "ticks.csv")
    with (rig.folder / "ticks.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == rig.status["ticks"]
    assert all(float(rows[-1][name]) == rig.status["signals"][name] for name in rig.given["states"])


def test_its_replay_is_exact_or_says_that_other_code_recorded_it(rig):
    result = rig("replay")
    if result.exit_code:
        assert "differs" in result.stdout
        assert "recorded by other code" in result.stdout
    else:
        assert f"All {rig.status['ticks']} ticks and the last Q are the same" in result.stdout


@pytest.mark.parametrize("name", ["format-1-ifapp", "format-1-refined"])
def test_the_papers_algorithm_goes_on_from_format_1_as_it_did(tmp_path, name):
    """The recording began from a checkpoint. Rounding may differ on another CPU, so this allows for it."""
    rig = Rig(tmp_path, name)
    (replay := Replay(*recordings(rig.state))).run()
    then, now = load_checkpoint(rig.state).arrays, replay._agent.stored()
    for key in ("q", "updates", "explored_seconds", "mesh.vertices" if "refined" in name else "ifapp.visits"):
        assert now[key] == pytest.approx(then[key], rel=1e-9)
    assert now["random_state"] == then["random_state"]


def test_names_from_a_later_release_lock_nobody_out_and_are_not_lost(tmp_path):
    rig = Rig(tmp_path, "format-2")
    with np.load(rig.state / NEWEST) as archive:
        arrays = dict(archive)
    header = json.loads(str(arrays.pop("header")))
    header["figures"]["novel"] = header["conditions"]["novel"] = header["conditions"]["problem"]["novel"] = 1
    old = arrays["samples"]
    arrays |= {"novelties": np.ones(3), "samples": np.ones(len(old), [("novel", "f8"), *old.dtype.descr])}
    arrays["samples"][list(old.dtype.names)] = old
    del header["sha256"]
    header["sha256"] = checkpoint._digest(header, arrays)
    np.savez(rig.state / NEWEST, header=json.dumps(header), **arrays)
    later = (rig.state / NEWEST).read_bytes()
    for _ in range(2):
        learner = rig.learner()
    assert rig.agreement(learner.policy()) == 1
    assert np.array_equal(learner.stored()["samples"]["state"], arrays["samples"]["state"])
    assert [path.read_bytes() for path in rig.state.glob("checkpoint.kept-*")] == [later]
