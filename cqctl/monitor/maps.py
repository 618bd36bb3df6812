"""The value and the policy on a slice through the states."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from cqctl.api import Policy
from cqctl.monitor.layout import Layout
from cqctl.monitor.packing import levels, packed

SIDES = {1: 400, 2: 160, 3: 96, 4: 64, 5: 48, 6: 40}  # pixels along an axis, by the number of states
SMALLEST_SIDE = 24
MOST_READS = 2_000_000  # of Q in one call, which holds the GIL: a few ms


class Maps:
    def __init__(self, layout: Layout, policy: Policy, stops: int) -> None:
        """A slice holds each axis that it does not show at one of `stops` even places."""
        self._layout, self._policy, self.stops = layout, policy, stops
        dims = len(layout.axes)
        reads = (dims + 1) * math.prod(map(len, policy.problem.actions.values()))
        affordable = int((MOST_READS / reads) ** (1 / len(layout.planes[0])))
        self._side = max(SMALLEST_SIDE, min(SIDES[dims], affordable))

    def slice(self, plane: int, held: Sequence[int]) -> dict[str, Any]:
        """The value's levels go with its square root, which leaves the most colours near the goal."""
        axes, shown = self._layout.axes, self._layout.planes[plane]
        others = [axis for axis in range(len(axes)) if axis not in shown]
        centres = (np.arange(self._side) + 0.5) / self._side
        shares: dict[int, Any] = dict(zip(shown, np.ix_(*[centres] * len(shown)), strict=True))
        shares |= {axis: stop / (self.stops - 1) for axis, stop in zip(others, held, strict=True)}
        state = {axis.name: axis.low + shares[i] * (axis.high - axis.low) for i, axis in enumerate(axes)}
        value, action = self._policy.value(state), self._policy.act(state)
        low, high = float(value.min()), float(value.max())
        choices = [
            levels(action[name], values[0], values[-1]) for name, values in self._layout.actions.items()
        ]
        return {
            "low": low,
            "high": high,
            "levels": packed(np.stack([levels(value, low, high, 0.5), *choices])),
        }
