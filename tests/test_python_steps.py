"""`Policy.step` and `Learner.step` beside the daemon, where the look-ahead acts."""

import math
import shutil
import warnings

import numpy as np
import pytest

import cqctl
from cqctl.errors import CqctlError
from cqctl.storage.recording import recordings
from tests.support.flow import LISTED, PI, closed_loop, flow
from tests.support.process import Rig
from tests.support.tables import tables, toml

PROFILE = {"profile": [[0, 20], [10, 45], [20, 45], [20, 30], [40, 30]]}
PLANNING_FALSE = {"learning": {"planning": False}}


def ticks_of(rig):
    return np.concatenate(list(recordings(rig.state)[-1].ticks()))


def run(folder, config, *arguments):
    rig = Rig(folder)
    rig.config.write_text(toml(config))
    rig("run", *arguments)
    return rig


@pytest.fixture(scope="module")
def learnt(tmp_path_factory):
    return run(tmp_path_factory.mktemp("flow"), flow(), "--steps", 480).state


@pytest.mark.parametrize(
    "config",
    [
        flow(driver={"imperfections": {"dropped": 0.03}}, action={"valve": {"slew": 30}}),
        flow(
            PROFILE | {"hold_back": "abs(flow - setpoint) > 3"},
            action={"valve": LISTED["valve"] | {"dwell": 1}},
        ),
        flow(35, loop={"hold": 3}, action={"valve": {"slew": 20}}),
        flow(
            35,
            loop={"hold": 3},
            action={"valve": LISTED["valve"] | {"slew": 50, "dwell": 1}},
            **PLANNING_FALSE,
        ),
    ],
    ids=["field, slew and lost samples", "profile, values and dwell", "hold", "no memory"],
)
def test_steps_are_the_frozen_daemons_ticks(tmp_path, config):
    rig = run(tmp_path, config, "--steps", 600)
    policy = cqctl.load(rig.state)
    assert policy.acting == ("grid" if "learning" in config else "look_ahead")
    rig("run", "--mode", "frozen", "--steps", 300)
    records, names = ticks_of(rig), ["flow", "setpoint"][: 1 + ("slew" in config["action"]["valve"])]
    names = [name for name in names if name in records["signal"].dtype.names]
    states = [None if it["drop"] >= 0 else {name: it["signal"][name] for name in names} for it in records]
    for _ in range(2):
        assert [policy.step(state)["valve"] for state in states] == records["action"]["valve"].tolist()
        policy.reset()
    assert len(set(records["action"]["valve"])) > 2


def test_a_field_must_be_given_once_and_a_refusal_changes_nothing(learnt):
    policy, other = cqctl.load(learnt), cqctl.load(learnt)
    with pytest.raises(ValueError, match="lacks setpoint"):
        policy.step({"flow": 0})
    assert policy.step({"flow": 0, "setpoint": 9}) == other.step({"flow": 0, "setpoint": 9})
    for bad in ({"flow": math.nan, "setpoint": 70}, {}, [1.0], {"flow": [1, 2]}):
        with pytest.raises(ValueError, match="flow"):
            policy.step(bad)
    assert policy.step({"flow": 0.1}) == other.step({"flow": 0.1, "setpoint": 9})


def test_told_what_was_applied_it_takes_over_without_a_bump(learnt):
    policy = cqctl.load(learnt)
    assert policy.step({"flow": 40, "setpoint": 40}, applied={"valve": 50})["valve"] == pytest.approx(
        50, abs=1
    )
    for _ in range(100):  # by hand the valve stays, whatever the policy asks for
        policy.step({"flow": 40, "setpoint": 60}, applied={"valve": 50})
    assert policy.step({"flow": 40, "setpoint": 40}, applied={"valve": 50})["valve"] == pytest.approx(
        50, abs=1
    )


def test_without_samples_the_action_holds_and_then_is_safe(learnt):
    policy = cqctl.load(learnt)
    first = policy.step({"flow": 0, "setpoint": 40})
    blind = [policy.step(None) for _ in range(100)]
    assert (first["valve"] > 0, blind[0], blind[-1]) == (True, first, {"valve": 0})
    assert "no good sample" in policy.fault
    policy.reset()
    assert (policy.step({"flow": 0, "setpoint": 40}), policy.fault) == (first, None)


def test_q_is_refused_for_a_range_and_comes_with_one_warning_for_values(learnt, tmp_path):
    for call in (cqctl.load(learnt).act, cqctl.load(learnt).value):
        with pytest.raises(CqctlError, match="`step`"):
            call({"flow": 1})
    with pytest.raises(CqctlError, match="`step`"):
        cqctl.Learner(flow()).choose([1.0], False)
    learner = cqctl.Learner(flow(40, action=LISTED), shutil.copytree(learnt, tmp_path / "state"))
    learner.converge()
    policy = learner.policy()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert policy.act({"flow": 5})["valve"] > policy.act({"flow": 75})["valve"]
    assert [("`step`" in str(it.message), it.filename) for it in caught] == [(True, __file__)]


def test_a_table_is_not_used_for_a_setpoint_that_it_was_not_planned_for():
    policy = cqctl.Learner(tables(parameters={"goal": 0}, objective={"cost": "abs(x - goal)"})).policy()
    assert policy.step({"x": 0.5, "goal": 0}) == {"u": 0}
    with pytest.raises(CqctlError, match="planned for goal = 0"):
        policy.step({"x": 0.5, "goal": 1})


@pytest.mark.parametrize("changes", [{}, {"baseline": PI}], ids=["alone", "baseline"])
def test_a_learner_probes_and_looks_ahead_as_the_daemon_does(tmp_path, changes):
    records = ticks_of(run(tmp_path, flow(**changes), "--steps", 300))
    learner, actions = cqctl.Learner(flow(**changes)), []
    with pytest.raises(ValueError, match="set_parameters"):
        learner.begin([0.0])
    for measured, setpoint in records["signal"][["flow", "setpoint"]].tolist():
        learner.set_parameters({"setpoint": setpoint})
        cost = 0.25 * abs(measured - setpoint)
        index = learner.step([measured], cost) if actions else learner.begin([measured])
        actions.append(learner.actions[index, 0])
        learner.think()
    assert learner.acting == "look_ahead"
    assert actions == records["action"]["valve"].tolist()


@pytest.mark.parametrize("hold", [1, 2])
def test_what_a_learner_saves_holds_another_setpoint(tmp_path, hold):
    learner, held = cqctl.Learner(flow(PROFILE | {"repeat": True}, loop={"hold": hold}), tmp_path), []

    def learn(tick, measured):
        if tick % hold == 0:
            held[:] = learner.actions[learner.step([measured], 1.0) if tick else learner.begin([measured])]
            learner.think()
        return held[0]

    closed_loop(learn, 600)
    learner.save()
    for policy in (learner.policy(), cqctl.load(tmp_path)):
        flows = closed_loop(lambda _, y, p=policy: p.step({"flow": y, "setpoint": 55})["valve"], 160, seed=1)
        assert abs(flows[100:] - 55).max() < 0.5
