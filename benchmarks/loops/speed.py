"""The everyday loops on the wall clock: the response at 1 kHz, the CPU time at 100 Hz, and the time a step.

python -m benchmarks.loops.speed [response] [cpu] [step]

Each plant moves by its own h in every tick, so that a loop is the same in ticks at any rate.
"""

import contextlib
import dataclasses
import json
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.loops.report import RESULTS
from benchmarks.loops.runs import LOOPS, ROOT, InProcess, score
from benchmarks.monitor import cpu_seconds
from cqctl.control.controller import Controller
from cqctl_sim.settings import Setup
from cqctl_sim.sim_driver import SimDriver
from tests.support.process import Rig
from tests.support.tables import merged, toml

NAMES = ("P4_n=4", "flow", "servo", "furnace", "tanks")
CPU_SECONDS = 20


class HastenedSetup(Setup):
    plant_h: float


class Hastened(SimDriver):
    Settings = HastenedSetup

    def __init__(self, settings, rig):
        super().__init__(settings, dataclasses.replace(rig, h=settings.plant_h))


@contextlib.contextmanager
def hastened(name, h):
    """Yields a rig that has learnt on the plant's clock, and is now set up for its test on the wall's."""
    loop = LOOPS[name]
    speed = loop.h / h

    def configure(rig, scenario, clock):
        tables = scenario.tables
        driver = {"kind": "benchmarks.loops.speed:Hastened", "plant_h": loop.h}
        tables = merged(tables, {"loop": {"h": h, "clock": clock}, "driver": driver})
        tables["objective"]["rho"] *= speed
        for parameter in tables["parameters"].values():
            if "profile" in parameter:
                parameter["profile"] = [[t / speed, value] for t, value in parameter["profile"]]
        if "speed" in tables["state"]:
            tables["state"]["speed"]["range"] = [speed * end for end in tables["state"]["speed"]["range"]]
        rig.config.write_text(toml(tables))
        return scenario.ticks

    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    with tempfile.TemporaryDirectory() as folder, Rig(Path(folder)) as rig:
        rig("run", "--steps", configure(rig, loop.first_run(0), "plant"))
        yield rig, configure(rig, loop.trial(0), "wall")


def response():
    """Through the loop's whole test, three times over, in mode learn."""
    for name in NAMES:
        with hastened(name, 0.001) as (rig, ticks):
            runs = [rig("run", "--steps", ticks) for _ in range(3)]
        assert all(run["learning"]["acting"] == "look_ahead" for run in runs)
        p50, p99 = (np.median([run["response_us"][key] for run in runs]) for key in ("p50", "p99"))
        missed = sum(run["missed"] for run in runs)
        print(
            f"1 kHz, {name}: response p50 {p50}, p99 {p99} µs; {missed} of {3 * ticks:,} missed", flush=True
        )


def cpu():
    """In mode learn, while the test's setpoints and loads come and the model is refitted."""
    for name in NAMES:
        with hastened(name, 0.01) as (rig, ticks):
            rig.start()
            pids, seconds = (rig.process.pid, rig.loop_pid), min(CPU_SECONDS, ticks * 0.01)
            before = sum(map(cpu_seconds, pids))
            time.sleep(seconds)
            share = (sum(map(cpu_seconds, pids)) - before) / seconds
            rig.end()
        print(f"100 Hz, {name}: {share:.1%} of a core", flush=True)


def step():
    """Both halves of the controller's tick, frozen, beside do-mpc's stored time for a step."""
    spent = []

    def timed(method):
        def call(*arguments):
            began = time.perf_counter()
            method(*arguments)
            spent.append(time.perf_counter() - began)

        return call

    Controller.act, Controller.learn = timed(Controller.act), timed(Controller.learn)
    peers = json.loads((RESULTS / "peers" / "do-mpc.json").read_text())["loops"]
    for name in NAMES:
        runner, loop = InProcess(), LOOPS[name]
        score(runner, loop.first_run(0), "learn")
        spent.clear()
        score(runner, loop.trial(0), "frozen")
        ours, theirs = 2e6 * np.mean(spent), 1e3 * peers[name]["step_ms"]
        print(f"A step, {name}: {ours:.1f} µs; do-mpc {theirs:.0f} µs, or {theirs / ours:.0f} times as long")


if __name__ == "__main__":
    for part in (response, cpu, step):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
