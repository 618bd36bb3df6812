"""The daemon at 1 kHz on rigs of many sizes, with its page asked for and a checkpoint every two seconds.

python -m benchmarks.sizes [--unprivileged]
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.lateness import watch
from benchmarks.monitor import megabytes
from benchmarks.tick import NO_RIGHTS, seconds_for
from cqctl.storage.checkpoint import load_checkpoint
from tests.support.process import Rig
from tests.support.tables import toml

SECONDS = 5
# States, actions, and nodes along each state if not the default.
SIZES = [(1, 2, None), (2, 25, None), (3, 9, None), (6, 2, None), (2, 10, 1000), (4, 25, 25), (6, 10, 10)]


def config(states, actions, nodes):
    axis = {"range": [-1, 1]} | ({"nodes": nodes} if nodes else {})
    return {
        "loop": {"h": 0.001},
        "driver": {"kind": "cqctl_sim.testbed.simple:Chain"},
        "state": {f"x{i}": axis for i in range(states)},
        "action": {"u": {"values": np.linspace(-1, 1, actions).tolist(), "safe": 0}},
        "objective": {"rho": 2, "cost": f"(x{states - 1} - 0.3)**2"},
        "checkpoint": {"interval": 2},
    }


def measure(size, under):
    with tempfile.TemporaryDirectory() as folder, Rig(Path(folder)) as rig:
        rig.config.write_text(toml(config(*size)))
        start = seconds_for(rig.start, "--web-port", "0", ticks=1, under=under)
        watch(rig, SECONDS)
        memory, began = megabytes(rig), time.perf_counter()
        status = rig.end()[1]
        end = time.perf_counter() - began
        resume = seconds_for(rig.start, "--web-port", "0", ticks=1, under=under)
        rig.end()
        values = load_checkpoint(rig.state).arrays["q"].size
    assert status["mode"] == "learn", status["fault"]
    timing = status["missed"], status["lateness_us"]["p99"], status["response_us"]["p99"]
    return (
        *size[:2],
        f"{values:,}",
        *timing,
        *(f"{took:.1f}" for took in (start, end, resume)),
        f"{memory:.0f}",
    )


def main():
    print("| States | Actions | Values | Missed | Lateness | Response | Start | Exit | Resume | MB |")
    print("| --- " * 10 + "|")
    for size in SIZES:
        cells = measure(size, NO_RIGHTS if "--unprivileged" in sys.argv else ())
        print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()
