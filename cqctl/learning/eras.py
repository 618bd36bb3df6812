"""Changes of the plant. Nothing is thrown away: the era is an input, and the evidence decides what it means.

A few bad forecasts cannot tell a change from a wall that was never met. So an era begins at once, and is
taken back when the model finds that it made no difference.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cqctl.jit import kernel
from cqctl.learning.features import FORMER, embed
from cqctl.learning.grid import Boxed, Floats, Record
from cqctl.learning.pieces import Job, Work, charge
from cqctl.learning.regression import AMPLITUDE, NOISE, SLOPE, predict, prediction_ns
from cqctl.learning.samples import SERIAL, Layout
from cqctl.learning.sizing import FEATURES
from cqctl.learning.store import Store
from cqctl.learning.watch import SMALL, SURPRISE

PLACES = 100  # stored samples at which two eras are compared
WIDESPREAD = 0.15  # the share of them at which a real change shows

COMPARISON = np.dtype(
    [("output", "i8"), ("era", "f8"), ("every", "i8"), ("differing", "i8"), ("point", "f8", FEATURES)]
)


@kernel
def _compare(
    comparisons: Boxed, fits: Boxed, features: Boxed, inputs: Floats, rows: Floats, start: int, stop: int
) -> None:
    """Count the places where the former era's forecast would be a surprise today."""
    comparison = comparisons[0]
    fit = fits[comparison.output]
    for i in range(start, stop):
        for column in range(len(inputs)):
            inputs[column] = rows[i * comparison.every, column]
        change = 0.0
        for back in range(2):
            inputs[-1] = comparison.era - back
            embed(features, inputs, comparison.point)
            change = predict(fit, comparison.point)[0] - change
        comparison.differing += change**2 > SURPRISE * SMALL**2 + fit.variance[NOISE]


class Eras:
    def __init__(
        self, layout: Layout, arrays: Mapping[str, NDArray[Any]], counters: Record, store: Store, fits: Boxed
    ) -> None:
        self._layout, self._scales, self._counters, self._store = layout, arrays["scales"], counters, store
        comparisons = np.zeros(1, COMPARISON)
        self._comparison, self._sizes = comparisons[0], fits["size"]
        common = (comparisons, fits, store.features, np.zeros(layout.inputs))
        self._compare = Job(_compare, *common, store.rows)
        self._compare_arrivals = Job(_compare, *common, store.arrivals)

    def begin(self, serial: float) -> None:
        """From the sample with this serial on."""
        store, counters = self._store, self._counters
        since = np.flatnonzero(store.rows[: len(store), SERIAL] >= serial)
        counters["era"] += 1
        store.rows[since, self._layout.era], store.outlying[:, since] = counters["era"], 1.0
        # What had become irrelevant may matter now, and has too little gradient to come back by itself.
        revived = [store.placing, AMPLITUDE, *(SLOPE + np.flatnonzero(store.features["shape"] == FORMER))]
        self._scales[:, revived] = self._scales[:, revived].clip(0)
        counters["seen_before"] += counters["seen"]
        counters["seen"] = counters["explored_samples"] = 0

    def review(self) -> Work:
        """After a fit: join this era to the last, if the two are alike."""
        layout, store, counters, comparison = self._layout, self._store, self._counters, self._comparison
        places = min(len(store), PLACES)
        comparison["era"], comparison["every"] = counters["era"], len(store) // places
        for output in range(layout.observed):
            comparison["output"], comparison["differing"] = output, 0
            compare = self._compare if output < layout.dims else self._compare_arrivals
            yield from compare(places, 2 * prediction_ns(self._sizes[output]))
            if comparison["differing"] > WIDESPREAD * places:
                return
        counters["era"] -= 1
        np.minimum(store.rows[:, layout.era], counters["era"], out=store.rows[:, layout.era])
        counters["seen"] += counters["seen_before"]
        counters["explored_samples"] += counters["seen_before"]
        counters["seen_before"] = 0
        yield charge(20_000)
