"""Pareigis's Figures 3 and 4, and what `check` advises against what is best."""

import itertools
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.papers.figures import band, panels, save
from benchmarks.papers.rigs import SEEDS, Rig, command, marks, rig_file

POWERS = range(3, 9)  # k = 2^-power
NEAR = 1.25  # times the reference's distance


def _figure(name, visits, period, rules):
    figure, grid = panels(2, 3, sharey=True)
    for axes, power in zip(grid, POWERS, strict=True):
        nodes, h, at = 2**power + 1, period(power), marks(300, max(300_000, visits * 4**power), 3)
        reference = (rig := Rig("oscillator", nodes, h)).score(rig.solved())
        row = {"k": f"2^-{power}", "h": h, "reference": reference}
        for rule in rules:
            rigs = (Rig("oscillator", nodes, h, seed=seed, update=rule) for seed in SEEDS)
            runs = np.array([[rig.score(agent.memory) for agent in rig.learn(at)] for rig in rigs])
            band(axes, at, runs, rule.title())
            near = (
                mark
                for mark, score in zip(at, np.median(runs, axis=0), strict=True)
                if score < NEAR * reference
            )
            row |= {rule: float(np.median(runs[:, -2:])), f"{rule} steps": next(near, None)}
        axes.axhline(reference, color="black", linestyle=":", label="reference")
        axes.set_title(f"$k = 2^{{-{power}}}$, $h = {h:g}$")
        yield row
    grid[0].legend(fontsize="small")
    figure.supxlabel("steps")
    figure.supylabel("mean distance from the L")
    save(figure, name)


def figure3():
    return _figure("figure3", 100, lambda power: 0.2, ("kaczmarz", "kronecker"))


def figure4():
    """h falls with k, as Theorem 3 asks."""
    return _figure("figure4", 400, lambda power: 3.2 / 2**power, ("kaczmarz",))


def hold():
    """Record a run at a short h and ask `check`. Then learn for 3000 s with decisions of many lengths."""
    h, seconds = 0.002, 3000
    for name, nodes in itertools.product(("oscillator", "car"), (17, 33, 65)):
        with tempfile.TemporaryDirectory() as folder:
            file = rig_file(Path(folder), name, nodes, h, "[learning]\nplanning = false")
            command("run", file, "--steps", 30_000)
            advised = command("check", file)["advice"]["hold"]
        scores = {}
        for ticks in (1, 4, 8, 16, 32, 64, 128, 256, advised):
            rigs = [Rig(name, nodes, h * ticks, seed=seed) for seed in SEEDS]
            steps = [round(seconds / h / ticks)]
            scores[ticks] = float(np.median([rig.score(next(rig.learn(steps)).memory) for rig in rigs]))
        best = (max if name == "car" else min)(scores, key=scores.get)
        row = {
            "plant": name,
            "nodes": nodes,
            "at 1": scores[1],
            "advised": advised,
            "at advised": scores[advised],
        }
        yield row | {"best": best, "at best": scores[best]}
