"""A week of the TCLab preset in a drifting room, in mode learn. It must raise no alarm.

python -m benchmarks.broken.week [SEED]
"""

import sys
import tempfile

import numpy as np

from benchmarks.broken.drivers import DAY
from benchmarks.broken.runs import installed
from tests.support.workbench import preset

if __name__ == "__main__":
    tables = preset(
        "tclab",
        loop={"clock": "plant", "seed": int(sys.argv[1]) if sys.argv[1:] else 100},
        signal={"truth": {}, "miss": {"expr": "abs(truth - setpoint)"}},
    )
    tables["parameters"] = {"setpoint": {"field": "sp"}}
    tables["driver"], h = {"kind": "benchmarks.broken.drivers:TCLabInARoom"}, tables["loop"]["h"]
    with tempfile.TemporaryDirectory() as folder:
        run = installed(folder, tables, "learn", round(7 * DAY / h))
    misses, at_limit = run.signals["miss"], np.mean(run.actions > 99)
    print(f"{len(misses) * h / DAY:.2f} days, fault: {run.fault}")
    print(f"median error {np.median(misses):.2f} K; at full power {at_limit:.0%} of the time")
    ticks = round(3 * 3600 / h)
    late = misses[: len(misses) // ticks * ticks].reshape(-1, ticks)[1:, ticks // 3 :]
    worst = late[np.median(late, axis=1) < 0.2].max(axis=1)  # of the setpoints within reach
    print(f"after their first hour, {sum(worst > 0.5)} of {len(worst)} setpoints were missed by over 0.5 K")
    print(f"and the worst by {worst.max():.2f} K")
