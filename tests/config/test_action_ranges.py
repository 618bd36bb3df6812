"""An action with a range in place of values, from the config to the guard, the drivers and the checkpoint."""

from dataclasses import replace

import numpy as np
import pytest

from cqctl.analysis.offline import make_agent
from cqctl.analysis.probe.pulses import values_to_try
from cqctl.config.problem import problem_of
from cqctl.config.reader import validate
from cqctl.control.guard import Guard
from cqctl.errors import ConfigError
from cqctl.learning.problem import Actuator
from cqctl.storage.checkpoint import save_checkpoint
from cqctl.storage.conditions import conditions_of, is_same_config
from cqctl.storage.resume import resume
from tests.support.tables import tables


def ranged(low, high, **keys):
    return {"u": {"values": None, "range": [low, high], **keys}}


def config_of(**changes):
    return validate(tables(**changes), with_driver="driver" in changes)


@pytest.mark.parametrize(
    ("action", "values"),
    [
        (ranged(0, 100), (0, 25, 50, 75, 100)),
        (ranged(-12, 12), (0, -6, 6, -12, 12)),
        (ranged(0, 100, safe=40), (40, 25, 75, 0, 100)),
        (ranged(20, 100), (20, 40, 60, 80, 100)),
    ],
)
def test_q_has_a_few_values_of_a_range_with_the_safest_first(action, values):
    assert problem_of(config_of(action=action)).actions == {"u": values}


@pytest.mark.parametrize(("count", "each"), [(2, 5), (3, 3), (4, 3), (6, 2)])
def test_many_ranges_get_fewer_values_each(count, each):
    actions = {f"u{i}": {"range": [0, 1], "safe": 0} for i in range(count)}
    problem = problem_of(config_of(action={"u": None, **actions}))
    assert [len(values) for values in problem.actions.values()] == [each] * count


def test_the_learner_is_told_of_each_actuator():
    action = ranged(0, 9, safe=1, move_cost=0.5, slew=2, dwell=3, delay=0.1) | {
        "v": {"values": [0, 1], "safe": 0}
    }
    assert problem_of(config_of(action=action)).actuators == {
        "u": Actuator(safe=1, continuous=True, move_cost=0.5, slew=2, dwell=3, delay=0.1),
        "v": Actuator(safe=0, continuous=False, move_cost=None, slew=None, dwell=0, delay=0),
    }


@pytest.mark.parametrize(
    ("action", "message"),
    [
        ({"u": {"range": [0, 1]}}, "action.u: give range = .* not both"),
        ({"u": {"values": None}}, "action.u: give range = .* or values"),
        (ranged(1, 1), "action.u.range: give .low, high."),
        (ranged(0, 1, move_cost=-1), "action.u.move_cost should be greater than or equal to 0"),
        ({f"v{i}": {"range": [0, 1], "safe": 0} for i in range(9)}, "1536 combinations.* A range counts as"),
    ],
)
def test_a_mistake_names_its_key(action, message):
    with pytest.raises(ConfigError, match=message):
        config_of(action=action)


def test_the_guard_lets_through_the_range_and_the_safe_value_alone():
    guard = Guard(config_of(action=ranged(20, 100)))
    assert [guard.admit((u,), 0.0)[0] for u in (33.3, 120, 5, 0, -1)] == [33.3, 100, 20, 0, 20]


def test_the_probe_pulses_across_the_range_gently_first():
    assert values_to_try(config_of(action=ranged(-12, 12)), "u") == [6, -6, 12, -12]


def test_a_command_too_coarse_for_the_range_is_refused():
    driver = {"kind": "serial", "port": "/dev/null", "codec": "text", "fields": ["x"], "action": "U {u:d}"}
    config_of(driver=driver, action=ranged(0, 255))
    with pytest.raises(ConfigError, match="Give it more digits, or list values"):
        config_of(driver=driver, action=ranged(0, 1))


def test_an_environment_with_whole_actions_refuses_a_range():
    pytest.importorskip("gymnasium")
    with pytest.raises(ConfigError, match=r"action.u.range: .* Give values = \[0, 1, 2\]"):
        config_of(
            driver={"kind": "gym", "env": "MountainCar-v0"},
            action=ranged(0, 2),
            signal={"x": {"field": "obs0"}},
        )


@pytest.mark.parametrize("order", [1, -1])
def test_q_is_kept_between_values_and_a_range(tmp_path, order):
    before, after = [config_of(), config_of(action=ranged(-1, 1))][::order]
    old, new = make_agent(before), make_agent(after)
    old.q[:] = np.arange(21)[:, None] + old.actions[:, 0]
    save_checkpoint(tmp_path, conditions_of(before, old.problem), old.stored())
    resume(tmp_path, new, conditions_of(after, new.problem))
    for value in (-1, 0, 1):
        assert new.q[:, new.problem.actions["u"].index(value)] == pytest.approx(np.arange(21) + value)


def test_conditions_stored_without_actuators_are_no_change_of_config():
    problem = problem_of(config_of())
    assert is_same_config(replace(problem, actuators={}), problem)
    assert not is_same_config(problem_of(config_of(action={"u": {"slew": 1}})), problem)
