"""RealAIGym's rows in the real daemon at 500 Hz: five minutes of learning, then a frozen minute with pushes.

python -m benchmarks.hard.wall_clock [ROW ...]
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.hard.rigs.double_pendulum import HIGH, H
from benchmarks.hard.rows import ICRA, MINUTES, RIGS, ROWS
from tests.support.process import Rig
from tests.support.tables import merged, toml

SEED = 150


def run(rig, tables, *arguments):
    """Returns the last status, without the time limit of a test's command."""
    rig.config.write_text(toml(tables))
    rig.launch(*arguments)
    rig.process.wait()
    return rig.end(None)[1]


def report(name):
    tables = merged(ROWS[name].tables, {"loop": {"clock": "wall", "seed": SEED}})
    ticks, trial = round(ICRA["seconds"] / H), merged(tables, {"driver": {"options": ICRA}})
    with tempfile.TemporaryDirectory() as folder, Rig(Path(folder)) as rig:
        shutil.copy(RIGS / "double_pendulum.py", folder)
        learning = run(rig, tables, "--duration", str(MINUTES[-1] * H))
        frozen = run(rig, trial, "--mode", "frozen", "--steps", str(ticks))
        rig("export", "-o", table := Path(folder, "run.csv"))
        share = np.mean(np.genfromtxt(table, delimiter=",", names=True)["height"][-ticks:] > HIGH)
    print(f"{name}: {share:.2f} of the time up, target {ROWS[name].tests[0].target}", flush=True)
    for mode, status in (("learning", learning), ("frozen", frozen)):
        print(f"  {mode}: {status['ticks']} ticks, {status['missed']} missed, fault {status['fault']}")


if __name__ == "__main__":
    for row in sys.argv[1:] or ("real-pendubot", "real-acrobot"):
        report(row)
