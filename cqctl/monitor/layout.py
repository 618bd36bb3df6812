"""What is drawn for a rig: which values over which spans of time, and which slices of its states."""

import itertools
from typing import Any

from cqctl.config.problem import problem_of
from cqctl.config.schema import Config
from cqctl.control.signals import recorded_names
from cqctl.learning.problem import Problem
from cqctl.monitor.series import BUCKETS
from cqctl.runtime.ring import MODES

MOST_SIGNALS, MOST_ACTIONS = 10, 6  # that are drawn; the states come first
HORIZONS = 12  # of 1/ρ each, that the trajectory spans
LONG_SPAN = 20  # trajectories


class Layout:
    def __init__(self, config: Config, learnt: Problem | None = None) -> None:
        """`learnt` is that of a checkpoint, whose actions may have had other values than the config's."""
        problem = learnt or problem_of(config)
        self.h, self.axes = problem.h, problem.axes
        self._has_deadlines = config.loop.clock == "wall"
        # The learning curve averages over at least this long, or it would show each episode's rise and fall.
        self._smoothing = config.episode.time_limit or 2 / config.objective.rho
        signals = [name for name in recorded_names(config) if not name.startswith("field.")]
        self.signals = signals[:MOST_SIGNALS]
        by_choice = sorted(problem.actions.items(), key=lambda item: len(item[1]) == 1)
        self.actions = {name: sorted(values) for name, values in by_choice[:MOST_ACTIONS]}
        self.undrawn = [*signals[MOST_SIGNALS:], *(name for name, _ in by_choice[MOST_ACTIONS:])]
        # Ticks a bucket, for each span of time. The last span is the whole run.
        trail = max(1, round(HORIZONS / (config.objective.rho * self.h * BUCKETS)))
        self.widths = [*sorted({1, trail, LONG_SPAN * trail}), None]
        self.trail = self.widths.index(trail)
        # The pairs of axes that a map can show. An angle and its speed say the most, so they come first.
        dims = len(self.axes)
        self.planes = sorted(
            itertools.combinations(range(dims), min(dims, 2)),
            key=lambda plane: not self.axes[plane[0]].periodic,
        )

    def description(self) -> dict[str, Any]:
        return {
            "h": self.h,
            "axes": [vars(axis) for axis in self.axes],
            "planes": self.planes,
            "signals": self.signals,
            "actions": [{"name": name, "values": values} for name, values in self.actions.items()],
            "undrawn": self.undrawn,
            "spans": [width and width * BUCKETS * self.h for width in self.widths],
            "trail": self.trail,
            "measures": ["lateness", "response"] if self._has_deadlines else ["response"],
            "smoothing": self._smoothing,
            "modes": MODES,
        }
