"""Learning in the real daemon, on the wall clock.

python -m benchmarks.learning.wall_clock [serial] [misses]
"""

import contextlib
import csv
import json
import subprocess
import sys

import numpy as np

from benchmarks.learning.report import RESULTS
from benchmarks.tick import preset_rig
from cqctl_sim.scores import UPRIGHT
from tests.support.process import CQCTL

H = 0.005  # s
LEARNING, TRYING, HELD = 15, 8, 3  # s
SEEDS = range(140, 150)


@contextlib.contextmanager
def served(port, seed):
    flaws = ["--resolution", "angle=0.00153398", "--delay", H, "--seed", seed]
    command = [CQCTL, "sim", "serve", "pendulum", "--serial", "--link", port, "--json", *flaws]
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE) as plant:
        try:
            plant.stdout.readline()
            yield
        finally:
            plant.terminate()


def angles(rig):
    table = rig.config.with_suffix(".csv")
    table.unlink(missing_ok=True)
    rig("export", "--format", "csv", "-o", table)
    with table.open() as file:
        return np.array([float(row["angle"] or "nan") for row in csv.DictReader(file)])


def first_held(angles):
    """Seconds until the pendulum is up and then stays up for HELD."""
    windows = np.lib.stride_tricks.sliding_window_view(abs(angles) > UPRIGHT, round(HELD / H))
    return round(float(min(np.flatnonzero(~windows.any(axis=1)), default=np.inf)) * H, 2)


def serial_run(seed):
    """Learn with no resets. Then the frozen policy gets a new pendulum, which hangs still."""
    changes = {
        "loop": {"h": H, "seed": seed},
        "driver": {"kind": "serial", "plant": None, "port": "PORT"},
        "signal": {"speed": {"derivative_of": "angle"}},
        "action": {"torque": {"delay": H}},
        "episode": None,
        "limits": {"blind_time": 1},  # a busy machine may stall the served plant
    }
    with preset_rig("pendulum", **changes) as rig:
        port = rig.config.with_name("port")
        rig.config.write_text(rig.config.read_text().replace("PORT", str(port)))
        with served(port, seed):
            status = rig("run", "--duration", LEARNING)
        learning = angles(rig)
        with served(port, seed + 1000):
            rig("run", "--mode", "frozen", "--duration", TRYING)
        return {
            "seed": seed,
            "held_after_s": first_held(learning),
            "frozen_held_after_s": first_held(angles(rig)[len(learning) :]),
            "missed": status["missed"],
            "dropped": sum(status["dropped"].values()),
        }


def serial():
    runs = []
    for seed in SEEDS:
        runs.append(serial_run(seed))
        print(runs[-1], flush=True)
    (RESULTS.with_name("serial_learning.json")).write_text(json.dumps(runs) + "\n")


def misses():
    """Each run starts from nothing, so the planner is busy throughout."""
    for _ in range(4):
        for planning in (True, False):
            with preset_rig("cartpole", loop={"h": 0.001}, learning={"planning": planning}) as rig:
                status = rig("run", "--duration", 5)
            print(f"planning {planning}: {status['missed']} missed, lateness {status['lateness_us']}")


if __name__ == "__main__":
    for part in (serial, misses):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
