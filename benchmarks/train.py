"""The time and memory of `cqctl train` on long logs, beside merely reading them with the csv module."""

import argparse
import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import cqctl
from cqctl.config import catalogue
from cqctl.config.reader import read_config
from cqctl_sim import scores
from cqctl_sim.plants import PLANTS
from tests.workbench import random_log

EPISODE, CHUNK = 100, 100_000  # rows


def write_log(path, plant, config, rows):
    """Episodes of random actions, from starts all over the grid."""
    (action,), ranges = config.action.values(), np.array([state.range for state in config.state.values()])
    with path.open("w") as file:
        for done in range(0, rows, CHUNK):
            shape = (min(CHUNK, rows - done) // EPISODE, len(ranges))
            starts = 0.8 * np.random.default_rng(done).uniform(*ranges.T, shape) + 0.2 * ranges.mean(axis=1)
            log = random_log(plant, config.loop.h, action.values, starts, EPISODE, seed=done)
            log["time"] += 3 * done * config.loop.h
            table, header = np.column_stack(list(log.values())), "" if done else ",".join(log)
            np.savetxt(file, table, "%.10g", ",", header=header, comments="")


def reading_time(path):
    began = time.process_time()
    with path.open() as file:
        next(file)
        for row in csv.reader(file):
            list(map(float, row))
    return time.process_time() - began


def measure(plant, rows):
    preset = catalogue.preset(plant)
    config = read_config(preset)
    with tempfile.TemporaryDirectory() as folder:
        log, state = Path(folder, "log.csv"), Path(folder, "state")
        write_log(log, plant, config, rows)
        command = [sys.executable, "-m", "cqctl", "train", preset, log, "--state-dir", state, "--json"]
        began = time.monotonic()
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            report = json.load(process.stdout)
            usage = os.wait4(process.pid, 0)[2]
        wall, cpu = time.monotonic() - began, usage.ru_utime + usage.ru_stime
        score = scores.score(PLANTS[plant], cqctl.load(state).act, config.loop.h)
        print(
            f"{plant}: {report['used']:,} of {report['rows']:,} rows used, in {wall:.1f} s "
            f"({cpu:.1f} s of CPU; only reading them takes {reading_time(log):.2f} s) "
            f"and {usage.ru_maxrss / 1024:.0f} MiB. "
            f"{scores.TRIALS[plant].label}: {score:.4g}",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plant", choices=["pendulum", "cartpole", "heater"], default="pendulum")
    parser.add_argument("--rows", type=int, nargs="+", default=[1000, 1_000_000, 10_000_000])
    arguments = parser.parse_args()
    for count in arguments.rows:
        measure(arguments.plant, count)
