"""Each figure beside its target. On its own, of the stored results.

python -m benchmarks.loops.report
"""

import json
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.loops.batch import CHOSEN, LINEAR
from benchmarks.loops.everyday import EVERYDAY
from benchmarks.loops.held_out import HELD_OUT

RESULTS = Path(__file__).parents[1] / "results" / "loops"
PEERS = RESULTS / "peers"
MISMATCHES = ("gain_0.7", "gain_1.3", "dead_time_1.2")

ROWS = {"batch": CHOSEN, **{name: (name,) for name in EVERYDAY}}
REST = {"rest": tuple(name for name in LINEAR if name not in CHOSEN), **{name: (name,) for name in HELD_OUT}}


def geometric_mean(values):
    return math.prod(value ** (1 / len(values)) for value in values)


class Figure(NamedTuple):
    """One of `Score`'s, in one run, over a row's loops."""

    run: str
    key: str
    target: float | None = None  # at most
    over: int | None = None  # the conventional controller by whose figure it is divided: 1 is the yardstick
    across: object = max

    def of(self, scores, controller="cqctl"):
        value = scores[controller][self.key]
        if self.key in ("stable", "fault"):  # these count what went wrong
            return float(not value if self.key == "stable" else bool(value))
        return value / list(scores.values())[self.over][self.key] if self.over else value

    def title(self, scores, is_several):
        words = {"stable": "unstable", "fault": "trips", "iae": "IAE"}.get(self.key, self.key)
        words += f" / {list(scores)[self.over]}" if self.over else ""
        across = {max: ", worst plant", geometric_mean: ", mean"}.get(self.across, "") * is_several
        return f"{self.run}: {words}{across}"


TRIPS = [Figure(run, "fault", 0, across=sum) for run in ("first", "learn", "frozen")]
BATCH = [
    Figure("frozen", "iae", 0.55, 1, geometric_mean),
    Figure("frozen", "iae", 0.85, 1),
    Figure("frozen", "travel", 1, 2, geometric_mean),
    Figure("frozen", "travel", 1, 2),
    Figure("frozen", "offset", 0.2),
    Figure("learn", "iae", 0.6, 1, geometric_mean),
    *(Figure(run, "iae", 1, 1) for run in MISMATCHES),
    *(Figure(run, "stable", 0, across=sum) for run in MISMATCHES),
]


def everyday(iae, travel=None):
    ratios = Figure("frozen", "iae", iae, 1), Figure("frozen", "travel", travel, 1)
    return [*ratios, Figure("frozen", "offset"), Figure("learn", "iae", None, 1)]


FIGURES = {
    "flow": everyday(0.8, 1.5),
    "servo": [*everyday(0.85, 1.5), Figure("frozen", "rest", 2)],
    "tanks": everyday(0.8, 1.5),
    "furnace": [*everyday(0.25), Figure("frozen", "above", 2), Figure("first", "above", 15)],
    "hotend": [
        Figure("first", "settled", 180),
        Figure("first", "above"),
        Figure("frozen", "settled"),
        *everyday(None),
    ],
    "delay": everyday(1),
    "relay": [*everyday(1), Figure("frozen", "switches")],
    **{name: everyday(None) for name in HELD_OUT},
}


def stored_peers():
    """By the peer's name, its results by loop."""
    return {path.stem: json.loads(path.read_text())["loops"] for path in sorted(PEERS.glob("*.json"))}


def others(figure, loops, seed):
    """What the yardstick, and each peer that was run on all of these loops, has for the same figure."""
    scores = [runs[seed][figure.run] for runs in loops.values() if figure.run in runs[seed]]
    if not figure.over and figure.key != "fault" and len(scores[0]) > 1:
        yardstick = list(scores[0])[1]
        yield f"{yardstick} {figure.across([figure.of(each, yardstick) for each in scores]):.3g}"
    for peer, results in stored_peers().items():
        if figure.run == "frozen" and figure.key != "fault" and loops.keys() <= results.keys():
            yield f"{peer} {figure.across([figure.of(results[name]['scores'], peer) for name in loops]):.3g}"


def figure_line(figure, loops):
    having = {name: runs for name, runs in loops.items() if figure.run in runs[0]}
    if not having:
        return None
    by_seed = np.transpose([[figure.of(run[figure.run]) for run in runs] for runs in having.values()])
    values = [figure.across(list(row)) for row in by_seed]
    median, worst, target = np.median(values), max(values), ""
    if figure.target is not None:
        verdict = "met" if worst <= figure.target else "median" if median <= figure.target else "MISSED"
        target = f"{figure.target:<5g}{verdict}"
    notes = list(others(figure, loops, 0))
    if len(loops) > 1 and figure.across is not geometric_mean and worst > 0:
        notes.insert(0, f"at {list(having)[by_seed.max(axis=0).argmax()]}")
    title = figure.title(next(iter(having.values()))[0][figure.run], len(loops) > 1)
    return f"  {title:<42}{median:<10.3g}{worst:<10.3g}{target:<13}{'; '.join(notes)}".rstrip()


def plant_lines(loops):
    """The median over the seeds, for each plant of a batch."""
    columns = [Figure(run, "iae", over=1) for run in ("frozen", "learn", *MISMATCHES)]
    columns += [Figure("frozen", "travel", over=2), Figure("frozen", "offset")]
    yield (
        f"  {'IAE / SIMC':<16}"
        + "".join(f"{c.run if c.key == 'iae' else c.key:<14}" for c in columns).rstrip()
    )
    for name, runs in loops.items():
        cells = (
            f"{np.median([c.of(run[c.run]) for run in runs]):.3g}" if c.run in runs[0] else "-"
            for c in columns
        )
        yield f"  {name:<16}" + "".join(f"{cell:<14}" for cell in cells).rstrip()


def summary(result):
    row, loops = result["row"], result["loops"]
    title = f"{row}, {len(result['seeds'])} seed(s), {result['through']}"
    lines = [f"{title:<44}{'median':<10}{'worst':<10}{'at most':<13}beside it"]
    lines += filter(None, (figure_line(figure, loops) for figure in [*FIGURES.get(row, BATCH), *TRIPS]))
    lines += plant_lines(loops) if len(loops) > 1 else []
    for name, runs in loops.items():
        for seed, run in zip(result["seeds"], runs, strict=True):
            lines += [
                f"  {name}, seed {seed}, {test}: {s['cqctl']['fault']}"
                for test, s in run.items()
                if s["cqctl"]["fault"]
            ]
    for peer, results in stored_peers().items():
        if times := [results[name]["step_ms"] for name in loops if "step_ms" in results.get(name, {})]:
            lines.append(f"  {peer} takes {np.median(times):.3g} ms a step")
    return "\n".join(lines)


if __name__ == "__main__":
    for path in sorted(RESULTS.glob("*.json")):
        print(summary(json.loads(path.read_text())))
