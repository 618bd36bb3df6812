"""The model of displacement, cost and ends: it takes in samples, knows when it is out of date, and refits."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cqctl.jit import bind
from cqctl.learning import samples
from cqctl.learning.features import embed, make_features
from cqctl.learning.fields import DOUBT, Fields
from cqctl.learning.grid import Boxed, Floats
from cqctl.learning.local import LocalCorrection
from cqctl.learning.objective import compile_objective, explains, find_thresholds
from cqctl.learning.pieces import Job, Work, charge
from cqctl.learning.problem import End, Problem
from cqctl.learning.regression import AMPLITUDE, BENCH, FIT, SUBSET, Regression, prediction_ns
from cqctl.learning.samples import COST, COUNT, SERIAL, Layout
from cqctl.learning.sizing import SAMPLES
from cqctl.learning.store import Store
from cqctl.learning.watch import SMALL, WATCH, judge

GROWTH = 0.25  # refit when the samples since the last change have grown by this share,
SURPRISES = 0.06  # or when this share of them are new and were predicted badly
MOST_SEEN = 20_000  # caps both, so that a slow drift is still followed
CLIMBS, MANY_CLIMBS = 8, 25  # steps up the evidence in a fit, and in one soon after a change
SETTLING = 16  # samples after a change in which no error counts as an outlier or as another change


class Model:
    def __init__(
        self,
        problem: Problem,
        grid: Boxed,
        actions: Floats,
        arrays: Mapping[str, NDArray[Any]],
        counters: Boxed,
    ) -> None:
        self._layout = layout = Layout.of(problem)
        self._grid, self._actions, self._counters = grid, actions, counters[0]
        self._ring, self._outlying = arrays["ring"], arrays["outlying"]
        self._scales = arrays["scales"]
        self._ranges = np.array([(axis.low, axis.high) for axis in problem.axes]).T
        self._periodic = np.array([axis.periodic for axis in problem.axes])
        self._observed = layout.dims + (problem.cost is None)  # outputs that every sample carries
        self._features = features = make_features(problem)
        self._store = Store(problem, grid, arrays, counters[0], features)
        self._fits, benches = np.zeros(layout.outputs, FIT), np.zeros(1, BENCH)
        self._regressions = [
            Regression(benches, self._fits[i : i + 1], scales) for i, scales in enumerate(arrays["scales"])
        ]
        self.fields = Fields(problem, grid, actions, features, self._fits)
        self._local = LocalCorrection(problem.axes, grid, self.fields.values)
        self.objective, self.code, self.frame = compile_objective(problem)
        self._trial = self.frame.copy()
        self._explains = bind(explains, grid, self.objective, self.code, self._trial, 0)
        self._row, watches = np.zeros(layout.width), np.zeros(1, WATCH)
        self._watch, self._point = watches[0], watches[0]["point"][: len(features)]
        self._arrival = np.zeros(layout.inputs)
        self._embed = bind(embed, features, self._row, self._point)
        self._judge = Job(
            judge, watches, self._fits, self._row, int((features["column"] < layout.dims).sum())
        )
        self._residuals = np.zeros((layout.outputs, SAMPLES))
        self._indices = np.zeros(SAMPLES, np.intp)  # of the action nearest to each sample's
        self._usable = np.zeros((layout.outputs, SAMPLES), np.bool_)
        self._fitted, self._fresh, self._surprises = False, 0, 0

    @property
    def ready(self) -> bool:
        """Whether there are samples enough for a first fit."""
        return len(self._store) > self._layout.parameters

    @property
    def outdated(self) -> bool:
        seen = min(int(self._counters["seen"]), MOST_SEEN)
        return self._fresh > GROWTH * (seen - self._fresh) or self._surprises > SURPRISES * seen

    def take(self) -> Work:
        """Move one sample from the ring to the store."""
        counters, row, store = self._counters, self._row, self._store
        row[:] = self._ring[counters["tail"] % len(self._ring)]
        row[self._layout.era] = counters["era"]
        self._arrival[:] = row[: len(self._arrival)]
        self._arrival[: self._layout.dims] += row[COST - self._layout.dims : COST]
        self._embed(self._features, self._arrival, self._watch["arrival"])
        if row[samples.SUCCESS] or row[samples.FAILURE]:
            self._discount_known_end()
        self._embed(self._features, row, self._point)
        watch, observed, dims = self._watch, self._observed, self._layout.dims
        watch["settled"] = self._fitted and counters["seen"] >= SETTLING
        if self._fitted:
            yield from self._judge(observed, 2000 + prediction_ns(self._fits["size"].max()))
            self._surprises += int(watch["news"])
            counters["model_error"] = math.sqrt(watch["squared"][:dims].sum() / dims)
        slot = store.add(row, self._point, expected=self._fitted and not watch["news"])
        if slot >= 0:
            self._outlying[:, slot], self._residuals[:, slot] = 1.0, 0.0
            self._outlying[:observed, slot] = watch["outlying"][:observed] if self._fitted else 1.0
        counters["tail"] += 1
        counters["seen"] += 1
        counters["explored_samples"] += 1
        self._fresh += 1
        if watch["settled"] and watch["since"] >= 0:
            self._begin_era(watch["since"])
        yield charge(15_000)

    def _discount_known_end(self) -> None:
        """An end that an expression explains says nothing about the ends that must be learnt."""
        row, era = self._row, self._layout.era
        self._trial[:era] = self._arrival[:era]
        end = End.FAILURE if row[samples.FAILURE] else End.SUCCESS
        if self._explains(self._grid, self.objective, self.code, self._trial, end):
            row[samples.SUCCESS] = row[samples.FAILURE] = math.nan

    def _begin_era(self, serial: float) -> None:
        """Nothing is thrown away. The era is an input, and the evidence decides how much it matters."""
        since = np.flatnonzero(self._store.rows[: len(self._store), SERIAL] >= serial)
        self._counters["era"] += 1
        self._store.rows[since, self._layout.era] = self._counters["era"]
        self._outlying[:, since] = 1.0
        # What had become irrelevant may matter now, and has too little gradient to come back by itself.
        self._scales[:, [self._store.placing, AMPLITUDE]] = self._scales[
            :, [self._store.placing, AMPLITUDE]
        ].clip(0)
        self._counters["seen"] = self._counters["explored_samples"] = self._watch["suspicion"] = 0

    def resume(self) -> Work:
        """Rebuild what a checkpoint leaves out."""
        yield from self._store.embed()

    def fit(self, parameters: Floats) -> Work:
        """Refit every output. No sample may be taken until this has finished."""
        layout, store, count = self._layout, self._store, len(self._store)
        rows = store.rows[:count]
        self._fresh = self._surprises = 0
        yield from self._set_context(rows, parameters)
        yield from store.embed()
        x = store.x[:, :count]
        live = x.max(axis=1) > x.min(axis=1)
        live[: self._store.placing] = True  # never moved is not known flat
        yield charge(10_000)
        yield from store.rank(SUBSET)
        climbs = MANY_CLIMBS if self._counters["seen"] < 4 * SETTLING else CLIMBS
        noise = 1 / rows[:, COUNT]
        for output in range(layout.outputs):
            y = rows[:, layout.inputs + output].copy()
            is_end = output > layout.dims
            if is_end:
                yield from self._learn_thresholds(End(output - layout.dims), rows, y)
            usable = self._usable[output, :count]
            usable[:] = np.isfinite(y) if output != layout.dims or output < self._observed else False
            if not y[usable].any():
                self._fits["size"][output] = self._fits["mean"][output] = self._fits["unit"][output] = 0
                yield charge(10_000)
                continue
            keep = slice(count) if usable.all() else np.flatnonzero(usable)
            outlying, residuals = self._outlying[output, keep], self._residuals[output, keep]
            relative = np.ones(len(outlying)) if is_end else noise[keep]
            yield from self._regressions[output].fit(
                (x if output < layout.dims else store.x_arrived[:, :count])[:, keep],
                y[keep],
                relative,
                store.priority[keep],
                outlying,
                live,
                residuals,
                climbs,
            )
            self._residuals[output, keep] = residuals
            self._outlying[output, keep] = 1.0 if is_end else outlying
        self._fitted = True

    def _set_context(self, rows: Floats, parameters: Floats) -> Work:
        """Centre the era and the parameters on today's values, or on the nearest that have been seen."""
        layout, inputs = self._layout, self.fields.inputs
        inputs[layout.parameters : layout.era], inputs[layout.era] = parameters, self._counters["era"]
        for feature in self._features[self._store.placing :]:
            column = feature["column"]
            low, high = rows[:, column].min(), rows[:, column].max()
            feature["centre"] = inputs[column] = min(max(inputs[column], low), high)
            feature["gain"] = 1.0 if column == layout.era else 1 / (high - low) if high > low else 0.0
            yield charge(15_000)

    def _learn_thresholds(self, end: End, rows: Floats, ended: Floats) -> Work:
        """Blank in `ended` the samples that the thresholds explain."""
        dims, objective = self._layout.dims, self.objective[0]
        went_on = (rows[:, samples.SUCCESS] == 0) & (rows[:, samples.FAILURE] == 0)
        if not (ended == 1).any() or not went_on.any():
            return
        box = np.repeat([[-math.inf], [math.inf]], dims, axis=1)
        arrived = self._store.arrivals[: len(rows), :dims]
        for axis in np.flatnonzero(~self._periodic):
            box[:, axis] = arrived[went_on, axis].min(), arrived[went_on, axis].max()
            yield charge(25_000)
        which = np.flatnonzero(ended == 1)
        below, above = find_thresholds(arrived[which[-200:]], box, self._ranges)
        objective["below"][end, :dims], objective["above"][end, :dims] = below, above
        yield charge(40_000)
        ended[which[((arrived[which] < below) | (arrived[which] > above)).any(axis=1)]] = math.nan
        yield charge(15_000)

    def tabulate(self) -> Work:
        """Bring `fields` up to date with the last fit."""
        layout, fields, rows = self._layout, self.fields, self._store.rows[: len(self._store)]
        indices = self._indices[: len(rows)]
        size = max(1, 2000 // self._actions.size)
        for start in range(0, len(rows), size):
            applied = rows[start : start + size, None, layout.dims : layout.parameters]
            indices[start : start + size] = abs(applied - self._actions).sum(axis=2).argmin(axis=1)
            yield charge(20_000)
        fields.doubt[:] = 0.0
        for output, fit in enumerate(self._fits):
            if output >= self._observed and fit["size"] == 0 and fit["mean"] == 0:
                continue
            yield from fields.tabulate(output)
            keep = np.flatnonzero(self._usable[output, : len(rows)])
            yield charge(2 * len(rows))
            inputs = rows if output < layout.dims else self._store.arrivals
            states, residuals = inputs.take(keep, 0)[:, : layout.dims], self._residuals[output].take(keep)
            yield charge(15 * len(rows))
            yield from self._local.correct(output, states, indices[keep], residuals, SMALL / 3 * fit["unit"])
            if output < self._observed and fit["size"]:
                yield from fields.add_doubt(output)
            if output == layout.dims - 1:
                self._counters["coverage"] = (fields.doubt[:, DOUBT] < 0.5).mean()

    def learnt_ends(self) -> NDArray[np.bool_]:
        """By End, whether its field is in use."""
        return np.array([False, *(self._fits["mean"][-2:] != 0)])
