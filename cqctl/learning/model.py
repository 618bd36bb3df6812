"""The model of displacement, cost and ends: a regression for each, and their values at the vertices."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cqctl.learning.features import FORMER
from cqctl.learning.fields import DOUBT, Fields
from cqctl.learning.grid import Boxed, Floats
from cqctl.learning.intake import SETTLING, Intake
from cqctl.learning.objective import compile_objective
from cqctl.learning.pieces import Work, Working, charge
from cqctl.learning.problem import End, Problem
from cqctl.learning.regression import BENCH, FIT, SUBSET, Data, Regression
from cqctl.learning.samples import COUNT, Layout
from cqctl.learning.sizing import SAMPLES
from cqctl.learning.store import Store
from cqctl.learning.thresholds import learn_thresholds
from cqctl.learning.watch import SMALL

CLIMBS, MANY_CLIMBS = 8, 25  # steps up the evidence in a fit, and in one soon after a change
AVERAGED_FROM = 300  # samples since the last change
LEAST_SHARE = 0.2  # of a fit in that average


class Model:
    """Its outputs are the displacement along each axis, the cost, and the chances of success and failure."""

    def __init__(
        self,
        problem: Problem,
        grid: Boxed,
        actions: Floats,
        arrays: Mapping[str, NDArray[Any]],
        counters: Boxed,
    ) -> None:
        self._layout = layout = Layout.of(problem)
        self._problem, self._actions, self._counters = problem, actions, counters[0]
        self._store = store = Store(problem, grid, arrays, counters[0])
        self._fits, benches = np.zeros(layout.outputs, FIT), np.zeros(1, BENCH)
        self._regressions = [
            Regression(benches, self._fits[i : i + 1], scales) for i, scales in enumerate(arrays["scales"])
        ]
        self._intake = Intake(problem, grid, arrays, counters[0], store, self._fits)
        self._inputs = np.zeros(layout.inputs)  # with the parameters and the era of the last fit
        self.objective, self.code, self.frame = compile_objective(problem)
        self._usable = np.zeros((layout.outputs, SAMPLES), np.bool_)
        self._was_misled = False  # the fields are of an era that has been taken back
        self.tables: list[NDArray[Any]] = [self._fits, benches]

    @property
    def ready(self) -> bool:
        """Whether there are samples enough for a first fit. Of a plant that has not stirred, none are."""
        return len(self._store) > self._layout.parameters and self._store.has_moved

    @property
    def outdated(self) -> bool:
        return self._intake.calls_for_fit

    def learnt_ends(self) -> NDArray[np.bool_]:
        """By End, whether its field is in use."""
        return np.array([False, *(self._fits["mean"][-2:] != 0)])

    def resume(self) -> Work:
        """Rebuild what a checkpoint leaves out."""
        return self._store.embed()

    def take(self) -> Work:
        """Move one sample from the ring to the store."""
        return self._intake.take()

    def fit(self, parameters: Floats) -> Work:
        """Refit every output. No sample may be taken until this has finished."""
        store = self._store
        yield from self._set_context(parameters)
        yield from store.embed()
        x = store.x[:, : len(store)]
        live = x.max(axis=1) > x.min(axis=1)
        live[: store.placing] = True  # what has never moved is not known to be flat
        live = np.array([live & (store.features["shape"] != FORMER), live])
        yield charge(10_000)
        yield from store.rank(SUBSET)
        for output in range(self._layout.outputs):
            yield from self._fit_output(output, live)
        self._intake.note_fit()
        if (yield from self._intake.eras.review()):
            self._was_misled = True
            yield from self.fit(parameters)

    def _set_context(self, parameters: Floats) -> Work:
        """Centre the era and the parameters on today's values, or on the nearest that have been seen."""
        layout, inputs, store = self._layout, self._inputs, self._store
        self.frame[layout.parameters : layout.era] = parameters
        inputs[layout.parameters : layout.era], inputs[layout.era] = parameters, self._counters["era"]
        for feature in store.features[store.placing :]:
            column = feature["column"]
            low, high = store.rows[: len(store), column].min(), store.rows[: len(store), column].max()
            feature["centre"] = inputs[column] = min(max(inputs[column], low), high)
            feature["gain"] = 1.0 if column == layout.era else 1 / (high - low) if high > low else 0.0
            yield charge(15_000)
        if self._counters["era"] and not self._intake.eras.has_roamed():
            # It shares the former era's slopes.
            store.features["centre"][store.features["shape"] == FORMER] -= 1
        yield charge(40_000 * bool(self._counters["era"]))

    def _fit_output(self, output: int, live: NDArray[np.bool_]) -> Work:
        layout, store, count = self._layout, self._store, len(self._store)
        y, is_end = store.rows[:count, layout.inputs + output].copy(), output > layout.dims
        if is_end:
            yield from learn_thresholds(
                self._problem.axes, store, End(output - layout.dims), y, self.objective[0]
            )
        usable, fit = self._usable[output, :count], self._fits[output]
        usable[:] = np.isfinite(y) if is_end or output < layout.observed else False
        if not y[usable].any():
            fit["size"] = fit["mean"] = fit["unit"] = 0
            yield charge(10_000)
            return
        keep = slice(count) if usable.all() else np.flatnonzero(usable)
        is_motion = output < layout.dims
        x = (store.x if is_motion else store.x_arrived)[:, keep]
        noise = (np.ones(count) if is_end else 1 / store.rows[:count, COUNT])[keep]
        data = Data(
            x, y[keep], noise, store.outlying[output, keep], store.priority[keep], live, not is_motion
        )
        climbs = MANY_CLIMBS if self._counters["seen"] < 4 * SETTLING else CLIMBS
        store.residuals[output, keep], outlying = yield from self._regressions[output].fit(data, climbs)
        if not is_end:  # a rare end is no outlier
            store.outlying[output, keep] = outlying

    def make_fields(self, grid: Boxed) -> Fields:
        return Fields(self._problem, grid, self._actions, self._store.features, self._fits, self._inputs)

    def tabulate(self, fields: Fields, anew: bool) -> Work:
        """Bring `fields` up to date with the last fit. Late fits are averaged, unless `anew`."""
        share = min(max(AVERAGED_FROM / (1 + self._counters["seen"]), LEAST_SHARE), 1.0)
        share, self._was_misled = 1.0 if anew or self._was_misled else share, False
        layout, store, count = self._layout, self._store, len(self._store)
        indices = yield from self._nearest_actions(store.rows[:count, layout.dims : layout.parameters])
        fields.doubt[:] = 0.0
        for output, fit in enumerate(self._fits):
            if output >= layout.observed and fit["size"] == 0 and fit["mean"] == 0:
                continue
            yield from fields.tabulate(output)
            keep = np.flatnonzero(self._usable[output, :count])
            yield charge(2 * count)
            inputs = store.rows if output < layout.dims else store.arrivals
            states, residuals = inputs.take(keep, 0)[:, : layout.dims], store.residuals[output].take(keep)
            yield charge(15 * count)
            yield from fields.local.correct(states, indices[keep], residuals, SMALL / 3 * fit["unit"])
            yield from fields.adopt(output, share if output < layout.observed else 1.0, self._counters["low"])
            if output < layout.observed and fit["size"]:
                yield from fields.add_doubt(output)
            if output == layout.dims - 1:
                self._counters["coverage"] = (fields.doubt[:, DOUBT] < 0.5).mean()

    def _nearest_actions(self, applied: Floats) -> Working[NDArray[np.intp]]:
        indices, size = np.zeros(len(applied), np.intp), max(1, 2000 // self._actions.size)
        for start in range(0, len(applied), size):
            part = slice(start, start + size)
            indices[part] = abs(applied[part, None] - self._actions).sum(axis=2).argmin(axis=1)
            yield charge(20_000)
        return indices
