"""Memory that both processes see, and the pulses by which each watches the other."""

import math
import mmap
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


class SharedMemory:
    """Anonymous mappings: a fork shares them, and they leave nothing behind however the processes end."""

    def __init__(self) -> None:
        self._maps: list[mmap.mmap] = []

    def zeros(self, shape: int | tuple[int, ...], dtype: DTypeLike = np.float64) -> NDArray[Any]:
        size = math.prod((shape,) if isinstance(shape, int) else shape) * np.dtype(dtype).itemsize
        self._maps.append(mmap.mmap(-1, max(1, size)))
        return np.ndarray(shape, dtype, self._maps[-1])

    def touch(self) -> None:
        """Take every page fault now, and none in a tick."""
        for memory in self._maps:
            np.frombuffer(memory, np.uint8)[:: mmap.PAGESIZE].sum()


class Pulse:
    """One process beats, and the other looks."""

    def __init__(self, memory: SharedMemory, longest_look: float) -> None:
        """A longer gap between two looks means that the watcher itself stalled, and is not counted."""
        self._longest_look = longest_look
        self._count: Any = memory.zeros(1, np.int64).data
        self._seen, self._looked_at, self._silence = -1, 0.0, 0.0

    def beat(self) -> None:
        self._count[0] += 1

    def silence(self, now: float) -> float:
        """Seconds for which the watcher has seen no beat."""
        if self._count[0] == self._seen:
            self._silence += min(now - self._looked_at, self._longest_look)
        else:
            self._seen, self._silence = self._count[0], 0.0
        self._looked_at = now
        return self._silence
