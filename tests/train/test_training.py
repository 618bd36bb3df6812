import json

import numpy as np
import pytest

import cqctl
from cqctl.storage.checkpoint import load_checkpoint
from cqctl.storage.state_dir import owning
from tests.support import process
from tests.support.tables import merged
from tests.support.workbench import Workbench, preset, write_log
from tests.train.logs import H, assert_knows_the_integrator, integrator, walk


def train(bench, columns, *options, status=0):
    return bench("train", write_log(bench.folder / "log.csv", columns), *options, status=status)


def test_a_log_gives_the_known_value_function_and_the_same_bits_twice(tmp_path):
    first, second = integrator(tmp_path / "a"), integrator(tmp_path / "b")
    report = train(first, walk())
    assert (report["rows"], report["used"], report["transitions"], report["pieces"]) == (200, 200, 199, 1)
    assert sum(report["tried"]["u"].values()) == 200
    assert_knows_the_integrator(first)
    # Through a pipe, and with the byte-order mark and the degree sign that Windows would write.
    text = "\xef\xbb\xbf" + (first.folder / "log.csv").read_text().replace(",x,", ",x (°),")
    assert process.cqctl("train", second.config, "/dev/stdin", input=text, encoding="latin-1").returncode == 0
    assert cqctl.load(first.state).q.tobytes() == cqctl.load(second.state).q.tobytes()


def test_actions_between_the_values_teach_the_model(tmp_path):
    train(bench := integrator(tmp_path), walk(values=np.linspace(-0.95, 0.95, 20)))
    assert_knows_the_integrator(bench)


def test_a_faster_log_is_used_whole(tmp_path):
    report = train(bench := integrator(tmp_path), walk(1000, H / 5, hold=3))
    assert (report["used"], report["transitions"]) == (1000, 199)
    assert_knows_the_integrator(bench)


