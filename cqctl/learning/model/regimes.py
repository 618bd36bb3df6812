"""Changes of the plant. Nothing is thrown away: the regime is an input, whose meaning is fitted.

A few bad forecasts cannot tell a change from a push, or from a wall that was never met. So a regime begins at
once, and is taken back if the model of the former soon holds again.
"""

import numpy as np

from cqctl.jit import kernel
from cqctl.learning.algebra import copy
from cqctl.learning.arrays import Arrays, Boxed, Floats
from cqctl.learning.data.dataset import Dataset
from cqctl.learning.data.features import FORMER, embed
from cqctl.learning.data.samples import COUNT, Layout
from cqctl.learning.model.change_detector import OUTPUTS, misfit, outlying
from cqctl.learning.model.regression import AMPLITUDE, SLOPE, prediction_ns
from cqctl.learning.problem import Problem
from cqctl.learning.sizing import FEATURES
from cqctl.learning.slices import PAUSE, Job, Work, Working

TRIED = 400  # a regime's first samples, on which the former regime's model is tried
CONVINCING = 16  # so many bad forecasts among them are no passing matter
CALM = 6  # good forecasts in a row that show the matter to have passed

REGIME = np.dtype(
    [
        ("number", "i8"),  # changes of the plant noticed
        ("seen", "i8"),  # samples since the plant or a parameter last changed
        ("seen_before", "i8"),  # what `seen` gets back if this regime proves to be none
        ("explored", "i8"),  # samples since there was last something new to explore
    ]
)
TRIAL = np.dtype(
    [
        ("output", "i8"),
        ("sample", "i8", TRIED),
        ("outlying", "f8", (OUTPUTS, TRIED)),
        ("point", "f8", FEATURES),
    ]
)


def count_afresh(memory: Arrays, *, explore: bool) -> None:
    """Something other than the plant has changed, so fits come often again, and perhaps exploration."""
    regime = memory["regime"]
    regime["seen"] = regime["seen_before"] = 0
    regime["explored"] *= not explore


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
    for i in range(start, stop):
        row = rows[trial.sample[i]]
        copy(inputs, at[trial.sample[i], : len(inputs)])
        inputs[-1] -= 1  # the regime
        embed(features, inputs, trial.point)
        observed = row[len(inputs) :][trial.output]
        trial.outlying[trial.output, i] = outlying(
            *misfit(fits[trial.output], trial.point, observed, row[COUNT])
        )


class Regimes:
    def __init__(self, problem: Problem, memory: Arrays, dataset: Dataset, fits: Boxed) -> None:
        self._layout = Layout(problem)
        self._scales, self._regime, self._dataset = memory["scales"], memory["regime"][0], dataset
        trials = np.zeros(1, TRIAL)
        self._trial, self._fits = trial, _ = trials[0], fits
        common = (_try_former, trials, fits, dataset.features, np.zeros(self._layout.inputs), dataset.rows)
        self._on_starts, self._on_arrivals = (
            Job(*common, at, ns=lambda: prediction_ns(fits["size"][trial["output"]]))
            for at in (dataset.rows, dataset.arrivals)
        )

    @property
    def number(self) -> int:
        return int(self._regime["number"])

    @property
    def seen(self) -> int:
        return int(self._regime["seen"])

    @property
    def explored(self) -> int:
        return int(self._regime["explored"])

    def count_sample(self, count: int = 1) -> None:
        self._regime["seen"] += count
        self._regime["explored"] += count

    def begin(self, serial: float) -> None:
        """From the sample with this serial on."""
        dataset, regime = self._dataset, self._regime
        since = np.flatnonzero(dataset.samples["serial"] >= serial)
        regime["number"] += 1
        dataset.samples["regime"][since], dataset.outlying[:, since] = self.number, 1.0
        # What had become irrelevant may matter now, and has too little gradient to come back by itself.
        revived = [dataset.placing, AMPLITUDE, *(SLOPE + np.flatnonzero(dataset.features["shape"] == FORMER))]
        self._scales[:, revived] = self._scales[:, revived].clip(0)
        regime["seen_before"], regime["seen"], regime["explored"] = self.seen, 0, 0

    def drop_retracted(self) -> Work:
        """A broken rig's samples go, and with them any regime that they began."""
        samples, first = self._dataset.samples, self._dataset.retracted_from
        if first is not None:
            number = samples["regime"][samples["serial"] < first].max(initial=0)
            if number < self.number:
                samples["regime"] = samples["regime"].clip(max=number)
                self._take_back(int(number))
            yield from self._dataset.drop_retracted()

    def _take_back(self, number: int) -> None:
        self.count_sample(self._regime["seen_before"])
        self._regime["number"], self._regime["seen_before"] = number, 0

    def review(self) -> Working[bool]:
        """After a fit: take this regime back if the former's model holds again. Returns whether it did."""
        dataset, trial, observed = self._dataset, self._trial, self._layout.observed
        own = np.flatnonzero(dataset.samples["regime"] == self.number)
        yield PAUSE
        if not self.number or not CALM < len(own) <= TRIED:
            return False
        own = own[dataset.samples["serial"][own].argsort()]
        trial["sample"][: len(own)], trial["outlying"] = own, 1.0
        for output in np.flatnonzero(self._fits["unit"][:observed]):
            trial["output"] = output
            yield from (self._on_starts if output < self._layout.dims else self._on_arrivals)(len(own))
        factors = trial["outlying"][:observed, : len(own)]
        missed = (factors > 1).any(axis=0)
        if missed.sum() >= min(CONVINCING, len(own) / 2) or missed[-CALM:].any():
            return False
        self._take_back(self.number - 1)
        dataset.samples["regime"][own], dataset.outlying[:observed, own] = self.number, factors
        yield PAUSE
        return True
