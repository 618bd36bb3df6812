"""The model of displacement, cost and ends: a regression for each, and their values at the vertices."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cqctl.learning.arrays import Boxed, Floats
from cqctl.learning.data.dataset import Dataset
from cqctl.learning.data.features import FORMER
from cqctl.learning.data.samples import COUNT, Layout
from cqctl.learning.model.change_detector import SMALL
from cqctl.learning.model.ingest import SETTLING, Ingest
from cqctl.learning.model.regression import FIT, SUBSET, WORKSPACE, Data, Regression
from cqctl.learning.model.tables import UNCERTAINTY, ModelTables
from cqctl.learning.model.thresholds import learn_thresholds
from cqctl.learning.objective import compile_objective
from cqctl.learning.problem import End, Problem
from cqctl.learning.sizing import SAMPLES
from cqctl.learning.slices import Work, Working, charge

STEPS, MANY_STEPS = 8, 25  # steps up the evidence in a fit, and in one soon after a change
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
        self._dataset = dataset = Dataset(problem, grid, arrays, counters[0])
        self._fits, workspaces = np.zeros(layout.outputs, FIT), np.zeros(1, WORKSPACE)
        self._regressions = [
            Regression(workspaces, self._fits[i : i + 1], scales) for i, scales in enumerate(arrays["scales"])
        ]
        self._ingest = Ingest(problem, grid, arrays, counters[0], dataset, self._fits)
        self._inputs = np.zeros(layout.inputs)  # with the parameters and the regime of the last fit
        self.objective, self.code, self.frame = compile_objective(problem)
        self._usable = np.zeros((layout.outputs, SAMPLES), np.bool_)
        self._was_misled = False  # the tables are of a regime that has been taken back
        self.large_arrays: list[NDArray[Any]] = [self._fits, workspaces]

    @property
    def ready(self) -> bool:
        """Whether there are samples enough for a first fit. Of a plant that has not stirred, none are."""
        return len(self._dataset) > self._layout.parameters and self._dataset.has_moved

    @property
    def outdated(self) -> bool:
        return self._ingest.calls_for_fit

    def learnt_ends(self) -> NDArray[np.bool_]:
        """By End, whether its table is in use."""
        return np.array([False, *(self._fits["mean"][-2:] != 0)])

    def resume(self) -> Work:
        """Rebuild what a checkpoint leaves out."""
        return self._dataset.embed()

    def take(self) -> Work:
        """Move one sample from the ring to the dataset."""
        return self._ingest.take()

    def fit(self, parameters: Floats) -> Work:
        """Refit every output. No sample may be taken until this has finished."""
        dataset = self._dataset
        yield from self._set_context(parameters)
        yield from dataset.embed()
        x = dataset.x[:, : len(dataset)]
        live = x.max(axis=1) > x.min(axis=1)
        live[: dataset.placing] = True  # what has never moved is not known to be flat
        live = np.array([live & (dataset.features["shape"] != FORMER), live])
        yield charge(10_000)
        yield from dataset.rank(SUBSET)
        for output in range(self._layout.outputs):
            yield from self._fit_output(output, live)
        self._ingest.note_fit()
        if (yield from self._ingest.regimes.review()):
            self._was_misled = True
            yield from self.fit(parameters)

    def _set_context(self, parameters: Floats) -> Work:
        """Centre the regime and the parameters on today's values, or on the nearest that have been seen."""
        layout, inputs, dataset = self._layout, self._inputs, self._dataset
        self.frame[layout.parameters : layout.regime] = parameters
        inputs[layout.parameters : layout.regime], inputs[layout.regime] = (
            parameters,
            self._counters["regime"],
        )
        for feature in dataset.features[dataset.placing :]:
            column = feature["column"]
            low, high = dataset.rows[: len(dataset), column].min(), dataset.rows[: len(dataset), column].max()
            feature["centre"] = inputs[column] = min(max(inputs[column], low), high)
            feature["gain"] = 1.0 if column == layout.regime else 1 / (high - low) if high > low else 0.0
            yield charge(15_000)
        if self._counters["regime"] and not self._ingest.regimes.has_roamed():
            # It shares the former regime's slopes.
            dataset.features["centre"][dataset.features["shape"] == FORMER] -= 1
        yield charge(40_000 * bool(self._counters["regime"]))

    def _fit_output(self, output: int, live: NDArray[np.bool_]) -> Work:
        layout, dataset, count = self._layout, self._dataset, len(self._dataset)
        y, is_end = dataset.rows[:count, layout.inputs + output].copy(), output > layout.dims
        if is_end:
            yield from learn_thresholds(
                self._problem.axes, dataset, End(output - layout.dims), y, self.objective[0]
            )
        usable, fit = self._usable[output, :count], self._fits[output]
        usable[:] = np.isfinite(y) if is_end or output < layout.observed else False
        if not y[usable].any():
            fit["size"] = fit["mean"] = fit["unit"] = 0
            yield charge(10_000)
            return
        keep = slice(count) if usable.all() else np.flatnonzero(usable)
        is_motion = output < layout.dims
        x = (dataset.x if is_motion else dataset.x_arrived)[:, keep]
        noise = (np.ones(count) if is_end else 1 / dataset.rows[:count, COUNT])[keep]
        data = Data(
            x, y[keep], noise, dataset.outlying[output, keep], dataset.priority[keep], live, not is_motion
        )
        steps = MANY_STEPS if self._counters["seen"] < 4 * SETTLING else STEPS
        dataset.residuals[output, keep], outlying = yield from self._regressions[output].fit(data, steps)
        if not is_end:  # a rare end is no outlier
            dataset.outlying[output, keep] = outlying

    def make_tables(self, grid: Boxed) -> ModelTables:
        return ModelTables(
            self._problem, grid, self._actions, self._dataset.features, self._fits, self._inputs
        )

    def tabulate(self, tables: ModelTables, anew: bool) -> Work:
        """Bring `tables` up to date with the last fit. Late fits are averaged, unless `anew`."""
        share = min(max(AVERAGED_FROM / (1 + self._counters["seen"]), LEAST_SHARE), 1.0)
        share, self._was_misled = 1.0 if anew or self._was_misled else share, False
        layout, dataset, count = self._layout, self._dataset, len(self._dataset)
        indices = yield from self._nearest_actions(dataset.rows[:count, layout.dims : layout.parameters])
        tables.uncertainty[:] = 0.0
        for output, fit in enumerate(self._fits):
            if output >= layout.observed and fit["size"] == 0 and fit["mean"] == 0:
                continue
            yield from tables.tabulate(output)
            keep = np.flatnonzero(self._usable[output, :count])
            yield charge(2 * count)
            inputs = dataset.rows if output < layout.dims else dataset.arrivals
            states, residuals = inputs.take(keep, 0)[:, : layout.dims], dataset.residuals[output].take(keep)
            yield charge(15 * count)
            yield from tables.local.correct(states, indices[keep], residuals, SMALL / 3 * fit["unit"])
            yield from tables.adopt(output, share if output < layout.observed else 1.0, self._counters["low"])
            if output < layout.observed and fit["size"]:
                yield from tables.add_uncertainty(output)
            if output == layout.dims - 1:
                self._counters["coverage"] = (tables.uncertainty[:, UNCERTAINTY] < 0.5).mean()

    def _nearest_actions(self, applied: Floats) -> Working[NDArray[np.intp]]:
        indices, size = np.zeros(len(applied), np.intp), max(1, 2000 // self._actions.size)
        for start in range(0, len(applied), size):
            part = slice(start, start + size)
            indices[part] = abs(applied[part, None] - self._actions).sum(axis=2).argmin(axis=1)
            yield charge(20_000)
        return indices
