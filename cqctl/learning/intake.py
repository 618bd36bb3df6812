"""From the ring to the store. Each sample is judged on the way, which tells when the model is out of date."""

import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cqctl.jit import bind
from cqctl.learning.eras import Eras
from cqctl.learning.features import embed
from cqctl.learning.grid import Boxed, Record
from cqctl.learning.objective import compile_objective, explains
from cqctl.learning.pieces import Job, Work, charge
from cqctl.learning.problem import End, Problem
from cqctl.learning.regression import prediction_ns
from cqctl.learning.samples import COST, FAILURE, SUCCESS, Layout
from cqctl.learning.store import Store
from cqctl.learning.watch import WATCH, judge

GROWTH = 0.25  # refit when the samples since the last change have grown by this share,
SURPRISES = 0.06  # or when this share of them are new and were predicted badly
MOST_SEEN = 20_000  # caps both, so that a slow drift is still followed
SETTLING = 16  # samples after a change in which no error counts as an outlier
PROVEN = 32  # and in which none counts as another change: a young model is too sure of itself


class Intake:
    def __init__(
        self,
        problem: Problem,
        grid: Boxed,
        arrays: Mapping[str, NDArray[Any]],
        counters: Record,
        store: Store,
        fits: Boxed,
    ) -> None:
        self._layout = layout = Layout.of(problem)
        self._ring, self.eras = arrays["ring"], Eras(problem, arrays, counters, store, fits)
        self._counters, self._store, self._sizes = counters, store, fits["size"]
        objective, code, self._frame = compile_objective(problem)
        expressions = (grid, objective, code, self._frame)
        self._explains = functools.partial(bind(explains, *expressions, 0), *expressions)
        self._row, self._arrival, watches = (
            np.zeros(layout.width),
            np.zeros(layout.inputs),
            np.zeros(1, WATCH),
        )
        self._watch, self._point = watches[0], watches[0]["point"][: len(store.features)]
        self._watch["rough"] = counters["rough"]  # or a restart would take a kink for a change
        self._embed = functools.partial(bind(embed, store.features, self._row, self._point), store.features)
        state_features = int((store.features["column"] < layout.dims).sum())
        self._judge = Job(judge, watches, fits, self._row, state_features)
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
        """The store and the counters change in one piece, so that a checkpoint between pieces is whole."""
        counters, watch, dims = self._counters, self._watch, self._layout.dims
        self._read()
        watch["settled"] = self._fitted and counters["seen"] >= SETTLING
        if self._fitted:
            yield from self._judge(self._layout.observed, 2000 + prediction_ns(self._sizes.max()))
            self._surprises += int(watch["news"])
            counters["rough"] = watch["rough"]
            counters["model_error"] = math.sqrt(watch["squared"][:dims].sum() / dims)
        slot = self._store.add(self._row, self._point, expected=self._fitted and not watch["news"])
        if slot >= 0 and self._fitted:
            self._store.outlying[: self._layout.observed, slot] = watch["outlying"][: self._layout.observed]
        counters["tail"] += 1
        counters["seen"] += 1
        counters["explored_samples"] += 1
        self._fresh += 1
        self._failed = self._failed or self._row[FAILURE] == 1
        if counters["seen"] < PROVEN:
            watch["suspicion"] = 0
        elif watch["settled"] and watch["since"] >= 0:
            self.eras.begin(watch["since"])
            watch["suspicion"] = 0
        yield charge(15_000)

    def _read(self) -> None:
        row, arrival, dims, era = self._row, self._arrival, self._layout.dims, self._layout.era
        row[:] = self._ring[self._counters["tail"] % len(self._ring)]
        row[era] = self._counters["era"]
        arrival[:] = row[: len(arrival)]
        arrival[:dims] += row[COST - dims : COST]
        self._embed(row, self._point)
        self._embed(arrival, self._watch["arrival"])
        if row[SUCCESS] or row[FAILURE]:
            self._frame[:era] = arrival[:era]
            if self._explains(End.FAILURE if row[FAILURE] else End.SUCCESS):
                row[SUCCESS] = row[FAILURE] = math.nan  # it says nothing about the ends that must be learnt