@pytest.mark.parametrize("sign", ["time", "episode", "truncated", "file"])
def test_nothing_is_learnt_across_a_jump(tmp_path, sign):
    log, row = walk(), np.arange(200)
    log["x"] += np.where(row // 20 % 2, 0.5, 0)
    if sign == "file":
        paths = [
            write_log(tmp_path / f"{i}.csv", {k: v[row // 20 == i] for k, v in log.items()})
            for i in range(10)
        ]
    else:
        marks = {"time": log["time"] + row // 20, "episode": row // 20, "truncated": row % 20 == 19}
        paths = [write_log(tmp_path / "log.csv", log | {sign: marks[sign]})]
    bench = integrator(tmp_path)
    assert bench("train", *paths)["transitions"] == 190
    assert_knows_the_integrator(bench)


def test_a_delayed_action_is_credited_to_the_right_step(tmp_path):
    log = walk()
    train(bench := integrator(tmp_path, action={"u": {"delay": 2 * H}}), log | {"u": np.roll(log["u"], -2)})
    assert_knows_the_integrator(bench)


@pytest.mark.parametrize("title", ["enc", "field.enc", "x"])
def test_a_signal_is_made_from_its_field_or_read_ready_made(tmp_path, title):
    bench = integrator(tmp_path, signal={"x": {"field": "enc", "scale": 0.001}}, limits={"trip": "amps > 3"})
    log = walk()
    log[title] = log.pop("x") * (1 if title == "x" else 1000)
    assert "limits.trip is not learnt" in train(bench, log)["notes"][0]
    assert_knows_the_integrator(bench)


def test_a_field_may_have_an_actions_name(tmp_path):
    bench, log = integrator(tmp_path, signal={"x": {"field": "u"}}), walk()
    log["field.u"] = log.pop("x")
    train(bench, log)
    assert_knows_the_integrator(bench)


def test_bad_tripped_and_stuck_rows_are_counted_and_learning_goes_on(tmp_path):
    signal = {"x": {"valid": [-5, 5]}, "tick": {"stuck_after": 1}}
    bench = integrator(tmp_path, signal=signal, limits={"trip": "amps + 0 * tick > 3"})
    log = walk(300, values=(-1, 1)) | {"amps": np.zeros(300), "tick": np.arange(300.0)}
    log["x"][20:50], log["x"][60], log["amps"][100:110], log["tick"][200:250] = np.nan, 99, 5, 200
    report = train(bench, log)
    assert report["dropped"] == {"not_finite": 30, "invalid": 1, "tripped": 10, "stuck": 40}
    assert "line 62: x = 99" in report["first_dropped"]["invalid"]
    assert report["transitions"] > 200


def test_a_spike_is_dropped_from_a_signal_that_is_read_ready_made(tmp_path):
    bench, log = integrator(tmp_path, signal={"x": {"field": "enc", "scale": 0.001, "max_step": 0.5}}), walk()
    log["x"][60] += 1
    assert train(bench, log)["dropped"] == {"invalid": 1}


def test_what_is_rare_in_a_long_log_reaches_the_model(tmp_path):
    idle, moving = 40_000, walk()
    log = {name: np.concatenate([np.zeros(idle), column]) for name, column in moving.items()}
    report = train(bench := integrator(tmp_path), log | {"time": H * np.arange(idle + 200)})
    assert report["transitions"] == idle + 199
    assert_knows_the_integrator(bench)


FEEDBACK = np.sin(np.arange(200) / 9)
USELESS = {
    "only one action was ever tried: u is always 1": {"u": np.ones(200)},
    "hardly varies": {"u": 0.01 * walk()["u"]},
    "x is always 0.5": {"x": np.full(200, 0.5)},
    "mostly outside state.x.range": {"x": 1000 * walk()["x"] + 7},
    "fixed linear function": {"x": FEEDBACK, "u": -0.8 * FEEDBACK},
    "only 0 steps": {"x": np.full(200, np.nan)},
}


@pytest.mark.parametrize("reason", USELESS)
def test_a_log_that_cannot_support_a_policy_is_refused_and_changes_nothing(tmp_path, reason):
    before = (bench := integrator(tmp_path).knowing(lambda agent: 1)).files()
    error = train(bench, walk() | USELESS[reason], status=1)["error"]
    assert reason in error
    assert "200 rows read" in error
    assert bench.files() == before


def test_what_was_learnt_is_built_on_and_kept(tmp_path):
    train(bench := integrator(tmp_path), walk())
    for options, updates in [((), 398), (("--fresh",), 199)]:
        before = load_checkpoint(bench.state).path.read_bytes()
        report = train(bench, walk(seed=1), *options)
        assert report["updates"] == updates
        assert (tmp_path / report["kept"]).read_bytes() == before


def test_going_on_from_training_is_no_change_of_the_config(tmp_path):
    train(bench := integrator(tmp_path), walk())
    cqctl.Learner(bench.config, bench.state)
    assert not list(bench.state.glob("checkpoint.kept-*"))


def test_after_a_change_of_h_the_way_out_is_named(tmp_path):
    integrator(tmp_path, loop={"h": H / 2}).knowing(lambda agent: 1)
    bench = integrator(tmp_path)
    assert "--fresh" in train(bench, walk(), status=2)["error"]
    train(bench, walk(), "--fresh")
    assert_knows_the_integrator(bench)


def test_a_state_directory_in_use_is_left_alone(tmp_path):
    with owning((bench := integrator(tmp_path)).state):
        assert "in use" in train(bench, walk(), status=1)["error"]
    assert not bench.files()


def test_a_recording_and_its_csv_teach_what_the_run_saw(tmp_path):
    config = preset(
        "pendulum", loop={"clock": "plant"}, learning={"planning": False}, episode={"time_limit": 2}
    )
    config = merged(config, process.TOLERANT | {"exploration": {"jump_rate": 20}})
    config = merged(config, {"signal": {"speed": {"derivative_of": "angle"}}})
    bench = Workbench(tmp_path, config)
    status = json.loads(process.cqctl("run", bench.config, "--steps", 500, "--json").stdout)
    process.cqctl("run", bench.config, "--steps", 50, "--mode", "safe")
    bench("export", "-o", tmp_path / "ticks.csv")
    for name in ("rig.state", "ticks.csv"):
        report = bench("train", tmp_path / name, "--state-dir", folder := tmp_path / f"from-{name}")
        assert (report["transitions"], report["dropped"]) == (status["updates"], {"halted": 49})
        assert cqctl.load(folder).q == pytest.approx(cqctl.load(bench.state).q, rel=1e-6, abs=1e-6)
