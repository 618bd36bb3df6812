"""Coarse to fine, and local against uniform. An error is the mean distance of V from that on 1025² nodes."""

import functools

import numpy as np

from benchmarks.papers.figures import band, panels, save
from benchmarks.papers.rigs import SEEDS, Rig, marks
from cqctl.learning.grid.basis import Basis

PLANTS = ("oscillator", "car")
NODES = 129
SLACK = 1.1  # "the fine grid's quality": within a tenth of its last error


@functools.cache
def _truth(name):
    rig = Rig(name, 1025)
    return rig.values(rig.solved())


def _error(rig, arrays):
    return abs(rig.values(arrays) - _truth(rig.plant.name))


def coarse_to_fine():
    figure, grid = panels(1, 2)
    at = marks(3000, 6_500_000, 6)
    variants = {
        "fine from the start": {},
        "uniform": {"refine": "uniform"},
        "local, ¼ of the vertices": {"refine": "local", "max_vertices": NODES**2 // 4},
    }
    for axes, name in zip(grid, PLANTS, strict=True):
        goal = None
        for label, keys in variants.items():
            runs, scores = [], []
            for rig in (Rig(name, NODES, seed=seed, **keys) for seed in SEEDS):
                errors, agents = zip(
                    *((_error(rig, agent.memory).mean(), agent) for agent in rig.learn(at)), strict=True
                )
                runs.append(errors)
                scores.append(rig.score(agents[-1].memory))
            band(axes, at, runs, label)
            middle = np.median(runs, axis=0)
            goal = goal or SLACK * middle[-3:].mean()
            steps = next((mark for mark, error in zip(at, middle, strict=True) if error <= goal), None)
            row = {"plant": name, "grid": label, "steps to quality": steps, "last error": middle[-3:].mean()}
            yield row | {"last score": float(np.median(scores))}
        axes.axhline(goal, color="black", linestyle=":")
        axes.set(xlabel="steps", title=name)
    grid[0].set_ylabel("mean error of V")
    figure.legend(*grid[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, fontsize="small")
    save(figure, "coarse-to-fine")


def local():
    figure, grid = panels(1, 2)
    for axes, name in zip(grid, PLANTS, strict=True):
        for nodes in (33, 65, 129, 257):
            row = {"plant": name, "nodes": nodes}
            rigs = {
                "uniform": Rig(name, nodes),
                "local": Rig(name, nodes, refine="local", max_vertices=nodes**2 // 4),
            }
            for label, rig in rigs.items():
                error = _error(rig, arrays := rig.solved())
                row |= {
                    f"{label} mean": error.mean(),
                    f"{label} max": error.max(),
                    f"{label} score": rig.score(arrays),
                }
            if nodes == NODES:
                axes.plot(
                    *Basis.of(rig.problem.axes, arrays).vertices().T, "k.", markersize=1, markeredgewidth=0
                )
                axes.set(title=name, xlabel=rig.problem.axes[0].name, ylabel=rig.problem.axes[1].name)
            yield row
    save(figure, "local")
