"""cqctl on everyday loops, each figure beside its target. Results go to results/loops/.

python -m benchmarks.loops [ROW ...] [--seeds N] [--in-process] [--jobs 2] [--rest]
"""

import argparse
import contextlib
import functools
import itertools
import json
import multiprocessing
import sys
import tomllib
from pathlib import Path

from benchmarks.loops.report import MISMATCHES, REST, RESULTS, ROWS, summary
from benchmarks.loops.runs import LOOPS, measure
from cqctl.errors import CqctlError


def parse():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"of {', '.join(ROWS)}, or a plant: P1_T=2")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--rest", action="store_true", help=f"the rows that are held out: {', '.join(REST)}")
    parser.add_argument("--in-process", action="store_true", help="the same controller, without the daemon")
    parser.add_argument("--jobs", type=int, default=1, help="processes")
    parser.add_argument("--tests", nargs="+", choices=["frozen", "learn", *MISMATCHES], help="default: all")
    parser.add_argument("--changes", type=tomllib.loads, metavar="TOML", help="merged into each config")
    parser.add_argument("--out", type=Path, help="default: results/loops/, for whole rows through the daemon")
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - {*ROWS, *REST, *LOOPS}:
        parser.error(f"there is no row {', '.join(unknown)}; choose from {', '.join(ROWS | REST)}")
    if min(arguments.seeds, arguments.jobs) < 1:
        parser.error("--seeds and --jobs are at least 1")
    return arguments


def main():
    arguments = parse()
    seeds = list(range(arguments.first_seed, arguments.first_seed + arguments.seeds))
    options = {key: getattr(arguments, key) for key in ("in_process", "tests", "changes")}
    named, through = ROWS | REST, "in this process" if arguments.in_process else "cqctl run"
    with (
        multiprocessing.Pool(arguments.jobs)
        if arguments.jobs > 1
        else contextlib.nullcontext(itertools) as pool
    ):
        for row in arguments.rows or (REST if arguments.rest else ROWS):
            names = named.get(row, (row,))
            runs = iter(pool.starmap(functools.partial(measure, **options), itertools.product(names, seeds)))
            loops = {name: [next(runs) for _ in seeds] for name in names}
            result = {"row": row, "through": through, "seeds": seeds, "loops": loops}
            if out := arguments.out or (row in named and not any(options.values()) and RESULTS):
                out.mkdir(parents=True, exist_ok=True)
                short = json.loads(json.dumps(result), parse_float=lambda text: float(f"{float(text):.5g}"))
                (out / f"{row}.json").write_text(json.dumps(short) + "\n")
            print(summary(result), flush=True)


if __name__ == "__main__":
    try:
        main()
    except CqctlError as error:
        sys.exit(str(error))
