"""Each mechanism of Q's learner, as the edit of `cqctl/learning/` that switches it off."""

from typing import NamedTuple

LEARNT_COST = ("pendulum-observed", "oscillator-0.1", "hard-pendulum")
REPORTED_END = ("cartpole-reported",)
LINEAR = ("hard-chain4", "hard-double-inverted", "hard-mountaincar", "hard-pendulum")


class Edit(NamedTuple):
    file: str
    old: str
    new: str
    plants: tuple[str, ...] = ()  # if it can act only on these

    def applied(self, source):
        if source.count(self.old) != 1:
            raise ValueError(f"{self.file} must hold {self.old!r} once")
        return source.replace(self.old, self.new)


def never(file, condition, plants=()):
    return Edit(file, f"if {condition}", f"if False and {condition}", plants)


def constant(file, name, value, plants=()):
    return Edit(file, f"\n{name} = ", f"\n{name} = {value}  # ", plants)


DETECTOR, MODEL, REGRESSION = "model/change_detector.py", "model/model.py", "model/regression.py"
TRANSITIONS, STAGE = "plan/transitions.py", "plan/stage.py"
RESTS = "if index >= 0 and not own.plans.is_steering:\n        _teach("
CORRECTS = """if index >= 0 and own.plans.is_steering and end == End.NONE:
        find(grid, None, successor)
        target = cost + (1 - now) * vertex_value(grid, acting.q)
        find(grid, None, inputs)
        value = blend(grid, acting.q, index)
        kaczmarz(grid, acting.q, index, value + {} * (target - value), *hull(span))
    """

MECHANISMS = {
    "nothing": constant("sizing.py", "RING", 1024),
    "kaczmarz-on": Edit("tick.py", RESTS, CORRECTS.format(1.0) + RESTS),
    "damped-kaczmarz-on": Edit("tick.py", RESTS, CORRECTS.format(0.1) + RESTS),
    "step-cells": constant(TRANSITIONS, "STEP_CELLS", 0.0),
    "stiction-exemption": Edit(DETECTOR, "is_at_end or (", "is_at_end or False and ("),
    "hard-stops": constant("model/ingest.py", "END", (0, 0)),
    "edges-as-limits": never("model/thresholds.py", "end == End.FAILURE", REPORTED_END),
    "thresholds": Edit("model/thresholds.py", "if votes[side] < 2", "if True", REPORTED_END),
    "sharpened-ends": Edit(TRANSITIONS, "action) - 0.1) / 0.5", "action) - 0.0) / 1.0"),
    "roughness": Edit(DETECTOR, "rough = detector.rough[output]", "rough = 0.0"),
    "unsure-witnesses": constant(DETECTOR, "SURE", 1e6),
    "regimes": Edit("model/ingest.py", 'elif detector["settled"] and', "elif False and"),
    "taking-back": Edit("model/regimes.py", "if not self.number or", "if True or"),
    "local-correction": constant("model/local.py", "LEAST_GAIN", 2.0),
    "average-of-fits": constant(MODEL, "LEAST_SHARE", 1.0),
    "large-changes": constant("model/tables.py", "LARGE", 1e6),
    "outliers": constant(REGRESSION, "TAIL", 1e12),
    "fine-exponential": Edit(REGRESSION, "= True, is_kinked", "= True, False", LEARNT_COST + REPORTED_END),
    "caution": Edit(TRANSITIONS, "plain + caution", "plain", LEARNT_COST),
    "hope-for-reward": never(TRANSITIONS, "best == span.high", LEARNT_COST),
    "averaged-samples": constant("sizing.py", "STEP_DISCOUNT", 0.0),
    "twins": constant("data/dataset.py", "TWINS", 0.0),
    "ranked-subset": never("data/dataset.py", "len(samples) > count"),
    "midpoint-rule": never(TRANSITIONS, "step.stride > 1:"),
    "diagonals": Edit(TRANSITIONS, "mirror = best_mirror(", "mirror = 0 * best_mirror("),
    "rebuilds": constant(STAGE, "MOST_BUILDS", 1),
    "coarse-grids": constant("sizing.py", "STAGE_VALUES", 10**9),
    "overshoot-risk": never(TRANSITIONS, "end == End.NONE"),
    "optimism": constant(STAGE, "OPTIMISM", 0.0),
    "margin-to-limits": never(TRANSITIONS, "plain - hope >"),
    "random-jumps": constant("policy/jumps.py", "PLANNED_JUMPS", (1e-9, 0.04, 2.0)),
    "rash-jumps": never("tick.py", "jumps.left > 0 and own.plans"),
    "trajectories": Edit("plan/planner.py", "if has_other_ends or", "if True or", LINEAR),
    "linear-law": Edit("plan/planner.py", "has_law = scope.", "has_law = False and scope.", LINEAR),
}
