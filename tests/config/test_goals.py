import pytest

from cqctl.config.goals import refuse_goals_outside
from cqctl.config.reader import validate
from cqctl.errors import ConfigError
from cqctl.storage.latch import Latch, Override
from cqctl.storage.parameters import in_force
from tests.support.tables import tables

CONTINUOUS = {"action": {"u": {"values": None, "range": [0, 1]}}, "learning": {"planning": True}}


def config(goal, cost="abs(x - goal)", **changes):
    rig = tables(
        state={"x": {"range": [20, 70]}}, parameters={"goal": goal}, objective={"cost": cost}, **changes
    )
    return validate(rig, with_driver=False)


@pytest.mark.parametrize(
    "rig",
    [
        config(72),
        config(72, "2*(goal - x)**2 + u"),
        config(45, "abs(x - 72)"),
        config(72, "abs(error)", signal={"error": {"expr": "x - goal"}}),
        config({"profile": [[0, 25], [60, 72]]}),
        config({"field": "sp", "range": [30, 72]}),
    ],
)
def test_a_goal_outside_the_grid_is_refused_where_q_may_act(rig):
    with pytest.raises(ConfigError, match=r"asks for x = 72, which is outside state.x.range"):
        refuse_goals_outside(rig, "rig.toml")


def test_the_look_ahead_reaches_half_a_range_past_it_and_a_penalty_is_no_goal():
    for rig in (
        config(70),
        config(95, **CONTINUOUS),
        config(99, "max(x - goal, 0)**2"),
        config({"field": "sp"}),
    ):
        refuse_goals_outside(rig, "rig.toml")
    with pytest.raises(ConfigError, match="goal = 96 asks for x = 96, which is over half its width outside"):
        refuse_goals_outside(config(96, **CONTINUOUS), "rig.toml")


def test_a_value_that_was_set_does_not_outlive_the_range_that_held_it():
    latch = Latch(overrides={"goal": Override(value=80, configured=45)})
    assert in_force(config(45), latch) == {"goal": 45}
    assert in_force(config(45, **CONTINUOUS), latch) == {"goal": 80}
