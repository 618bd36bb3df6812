"""Through the daemon's two processes, on a device that has no watchdog."""

import contextlib
import csv
import itertools
import json
import os
import signal
import subprocess

import pytest

from tests.support.devices import SAFE, PtyDevice
from tests.support.process import CQCTL, PATIENCE, TOLERANT, cqctl, until
from tests.support.tables import merged, tables
from tests.support.workbench import Workbench

POLICY, BASELINE = 2.0, 1.5


@pytest.fixture
def device(tmp_path):
    with PtyDevice(tmp_path) as device:
        yield device


@pytest.fixture
def bench(tmp_path, device):
    config = tables(
        driver=device.driver,
        parameters={"most": 2},
        action={"u": {"values": [1, POLICY], "safe": SAFE}},
        limits={"trip": "x > most"},
        baseline={"kind": "expr", "expr": BASELINE},
    )
    return Workbench(tmp_path, merged(config, TOLERANT)).knowing(lambda agent: [1, 0])


@contextlib.contextmanager
def evaluating(bench, device):
    """An evaluation that is under way, and would last for an hour."""
    command = [CQCTL, "eval", bench.config, "--json", "--duration", "3600", "--rest", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            until(device.is_driven, PATIENCE)
            yield process
        finally:
            process.terminate()


@pytest.fixture
def evaluation(bench, device):
    with evaluating(bench, device) as process:
        yield process


def latch(bench):
    return json.loads((bench.state / "latch.json").read_text())


def test_the_sides_take_turns_with_rests_and_nothing_is_learnt(bench, device):
    before = (bench.state / "checkpoint.npz").read_bytes()
    result = json.loads(cqctl("eval", bench.config, "--trials", 2, "--duration", 0.4, "--json").stdout)
    until(device.is_safe)
    turns = [action for action, _ in itertools.groupby(device.actions)]
    assert turns == [SAFE, BASELINE, SAFE, POLICY, SAFE, POLICY, SAFE, BASELINE, SAFE]
    assert (result["complete"], result["pairs"]) == (True, 2)
    assert result["policy"]["cost"]["mean"] == pytest.approx(0.5)
    assert (result["policy"]["effort"], result["baseline"]["effort"]) == ({"u": POLICY}, {"u": BASELINE})
    assert (bench.state / "checkpoint.npz").read_bytes() == before


def test_the_recording_shows_who_drove_and_is_not_taken_for_a_run(bench, tmp_path):
    cqctl("run", bench.config, "--mode", "frozen", "--steps", 7)
    cqctl("eval", bench.config, "--trials", 1, "--duration", 0.4)
    bench("export", "-o", tmp_path / "ticks.csv")
    rows = list(csv.DictReader((tmp_path / "ticks.csv").read_text().splitlines()))
    begun = [(row["event"], float(row["u"])) for row in rows if "trial" in row["event"]]
    assert begun == [("trial 1 baseline most=2.0", BASELINE), ("trial 1 policy most=2.0", POLICY)]
    assert bench("replay")["ticks"] == 7
    assert "cqctl eval" in bench("replay", "--run", 2, status=2)["error"]


def test_a_trip_latches_and_only_arm_moves_the_rig_again(bench, device, evaluation):
    device.x = 3
    result = json.loads(evaluation.communicate(timeout=60)[0])
    assert (evaluation.returncode, result["complete"], result["baseline"]["trips"]) == (3, False, 1)
    assert (latch(bench)["halted"], latch(bench)["selected"]) == ("fault", "learn")
    until(lambda: device.commands[-1] == "DISABLE")
    device.x, heard = 0.5, len(device.heard)
    assert "limits.trip" in bench("eval", status=1)["error"]
    assert len(device.heard) == heard
    assert cqctl("eval", bench.config, "--arm", "--trials", 1, "--duration", 0.1).returncode == 0


def test_with_no_trip_a_state_far_outside_its_range_ends_it(tmp_path, device):
    config = tables(driver=device.driver, action={"u": {"values": [1, POLICY], "safe": SAFE}})
    config["baseline"] = {"kind": "expr", "expr": BASELINE}
    with evaluating(
        Workbench(tmp_path, merged(config, TOLERANT)).knowing(lambda agent: 0), device
    ) as process:
        device.x = 3
        until(lambda: "DISABLE" in device.commands)
        assert "x = 3 is far outside state.x.range" in json.loads(process.communicate(timeout=60)[0])["fault"]


def test_stop_ends_it_and_what_it_refuses_is_not_kept_for_the_next_run(bench, device, evaluation):
    assert "eval" in bench("mode", "baseline", status=1)["error"]
    assert "eval" in bench("set", "most=9", status=1)["error"]
    assert cqctl("stop", bench.config).returncode == 0
    assert evaluation.wait(60) == 1
    until(device.is_safe)
    assert [latch(bench)[key] for key in ("halted", "selected", "overrides")] == ["safe", "learn", {}]


@pytest.mark.parametrize("victim", ["pid", "loop_pid"])
def test_the_rig_is_made_safe_if_either_process_is_killed(bench, device, evaluation, victim):
    os.kill(bench("status")[victim], signal.SIGKILL)
    until(device.is_safe)
    evaluation.wait(60)
    assert "will not move" in bench("eval", status=1)["error"]


def test_each_trial_starts_a_profile_anew_and_none_leaves_a_trace(tmp_path, device):
    config = tables(
        driver=device.driver,
        parameters={"goal": {"profile": [[0, 0], [100, 100]]}},
        action={"u": {"values": [1, POLICY], "safe": SAFE}},
        objective={"cost": "goal"},
        learning={"planning": True},
    )
    bench = Workbench(tmp_path, merged(config, TOLERANT))
    cqctl("run", bench.config, "--steps", 20, check=True)
    before = (bench.state / "checkpoint.npz").read_bytes()
    result = cqctl("eval", bench.config, "--json", "--trials", 1, "--duration", 0.4, "--rest", 0.4)
    assert [trial["cost"] for trial in json.loads(result.stdout)["trials"]] == pytest.approx(
        [0.2] * 2, abs=0.1
    )
    assert (bench.state / "checkpoint.npz").read_bytes() == before
