"""When a run ends by itself."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Extent:
    steps: float = math.inf
    duration: float = math.inf  # s on the loop's clock

    def share(self, ticks: int, missed: int, h: float) -> float | None:
        """How much of the run is done, if it has an end."""
        if self == Extent():
            return None
        return max(ticks / self.steps, (ticks + missed) * h / self.duration)
