"""Changes of the plant. Nothing is thrown away: the era is an input, and the evidence decides what it means.

A few bad forecasts cannot tell a change from a push, or from a wall that was never met. So an era begins at
once, and is taken back if the model of the former soon holds again.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cqctl.jit import kernel
from cqctl.learning.features import FORMER, embed
from cqctl.learning.grid import Boxed, Floats, Record
from cqctl.learning.pieces import Job, Working, charge
from cqctl.learning.problem import Problem
from cqctl.learning.regression import AMPLITUDE, SLOPE, prediction_ns
from cqctl.learning.samples import COUNT, SERIAL, Layout
from cqctl.learning.sizing import FEATURES
from cqctl.learning.store import Store
from cqctl.learning.watch import OUTPUTS, misfit, outlying

TRIED = 400  # an era's first samples, on which the former era's model is tried
CONVINCING = 16  # so many bad forecasts among them are no passing matter
CALM = 6  # good forecasts in a row that show the matter to have passed
ROAMED = 0.05  # of a range

TRIAL = np.dtype(
    [
        ("output", "i8"),
        ("era", "f8"),
        ("sample", "i8", TRIED),
        ("outlying", "f8", (OUTPUTS, TRIED)),
        ("point", "f8", FEATURES),
    ]
)


@kernel
def _try_former(
    trials: Boxed,
    fits: Boxed,
    features: Boxed,
    inputs: Floats,
    rows: Floats,
    at: Floats,
    start: int,
    stop: int,
) -> None:
    """How outlying this era's samples would be in the former. `at` has the inputs that the output takes."""
    trial = trials[0]
    fit = fits[trial.output]
    for i in range(start, stop):
        row = rows[trial.sample[i]]
        for column in range(len(inputs)):
            inputs[column] = at[trial.sample[i], column]
        inputs[-1] = trial.era - 1
        embed(features, inputs, trial.point)
        squared, doubt, noise = misfit(fit, trial.point, row[len(inputs) + trial.output], row[COUNT])
        trial.outlying[trial.output, i] = outlying(squared, doubt, noise)


class Eras:
    def __init__(
        self,
        problem: Problem,
        arrays: Mapping[str, NDArray[Any]],
        counters: Record,
        store: Store,
        fits: Boxed,
    ) -> None:
        self._layout = layout = Layout.of(problem)
        self._spans = np.ptp(problem.ranges, axis=1)
        self._scales, self._counters, self._store = arrays["scales"], counters, store
        trials = np.zeros(1, TRIAL)
        self._trial, self._fits = trials[0], fits
        common = (_try_former, trials, fits, store.features, np.zeros(layout.inputs), store.rows)
        self._on_starts, self._on_arrivals = Job(*common, store.rows), Job(*common, store.arrivals)

    def begin(self, serial: float) -> None:
        """From the sample with this serial on."""
        store, counters = self._store, self._counters
        since = np.flatnonzero(store.rows[: len(store), SERIAL] >= serial)
        counters["era"] += 1
        store.rows[since, self._layout.era], store.outlying[:, since] = counters["era"], 1.0
        # What had become irrelevant may matter now, and has too little gradient to come back by itself.
        revived = [store.placing, AMPLITUDE, *(SLOPE + np.flatnonzero(store.features["shape"] == FORMER))]
        self._scales[:, revived] = self._scales[:, revived].clip(0)
        counters["seen_before"] = counters["seen"]
        counters["seen"] = counters["explored_samples"] = 0

    def has_roamed(self) -> bool:
        """Whether this era's samples are spread out. Those from one place say nothing of slopes elsewhere."""
        rows = self._store.rows[: len(self._store)]
        states = rows[rows[:, self._layout.era] == self._counters["era"], : self._layout.dims]
        return bool(len(states) and (np.ptp(states, axis=0) > ROAMED * self._spans).any())

    def review(self) -> Working[bool]:
        """After a fit: take this era back if the former's model holds again. Returns whether it did."""
        layout, store, counters, trial = self._layout, self._store, self._counters, self._trial
        rows = store.rows[: len(store)]
        samples = np.flatnonzero(rows[:, layout.era] == counters["era"])
        yield charge(15_000)
        if not counters["era"] or not CALM < len(samples) <= TRIED:
            return False
        samples = samples[rows[samples, SERIAL].argsort()]
        trial["era"], trial["sample"][: len(samples)], trial["outlying"] = counters["era"], samples, 1.0
        for output in np.flatnonzero(self._fits["unit"][: layout.observed]):
            trial["output"], job = output, self._on_starts if output < layout.dims else self._on_arrivals
            yield from job(len(samples), prediction_ns(self._fits["size"][output]))
        factors = trial["outlying"][: layout.observed, : len(samples)]
        missed = (factors > 1).any(axis=0)
        if missed.sum() >= min(CONVINCING, len(samples) / 2) or missed[-CALM:].any():
            return False
        counters["era"] -= 1
        rows[samples, layout.era], store.outlying[: layout.observed, samples] = counters["era"], factors
        counters["seen"] += counters["seen_before"]
        counters["explored_samples"] += counters["seen_before"]
        counters["seen_before"] = 0
        yield charge(30_000)
        return True
