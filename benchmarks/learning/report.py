"""What the stored curves say.

python -m benchmarks.learning.report
"""

import json
import math
from pathlib import Path

import numpy as np

RESULTS = Path(__file__).parents[1] / "results" / "learning"


def steps_to_goal(result):
    """For each seed: the first scored step at which it reached the goal, and from which it stayed there."""
    good = np.array([run["scores"] for run in result["runs"]]) >= result["goal"]
    for_good = np.logical_and.accumulate(good[:, ::-1], axis=1)[:, ::-1]
    return [np.where(reached, result["steps"], math.inf).min(axis=1) for reached in (good, for_good)]


def slip(scores):
    """How far the last score is below the best, at most, as a share of it."""
    best = scores.max(axis=1)
    return np.max((best - scores[:, -1]) / np.maximum(abs(best), 1e-12))


def ending(runs, key):
    scores = np.array([run[key] for run in runs])
    last = scores[:, -1]
    return f"{np.median(last):.4g} (worst {last.min():.4g}), at most {slip(scores):.1%} below its best"


def summary(result):
    runs = result["runs"]
    first, for_good = (f"{np.median(steps):g} (worst {max(steps):g})" for steps in steps_to_goal(result))
    steadier = f"; from more starts {ending(runs, 'steadier')}" if runs[0]["steadier"] else ""
    return (
        f"{result['title']}: {result['goal']:.4g} after {first} steps, for good after {for_good}; "
        f"after {result['steps'][-1]}: {ending(runs, 'scores')}{steadier}; "
        f"{np.mean([run['cpu_s'] for run in runs]):.1f} s of CPU"
    )


if __name__ == "__main__":
    for path in sorted(RESULTS.glob("*.json")):
        print(summary(json.loads(path.read_text())))
