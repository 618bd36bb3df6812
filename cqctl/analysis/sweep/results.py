"""A sweep's curves as a table and a plot."""

import csv
import io
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cqctl.analysis.sweep.cases import Case, as_text
from cqctl.analysis.sweep.runs import Curve, Point
from cqctl.storage.files import replacing

MOST_LABELS = 20  # in the plot's legend


class Result(NamedTuple):
    case: Case
    curves: dict[int, Curve]  # by seed

    def summary(self) -> dict[str, Any]:
        """The last scores of the runs that reached the end."""
        ends = [curve.points[-1] for curve in self.curves.values() if not curve.fault]
        costs = [point.cost for point in ends if math.isfinite(point.cost)]
        spread = np.percentile(costs, [50, 0, 100]).tolist() if costs else [None] * 3
        return {
            "values": {key: _for_json(value) for key, value in self.case.values.items()},
            "runs": len(self.curves),
            "cost": dict(zip(("median", "best", "worst"), spread, strict=True)),
            "successes": sum(point.successes for point in ends),
            "failures": sum(point.failures for point in ends),
            "faults": {seed: curve.fault for seed, curve in self.curves.items() if curve.fault},
        }


def _for_json(value: object) -> object:
    return as_text(value) if isinstance(value, float) and not math.isfinite(value) else value


def write_table(results: Sequence[Result], file: Path) -> None:
    """A row for each score, and one for each fault."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow([*map(_cell, results[0].case.values), "seed", *Point._fields, "fault"])
    for case, curves in results:
        for seed, (points, fault) in sorted(curves.items()):
            start = [*map(_cell, case.values.values()), seed]
            writer.writerows([*start, *point, ""] for point in points)
            if fault:
                writer.writerow([*start, *[""] * len(Point._fields), _cell(fault)])
    with replacing(file) as output:
        output.write(text.getvalue().encode())


def _cell(value: object) -> str:
    """A spreadsheet would run an expression such as -x**2 as a formula of its own."""
    return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else as_text(value)


def draw(results: Sequence[Result], file: Path) -> None:
    """The median over the seeds, in a band from the best to the worst."""
    from matplotlib.figure import Figure

    figure = Figure((7, 4.5), layout="constrained")
    axes = figure.subplots()
    axes.set(xlabel="plant time spent learning, s", ylabel="the frozen policy's mean cost rate")
    for number, (case, curves) in enumerate(results):
        points = [point for curve in curves.values() for point in curve.points]
        if times := sorted({point.seconds for point in points}):
            costs = ([point.cost for point in points if point.seconds == time] for time in times)
            middle, best, worst = np.array([np.percentile(row, [50, 0, 100]) for row in costs]).T
            marker = "os^D"[number // 10 % 4]  # there are ten colours
            (line,) = axes.semilogx(times, middle, marker + "-", label=case.label.replace("$", r"\$"))
            axes.fill_between(times, best, worst, color=line.get_color(), alpha=0.15, linewidth=0)
    if 0 < len(axes.lines) <= MOST_LABELS:
        axes.legend(fontsize="small")
    with replacing(file) as output:
        figure.savefig(output, format="png", dpi=110)
