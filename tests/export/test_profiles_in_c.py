"""Fields and profiles in cqctl_tick, against the daemon's own controller."""

import ctypes
import math

import numpy as np
import pytest

from tests.control.bench import SILENCE, Bench
from tests.export.test_tick import arms, built, random_q
from tests.support.compiled import needs_compiler
from tests.support.tables import tables
from tests.support.workbench import Workbench

pytestmark = needs_compiler

STEPS = [[0, 0], [0.3, 0], [0.3, 0.5], [0.7, -0.5], [1.1, -0.5]]
RIG = {
    "loop": {"hold": 3},
    "parameters": {
        "goal": {"field": "sp", "range": [-1, 1]},
        "wave": {"profile": STEPS, "repeat": True, "range": [-1, 1], "hold_back": "y > wave + 1"},
        "most": {"profile": [[0, 3], [3, 3], [5, 1.5]]},
    },
    "signal": {"x": {"expr": "y - goal"}, "v": {"derivative_of": "x"}},
    "action": {"u": {"values": None, "range": [1, 3]}},
    "limits": {"trip": "x > most or abs(v) > 30", "recover": "abs(y) > 1.3", "resume_time": 0.04},
    "baseline": {"kind": "pid", "signal": "y", "setpoint": "wave", "kp": 0.4, "ki": 0.7, "bias": 2},
}
HARNESS = """#include "policy.h"
cqctl_rig rig;
float applied(void) { return rig.action[0]; }
double wave(void) { return rig.signals.parameter[CQCTL_PARAMETER_wave]; }
double most(void) { return rig.signals.parameter[CQCTL_PARAMETER_most]; }
int set_wave(double value) { return cqctl_set(&rig.signals, CQCTL_PARAMETER_wave, value); }
int set_goal(double value) { return cqctl_set(&rig.signals, CQCTL_PARAMETER_goal, value); }
int set_clock(double seconds) { return cqctl_set_clock(&rig, CQCTL_PROFILE_wave, seconds); }
int tick(double y, double sp) {
    double fields[CQCTL_TICK_FIELDS];
    fields[CQCTL_FIELD_y] = y;
    fields[CQCTL_FIELD_sp] = sp;
    return cqctl_tick(&rig, fields);
}
"""


def test_it_follows_fields_and_profiles_as_the_daemon_does(tmp_path):
    c, bench = built(tmp_path, RIG, HARNESS, random_q), Bench("frozen", **RIG)
    bench.agent.q[...], controller, double = random_q(bench.agent), bench.controller, ctypes.c_double
    c.applied.restype, c.wave.restype, c.most.restype = ctypes.c_float, double, double
    rig = ctypes.byref(ctypes.c_char.in_dll(c, "rig"))
    c.cqctl_init(rig)
    c.cqctl_arm(rig)
    assert [c.set_goal(double(0)), c.set_wave(double(2)), c.set_clock(double(1.2))] == [0, 0, 0]
    rng, y, sp, seen = np.random.default_rng(0), 0.0, 0.25, set()
    for tick in range(6000):
        y, sp = 0.97 * y + rng.normal(0, 0.2), rng.uniform(-1, 1) if rng.random() < 0.1 else sp
        sent = rng.choice([None, 7, math.nan]) if tick and rng.random() < 0.05 else sp
        bench.tick(SILENCE if sent is None else {"y": y, "sp": sent})
        status = c.cqctl_tick(rig, None) if sent is None else c.tick(double(y), double(sent))
        seen.add((status, controller.tracker.is_held_back("wave")))
        assert (status == 1) == (bench.mode == "frozen"), tick
        ours = [*controller.action, controller.parameters["wave"], controller.parameters["most"]]
        assert [c.applied(), c.wave(), c.most()] == pytest.approx(ours, abs=1e-5), tick
        if (chance := rng.random()) < 0.005:
            controller.stop()
            c.cqctl_stop(rig)
        elif chance < 0.008:
            controller.set_parameters({"wave": 0.75})
            assert c.set_wave(double(0.75))
        elif chance < 0.025:
            controller.set_parameters({"wave.clock": (seconds := rng.choice([0, 0.3, 0.5, 1.1]))})
            assert c.set_clock(double(seconds))
        elif chance < 0.3:
            assert arms(controller) == c.cqctl_arm(rig), tick
    assert seen >= {(0, False), (1, False), (1, True), (2, False)}


def test_it_warns_that_the_table_does_not_follow_a_setpoint_in_the_cost(tmp_path):
    changes = {"parameters": {"goal": {"field": "sp", "value": 0.5}}, "objective": {"cost": "abs(x - goal)"}}
    report = Workbench(tmp_path, tables(**changes)).knowing(random_q)("export", "-o", tmp_path / "policy.h")
    assert "The table is for goal = 0.5, and does not follow it" in report["stderr"]
