"""The daemon's own timing, each figure beside a baseline from the same run.

python -m benchmarks.tick [tick] [lateness] [start] [recording]
"""

import contextlib
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from cqctl.config import catalogue
from cqctl.config.drivers import make_driver
from cqctl.config.reader import read_config, read_tables
from cqctl.storage.recording import recordings
from tests.daemon.process import Rig
from tests.tables import merged, toml

ROUNDS = 3
SECONDS = 8


@contextlib.contextmanager
def preset_rig(name="oscillator", **changes):
    with tempfile.TemporaryDirectory() as folder, Rig(Path(folder)) as rig:
        rig.config.write_text(toml(merged(read_tables(catalogue.preset(name)), changes)))
        yield rig


def tick():
    """The real daemon on the plant's clock, where ticks follow each other with no wait and no planning."""
    for name in ("oscillator", "cartpole"):
        with preset_rig(name, loop={"clock": "plant"}, learning={"planning": False}) as rig:
            rig.start(ticks=20_000)
            marks = [(time.sleep(0.5), rig.status()["ticks"], time.perf_counter())[1:] for _ in range(7)]
            ticks, seconds = np.diff(marks, axis=0).T
            rig.end()
            alone = driver_alone(read_config(rig.config))
        print(f"Whole tick, {name}: {np.median(seconds / ticks) * 1e6:.1f} µs; driver alone {alone:.1f} µs")


def driver_alone(config, count=200_000):
    driver = make_driver(config)
    driver.attach()
    action, began = driver.rig.safe, time.perf_counter()
    for _ in range(count):
        driver.read(0.0)
        driver.write(action)
    return (time.perf_counter() - began) / count * 1e6


def cyclictest(h, cpu):
    """Its p99 in µs, at the loop's priority and on the loop's CPU."""
    with tempfile.NamedTemporaryFile() as file:
        options = (
            f"-q -m -p49 -a{cpu} -i{h * 1e6:.0f} -D{SECONDS} -h20000 --default-system --json={file.name}"
        )
        subprocess.run(["cyclictest", *options.split()], check=True, capture_output=True)
        thread = json.loads(Path(file.name).read_text())["thread"]["0"]
    micros = np.repeat([int(us) for us in thread["histogram"]], list(thread["histogram"].values()))
    return np.quantile(micros, 0.99)


def lateness():
    for _ in range(ROUNDS):
        with preset_rig(loop={"h": 0.001}) as rig:
            status = rig("run", "--duration", SECONDS)
        ours, theirs = status["lateness_us"]["p99"], cyclictest(0.001, status["realtime"]["cpu"] or 0)
        print(
            f"p99 lateness at 1 kHz, planning on: {ours} µs; cyclictest {theirs:.0f} µs; "
            f"ratio {ours / theirs:.3f}; "
            f"{status['missed']} missed; p99 response {status['response_us']['p99']} µs"
        )


def start():
    def seconds(action):
        began = time.perf_counter()
        action()
        return time.perf_counter() - began

    bare = [sys.executable, "-c", "import numba; numba.njit(lambda: 0)()"]
    for name in ("oscillator", "cartpole"):
        ours, theirs = [], []
        with preset_rig(name) as rig:
            rig("run", "--steps", 5)
            for _ in range(5):
                ours.append(seconds(lambda rig=rig: rig.start(ticks=1)))
                rig.end()
                theirs.append(seconds(lambda: subprocess.run(bare, check=True)))
        print(
            f"Start to first tick, {name}: {statistics.median(ours):.2f} s; "
            f"Python with one empty Numba function {statistics.median(theirs):.2f} s"
        )


def recording():
    """At 10 kHz with planning on, ended by killing both processes."""
    with preset_rig(loop={"h": 0.0001}) as rig:
        rig.start(ticks=1)
        time.sleep(SECONDS)
        status = rig.status()
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for pid in (status["pid"], status["loop_pid"]):
                os.kill(pid, number)
        rig.end(None)
        stored = sum(map(len, recordings(rig.state)[0].ticks()))
    print(
        f"At 10 kHz: {status['ticks']:,} ticks, {status['missed']:,} missed, "
        f"{status['lost_records']} not recorded; "
        f"the kill cost the last {(status['ticks'] - stored) * 1e-4:.2f} s"
    )


if __name__ == "__main__":
    for part in (tick, lateness, start, recording):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
