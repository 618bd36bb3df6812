"""How long `--help`, `init`, `check`, `report` and `demo` take, on small and large rigs.

python -m benchmarks.cli
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import cqctl
from cqctl.config.reader import read_config
from tests.support.process import CQCTL
from tests.support.recordings import record
from tests.support.tables import toml

# States, actions, nodes along each axis if not the default, and recorded ticks.
SIZES = [(1, 2, None, 10**3), (2, 5, 1415, 10**5), (4, 25, 25, 10**5), (6, 2, 13, 10**6), (2, 5, None, 10**7)]


def seconds(folder, *words, rounds=1):
    def once():
        began = time.perf_counter()
        subprocess.run(words, cwd=folder, capture_output=True, check=True)
        return time.perf_counter() - began

    return f"{statistics.median(once() for _ in range(rounds)):.2f} s"


def make_rig(folder, states, actions, nodes, ticks):
    """Returns the number of values. They are random, which makes the report as large as it gets."""
    axis = {"range": [-1, 1]} | ({"nodes": nodes} if nodes else {})
    tables = {
        "loop": {"h": 0.001},
        "driver": {"kind": "zmq", "connect": f"ipc://{folder}/plant"},
        "state": {f"x{index}": axis for index in range(states)},
        "action": {"u": {"values": np.linspace(-1, 1, actions).tolist(), "safe": 0}},
        "objective": {"rho": 1, "cost": "abs(x0)"},
    }
    (folder / "rig.toml").write_text(toml(tables))
    learner = cqctl.Learner(tables, folder / "rig.state")
    learner.q[...] = np.random.default_rng(0).random(learner.q.shape)
    learner.save()
    record(folder / "rig.state", read_config(folder / "rig.toml"), range(ticks))
    return learner.q.size


def main():
    with tempfile.TemporaryDirectory() as folder:
        print("An empty Python:", seconds(folder, sys.executable, "-c", "", rounds=5))
        print("--help:", seconds(folder, CQCTL, "--help", rounds=5))
        print("init:", seconds(folder, CQCTL, "init", "heater"))
        for preset in ("oscillator", "pendulum", "cartpole"):
            print(f"demo {preset}:", seconds(folder, CQCTL, "demo", preset))
    for size in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            values, (states, actions, _, ticks) = make_rig(Path(folder), *size), size
            times = (f"{name} {seconds(folder, CQCTL, name, 'rig.toml')}" for name in ("check", "report"))
            print(f"{states} states, {actions} actions, {values:,} values, {ticks:,} ticks:", *times)


if __name__ == "__main__":
    main()
