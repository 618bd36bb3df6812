"""The model of displacement, cost and ends: a regression for each, and their values at the vertices."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cqctl.learning.arrays import Arrays, Boxed, Floats
from cqctl.learning.data.dataset import Dataset
from cqctl.learning.data.features import FORMER
from cqctl.learning.data.samples import Layout
from cqctl.learning.model.change_detector import SMALL
from cqctl.learning.model.dynamics import Dynamics
from cqctl.learning.model.ingest import Ingest
from cqctl.learning.model.mixing import possible_modes, shows_modes
from cqctl.learning.model.regression import FIT, NOISE, SUBSET, WORKSPACE, Data, Regression
from cqctl.learning.model.tables import UNCERTAINTY, Fitted, Tables, Tabulator
from cqctl.learning.model.thresholds import learn_thresholds
from cqctl.learning.objective import Objective
from cqctl.learning.problem import End, Problem
from cqctl.learning.sizing import SAMPLES
from cqctl.learning.slices import PAUSE, Work, Working

STEPS = 8  # up the evidence, in a fit
AVERAGED_FROM = 300  # samples since the last change
LEAST_SHARE = 0.2  # of a fit in that average
FAINT = (0.005, 0.05)  # of an output's spread: an effect counts from half the noise, but within these
PLACES = 32  # the newest samples, at which the actions' effects are compared


class Model:
    """Its outputs are the displacement along each axis, the cost, and the chances of success and failure."""

    def __init__(self, problem: Problem, grid: Boxed, memory: Arrays) -> None:
        self._layout = layout = Layout(problem)
        self._problem, self._memory, self.objective = problem, memory, Objective.of(problem)
        self.dataset = dataset = Dataset(problem, grid, memory)
        self._fits, workspaces = fits, _ = np.zeros(layout.outputs, FIT), np.zeros(1, WORKSPACE)
        self._regressions = [
            Regression(workspaces, fits[i : i + 1], s) for i, s in enumerate(memory["scales"])
        ]
        self.ingest = Ingest(problem, grid, memory, dataset, fits)
        self._regimes, self._fitted = (
            self.ingest.regimes,
            Fitted(fits, dataset.features, np.zeros(layout.inputs)),
        )
        self.dynamics = Dynamics.of(problem, memory)
        self._usable = np.zeros((layout.outputs, SAMPLES), np.bool_)
        self._modes = possible_modes(problem)
        self.is_inert = False  # by the last tables
        self._was_misled = False  # the tables are of a regime that has been taken back
        self.large_arrays: list[NDArray[Any]] = [fits, workspaces]

    @property
    def ready(self) -> bool:
        """Whether there are samples enough for a first fit. Of a plant that has not stirred, none are."""
        return len(self.dataset) > self._layout.parameters and self.dataset.has_moved

    def cost_ns(self) -> float:
        return self.dynamics.cost_ns(self.objective)

    def take_waiting(self) -> Work:
        for _ in range(len(self.ingest.queue)):
            yield from self.ingest.take()

    def fit(self, parameters: Floats) -> Work:
        """Refit every output. No sample may be taken until this has finished."""
        dataset = self.dataset
        yield from self._set_context(parameters)
        yield from dataset.embed()
        x = dataset.x[:, : len(dataset)]
        live = x.max(axis=1) > x.min(axis=1)
        live[: dataset.placing] = True  # what has never moved is not known to be flat
        live = np.array([live & (dataset.features["shape"] != FORMER), live])
        yield PAUSE
        if self._modes:
            are_modes = yield from shows_modes(dataset, self._modes)
            self.ingest.queue.keep_apart(self._modes if are_modes else ())
        yield from dataset.rank(SUBSET)
        for output in range(self._layout.outputs):
            yield from self._fit_output(output, live)
        self.ingest.note_fit()
        if (yield from self._regimes.review()):
            self._was_misled = True
            yield from self.fit(parameters)
        else:
            self.dynamics.follow(self._fitted)
            yield PAUSE

    def _set_context(self, parameters: Floats) -> Work:
        """Centre the regime and the parameters on today's values, or on the nearest that have been seen."""
        layout, inputs, dataset = self._layout, self._fitted.inputs, self.dataset
        self.objective.frame[layout.parameters : layout.regime] = parameters
        inputs[layout.parameters :] = *parameters, self._regimes.number
        for feature in dataset.features[dataset.placing :]:
            column = feature["column"]
            low, high = dataset.rows[: len(dataset), column].min(), dataset.rows[: len(dataset), column].max()
            feature["centre"] = inputs[column] = min(max(inputs[column], low), high)
            feature["gain"] = 1.0 if column == layout.regime else 1 / (high - low) if high > low else 0.0
            yield PAUSE

    def _fit_output(self, output: int, live: NDArray[np.bool_]) -> Work:
        layout, dataset, count = self._layout, self.dataset, len(self.dataset)
        y, is_end = dataset.rows[:count, layout.inputs + output].copy(), output > layout.dims
        if is_end:
            end, terms = End(output - layout.dims), self.objective.terms[0]
            yield from learn_thresholds(self._problem.axes, dataset, end, y, terms)
        usable, fit = self._usable[output, :count], self._fits[output]
        usable[:] = np.isfinite(y) if is_end or output < layout.observed else False
        if not y[usable].any():
            fit["size"] = fit["mean"] = fit["unit"] = 0
            yield PAUSE
            return
        keep = slice(count) if usable.all() else np.flatnonzero(usable)
        is_motion = output < layout.dims
        x = (dataset.x if is_motion else dataset.x_arrived)[:, keep]
        noise = (np.ones(count) if is_end else 1 / dataset.samples["count"])[keep]
        outlying, priority = dataset.outlying[output, keep], dataset.priority[keep]
        data = Data(x, y[keep], noise, outlying, priority, live, not is_motion)
        dataset.residuals[output, keep], outlying = yield from self._regressions[output].fit(data, STEPS)
        if not is_end:  # a rare end is no outlier
            dataset.outlying[output, keep] = outlying

    def tabulator(self, grid: Boxed) -> Tabulator:
        return Tabulator(self._problem, grid, self._fitted, self.objective, self._memory["value_range"])

    def tabulate(self, tabulator: Tabulator, anew: bool) -> Work:
        """Bring its tables up to date with the last fit. Late fits are averaged, unless `anew`."""
        share = min(max(AVERAGED_FROM / (1 + self._regimes.seen), LEAST_SHARE), 1.0)
        share, self._was_misled = 1.0 if anew or self._was_misled else share, False
        layout, dataset, tables = self._layout, self.dataset, tabulator.tables
        indices = yield from _nearest(tables.actions, dataset.samples["action"])
        tables.variance[:], tables.has_ends[:] = 0.0, self._fits["mean"][layout.dims + 1 :] != 0
        for output, fit in enumerate(self._fits):
            if output >= layout.observed and fit["size"] == 0 and fit["mean"] == 0:
                continue
            yield from tabulator.draft(output)
            keep = np.flatnonzero(self._usable[output, : len(indices)])
            inputs = dataset.rows if output < layout.dims else dataset.arrivals
            states, residuals = inputs.take(keep, 0)[:, : layout.dims], dataset.residuals[output].take(keep)
            yield PAUSE
            yield from tabulator.local.correct(states, indices[keep], residuals, SMALL / 3 * fit["unit"])
            yield from tabulator.adopt(share if output < layout.observed else 1.0)
            if output < layout.observed and fit["size"]:
                yield from tabulator.add_variance()
            if output == layout.dims - 1:
                self._memory["accuracy"]["coverage"] = (tables.variance[:, UNCERTAINTY] < 0.5).mean()
        self.is_inert = self._memory["accuracy"]["is_inert"] = self._is_inert(tables)
        yield PAUSE
        if anew and self._problem.cost is not None:
            yield from tabulator.tabulate_cost()

    def _is_inert(self, tables: Tables) -> bool:
        """Whether it believes that the actions do nothing, where the plant has lately been."""
        dims, samples, grid = self._layout.dims, self.dataset.samples, tables.grids[0]
        newest = samples["state"][samples["serial"].argpartition(-min(PLACES, len(samples)))[-PLACES:]]
        nodes = np.rint((newest - grid["low"][:dims]) * grid["density"][:dims]).astype(np.intp)
        modes = ["wrap" if axis.periodic else "clip" for axis in self._problem.axes]
        vertices = np.ravel_multi_index(tuple(nodes.T), grid["nodes"][:dims], modes)  # type: ignore[call-overload]
        learnt = [*tables.motion, tables.cost][: self._layout.observed]
        fits = self._fits[: len(learnt)]
        least = fits["unit"] * np.clip(np.sqrt(fits["variance"][:, NOISE]) / 2, *FAINT)
        return bool((np.ptp([table[vertices] for table in learnt], axis=2).mean(axis=1) <= least).all())


def _nearest(actions: Floats, applied: Floats) -> Working[NDArray[np.intp]]:
    indices, size = np.zeros(len(applied), np.intp), max(1, 2000 // actions.size)
    for start in range(0, len(applied), size):
        part = slice(start, start + size)
        indices[part] = abs(applied[part, None] - actions).sum(axis=2).argmin(axis=1)
        yield PAUSE
    return indices
