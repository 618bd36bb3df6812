"""What the stored curves say."""

import math
from pathlib import Path

import numpy as np

RESULTS = Path(__file__).parents[1] / "results" / "learning"


def steps_to_goal(result):
    """For each seed: the first scored step at which it reached the goal."""
    scores = np.array([run["scores"] for run in result["runs"]])
    return np.where(scores >= result["goal"], result["steps"], math.inf).min(axis=1)


def slip(scores):
    """How far the last score is below the best, at most, as a share of it."""
    best = scores.max(axis=1)
    return np.max((best - scores[:, -1]) / np.maximum(abs(best), 1e-12))


def ending(runs, key):
    scores = np.array([run[key] for run in runs])
    last = scores[:, -1]
    return f"{np.median(last):.4g} (worst {last.min():.4g}), at most {slip(scores):.1%} below its best"


def summary(result):
    reached, runs = steps_to_goal(result), result["runs"]
    steadier = f"; from more starts {ending(runs, 'steadier')}" if runs[0]["steadier"] else ""
    return (
        f"{result['title']}: {result['goal']:.4g} after {np.median(reached):g} steps "
        f"(worst {max(reached):g}); after {result['steps'][-1]}: {ending(runs, 'scores')}{steadier}; "
        f"{np.mean([run['cpu_s'] for run in runs]):.1f} s of CPU"
    )
