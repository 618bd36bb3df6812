"""What `status` says about the ticks so far, in constant memory."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cqctl.config.schema import Config

QUANTILES = {"p50": 0.5, "p99": 0.99, "p999": 0.999}
RECENT = 10  # discount horizons, 1/rho each, that the recent cost averages over


class Histogram:
    """Of durations, in bins 2% wide."""

    DECADE = 116  # bins
    EDGES_US = np.concatenate([[0.0], np.geomspace(0.01, 1e8, 10 * DECADE + 1)])

    def __init__(self) -> None:
        self.counts = np.zeros(len(self.EDGES_US) + 1, np.int64)  # of those up to each edge
        self._max = self.seconds = 0.0  # the longest in µs, and their sum

    def add(self, seconds: NDArray[Any]) -> None:
        micros = seconds * 1e6
        np.add.at(self.counts, self.EDGES_US.searchsorted(micros), 1)
        self._max = max(self._max, float(micros.max()))
        self.seconds += float(seconds.sum())

    def cumulative(self, per_decade: int) -> list[tuple[float, int]]:
        """Edges in µs from 1 on, each with how many took at most that long."""
        edges = slice(1 + 2 * self.DECADE, len(self.EDGES_US), self.DECADE // per_decade)
        return list(zip(self.EDGES_US[edges].tolist(), self.counts.cumsum()[edges].tolist(), strict=True))

    def report(self) -> dict[str, float]:
        total = self.counts.cumsum()
        bins = total.searchsorted(np.array(list(QUANTILES.values())) * total[-1])
        edges = np.minimum(self.EDGES_US.take(bins, mode="clip"), self._max)
        return {
            name: round(float(us), 2)
            for name, us in zip([*QUANTILES, "max"], [*edges, self._max], strict=True)
        }


class Statistics:
    def __init__(self, config: Config) -> None:
        self.lateness, self.response = Histogram(), Histogram()
        self._fading = math.exp(-config.objective.rho * config.loop.h / RECENT)  # a tick
        self._cost = self._weight = 0.0
        self._latest: dict[str, dict[str, float | None]] = {"signals": {}, "action": {}}

    def add(self, records: NDArray[Any]) -> None:
        self.lateness.add(records["lateness"])
        self.response.add(records["response"])
        costs = records["cost"][np.isfinite(records["cost"])]
        weights = self._fading ** np.arange(len(costs), dtype=float)[::-1]
        faded = self._fading ** len(costs)
        self._cost = faded * self._cost + float(weights @ costs)
        self._weight = faded * self._weight + float(weights.sum())
        self._latest = {"signals": _named(records["signal"][-1]), "action": _named(records["action"][-1])}

    @property
    def recent_cost(self) -> float | None:
        return finite(self._cost / self._weight) if self._weight else None

    def report(self) -> dict[str, Any]:
        return {"lateness_us": self.lateness.report(), "response_us": self.response.report(), **self._latest}


def finite(number: float | None) -> float | None:
    """JSON has no NaN."""
    return number if number is not None and math.isfinite(number) else None


def _named(values: np.void) -> dict[str, float | None]:
    pairs = zip(values.dtype.names or (), values.item(), strict=True)
    return {name: finite(value) for name, value in pairs if not name.startswith("field.")}
