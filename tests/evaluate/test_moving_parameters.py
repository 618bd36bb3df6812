"""Fields and profiles in `train`, `solve`, `eval` and `sweep`."""

import numpy as np
import pytest

from cqctl.analysis.sweep.runs import Job, learning_curve
from cqctl.config.reader import validate
from cqctl.storage.checkpoint import load_checkpoint
from tests.evaluate.test_simulated import HEATER
from tests.support.tables import merged
from tests.support.workbench import Workbench, random_log, write_log

PROFILE = {"profile": [[0, 30], [200, 50]], "range": [0, 60]}


def with_setpoint(setpoint, **changes):
    return merged(HEATER | {"parameters": {"setpoint": setpoint}}, changes)


@pytest.fixture(scope="module")
def columns():
    starts = np.random.default_rng(0).uniform([20, 20], [70, 80], (10, 2))
    return random_log("heater", 2, [0, 50, 100], starts, 50)


def test_each_trial_starts_the_profile_anew_and_set_holds_it(tmp_path):
    changes = {"objective": {"cost": "setpoint"}, "learning": {"planning": False}}
    bench = Workbench(tmp_path, with_setpoint(PROFILE, **changes)).knowing(lambda agent: 0)
    trials = bench("eval", "--trials", 2, "--duration", 100)["trials"]
    assert [trial["cost"] for trial in trials] == pytest.approx([35] * 4, abs=0.01)
    trials = bench("eval", "--trials", 1, "--duration", 100, "--set", "setpoint=44")["trials"]
    assert [trial["cost"] for trial in trials] == pytest.approx([44] * 2)
    assert "outside parameters.setpoint.range" in bench("eval", "--set", "setpoint=61", status=None)["stderr"]


def test_the_policy_on_trial_plans_for_a_profile(tmp_path, columns):
    step = {"profile": [[0, 25], [20, 25], [20, 50], [600, 50]]}
    bench = Workbench(tmp_path, with_setpoint(step))
    bench("train", write_log(tmp_path / "log.csv", columns))  # the cost is known, so it needs no setpoint
    assert load_checkpoint(bench.state).conditions.problem.parameters == {"setpoint": 25}
    trials = bench("eval", "--trials", 1, "--duration", 600)["trials"]
    assert next(trial["cost"] for trial in trials if trial["driver"] == "policy") < 6  # 25 K if it stayed


@pytest.mark.parametrize(("setpoint", "title"), [({"field": "sp"}, "sp"), (PROFILE, "setpoint")])
def test_train_reads_a_setpoint_from_its_column(tmp_path, columns, setpoint, title):
    bench = Workbench(tmp_path, with_setpoint(setpoint, learning={"planning": False}))
    log = write_log(tmp_path / "log.csv", columns | {"wanted": np.linspace(30, 40, 500)})
    assert f"no column for {title}" in bench("train", log, status=None)["stderr"]
    assert bench("train", log, "--column", "setpoint=wanted")["transitions"] == 490
    assert load_checkpoint(bench.state).conditions.problem.parameters == {"setpoint": 40}


def test_scoring_a_sweep_does_not_disturb_its_learner(tmp_path):
    config = validate(with_setpoint(PROFILE, episode={"time_limit": 40}, learning={"backups": 20000}))
    scored_often, once = (learning_curve(Job(config, tmp_path, 0, at, 1)) for at in ([30, 60], [60]))
    assert (scored_often.fault, scored_often.points[-1]) == (None, once.points[-1])


def test_solve_needs_a_value_for_a_field(tmp_path):
    changes = {"driver": {"fields": {"sp": [[0, 30]]}}}
    bench = Workbench(tmp_path, with_setpoint({"field": "sp"}, **changes))
    assert "Give it a value to solve for" in bench("solve", status=2)["stderr"]
    bench = Workbench(tmp_path, with_setpoint({"field": "sp", "value": 44}, **changes))
    bench("solve")
    assert load_checkpoint(bench.state).conditions.problem.parameters == {"setpoint": 44}
