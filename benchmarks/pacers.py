"""Other ways to keep a rate, as baselines. Each runs on the CPU and at the priority that the loop had."""

import json
import multiprocessing
import os
import subprocess
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np

from cqctl.runtime.realtime import PRIORITY


def cyclictest(h, seconds, granted):
    """Its p99 lateness in µs. `granted` is the daemon's `realtime` status."""
    with tempfile.NamedTemporaryFile() as file:
        options = f"-q -m -p{PRIORITY} -a{granted['cpu'] or 0} -i{h * 1e6:.0f} -D{seconds} -h20000"
        command = ["cyclictest", *options.split(), "--default-system", f"--json={file.name}"]
        subprocess.run(command, check=True, capture_output=True)
        histogram = json.loads(Path(file.name).read_text())["thread"]["0"]["histogram"]
    return np.quantile(np.repeat([int(us) for us in histogram], list(histogram.values())), 0.99)


def rtgym(h, seconds, granted):
    """Its p99 lateness in µs, with an empty plant and no learner."""
    return placed(granted, _rtgym, h, seconds)


def empty_loop(h, seconds, granted):
    """The share of slots missed by a loop that does nothing but watch the clock."""
    return placed(granted, _empty_loop, h, seconds)


def placed(granted, function, *arguments):
    with multiprocessing.get_context("fork").Pool(1, _take, [granted]) as pool:
        return pool.apply(function, arguments)


def _take(granted):
    if granted["cpu"] is not None:
        os.sched_setaffinity(0, {granted["cpu"]})
        os.setpriority(os.PRIO_PROCESS, 0, -20)
    if granted["fifo"]:
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(PRIORITY))


def _empty_loop(h, seconds):
    origin, index, ticks = time.monotonic(), 0, 0
    while index < seconds / h:
        if (slot := int((time.monotonic() - origin) / h)) > index:
            index, ticks = slot, ticks + 1
    return 1 - ticks / index


def _rtgym(h, seconds):
    from gymnasium import spaces
    from rtgym import DEFAULT_CONFIG_DICT, RealTimeGymInterface
    from rtgym.envs import RealTimeEnv

    box, zero, lateness = spaces.Box(-1, 1, (1,)), np.zeros(1, np.float32), []

    class Empty(RealTimeGymInterface):
        def get_obs_rew_terminated_info(self):
            # Against its own deadline, which it moves after an overrun.
            lateness.append(time.perf_counter() - environment._RealTimeEnv__t_co)
            return [zero], 0.0, False, {}

        def send_control(self, control):
            pass

        def reset(self, seed=None, options=None):
            return [zero], {}

        def get_observation_space(self):
            return spaces.Tuple((box,))

        def get_action_space(self):
            return box

        def get_default_action(self):
            return zero

    warnings.simplefilter("ignore")  # of each overrun
    timing = {"interface": Empty, "time_step_duration": h, "start_obs_capture": h}
    environment = RealTimeEnv(DEFAULT_CONFIG_DICT | timing)
    environment.reset()
    for _ in range(round(seconds / h)):
        environment.step(zero)
    return np.quantile(lateness, 0.99) * 1e6
