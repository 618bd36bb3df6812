"""cqctl_tick against the daemon's own controller, and the manual's example."""

import ctypes
import math
import re
from pathlib import Path

import numpy as np
import pytest

from cqctl.driver import BadSample, Drop
from cqctl.errors import CqctlError
from tests.control.bench import Bench
from tests.support.compiled import compile_c, needs_compiler
from tests.support.tables import tables
from tests.support.workbench import Workbench

pytestmark = needs_compiler

STOPPED, RUNNING, TRIP, BLIND, STUCK, RECOVERY, ACTION = range(7)
CAUSES = {TRIP: "limits.trip", BLIND: "blind_time|a fifth", STUCK: "stuck", ACTION: "asked for"}
CAUSES[RECOVERY] = "_timeout|still holds|in a row"
LIMITS = {"trip": "abs(x) > 2.5 or T > 90 + goal", "recover": "abs(x) > 1.2", "recover_timeout": 0.51}
COMMON = {
    "objective": {"rho": 0.01},  # so that the daemon leaves Q in charge outside the grid, as the export does
    "parameters": {"goal": 0},
    "signal": {"x": {"expr": "y - goal"}, "y": {"valid": [-50, 50]}, "T": {"stuck_after": 0.3}},
}
RIGS = {
    "wild readings and spikes": COMMON
    | {
        "signal": {"x": {"expr": "y - goal"}, "y": {}, "T": {"stuck_after": 0.3, "max_step": 35}},
        "limits": LIMITS | {"trip": "abs(y) > 2.5 or T > 90 + goal"},
    },
    "slew, dwell and hold": COMMON
    | {
        "loop": {"hold": 3},
        "action": {"u": {"slew": 12.5, "dwell": 0.1, "safe": 0.25}, "w": {"values": [2, 4], "safe": 0}},
        "limits": LIMITS | {"resume_time": 0.1},
    },
    "a PID recovers": COMMON
    | {
        "action": {"u": {"slew": 25, "dwell": 0.06}},
        "limits": LIMITS | {"resume": "abs(x) < 0.8", "resume_time": 0.04, "blind_time": 0.15},
        "baseline": {"kind": "pid", "signal": "y", "setpoint": "goal", "kp": 0.4, "ki": 0.7, "kd": 0.02},
    },
    "a failure settles": COMMON
    | {
        "limits": {"trip": LIMITS["trip"]},
        "episode": {"failure": "x > 1", "settled": "x > 0.3", "settle_time": 0.02, "reset_timeout": 0.31},
        "baseline": {"kind": "expr", "expr": "-sqrt(x + 0.5) + u / 4"},
    },
    "a cable and a rate": COMMON
    | {
        "state": {"x": {"periodic": True}},
        "signal": COMMON["signal"] | {"v": {"derivative_of": "x"}},
        "limits": {"trip": "abs(x) > 2.5 or abs(v) > 20"},
        "episode": {"failure": "y > -0.5", "reset_timeout": 0.41},
    },
}
FAULTS = {"a failure settles": {RECOVERY, ACTION}}
HARNESS = """#include "policy.h"
cqctl_rig rig;
float applied(int i) { return rig.action[i]; }
int tick(double y, double T) {
    double fields[CQCTL_TICK_FIELDS];
    fields[CQCTL_FIELD_y] = y;
    fields[CQCTL_FIELD_T] = T;
    return cqctl_tick(&rig, fields);
}
"""


def built(folder, changes, source, q):
    """The library that this source makes with the export."""
    Workbench(folder, tables(**changes)).knowing(q)("export", "-o", folder / "policy.h")
    (folder / "main.c").write_text(source)
    compile_c("-O2", "-shared", "-fPIC", "-DCQCTL_API=", folder / "main.c", "-o", folder / "main.so", "-lm")
    return ctypes.CDLL(folder / "main.so")


def random_q(agent):
    return np.random.default_rng(0).random(agent.q.shape)


def arms(controller):
    try:
        controller.arm()
    except CqctlError:
        return False
    return True


