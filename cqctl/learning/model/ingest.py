"""From the ring to the dataset. Each sample is judged on the way, to tell when the model is out of date."""

import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cqctl.jit import bind
from cqctl.learning.arrays import Boxed, Record
from cqctl.learning.data.dataset import Dataset
from cqctl.learning.data.features import embed
from cqctl.learning.data.samples import COST, FAILURE, SUCCESS, Layout
from cqctl.learning.model.change_detector import DETECTOR, judge
from cqctl.learning.model.regimes import Regimes
from cqctl.learning.model.regression import prediction_ns
from cqctl.learning.objective import compile_objective, explains
from cqctl.learning.problem import End, Problem
from cqctl.learning.slices import Job, Work, charge

GROWTH = 0.25  # refit when the samples since the last change have grown by this share,
SURPRISES = 0.06  # or when this share of them are new and were predicted badly
MOST_SEEN = 20_000  # caps both, so that a slow drift is still followed
SETTLING = 16  # samples after a change in which no error counts as an outlier
PROVEN = 32  # and in which none counts as another change: a young model is too sure of itself


class Ingest:
    def __init__(
        self,
        problem: Problem,
        grid: Boxed,
        arrays: Mapping[str, NDArray[Any]],
        counters: Record,
        dataset: Dataset,
        fits: Boxed,
    ) -> None:
        self._layout = layout = Layout.of(problem)
        self._ring, self.regimes = arrays["ring"], Regimes(problem, arrays, counters, dataset, fits)
        self._counters, self._dataset, self._sizes = counters, dataset, fits["size"]
        objective, code, self._frame = compile_objective(problem)
        expressions = (grid, objective, code, self._frame)
        self._explains = functools.partial(bind(explains, *expressions, 0), *expressions)
        self._row, self._arrival, detectors = (
            np.zeros(layout.width),
            np.zeros(layout.inputs),
            np.zeros(1, DETECTOR),
        )
        self._detector, self._point = detectors[0], detectors[0]["point"][: len(dataset.features)]
        self._detector["rough"] = counters["rough"]  # or a restart would take a kink for a change
        self._embed = functools.partial(
            bind(embed, dataset.features, self._row, self._point), dataset.features
        )
        state_features = int((dataset.features["column"] < layout.dims).sum())
        self._judge = Job(judge, detectors, fits, self._row, state_features)
        self._fitted, self._fresh, self._surprises = False, 0, 0
        self._failed = False  # since the last fit, in a way that no expression explains

    @property
    def calls_for_fit(self) -> bool:
        seen = min(int(self._counters["seen"]), MOST_SEEN)
        grown = self._fresh > GROWTH * (seen - self._fresh)
        return grown or self._failed or self._surprises > SURPRISES * seen

    def note_fit(self) -> None:
        self._fitted, self._fresh, self._surprises, self._failed = True, 0, 0, False

    def take(self) -> Work:
        """The dataset and the counters change in one time slice, so that any checkpoint is whole."""
        counters, detector, dims = self._counters, self._detector, self._layout.dims
        self._read()
        detector["settled"] = self._fitted and counters["seen"] >= SETTLING
        if self._fitted:
            yield from self._judge(self._layout.observed, 2000 + prediction_ns(self._sizes.max()))
            self._surprises += int(detector["news"])
            counters["rough"] = detector["rough"]
            counters["model_error"] = math.sqrt(detector["squared"][:dims].sum() / dims)
        slot = self._dataset.add(self._row, self._point, expected=self._fitted and not detector["news"])
        if slot >= 0 and self._fitted:
            self._dataset.outlying[: self._layout.observed, slot] = detector["outlying"][
                : self._layout.observed
            ]
        counters["tail"] += 1
        counters["seen"] += 1
        counters["explored_samples"] += 1
        self._fresh += 1
        self._failed = self._failed or self._row[FAILURE] == 1
        if counters["seen"] < PROVEN:
            detector["suspicion"] = 0
        elif detector["settled"] and detector["since"] >= 0:
            self.regimes.begin(detector["since"])
            detector["suspicion"] = 0
        yield charge(15_000)

    def _read(self) -> None:
        row, arrival, dims, regime = self._row, self._arrival, self._layout.dims, self._layout.regime
        row[:] = self._ring[self._counters["tail"] % len(self._ring)]
        row[regime] = self._counters["regime"]
        arrival[:] = row[: len(arrival)]
        arrival[:dims] += row[COST - dims : COST]
        self._embed(row, self._point)
        self._embed(arrival, self._detector["arrival"])
        if row[SUCCESS] or row[FAILURE]:
            self._frame[:regime] = arrival[:regime]
            if self._explains(End.FAILURE if row[FAILURE] else End.SUCCESS):
                row[SUCCESS] = row[FAILURE] = math.nan  # it says nothing about the ends that must be learnt
