"""Changes of the plant. Nothing is thrown away: the regime is an input, whose meaning is fitted.

A few bad forecasts cannot tell a change from a push, or from a wall that was never met. So a regime begins at
once, and is taken back if the model of the former soon holds again.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cqctl.jit import kernel
from cqctl.learning.arrays import Boxed, Floats, Record
from cqctl.learning.data.dataset import Dataset
from cqctl.learning.data.features import FORMER, embed
from cqctl.learning.data.samples import COUNT, SERIAL, Layout
from cqctl.learning.model.change_detector import OUTPUTS, misfit, outlying
from cqctl.learning.model.regression import AMPLITUDE, SLOPE, prediction_ns
from cqctl.learning.problem import Problem
from cqctl.learning.sizing import FEATURES
from cqctl.learning.slices import Job, Working, charge

TRIED = 400  # a regime's first samples, on which the former regime's model is tried
CONVINCING = 16  # so many bad forecasts among them are no passing matter
CALM = 6  # good forecasts in a row that show the matter to have passed
ROAMED = 0.05  # of a range

TRIAL = np.dtype(
    [
        ("output", "i8"),
        ("regime", "f8"),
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
    """How outlying this regime's samples would be in the former. `at` has the output's inputs."""
    trial = trials[0]
    fit = fits[trial.output]
    for i in range(start, stop):
        row = rows[trial.sample[i]]
        for column in range(len(inputs)):
            inputs[column] = at[trial.sample[i], column]
        inputs[-1] = trial.regime - 1
        embed(features, inputs, trial.point)
        squared, variance, noise = misfit(fit, trial.point, row[len(inputs) + trial.output], row[COUNT])
        trial.outlying[trial.output, i] = outlying(squared, variance, noise)


class Regimes:
    def __init__(
        self,
        problem: Problem,
        arrays: Mapping[str, NDArray[Any]],
        counters: Record,
        dataset: Dataset,
        fits: Boxed,
    ) -> None:
        self._layout = layout = Layout.of(problem)
        self._spans = np.ptp(problem.ranges, axis=1)
        self._scales, self._counters, self._dataset = arrays["scales"], counters, dataset
        trials = np.zeros(1, TRIAL)
        self._trial, self._fits = trials[0], fits
        common = (_try_former, trials, fits, dataset.features, np.zeros(layout.inputs), dataset.rows)
        self._on_starts, self._on_arrivals = Job(*common, dataset.rows), Job(*common, dataset.arrivals)

    def begin(self, serial: float) -> None:
        """From the sample with this serial on."""
        dataset, counters = self._dataset, self._counters
        since = np.flatnonzero(dataset.rows[: len(dataset), SERIAL] >= serial)
        counters["regime"] += 1
        dataset.rows[since, self._layout.regime], dataset.outlying[:, since] = counters["regime"], 1.0
        # What had become irrelevant may matter now, and has too little gradient to come back by itself.
        revived = [dataset.placing, AMPLITUDE, *(SLOPE + np.flatnonzero(dataset.features["shape"] == FORMER))]
        self._scales[:, revived] = self._scales[:, revived].clip(0)
        counters["seen_before"] = counters["seen"]
        counters["seen"] = counters["explored_samples"] = 0

    def has_roamed(self) -> bool:
        """Whether this regime's samples are spread out. From one place, they show no slopes."""
        rows = self._dataset.rows[: len(self._dataset)]
        states = rows[rows[:, self._layout.regime] == self._counters["regime"], : self._layout.dims]
        return bool(len(states) and (np.ptp(states, axis=0) > ROAMED * self._spans).any())

    def review(self) -> Working[bool]:
        """After a fit: take this regime back if the former's model holds again. Returns whether it did."""
        layout, dataset, counters, trial = self._layout, self._dataset, self._counters, self._trial
        rows = dataset.rows[: len(dataset)]
        samples = np.flatnonzero(rows[:, layout.regime] == counters["regime"])
        yield charge(15_000)
        if not counters["regime"] or not CALM < len(samples) <= TRIED:
            return False
        samples = samples[rows[samples, SERIAL].argsort()]
        trial["regime"], trial["sample"][: len(samples)], trial["outlying"] = counters["regime"], samples, 1.0
        for output in np.flatnonzero(self._fits["unit"][: layout.observed]):
            trial["output"], job = output, self._on_starts if output < layout.dims else self._on_arrivals
            yield from job(len(samples), prediction_ns(self._fits["size"][output]))
        factors = trial["outlying"][: layout.observed, : len(samples)]
        missed = (factors > 1).any(axis=0)
        if missed.sum() >= min(CONVINCING, len(samples) / 2) or missed[-CALM:].any():
            return False
        counters["regime"] -= 1
        rows[samples, layout.regime], dataset.outlying[: layout.observed, samples] = (
            counters["regime"],
            factors,
        )
        counters["seen"] += counters["seen_before"]
        counters["explored_samples"] += counters["seen_before"]
        counters["seen_before"] = 0
        yield charge(30_000)
        return True
