"""The C export on the everyday loops: its IAE over the daemon's controller's, its size and its speed.

python -m benchmarks.export_loops [ROW ...] [--seeds N]

Each loop is learnt from nothing, and its frozen test is run under the header and under the controller. Sizes
and times are of the first seed: -Os without libm for the sizes, and -O2 for the times.
"""

import argparse
import ctypes
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.loops.report import ROWS
from benchmarks.loops.runs import LOOPS, InProcess, score
from cqctl.config.reader import validate
from cqctl.storage.checkpoint import save_checkpoint
from cqctl.storage.conditions import conditions_of
from tests.support.compiled import CompiledRig
from tests.support.workbench import Workbench

# The same samples give the same ticks again, so each one's least time is free of the machine's other work.
TIMER = """#include <time.h>
#include "policy.h"
cqctl_rig timed;
void time_ticks(const double *fields, double *seconds, int ticks) {
    cqctl_init(&timed);
    cqctl_arm(&timed);
    for (int i = 0; i < ticks; i++) {
        struct timespec began, ended;
        clock_gettime(CLOCK_MONOTONIC, &began);
        cqctl_tick(&timed, fields + i * CQCTL_TICK_FIELDS);
        clock_gettime(CLOCK_MONOTONIC, &ended);
        seconds[i] = fmin(seconds[i], (ended.tv_sec - began.tv_sec) + 1e-9 * (ended.tv_nsec - began.tv_nsec));
    }
}
"""
FIRMWARE = """#include "policy.h"
cqctl_rig rig;
int start(void) { cqctl_init(&rig); return cqctl_arm(&rig); }
int tick(const double *fields) { return cqctl_tick(&rig, fields); }
"""


def play(scenario, rig):
    """The IAE, and the fields of each tick."""
    samples = []

    def law(_tick, sample, _setpoints):
        samples.append([sample[name] for name in rig.fields])
        return rig.tick(sample)

    iae = scenario.play(law).iae
    return iae if rig.status == 1 else np.inf, np.array(samples)


def in_single_precision(header):
    copy = header.parent / "single" / header.name
    copy.parent.mkdir()
    copy.write_text(header.read_text().replace("typedef double cqctl_real", "typedef float cqctl_real"))
    return CompiledRig(copy, "-w")


def footprint(folder, samples):
    (folder / "timer.c").write_text(TIMER)
    (folder / "firmware.c").write_text(FIRMWARE)
    subprocess.run(
        ["cc", "-O2", "-shared", "-fPIC", "timer.c", "-o", "timer.so", "-lm"], cwd=folder, check=True
    )
    subprocess.run(["cc", "-Os", "-fstack-usage", "-c", "firmware.c"], cwd=folder, check=True)
    flash, _, ram = subprocess.check_output(["size", folder / "firmware.o"]).splitlines()[1].split()[:3]
    stack = sum(int(line.split("\t")[1]) for line in (folder / "firmware.su").read_text().splitlines())
    seconds, timer = np.ones(len(samples)), ctypes.CDLL(folder / "timer.so")
    for _ in range(5):
        timer.time_ticks(samples.ctypes, seconds.ctypes, len(samples))
    return (
        f"{int(flash):,} bytes of flash, {int(ram):,} of RAM, at most {stack:,} of stack; "
        f"a tick takes {1e6 * seconds.mean():.1f} µs, at most {1e6 * seconds.max():.0f}"
    )


def measure(name, seed, folder):
    """The ratios in double and in single precision, and the export's samples. None if Q acts."""
    loop, runner = LOOPS[name], InProcess()
    score(runner, loop.first_run(seed), "learn")
    agent, scenario, header = runner.learnt, loop.trial(seed), folder / "policy.h"
    if agent.acting != "look_ahead":
        return None
    bench = Workbench(folder, scenario.tables)
    bench.state.mkdir()
    save_checkpoint(bench.state, conditions_of(validate(scenario.tables), agent.problem), agent.stored())
    bench("export", "-o", header)
    daemon = score(runner, scenario, "frozen").iae
    (double, samples), (single, _) = (
        play(scenario, CompiledRig(header)),
        play(scenario, in_single_precision(header)),
    )
    return double / daemon, single / daemon, samples


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"of {', '.join(ROWS)}")
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - set(ROWS):
        parser.error(f"there is no row {', '.join(unknown)}")
    for row in arguments.rows or ROWS:
        ratios, size = [], None
        for name in ROWS[row]:
            for seed in range(arguments.seeds):
                with tempfile.TemporaryDirectory() as folder:
                    if not (result := measure(name, seed, Path(folder))):
                        print(f"{name}, seed {seed}: there is no look-ahead to export")
                        continue
                    ratios.append(result[:2])
                    size = size or f"{name}: {footprint(Path(folder), result[2])}"
        if ratios:
            double, single = (f"{min(column):.3f} to {max(column):.3f}" for column in np.transpose(ratios))
            print(f"{row}, {len(ratios)} runs: IAE ratio {double}; with floats {single}. {size}", flush=True)


if __name__ == "__main__":
    main()
