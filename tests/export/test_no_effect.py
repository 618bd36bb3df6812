"""The export faults on a plant that stops answering, and not on one that only seems to."""

import numpy as np
import pytest

from cqctl.config.reader import read_config
from cqctl.storage.checkpoint import save_checkpoint
from cqctl.storage.conditions import conditions_of
from tests.control.test_answering import SERVO, motor
from tests.export.test_law import Daemon
from tests.support.closed_loop import HEATER, ClosedLoop, Lags
from tests.support.compiled import CompiledRig, needs_compiler
from tests.support.tables import merged
from tests.support.workbench import Workbench

pytestmark = needs_compiler

RUNNING, NO_EFFECT = 1, 7
TABLE = {"learning": {"planning": False}, "action": {"u": {"range": None}}, "state": {"y": {"nodes": 101}}}
RIGS = {  # the config, the plant, and setpoints to learn from or the table's values
    "heater": (HEATER, Lags, [55, 35, 45]),
    "servo": (SERVO, motor, [-2, 2, 0, 1]),
    "heater's table": (merged(HEATER, TABLE), Lags, [0, 100]),
    "servo's table": (merged(SERVO, TABLE), motor, [-12, -3, 0, 3, 12]),
}


@pytest.fixture(scope="module", params=RIGS)
def exported(request, tmp_path_factory):
    tables, make, numbers = RIGS[request.param]
    folder, goal = tmp_path_factory.mktemp("rig"), tables["parameters"]["setpoint"]
    if "table" in request.param:
        bench = Workbench(folder, merged(tables, {"action": {"u": {"values": numbers}}}))
        below = goal - np.linspace(*tables["state"]["y"]["range"], 101)
        bench.knowing(lambda agent: 1 + np.outer(below, -agent.actions[:, 0]) / 1e4)
    else:
        (loop := ClosedLoop(make(), tables)).tour(numbers)
        (bench := Workbench(folder, tables)).state.mkdir()
        conditions = conditions_of(read_config(bench.config, with_driver=False), loop.agent.problem)
        save_checkpoint(bench.state, conditions, loop.agent.stored())
    bench("export", "-o", folder / "policy.h")
    return bench, make, CompiledRig(folder / "policy.h")


def actions(rig, plant, changes, begins, ticks=900):
    applied = []
    for tick in range(ticks):
        vars(plant).update(changes if tick == begins else {})
        applied.append(rig.tick(plant.sample())[0])
        plant.step(applied[-1])
    return np.array(applied)


def ends(applied):
    return np.flatnonzero(applied)[-1]


def test_a_broken_rig_is_a_fault_at_the_daemons_tick_and_its_like_is_none(exported):
    bench, make, c = exported
    loose, dead = {"sense": lambda y: 22.0 if make is Lags else 0.0}, {"drive": lambda u: 0.0}
    alike = {"gain": 0.36} if make is Lags else {"wall": 0.5}
    events = [(loose, 200), (dead, 0), (alike, 0)]
    if make is Lags:
        events.append(({"sense": lambda y: 0.0, "noise": 4.0}, 200))
        if Daemon(bench).controller.agent.acting == "look_ahead":
            events.append(({"sense": lambda y: 70.0}, 200))
    for changes, begins in events:
        c.library.cqctl_init(c.rig)
        c.library.cqctl_arm(c.rig)
        daemon = Daemon(bench)
        ours, theirs = (actions(rig, make(), changes, begins) for rig in (c, daemon))
        fault = daemon.controller.mode_state.fault
        assert (c.status, fault is None) == ((RUNNING, True) if changes is alike else (NO_EFFECT, False))
        assert ends(ours) == ends(theirs)
        assert (ours < 0).any() == (make is motor)


def test_a_sensor_that_sticks_at_the_setpoint_is_tried_as_the_daemon_tries_it(exported):
    bench, make, c = exported
    if (daemon := Daemon(bench)).controller.agent.acting != "look_ahead":
        pytest.skip("a table has no integral")
    c.library.cqctl_init(c.rig)
    c.library.cqctl_arm(c.rig)
    stuck = {"sense": lambda y: 45.08 if make is Lags else 1.002, "noise": 0.0}
    ours, theirs = (actions(rig, make(), stuck, 400, 8000) for rig in (c, daemon))
    assert "no effect" in daemon.controller.mode_state.fault
    assert (c.status, ends(ours)) == (NO_EFFECT, ends(theirs))
    assert ours == pytest.approx(theirs, abs=0.1)
