"""Logs of a loop under its PID, from which the look-ahead's model is found."""

import numpy as np

import cqctl
from cqctl.storage.checkpoint import load_checkpoint
from tests.support import process
from tests.support.flow import LISTED, PI, closed_loop, flow
from tests.support.tables import toml
from tests.support.workbench import Workbench, write_log


def pi_log(setpoints, loads=(0,), each=150):
    rows, integral = [], 0.0

    def pi(tick, measured):
        nonlocal integral
        setpoint = setpoints[tick // each % len(setpoints)]
        integral += 0.25 * 0.2 * (setpoint - measured)
        rows.append((0.25 * tick, measured, setpoint, round(0.8 * (setpoint - measured) + integral, 2)))
        return rows[-1][-1] + loads[tick // each % len(loads)]

    closed_loop(pi, 5 * each)
    return dict(zip(("time", "flow", "sp", "valve"), np.array(rows).T, strict=True))


def error_after_a_step(bench):
    policy = cqctl.load(bench.state)
    flows = closed_loop(lambda _, y: policy.step({"flow": y, "setpoint": 50})["valve"], 120, seed=1)
    return abs(flows[40:] - 50).max()  # from 10 s on; the PI is still 10 L/min short then


def test_steps_of_the_setpoint_give_a_law_whatever_the_action_is_now(tmp_path):
    bench = Workbench(tmp_path, flow())
    report = bench("train", log := write_log(tmp_path / "log.csv", pi_log([30, 45, 22])))
    assert (report["acting"], report["notes"]) == ("look_ahead", [])
    assert report["uncertainty"] < 0.02
    assert error_after_a_step(bench) < 1
    assert "step response" in process.cqctl("train", bench.config, log).stdout
    assert Workbench(tmp_path, flow(action=LISTED))("eval", "--trials", 1)["acting"] == "look_ahead"


def test_a_sensors_error_code_does_not_spoil_the_log(tmp_path):
    bench, log = Workbench(tmp_path, flow()), pi_log([30, 45, 22])
    log["flow"][200:209] = log["flow"][500] = log["flow"][700] = -127
    report = bench("train", write_log(tmp_path / "log.csv", log))
    assert report["dropped"] == {"invalid": 11}
    assert "line 202: flow leaps" in report["first_dropped"]["invalid"]
    assert error_after_a_step(bench) < 1


def test_small_moves_are_enough_where_the_response_shows(tmp_path):
    log = {name: column[300:] for name, column in pi_log([40, 40, 40, 43, 39]).items()}
    bench = Workbench(tmp_path, flow())
    assert np.ptp(log["valve"]) < 10
    assert bench("train", write_log(tmp_path / "log.csv", log))["acting"] == "look_ahead"


def test_loads_at_one_setpoint_show_only_the_controller(tmp_path):
    log = write_log(tmp_path / "log.csv", pi_log([40], loads=[0, 12, -9, 5, -12]))
    bench = Workbench(tmp_path, flow())
    assert "told from its controller" in bench("train", log, status=1)["error"]
    assert not bench.files()


def test_a_recording_in_mode_baseline_gives_a_law_also_after_a_solve(tmp_path):
    bench = Workbench(tmp_path, flow({"field": "sp", "value": 40}, baseline=PI))
    process.cqctl("run", bench.config, "--mode", "baseline", "--steps", 480, check=True)
    assert bench("train", bench.state, "--fresh")["acting"] == "look_ahead"
    history = load_checkpoint(bench.state).arrays["history"]
    assert "in place of the look-ahead" in process.cqctl("solve", bench.config, "--source", "model").stderr
    assert cqctl.load(bench.state).acting == "grid"
    assert load_checkpoint(bench.state).arrays["history"].tobytes() == history.tobytes()
    bench("solve")
    assert bench("train", bench.state)["acting"] == "look_ahead"
    assert error_after_a_step(bench) < 1


def test_the_recording_of_a_first_run_can_be_trained_on(tmp_path):
    bench = Workbench(tmp_path, flow(40))
    process.cqctl("run", bench.config, "--steps", 1200, check=True)
    report = bench("train", bench.state, "--fresh")
    assert report["acting"] == "look_ahead"
    assert report["forecast"]["rmse"]["flow"] < report["forecast"]["rmse_without_actions"]["flow"] / 2


def test_what_mode_observe_recorded_wins_on_the_rig(tmp_path):
    rig = process.Rig(tmp_path)
    config = flow(40, baseline=PI) | {"driver": {"kind": "tests.support.flow:FlowRig"}}
    rig.config.write_text(toml(config))
    rig("run", "--mode", "observe", "--steps", 600)
    assert rig("train", rig.state, "--fresh")["acting"] == "look_ahead"
    result = rig("eval", "--set", "setpoint=25,50", "--trials", 2, "--duration", 30)
    assert (result["simulated"], result["acting"], result["better"]) == (False, "look_ahead", "policy")


def test_a_q_for_listed_values_gives_way_to_a_law_for_a_range(tmp_path):
    Workbench(tmp_path, flow(40, action=LISTED))("solve")
    bench = Workbench(tmp_path, flow(40))
    assert (bench("check")["acting"], bench("eval", "--trials", 1)["acting"]) == ("grid", "grid")
    process.cqctl("run", bench.config, "--steps", 500, check=True)
    assert error_after_a_step(bench) < 1
