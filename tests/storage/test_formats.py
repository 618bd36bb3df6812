"""Each folder in fixtures/ is a state directory as one format stored it, which every release must open."""

import csv
import json
import shutil
from pathlib import Path

import pytest

import cqctl
from cqctl.analysis.export.recording import write_csv
from cqctl.storage import checkpoint, segments
from cqctl.storage.latch import read_latch

FIXTURES = Path(__file__).with_name("fixtures")


@pytest.mark.parametrize("version", range(1, max(checkpoint.FORMAT, segments.FORMAT) + 1))
def test_a_stored_state_directory_opens_whole(tmp_path, version):
    folder = shutil.copytree(FIXTURES / f"format-{version}", tmp_path / "rig")
    state, status = folder / "state", json.loads((folder / "status.json").read_text())

    policy = cqctl.load(state)
    assert policy.act({"x": [-0.6, 0.6]})["u"].tolist() == [1, -1]
    learner = cqctl.Learner(folder / "rig.toml", state)
    assert learner.updates == status["updates"]
    assert (learner.q == policy.q).all()
    while learner.plan():  # from the stored model
        pass
    assert learner.policy().act({"x": [-0.6, 0.6]})["u"].tolist() == [1, -1]

    assert read_latch(state).halted == "safe"
    assert write_csv(state, tmp_path / "ticks.csv") == status["ticks"]
    with (tmp_path / "ticks.csv").open() as file:
        assert float(list(csv.DictReader(file))[-1]["x"]) == status["signals"]["x"]
