"""Tick records on their way from the loop to the supervisor. The writer never waits."""

import hashlib
import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cqctl.config.schema import Config
from cqctl.control.controller import Controller
from cqctl.control.counters import REASONS
from cqctl.control.modes import HALTED, Mode
from cqctl.control.signals import recorded_names
from cqctl.driver import BadSample, Sample
from cqctl.runtime.shared import SharedMemory

RING_BYTES = 8 << 20
MODES = tuple(Mode)
IS_HALTED = np.array([mode in HALTED for mode in MODES])
NO_FLAGS: Sample = {}
HEADER = {
    "tick": "q",  # its slot: missed ones leave a gap
    "lateness": "f",  # s from the deadline to the tick's start
    "response": "f",  # s from the sample read to the action written
    "cost": "d",  # the cost rate since the last tick; NaN across a gap
    "planned": "q",  # time slices of planning in the run so far
    "mode": "B",  # index in MODES
    "drop": "b",  # index in REASONS, or -1 for a good sample
    "end": "B",  # an End
    "reading": "B",  # a Reading. Below PLAIN, the signals are those of an earlier tick
    "late": "B",  # too late to teach
    # After any of these three, the next sample starts afresh.
    "terminated": "B",
    "truncated": "B",
    "reset": "B",
}


def record_type(config: Config) -> np.dtype[Any]:
    signals = [(name, "f8") for name in recorded_names(config)]
    return np.dtype(
        [*HEADER.items(), ("action", [(name, "f8") for name in config.action]), ("signal", signals)]
    )


def in_control(records: NDArray[Any]) -> NDArray[np.bool_]:
    """Which ticks count towards a cost: that of a stopped rig says nothing of its controller."""
    return np.asarray(~IS_HALTED[records["mode"]])


def fingerprint(q: NDArray[Any]) -> str:
    """What a recording keeps of its run's last Q."""
    return hashlib.sha256(np.ascontiguousarray(q).data).hexdigest()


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
        self._read: Any = memory.zeros(1, np.int64).data
        self.lost = 0

    def publish(
        self,
        tick: int,
        lateness: float,
        late: bool,
        response: float,
        planned: int,
        sample: Sample | BadSample,
        controller: Controller,
    ) -> None:
        written, bad, signals = self._written[0], controller.bad, controller.signals
        flags = NO_FLAGS if isinstance(sample, BadSample) else sample
        self._pack(
            self._bytes,
            written % self._capacity * self._size,
            tick,
            lateness,
            response,
            controller.transitions.cost_rate,
            planned,
            self._modes[controller.mode_state.mode],
            REASONS.index(bad.reason) if bad else -1,
            controller.episodes.end,
            signals.reading,
            late,
            bool(flags.get("terminated")),
            bool(flags.get("truncated")),
            controller.was_reset,
            *controller.action,
            signals.recorded.tobytes(),
        )
        self._written[0] = written + 1

    @property
    def written(self) -> int:
        return int(self._written[0])

    @property
    def taken(self) -> int:
        """The number of the record after the last that was drained."""
        return int(self._read[0])

    def backlog(self) -> float:
        """The share of the ring that waits to be drained."""
        return (self.written - self.taken) / self._capacity

    def drain(self) -> tuple[int, NDArray[Any]]:
        """A copy of the records since the last call that are not overwritten, and the first one's number."""
        stop = self._written[0]
        start = max(self._read[0], stop - self._capacity)
        records = self._records.take(np.arange(start, stop) % self._capacity)  # its own wrap counts the laps
        whole_from = min(stop, max(start, self._written[0] + 1 - self._capacity))
        self.lost += whole_from - self._read[0]
        self._read[0] = stop
        return whole_from, records[whole_from - start :]