def samples(rng):
    """A wandering plant, whose sensors have spells of each kind of trouble. None is no sample."""
    y = 0.0
    for spell in rng.choice(["sound"] * 5 + ["flaky", "dead", "stuck", "hot"], 150):
        for _ in range(rng.integers(1, 250 if spell == "flaky" else 40)):
            y = 0.97 * y + rng.normal(0, 0.3)
            sample = {"y": y, "T": {"stuck": 50, "hot": rng.uniform(80, 92)}.get(spell, rng.uniform(20, 60))}
            is_bad = rng.random() < {"flaky": 0.4, "dead": 1}.get(spell, 0.03)
            yield rng.choice([None, sample | {"y": 99}, sample | {"T": math.nan}]) if is_bad else sample


@pytest.mark.parametrize("name", RIGS)
def test_it_acts_and_faults_as_the_daemon_does(tmp_path, name):
    c, bench = built(tmp_path, RIGS[name], HARNESS, random_q), Bench("frozen", **RIGS[name])
    bench.agent.q[...], controller = random_q(bench.agent), bench.controller
    c.applied.restype, rig = ctypes.c_float, ctypes.byref(ctypes.c_char.in_dll(c, "rig"))
    c.cqctl_init(rig)
    c.cqctl_arm(rig)
    rng, seen = np.random.default_rng(1), set()
    for tick, sample in enumerate([{"y": 0, "T": 20}, *samples(rng)]):
        bench.tick(sample or BadSample(Drop.SILENT))
        status = c.tick(*map(ctypes.c_double, sample.values())) if sample else c.cqctl_tick(rig, None)
        seen.add(status)
        assert bench.mode == {STOPPED: "safe", RUNNING: "frozen"}.get(status, "fault"), (tick, bench.fault)
        assert status <= RUNNING or re.search(CAUSES[status], bench.fault), tick
        applied = [c.applied(index) for index in range(len(controller.action))]
        assert applied == pytest.approx(controller.action, abs=1e-5), tick
        if (chance := rng.random()) < 0.005:
            controller.stop()
            c.cqctl_stop(rig)
        elif chance < 0.05:
            goal = rng.choice([0, 0.25, -0.5])
            controller.set_parameters({"goal": goal})
            c.cqctl_set(rig, 0, ctypes.c_double(goal))
        elif chance < 0.3:
            assert arms(controller) == c.cqctl_arm(rig), tick
    assert seen >= {STOPPED, RUNNING, TRIP, BLIND, STUCK, *FAULTS.get(name, {RECOVERY})}


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    source = re.search(r"```c\n(.*?)```", (Path(__file__).parents[2] / "docs/export.md").read_text(), re.S)[1]
    changes = {"signal": {"x": {"field": "enc"}}, "action": {"u": {"safe": 0.5}}}
    c = built(tmp_path_factory.mktemp("example"), changes, source, lambda agent: [0, 1, 1])
    c.tick.restype, c.tick.argtypes = ctypes.c_float, [ctypes.c_double]
    return c


def test_the_manuals_example_goes_safe_when_its_sensor_fails_and_stays_so(example):
    example.start()
    assert list(map(example.tick, [0, *[math.nan] * 5, 0, 0])) == [0] * 5 + [0.5] * 3


@pytest.mark.parametrize(("ticks", "action"), [(149, 0), (150, 0.5)])
def test_a_sensor_has_the_start_time_to_wake_up(example, ticks, action):
    example.start()
    assert set(map(example.tick, [math.nan] * ticks)) == {0.5}
    assert example.tick(0) == action


def test_a_program_for_the_parts_alone_need_not_fill_the_guards_fields(tmp_path):
    source = """#include "policy.h"
    int decide(void) {
        cqctl_signals signals;
        const double fields[CQCTL_FIELDS] = {0.5};
        float state[CQCTL_STATES], action[CQCTL_ACTIONS] = {0};
        cqctl_start(&signals);
        cqctl_set(&signals, CQCTL_PARAMETER_goal, 0.25);
        if (cqctl_sense(&signals, fields, action, state)) cqctl_policy(state, action);
        return CQCTL_FIELDS == 1 && state[0] == 0.25f && action[0] == 1;
    }"""
    assert built(tmp_path, RIGS["a PID recovers"], source, lambda agent: [1, 1, 0]).decide()
