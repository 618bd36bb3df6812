"""How well the daemon keeps 1 kHz while it learns, plans, records and serves its page.

python -m benchmarks.lateness [idle] [loaded] [unprivileged]

Run it as root, with cyclictest (Debian: rt-tests) and rtgym installed.

The simulator's step is no part of the response, since the plant moves after it has the action.
"""

import contextlib
import os
import subprocess
import sys
import time

from benchmarks import pacers
from benchmarks.monitor import asking
from benchmarks.tick import NO_RIGHTS, preset_rig
from cqctl.config.reader import read_tables

H, SECONDS, PEER_SECONDS = 0.001, 8, 4
RIGS = ("oscillator", "cartpole", "pendulum")
PAGE_PERIOD = 0.3  # s, as in a browser


def watch(rig, seconds):
    """Ask for the page's views and the metrics for so long."""
    status = rig.status()
    held = "&held=20" * max(0, len(read_tables(rig.config)["state"]) - 2)
    with (
        asking(f"{status['web']}view?plane=0&span=0{held}", PAGE_PERIOD),
        asking(f"{status['web']}metrics", 1),
    ):
        time.sleep(seconds)


def run(name, under=()):
    with preset_rig(name, loop={"h": H}, limits=None, checkpoint={"interval": SECONDS / 3}) as rig:
        watch(rig.start("--web-port", "0", under=under), SECONDS)
        status = rig.end()[1]
    assert status["mode"] == "learn", status["fault"]
    return status


def summary(status):
    return (
        f"{status['missed']} of {status['ticks'] + status['missed']:,} missed; "
        f"response p50 {status['response_us']['p50']}, p99 {status['response_us']['p99']} µs; "
        f"p99 lateness {status['lateness_us']['p99']} µs"
    )


@contextlib.contextmanager
def busy(cpus):
    hogs = [subprocess.Popen(["taskset", "-c", str(cpu), "sha256sum", "/dev/zero"]) for cpu in cpus]
    try:
        yield
    finally:
        for hog in hogs:
            hog.kill()
            hog.wait()


def compare(label):
    for name in RIGS:
        status = run(name)
        peers = [peer(H, PEER_SECONDS, status["realtime"]) for peer in (pacers.cyclictest, pacers.rtgym)]
        print(f"{label}, {name}: {summary(status)}; cyclictest {peers[0]:.0f} µs; rtgym {peers[1]:.0f} µs")


def idle():
    compare("Idle")


def loaded():
    with busy(sorted(os.sched_getaffinity(0))[:-1]):
        compare("Other cores busy")


def unprivileged():
    cpus = sorted(os.sched_getaffinity(0))
    for label, taken in {"idle": [], "other cores busy": cpus[:-1], "all cores busy": cpus}.items():
        with busy(taken):
            for name in RIGS[:2]:
                print(f"No real-time rights, {label}, {name}: {summary(run(name, NO_RIGHTS))}")


if __name__ == "__main__":
    for part in (idle, loaded, unprivileged):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
