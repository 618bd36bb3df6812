"""cqctl on a loop: it learns from nothing, and each test goes on from a copy of what it learnt."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.loops.batch import LINEAR
from benchmarks.loops.conventional import best_thermostat, pid_law
from benchmarks.loops.everyday import EVERYDAY
from benchmarks.loops.held_out import HELD_OUT
from benchmarks.loops.loop import failed
from cqctl.analysis.offline import OfflineLoop, make_agent
from cqctl.config.drivers import make_driver
from cqctl.config.reader import validate
from cqctl.control.controller import Controller
from cqctl.control.modes import Mode, ModeState
from cqctl.errors import CqctlError
from cqctl.storage.recording import recordings
from tests.support.process import CQCTL
from tests.support.tables import merged, toml

LOOPS = LINEAR | EVERYDAY | HELD_OUT
ROOT = Path(__file__).parents[2]
PATIENT = {"loop": {"realtime": False}, "limits": {"hang_time": 600}}  # a busy machine is no fault here


class Installed:
    """Through `cqctl run`. The first run's state directory is what was learnt."""

    def __init__(self, folder):
        self._folder, self._learnt = folder, None

    def run(self, tables, mode, ticks, signal):
        """Returns each action's values by its name, the signal's, and the fault if there was one."""
        config = Path(tempfile.mkdtemp(dir=self._folder)) / "rig.toml"
        config.write_text(toml(merged(tables, PATIENT)))
        state = config.with_suffix(".state")
        if self._learnt:
            shutil.copytree(self._learnt, state)
        self._learnt = self._learnt or state
        command = [CQCTL, "run", config, "--mode", mode, "--steps", str(ticks), "--arm", "--json"]
        path = os.pathsep.join(
            filter(None, [str(ROOT), os.environ.get("PYTHONPATH")])
        )  # for a driver of ours
        result = subprocess.run(
            command, capture_output=True, text=True, env=os.environ | {"PYTHONPATH": path}
        )
        status = json.loads(result.stdout or "{}")
        if "ticks" not in status:
            raise CqctlError(result.stderr or result.stdout)
        records = np.concatenate(list(recordings(state)[-1].ticks()))
        return records["action"], records["signal"][signal], status["fault"]


class InProcess:
    """The same through `OfflineLoop`. `controller` is that of the last run."""

    def __init__(self):
        self.controller = self.learnt = None

    def run(self, tables, mode, ticks, signal):
        config = validate(tables)
        agent, driver = make_agent(config), make_driver(config)
        if self.learnt:
            agent.restore(self.learnt.stored(), self.learnt.problem)
        self.learnt = self.learnt or agent
        self.controller = controller = Controller(config, agent, driver, ModeState(Mode(mode), Mode(mode)))
        actions, seen, fault = [], [], None
        with OfflineLoop(controller, driver) as loop:
            try:
                for tick in range(ticks):
                    loop.run(tick + 1)
                    actions.append(controller.action)
                    seen.append(controller.signals.values[controller.signals.slots[signal]])
            except CqctlError as error:
                fault = str(error)
        return np.array(actions, [(name, float) for name in config.action]), seen, fault


def score(runner, scenario, mode, changes=None):
    """Afterwards the scenario has the run's `errors` and `actions`, unless it ended in a fault."""
    tables, channels = merged(scenario.tables, changes or {}), scenario.loop.channels
    actions, seen, fault = runner.run(tables, mode, scenario.ticks, channels[0].truth)
    if fault:
        return failed(fault)
    return scenario.replay(actions[[channel.action for channel in channels]].tolist(), seen)


def beside(scenario, ours):
    """cqctl's score, and those of the conventional controllers in the same scenario, the yardstick first."""
    loop = scenario.loop
    others = {rule: scenario.play(pid_law(loop, gains)) for rule, gains in loop.pids().items()}
    scores = {"cqctl": ours} | (others or {"thermostat": best_thermostat(scenario, ours.switches)})
    return {name: result._asdict() for name, result in scores.items()}


def measure(name, seed, in_process=False, tests=None, changes=None):
    """Scores by run and controller. The runs are "first", "frozen", "learn" and the loop's mismatches.

    `tests` chooses among those after the first, and `changes` are merged into each config.
    """
    loop = LOOPS[name]
    with tempfile.TemporaryDirectory() as folder:
        runner, scenario = InProcess() if in_process else Installed(folder), loop.first_run(seed)
        first = score(runner, scenario, "learn", changes)
        results = {"first": beside(scenario, first) if loop.pids() else {"cqctl": first._asdict()}}
        for test in ("frozen", "learn", *loop.mismatches):
            if tests is None or test in tests:
                scenario = loop.trial(seed, test)
                ours = score(runner, scenario, "learn" if test == "learn" else "frozen", changes)
                results[test] = beside(scenario, ours)
    return results
