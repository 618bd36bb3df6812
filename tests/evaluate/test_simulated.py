import numpy as np
import pytest

import cqctl
from cqctl.cli.evaluate_text import describe
from cqctl_sim import scores
from cqctl_sim.plants import PLANTS
from tests.support.tables import merged
from tests.support.workbench import Workbench, random_log, write_log

HEATER = {
    "loop": {"h": 2},
    "driver": {"kind": "sim", "plant": "heater"},
    "parameters": {"setpoint": 50},
    "state": {"temperature": {"range": [20, 70], "nodes": 26}, "element": {"range": [20, 80], "nodes": 31}},
    "action": {"power": {"values": [0, 50, 100], "safe": 0}},
    "objective": {"rho": 0.01, "cost": "abs(temperature - setpoint)"},
    "baseline": {"kind": "expr", "expr": "30"},
}


def heater(folder, q=(1, 1, 0), **changes):
    """By default its policy is full power."""
    return Workbench(folder, merged(HEATER, changes)).knowing(lambda agent: q)


def test_both_sides_get_the_same_starts_and_their_true_costs(tmp_path):
    before = (bench := heater(tmp_path)).files()
    result = bench("eval", "--plain", "--trials", 3, "--duration", 100)
    starts = {}
    for side, power in [("policy", 100), ("baseline", 30)]:
        trials = [trial for trial in result["trials"] if trial["driver"] == side]
        starts[side] = np.array([list(trial["start"].values()) for trial in trials])
        path = scores.rollout(
            PLANTS["heater"], lambda _, u=power: {"power": np.full(3, u)}, starts[side], 2, 100
        )
        costs = np.trapezoid(abs(np.vstack([starts[side][:, 0], path["temperature"]]) - 50), axis=0) / 50
        assert result[side]["cost"] == pytest.approx(
            {"mean": costs.mean(), "sd": costs.std(ddof=1), "worst": costs.max()}, rel=0.005
        )
        assert (result[side]["effort"], result[side]["travel"]) == ({"power": power}, {"power": power})
        assert result[side]["switches"] == 1
    assert starts["policy"].tolist() == starts["baseline"].tolist()
    assert len(set(starts["policy"][:, 0])) == 3
    assert result["better"] == "policy"
    assert bench.files() == before


def test_equals_are_not_told_apart_even_in_noise(tmp_path):
    noisy = {"imperfections": {"noise": {"temperature": 2}}}
    result = heater(tmp_path, baseline={"expr": "100"}, driver=noisy)("eval", "--trials", 3)
    assert (result["difference"]["mean"], result["better"]) == (0, None)


def test_the_guard_limits_both_sides(tmp_path):
    result = heater(tmp_path, action={"power": {"slew": 0.5}})("eval", "--trials", 1, "--duration", 20)
    assert result["policy"]["effort"] == result["baseline"]["effort"] == {"power": 5.5}


@pytest.mark.parametrize(
    ("table", "key", "count"), [("limits", "trip", "trips"), ("episode", "failure", "failures")]
)
def test_ending_early_is_counted_and_is_no_cheap_way_out(tmp_path, table, key, count):
    bench = heater(tmp_path, **{table: {key: "temperature > 52"}})
    result = bench("eval", "--trials", 2, "--duration", 1000)
    assert (result["policy"][count], result["baseline"][count]) == (2, 0)
    assert result["policy"]["cost"]["mean"] > 20
    assert result["better"] == "baseline"
    assert not (bench.state / "latch.json").exists()


def test_failures_decide_where_the_cost_cannot(tmp_path):
    bench = heater(tmp_path, objective={"cost": "0"}, episode={"failure": "temperature > 52"})
    assert [bench("eval", "--trials", trials)["better"] for trials in (2, 6)] == [None, "baseline"]


def test_recoveries_are_counted(tmp_path):
    result = heater(tmp_path, limits={"recover": "temperature > 52"})("eval", "--trials", 1)
    assert result["policy"]["recoveries"] > 1
    assert (result["policy"]["failures"], result["baseline"]["recoveries"]) == (0, 0)


def test_other_setpoints_are_planned_for_in_memory(tmp_path):
    bench = Workbench(tmp_path, merged(HEATER, {"baseline": {"expr": "100 * (temperature < setpoint)"}}))
    log = random_log("heater", 2, [0, 50, 100], [[22, 22], [60, 60], [40, 70]], 100, patience=20)
    bench("train", write_log(tmp_path / "log.csv", log))
    q = cqctl.load(bench.state).q
    trials = bench("eval", "--set", "setpoint=30,40", "--trials", 1, "--duration", 1000)["trials"]
    assert [trial["parameters"]["setpoint"] for trial in trials] == [30, 30, 40, 40]
    assert [trial["driver"] for trial in trials] == ["baseline", "policy", "policy", "baseline"]
    assert max(trial["cost"] for trial in trials) < 2.5
    assert (cqctl.load(bench.state).q == q).all()
    assert "setpoint" in bench("eval", "--set", "setpiont=30", status=2)["error"]


@pytest.mark.parametrize(("setpoint", "options"), [(50, ["--set", "setpoint=50,72"]), (72, [])])
def test_a_goal_that_run_or_set_would_refuse_is_refused(tmp_path, setpoint, options):
    bench = heater(tmp_path, parameters={"setpoint": setpoint})
    assert "asks for temperature = 72" in bench("eval", "--plain", *options, status=2)["error"]


@pytest.mark.parametrize("options", [["--plain"], []])
def test_a_setpoint_past_a_limit_is_refused(tmp_path, options):
    bench = heater(tmp_path, limits={"trip": "temperature > 52"})
    error = bench("eval", "--set", "setpoint=40,60", *options, status=2)["error"]
    assert error.startswith("--set setpoint asks for temperature = 60")


def test_with_no_baseline_the_safe_action_is_called_that(tmp_path):
    text = describe(heater(tmp_path, baseline=None)("eval", "--plain", "--trials", 3, "--duration", 100))
    assert "The policy is better than the safe action" in text
    assert "baseline" not in text
