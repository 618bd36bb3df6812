"""All that the pictures need of the ticks so far, in memory that does not grow."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cqctl.learning.problem import Axis
from cqctl.monitor.layout import Layout
from cqctl.monitor.packing import levels, packed
from cqctl.monitor.series import Series, as_buckets
from cqctl.runtime.statistics import Statistics

CELLS = 40  # along each axis of the map of visits
LARGEST = 1e150  # more counts as not measured, so that no sum overflows


class History:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._lows, self._highs = np.array([[[axis.low], [axis.high]] for axis in layout.axes]).swapaxes(0, 1)
        # The signals and actions, and then the cost, the mode and whether the state jumped.
        self._columns = len(layout.signals) + len(layout.actions) + 3
        self._series = [Series(self._columns, width) for width in layout.widths]
        self._visits = [np.zeros((CELLS,) * len(plane), np.int64) for plane in layout.planes]
        self._outside = 0  # ticks

    def add(self, records: NDArray[Any], offset: int = 0) -> None:
        """`offset` is added to their ticks."""
        layout, ticks, values = self._layout, records["tick"] + offset, self._values(records)
        buckets = as_buckets(values)
        for series in self._series:
            series.add(ticks, buckets)
        states = values[: len(layout.axes)]
        states = states.compress(~np.isnan(states).any(axis=0), axis=1)
        self._outside += int(((states < self._lows) | (states > self._highs)).any(axis=0).sum())
        cells = [_cells(axis, row) for axis, row in zip(layout.axes, states, strict=True)]
        for plane, visits in zip(layout.planes, self._visits, strict=True):
            places = functools.reduce(lambda slow, fast: slow * CELLS + fast, (cells[axis] for axis in plane))
            visits += np.bincount(places, minlength=visits.size).reshape(visits.shape)

    def _values(self, records: NDArray[Any]) -> NDArray[np.float64]:
        layout, values = self._layout, np.full((self._columns, len(records)), np.nan)
        names = [
            *(("signal", name) for name in layout.signals),
            *(("action", name) for name in layout.actions),
        ]
        for row, (kind, name) in zip(values, names, strict=False):
            if name in (records.dtype[kind].names or ()):  # an earlier run may have had other signals
                row[:] = records[kind][name]
        values[: len(layout.signals), records["drop"] >= 0] = np.nan
        jumps = records["terminated"] | records["truncated"] | records["reset"]
        values[-3:] = records["cost"], records["mode"], jumps
        values[np.abs(values) > LARGEST] = np.nan
        return values

    def series(self, span: int) -> dict[str, Any]:
        series = self._series[span]
        step = series.width * self._layout.h
        return {"start": series.start * step, "step": step, "table": packed(series.table())}

    def visits(self, plane: int) -> dict[str, Any]:
        """The levels are logarithmic in the ticks spent in a cell, and 0 for none."""
        visits = self._visits[plane]
        most = int(visits.max())
        return {
            "most": most,
            "outside": self._outside / max(1, int(visits.sum())),
            "levels": packed(levels(np.log1p(visits), 0.0, float(np.log1p(most)))),
        }


def histograms(statistics: Statistics) -> dict[str, Any]:
    return {
        "lateness": statistics.lateness.cumulative(per_decade=4),
        "response": statistics.response.cumulative(per_decade=4),
    }


def _cells(axis: Axis, values: NDArray[np.float64]) -> NDArray[np.intp]:
    """A state outside the grid counts for the edge, as it does for the learner."""
    return np.clip((values - axis.low) * (CELLS / (axis.high - axis.low)), 0, CELLS - 1).astype(np.intp)
