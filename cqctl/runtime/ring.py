"""Tick records on their way from the loop to the supervisor. The writer never waits."""

import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cqctl.config.schema import Config
from cqctl.control.controller import Controller
from cqctl.control.counters import REASONS
from cqctl.control.modes import Mode
from cqctl.control.signals import recorded_names
from cqctl.runtime.shared import SharedMemory

RING_BYTES = 8 << 20
MODES = tuple(Mode)
HEADER = {
    "tick": "q",  # its slot: missed ones leave a gap
    "lateness": "f",  # s from the deadline to the tick's start
    "response": "f",  # s from the sample read to the action written
    "cost": "d",  # the cost rate since the last tick; NaN across a gap
    "planned": "I",  # pieces of planning since the last record
    "mode": "B",  # index in MODES
    "drop": "b",  # index in REASONS, or -1 for a good sample
    "end": "B",  # an End
    "jumps": "B",  # the next sample starts afresh
}


def record_type(config: Config) -> np.dtype[Any]:
    signals = [(name, "f8") for name in recorded_names(config)]
    return np.dtype(
        [*HEADER.items(), ("action", [(name, "f8") for name in config.action]), ("signal", signals)]
    )


class Ring:
    def __init__(self, config: Config, memory: SharedMemory) -> None:
        dtype = record_type(config)
        self._records = memory.zeros(RING_BYTES // dtype.itemsize, dtype)
        self._written: Any = memory.zeros(1, np.int64).data
        self._bytes, self._size, self._capacity = (
            self._records.view(np.uint8).data,
            dtype.itemsize,
            len(self._records),
        )
        layout = f"={''.join(HEADER.values())}{len(config.action)}d{dtype['signal'].itemsize}s"
        self._pack = struct.Struct(layout).pack_into
        self._modes = {mode: index for index, mode in enumerate(MODES)}
        self._read = 0
        self.lost = 0

    def publish(
        self, tick: int, lateness: float, response: float, planned: int, controller: Controller
    ) -> None:
        written, bad, episodes = self._written[0], controller.bad, controller.episodes
        self._pack(
            self._bytes,
            written % self._capacity * self._size,
            tick,
            lateness,
            response,
            controller.transitions.cost_rate,
            planned,
            self._modes[controller.standing.mode],
            REASONS.index(bad.reason) if bad else -1,
            episodes.end,
            episodes.jumps,
            *controller.action,
            controller.signals.recorded.tobytes(),
        )
        self._written[0] = written + 1

    def drain(self) -> NDArray[Any]:
        """A copy of the records since the last call, less those that were overwritten first."""
        stop = self._written[0]
        start = max(self._read, stop - self._capacity)
        records = self._records.take(np.arange(start, stop), mode="wrap")
        whole_from = min(stop, max(start, self._written[0] + 1 - self._capacity))
        self.lost += whole_from - self._read
        self._read = stop
        return records[whole_from - start :]
