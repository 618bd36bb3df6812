"""What cqctl does when a rig breaks, and how it controls after `arm`.

python -m benchmarks.broken [RIG ...] [--events NAME ...] [--modes MODE ...] [--in-process] [--plots FOLDER]
"""

import argparse
import functools
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.broken.rigs import OTHERS, RIGS
from benchmarks.broken.runs import Run, in_process, installed
from tests.support.tables import merged

AFTER_ARM = 1.1  # times the error from before


class Outcome(NamedTuple):
    run: Run
    after: Run | None  # the test on the mended rig
    delay: float  # from the event to the fault, in the plant's lags
    error: float  # of that test, over that of the same before; or where the event stays, over good control
    is_met: bool
    strayed: float  # the true value's greatest error since the event, where that is asked


def measure(runner, rig, events, modes, seed):
    """Each event's outcome in each mode. All begin from one first run."""
    h = rig.tables["loop"]["h"]

    def run(changes, mode, seconds, learnt, noise):
        tables = merged(merged(rig.tables, changes), {"loop": {"clock": "plant", "seed": seed + noise}})
        return runner(tables, mode, round(seconds / h), learnt)

    def test(learnt):
        return run(rig.tour, "learn", rig.learn_s, learnt, 2000)

    first = run(rig.tour, "learn", rig.learn_s, None, 0)
    before = test(first.learnt)
    if fault := first.fault or before.fault:
        raise SystemExit(f"seed {seed}: a false alarm on the healthy rig: {fault}")
    for name in events:
        event = rig.events[name]
        changes = merged({"driver": {"begins": rig.calm}}, event.changes)
        for mode in modes:
            if event.is_first and mode == "frozen":
                continue
            learnt = None if event.is_first else first.learnt
            broken, after = run(changes, mode, rig.calm + event.seconds, learnt, 1000), None
            misses = broken.signals["miss"]
            delay = (len(misses) * h - changes["driver"]["begins"]) / rig.lag if broken.fault else np.nan
            if not event.stays:
                learnt = run(rig.tour, "learn", rig.learn_s, broken.learnt, 0) if event.is_first else broken
                after = test(learnt.learnt)
                error = np.inf if after.fault else after.signals["miss"].sum() / before.signals["miss"].sum()
            else:
                error = np.nan if broken.fault else misses[-len(misses) // 4 :].mean() / rig.good
            is_met = event.wants != ("control" if broken.fault else "fault") and not delay < 0
            is_met &= not error > (1 if event.stays else AFTER_ARM)
            strayed = np.nan
            if event.wants == "fault if astray":
                strayed = misses[round(rig.calm / h) :].max(initial=0.0)
                is_met &= bool(broken.fault) or misses[-len(misses) // 4 :].mean() < rig.good
            yield (name, mode), Outcome(broken, after, delay, error, is_met, strayed)


def line(outcomes):
    faults = [it for it in outcomes if it.run.fault]
    parts = [f"met {sum(it.is_met for it in outcomes)}/{len(outcomes)}", f"faults {len(faults)}"]
    if faults:
        delays = [it.delay for it in faults]
        parts.append(f"after {np.median(delays):.2f} ({max(delays):.2f}) lags")
    if errors := [it.error for it in outcomes if not np.isnan(it.error)]:
        parts.append(f"error {np.median(errors):.2f} ({max(errors):.2f})")
    if strays := [it.strayed for it in outcomes if not np.isnan(it.strayed)]:
        parts.append(f"strayed by {np.median(strays):.3g} ({max(strays):.3g})")
    return ", ".join(parts) + (f": {faults[0].run.fault[:48]}" if faults else "")


def plot(results, h, path):
    """The worst seed of each row: the true value and the actions, in the event and in the test after it."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(14, 1.6 * len(results)), layout="constrained")
    for row, (key, outcomes) in zip(
        figure.subplots(len(results), 2, squeeze=False), results.items(), strict=True
    ):
        worst = max(outcomes, key=lambda it: (not it.is_met, np.nan_to_num(it.error)))
        for axes, run, title in zip(row, worst[:2], (", ".join(key), "after"), strict=True):
            if run:
                times = h * np.arange(len(run.actions))
                axes.twinx().plot(times, run.actions, "C1", lw=0.4, alpha=0.6)
                axes.plot(times, run.signals["truth"])
                axes.set_title(f"{title}: {run.fault or 'no fault'}"[:100], fontsize=8)
    figure.savefig(path, dpi=80)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rigs", nargs="*", metavar="RIG", help=f"default: {', '.join(RIGS)}")
    parser.add_argument("--others", action="store_true", help=f"in their place: {', '.join(OTHERS)}")
    parser.add_argument("--events", nargs="+", default=[""], help="the beginnings of their names")
    parser.add_argument("--modes", nargs="+", default=["learn"], choices=["learn", "frozen", "baseline"])
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=100, help="the rules were chosen on lower seeds")
    parser.add_argument("--in-process", action="store_true", help="the same controller, without the daemon")
    parser.add_argument("--plots", type=Path, metavar="FOLDER")
    arguments = parser.parse_args()
    if unknown := set(arguments.rigs) - {*RIGS, *OTHERS}:
        parser.error(f"there is no rig {', '.join(unknown)}; choose from {', '.join(RIGS | OTHERS)}")
    for name in arguments.rigs or (OTHERS if arguments.others else RIGS):
        rig, results = (RIGS | OTHERS)[name], {}
        events = [event for event in rig.events if event.startswith(tuple(arguments.events))]
        modes = [mode for mode in arguments.modes if mode != "baseline" or "baseline" in rig.tables]
        for seed in range(arguments.first_seed, arguments.first_seed + arguments.seeds):
            with tempfile.TemporaryDirectory() as folder:
                runner = functools.partial(in_process if arguments.in_process else installed, folder)
                for key, outcome in measure(runner, rig, events, modes, seed):
                    results.setdefault(key, []).append(outcome)
        for (event, mode), outcomes in results.items():
            print(f"{name:11}{event:28}{mode:9}{line(outcomes)}", flush=True)
        if arguments.plots and results:
            arguments.plots.mkdir(parents=True, exist_ok=True)
            plot(results, rig.tables["loop"]["h"], arguments.plots / f"{name}.png")


if __name__ == "__main__":
    main()
