"""Learning curves over seeds, written to results/learning/.

python -m benchmarks.learning [NAME ...] [--seeds N] [--first-seed N]
"""

import argparse
import json
from pathlib import Path

from benchmarks.learning.report import RESULTS, summary
from benchmarks.learning.rig import Rig
from benchmarks.learning.studies import STUDIES

LADDER = (10, 12, 15, 20, 25, 30, 40, 50, 60, 80)  # the steps at which a policy is scored, in each decade


def checkpoints(budget):
    steps = [*range(4, 10), *(rung * 10**decade for decade in range(6) for rung in LADDER)]
    return [*(count for count in steps if count < budget), budget]


def curve(study, seed):
    rig = Rig(study.tables, seed)
    if study.change:
        study.change(rig)
    began, curves = rig.ticks, {"scores": [], "steadier": []}
    for steps in checkpoints(study.budget):
        rig.run(began + steps)
        for scores, score in zip(curves.values(), (study.score, study.steadier), strict=True):
            if score:
                scores.append(float(f"{score(rig.policy):.5g}"))
    return {"seed": seed, **curves, "cpu_s": round(rig.cpu, 2)}


def measure(study, seeds):
    return {
        "title": study.title,
        "h": study.tables["loop"]["h"],
        "goal": study.goal() if callable(study.goal) else study.goal,
        "steps": checkpoints(study.budget),
        "runs": [curve(study, seed) for seed in seeds],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(STUDIES)}; default: all")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=140, help="the defaults were chosen on lower seeds")
    parser.add_argument("--out", type=Path, default=RESULTS)
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(STUDIES):
        parser.error(f"there is no study {', '.join(unknown)}; choose from {', '.join(STUDIES)}")
    arguments.out.mkdir(parents=True, exist_ok=True)
    for name in arguments.names or STUDIES:
        result = measure(STUDIES[name], range(arguments.first_seed, arguments.first_seed + arguments.seeds))
        (arguments.out / f"{name}.json").write_text(json.dumps(result) + "\n")
        print(summary(result), flush=True)


if __name__ == "__main__":
    main()
