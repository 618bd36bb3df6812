"""Learn every plant with each mechanism switched off in turn, in an edited copy of the package.

python -m benchmarks.ablation [MECHANISM ...] [--plants PLANT ...] [--factor N] [--jobs 2] [--out FILE]
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.ablation.mechanisms import MECHANISMS

ROOT = Path(__file__).parents[2]
NAMED = 0.1  # a plant whose share changes by so much


def measure(edit, arguments):
    with tempfile.TemporaryDirectory() as folder:
        path = shutil.copytree(ROOT / "cqctl", Path(folder, "cqctl")) / "learning" / edit.file
        path.write_text(edit.applied(path.read_text()))
        words = [str(arguments.first_seed), str(arguments.factor), *(arguments.plants or edit.plants)]
        environment = os.environ | {"PYTHONPATH": f"{ROOT}:{ROOT / 'sim'}", "XDG_CACHE_HOME": folder}
        command = [sys.executable, "-m", "benchmarks.ablation.suite", *words]
        return json.loads(subprocess.check_output(command, cwd=folder, env=environment))


def summary(name, shares, whole):
    """Seeds are paired, and each plant counts alike."""
    changes = {plant: np.subtract(seeds, whole[plant]) for plant, seeds in shares.items()}
    means = {plant: seeds.mean() for plant, seeds in changes.items()}
    error = np.sqrt(sum(seeds.var(ddof=1) / len(seeds) for seeds in changes.values())) / len(changes)
    named = ", ".join(
        f"{it} {means[it]:+.2f}" for it in sorted(means, key=means.get) if abs(means[it]) >= NAMED
    )
    return f"{name}: {np.mean([*means.values()]):+.3f} ± {error:.3f} on {len(means)} plant(s); {named}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="MECHANISM", help=f"of {', '.join(MECHANISMS)}")
    parser.add_argument("--plants", nargs="+", default=[])
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--factor", type=int, default=1, help="on each plant's number of seeds")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--out", type=Path, help="JSON of every seed's share, to go on from")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(MECHANISMS):
        parser.error(f"there is no mechanism {', '.join(unknown)}")
    names = list(dict.fromkeys(["nothing", *(arguments.names or MECHANISMS)]))
    results = json.loads(arguments.out.read_text()) if arguments.out and arguments.out.exists() else {}
    with ThreadPoolExecutor(arguments.jobs) as pool:
        measured = pool.map(lambda it: results.get(it) or measure(MECHANISMS[it], arguments), names)
        for name, shares in zip(names, measured, strict=True):
            results[name] = shares
            print(summary(name, shares, results["nothing"]), flush=True)
            if arguments.out:
                arguments.out.write_text(json.dumps(results) + "\n")


if __name__ == "__main__":
    main()
