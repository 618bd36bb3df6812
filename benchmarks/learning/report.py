"""What the stored curves say."""

import math
from pathlib import Path

import numpy as np

RESULTS = Path(__file__).parents[1] / "results" / "learning"


def steps_to_goal(result):
    """For each seed: the first scored step at which it reached the goal."""
    scores = np.array([run["scores"] for run in result["runs"]])
    return np.where(scores >= result["goal"], result["steps"], math.inf).min(axis=1)


def summary(result):
    reached, scores = steps_to_goal(result), np.array([run["scores"] for run in result["runs"]])
    cpu = np.mean([run["cpu_s"] for run in result["runs"]])
    best, last = scores.max(axis=1), scores[:, -1]
    slip = np.max((best - last) / np.maximum(abs(best), 1e-12))
    return (
        f"{result['title']}: {result['goal']:.4g} after {np.median(reached):g} steps "
        f"(worst {max(reached):g}); "
        f"after {result['steps'][-1]}: {np.median(last):.4g} (worst {last.min():.4g}), "
        f"at most {slip:.1%} below its best; {cpu:.1f} s of CPU"
    )
