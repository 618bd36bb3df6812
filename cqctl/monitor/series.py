"""Columns of numbers over time, in a fixed number of buckets that keep every spike."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

BUCKETS = 600
# For a bucket's low, high, sum and count: how two are merged, and what an empty one holds.
MERGES = (np.fmin, np.fmax, np.add, np.add)
EMPTY = np.array([np.nan, np.nan, 0, 0]).reshape(-1, 1, 1)


class Series:
    """The latest BUCKETS buckets of `width` ticks. With no width it holds all, and widens them to do so."""

    def __init__(self, columns: int, width: int | None = None) -> None:
        self._widens = width is None
        self.width = width or 1
        self.start = self._stop = 0  # the numbers of the first bucket, and of the one after the last
        self._cells = np.tile(EMPTY, (1, columns, BUCKETS))

    def add(self, ticks: NDArray[np.int64], values: NDArray[np.float64]) -> None:
        """`ticks` rise. `values` has a row for each column, with NaN where nothing was measured."""
        self._make_room(int(ticks[-1]))
        first = ticks.searchsorted(self.start * self.width)
        slots, values = ticks[first:] // self.width - self.start, values[:, first:]
        starts = np.flatnonzero(np.diff(slots, prepend=-1))
        slots, known = slots[starts], ~np.isnan(values)
        inputs = (values, values, np.where(known, values, 0), known)
        for cells, merge, numbers in zip(self._cells, MERGES, inputs, strict=True):
            cells[:, slots] = merge(cells[:, slots], merge.reduceat(numbers, starts, axis=1))

    def table(self) -> NDArray[np.float64]:
        """Low, high, mean and count, by column and bucket."""
        low, high, total, count = self._cells[..., : self._stop - self.start]
        return np.stack([low, high, total / np.where(count > 0, count, np.nan), count])

    def _make_room(self, tick: int) -> None:
        while self._widens and tick // self.width >= BUCKETS:
            pairs = zip(self._cells, MERGES, strict=True)
            self._keep(np.stack([merge(cells[:, ::2], cells[:, 1::2]) for cells, merge in pairs]))
            self.width *= 2
        self._stop = tick // self.width + 1
        if (excess := self._stop - self.start - BUCKETS) > 0:
            self._keep(self._cells[..., excess:])
            self.start += excess

    def _keep(self, cells: NDArray[Any]) -> None:
        self._cells[..., : cells.shape[-1]] = cells
        self._cells[..., cells.shape[-1] :] = EMPTY
