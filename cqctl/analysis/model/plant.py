"""What the look-ahead's model and Q's have in common."""

from typing import Protocol

import numpy as np

from cqctl.analysis.model.linear import Linear
from cqctl.analysis.model.trace import Trace
from cqctl.learning.arrays import Floats

WHOLE = 2**40  # a horizon that no stretch reaches: a free run


class Forecaster(Protocol):
    def forecast(self, trace: Trace, horizon: int) -> Floats:
        """The states at each row, from the actions and from samples that are up to `horizon` rows old.

        NaN where it has none: for states that it does not model, and for the rows that it starts from.
        """


class Plant(Forecaster, Protocol):
    states: list[int]  # that it models
    noise: Floats  # of each state's sensor

    def steps_of(self, ticks: Trace) -> Trace: ...

    def imbalance(self, state: Floats, action: Floats) -> Floats:
        """For each state that it models, a number that is 0 at rest and about 1 under full effort."""

    def linearise(self, state: Floats, action: Floats) -> Linear: ...


def delayed(actions: Floats, steps: Floats) -> Floats:
    """Of one stretch, before which its first actions are taken to have held."""
    rows = np.arange(len(actions))
    return np.column_stack(
        [np.interp(rows - late, rows, u) for u, late in zip(actions.T, steps, strict=True)]
    )
