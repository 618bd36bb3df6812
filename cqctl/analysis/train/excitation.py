"""Where the logs went and what they tried, in constant memory, and whether that can support a policy."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from cqctl.config.actions import action_key
from cqctl.learning import sizing
from cqctl.learning.arrays import Floats
from cqctl.learning.data.history import ACTIONS, FOLLOWS
from cqctl.learning.problem import Problem

CELLS = 400  # about; visits are counted on a coarse grid, so that the share does not depend on `nodes`
NARROW = 0.1  # of an action's range: values that stay within this are one action
FAINT = 0.02  # the same where a response was found: a PID moves little, but less is a share for a percentage
MOSTLY = 0.8
DETERMINED = 1e-3  # of an action's variance that the states leave unexplained
PID_ORDER = 2  # steps of its input and output that a PID with a filter remembers
FED_BACK = 0.2  # of what an action's own past leaves unexplained, the share that the states' leaves too


class Excitation:
    """Its columns are the states and then the actions, each scaled so that its range is 0 to 1."""

    def __init__(self, problem: Problem) -> None:
        self._dims, self._names = len(problem.axes), [*(axis.name for axis in problem.axes), *problem.actions]
        self._values = {name: np.sort(values) for name, values in problem.actions.items()}
        self._keys = {name: action_key(problem, name) for name in problem.actions}
        ranges = [(axis.low, axis.high) for axis in problem.axes]
        ranges += [(values[0], values[-1]) for values in self._values.values()]
        self._low, self._high = np.array(ranges).T
        self._span = np.where(self._high > self._low, self._high - self._low, 1.0)
        self._least, self._most = np.full(len(ranges), np.inf), np.full(len(ranges), -np.inf)
        self._outside = np.zeros(len(ranges), np.int64)
        self._moments = np.zeros((len(ranges) + 1, len(ranges) + 1))
        self._visited = np.zeros(sizing.lattice(problem.axes, CELLS), np.bool_)
        self._tried = {name: np.zeros(len(values), np.int64) for name, values in self._values.items()}
        self.ticks = self.ticks_on_values = 0
        self.has_setpoints = False  # a parameter's column moved

    def add(self, rows: Floats) -> None:
        self.ticks += len(rows)
        self._least, self._most = np.minimum(self._least, rows.min(0)), np.maximum(self._most, rows.max(0))
        scaled = ((rows - self._low) / self._span).clip(-1e6, 1e6)
        is_outside = (scaled < 0) | (scaled > 1)
        self._outside += is_outside.sum(axis=0)
        padded = np.column_stack([scaled, np.ones(len(rows))])
        self._moments += padded.T @ padded
        inside, cells = scaled[~is_outside[:, : self._dims].any(axis=1), : self._dims], self._visited.shape
        self._visited[tuple(np.minimum(inside * cells, np.subtract(cells, 1)).astype(int).T)] = True
        is_on_values = np.ones(len(rows), np.bool_)
        for column, (name, values) in zip(rows.T[self._dims :], self._values.items(), strict=True):
            nearest = np.searchsorted((values[1:] + values[:-1]) / 2, column)
            self._tried[name] += np.bincount(nearest, minlength=len(values))
            is_on_values &= values[nearest] == column
        self.ticks_on_values += int(is_on_values.sum())

    def report(self) -> dict[str, Any]:
        return {
            "visited": float(self._visited.mean()),
            "ranges": {name: [self._least[i], self._most[i]] for i, name in enumerate(self._names)},
            "outside": {name: self._outside[i] / self.ticks for i, name in enumerate(self._names)},
            "tried": {
                name: {f"{value:g}": int(self._tried[name][i]) for i, value in enumerate(values)}
                for name, values in self._values.items()
            },
        }

    def shortcomings(self, has_law: bool) -> Iterator[str]:
        sums = self._moments[-1, :-1]
        scatter = self._moments[:-1, :-1] - np.outer(sums, sums) / self.ticks
        for i, name in enumerate(self._names):
            least, most, is_state = self._least[i], self._most[i], i < self._dims
            seen = name + (f" is always {least:g}" if least == most else f" runs from {least:g} to {most:g}")
            key = f"state.{name}.range" if is_state else self._keys[name]
            used = (most - least) / self._span[i]
            if self._high[i] == self._low[i]:
                continue
            if is_state and least == most:
                yield f"{seen}, so nothing shows how it moves. Is it the right column?"
            # A scatter of 1 is what a single row at the other end of the range gives.
            elif not is_state and (used < FAINT if has_law else used < NARROW or scatter[i, i] < 1):
                hardly = "" if least == most else ", but hardly varies"
                yield (
                    f"only one action was ever tried: {seen}{hardly}. "
                    f"Nothing shows what another would do. Log a run that moves it over {key}."
                )
            elif self._outside[i] > MOSTLY * self.ticks:
                yield f"{seen}, mostly outside {key}. Are the units the same?"
            elif not is_state and _unexplained(scatter, i) < DETERMINED:
                yield (
                    f"{name} is a fixed linear function of the other columns, so its effect cannot be told "
                    "from theirs. Log a run with steps of the setpoint, or with something random added to it."
                )


def fed_back(problem: Problem, history: Floats) -> Iterator[str]:
    """If a linear controller alone moved an action, the best fit to the history may be that one's inverse."""
    if len(history) <= 10 * PID_ORDER * history.shape[1]:
        return
    windows = np.lib.stride_tricks.sliding_window_view(history, PID_ORDER + 1, axis=0)
    windows = windows[windows[:, FOLLOWS, 1:].all(axis=1) & np.isfinite(windows).all(axis=(1, 2))]
    if not len(windows):
        return
    windows = windows - windows.mean(axis=0)
    states = windows[:, ACTIONS + len(problem.actions) :].reshape(len(windows), -1)
    for column, name in enumerate(problem.actions, ACTIONS):
        own, now = windows[:, column, :-1], windows[:, column, -1]
        alone, beside = (
            np.square(now - known @ np.linalg.lstsq(known, now)[0]).sum()
            for known in (own, np.hstack([own, states]))
        )
        if beside < FED_BACK * alone:
            yield (
                f"{name} only ever answered the states, as under a PID at one setpoint, so the plant cannot "
                "be told from its controller. Log a run with steps of the setpoint, or of the action by "
                "hand. If the setpoint did move, give its parameter a `field`, so that its column is read."
            )


def _unexplained(scatter: Floats, column: int) -> float:
    others = np.arange(len(scatter)) != column
    weights = np.linalg.lstsq(scatter[others][:, others], scatter[others, column])[0]
    return float(1 - weights @ scatter[others, column] / scatter[column, column])
