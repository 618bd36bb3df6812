"""A bounded store of samples that covers everywhere the plant has been, with the newest that it has."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cqctl.jit import bind, vectorised
from cqctl.learning.algebra import assign
from cqctl.learning.features import embed_rows
from cqctl.learning.grid import Boxed, Floats
from cqctl.learning.pieces import Job, Work, charge
from cqctl.learning.samples import SERIAL
from cqctl.learning.sizing import SAMPLES


@vectorised
def _measure(x: Floats, point: Floats, out: Floats) -> None:
    assign(out, 0.0)
    for feature in range(len(x)):
        row, at = x[feature], point[feature]
        for i in range(len(out)):
            out[i] += (row[i] - at) * (row[i] - at)


class Store:
    """Distances are squared, and taken over the features of state and action: the first `placing`."""

    def __init__(
        self, arrays: Mapping[str, NDArray[Any]], counters: Any, features: Boxed, placing: int
    ) -> None:
        self.rows = arrays["samples"]
        self.gaps = arrays["gaps"]  # each sample's distance from its nearest neighbour when it came
        self.x = np.zeros((len(features), SAMPLES))  # the features, one column a sample
        self._counters, self._places, self._distances = counters, self.x[:placing], np.zeros(SAMPLES)
        self._embed = Job(embed_rows, features, self.rows, self.x)
        self._measure = bind(_measure, self._places, self._distances, self._distances)

    def __len__(self) -> int:
        return int(self._counters["stored"])

    def embed(self) -> Work:
        yield from self._embed(len(self), 10 * len(self.x))

    def distances(self, point: Floats) -> Floats:
        out = self._distances[: len(self)]
        self._measure(self._places, point, out)
        return out

    def add(self, row: Floats, point: Floats, distances: Floats) -> int:
        """Return the slot. When full, replace the nearest sample, unless another pair is closer still."""
        slot = len(self)
        if slot < SAMPLES:
            self.gaps[slot] = distances.min(initial=np.inf)
            self._counters["stored"] += 1
        else:
            slot, crowded = int(distances.argmin()), int(self.gaps.argmin())
            if distances[slot] > self.gaps[crowded]:
                self.gaps[crowded], slot = distances[slot], crowded
        self.rows[slot], self.x[:, slot] = row, point
        return slot

    def varied(self, count: int, rare: NDArray[np.bool_]) -> Work:
        """Rank the samples in `priority`: the newest, the rare and the isolated come before a random rest."""
        serials = self.rows[: len(self), SERIAL]
        self.priority = serials * 0.6180339887 % 1  # evenly spread over time
        yield charge(20_000)
        if len(self) > count:
            self.priority[np.argpartition(self.gaps[: len(self)], -count // 4)[-count // 4 :]] += 1
            self.priority[np.argpartition(serials, -count // 6)[-count // 6 :]] += 2
            self.priority[np.flatnonzero(rare)[-count // 6 :]] += 2
            yield charge(20_000)
