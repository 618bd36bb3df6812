"""Trajectories are planned between ticks, so the actions depend on how much time was left there."""

import os
import signal
import time

import numpy as np

from tests.support.process import TOLERANT
from tests.support.tables import merged
from tests.support.workbench import Workbench, pendulum_log, preset


def test_a_run_with_trajectories_replays_exactly(rig):
    tables = preset("pendulum", state={"angle": {"nodes": 16}, "speed": {"nodes": 11}})
    tables |= {"action": {"torque": {"range": [-2, 2], "safe": 0}}}
    bench = Workbench(rig.config.parent, merged(tables, TOLERANT))
    bench("train", pendulum_log(bench.folder / "log.csv", episodes=40))
    rig.start("--mode", "frozen", ticks=120)
    for order in ("mode learn", "stop", "arm", "mode frozen"):
        ticks = rig(*order.split())["ticks"]
        rig.until(lambda status, then=ticks: status["ticks"] > then + 15)
    os.kill(rig.loop_pid, signal.SIGSTOP)
    time.sleep(0.05)
    os.kill(rig.loop_pid, signal.SIGCONT)
    rig.until(lambda status: status["missed"] and status["ticks"] > ticks + 40)
    ticks = rig.end()[1]["ticks"]
    result = rig("replay")
    assert (result["same"], result["ticks"]) == (True, ticks)

    bench("export", "-o", bench.folder / "run.csv")
    rows = np.genfromtxt(bench.folder / "run.csv", delimiter=",", names=True)
    assert set(rows["torque"][abs(rows["angle"]) > 2]) - {-2, -1, 0, 1, 2}  # Q has only these
