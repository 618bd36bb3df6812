"""Recorded runs, laid end to end and summed up as the supervisor sums up a live one."""

import logging
from collections import deque
from typing import Any

import numpy as np

from cqctl.config.schema import Config
from cqctl.control.counters import REASONS
from cqctl.control.modes import Mode
from cqctl.errors import CqctlError
from cqctl.monitor.history import History
from cqctl.monitor.layout import Layout
from cqctl.runtime.statistics import Statistics
from cqctl.storage.recording import Event, Recording

log = logging.getLogger(__name__)

MOST_EVENTS = 50


class Past:
    def __init__(self, config: Config, layout: Layout) -> None:
        self._h, self.history, self.statistics = config.loop.h, History(layout), Statistics(config)
        self.events: deque[Event] = deque(maxlen=MOST_EVENTS)
        self._mode_state: dict[str, Any] = {"mode": None, "fault": None}
        self._runs = self._ticks = self._missed = self._end = 0
        self._dropped = np.zeros(len(REASONS), np.int64)

    def add(self, run: Recording) -> None:
        if not run.is_readable():
            return
        if (h := run.config.loop.h) != self._h:
            log.warning("%s was recorded with loop.h = %g. That run is left out.", run.folder, h)
            return
        self._runs += 1
        try:
            self._add_ticks(run)
            self._add_events(run)
        except OSError as error:
            raise CqctlError(f"{error.filename or run.folder}: {error.strerror}.") from None

    def _add_ticks(self, run: Recording) -> None:
        offset = missed = None
        for first, records in run.blocks():
            start, end = int(records["tick"][0]), int(records["tick"][-1]) + 1
            if offset is None or missed is None:  # `recording.keep` may have removed the run's beginning
                offset, missed = self._end - start, self._missed - (start - first)
            self.history.add(records, offset)
            self.statistics.add(records)
            self._dropped += np.bincount(records["drop"] + 1, minlength=len(REASONS) + 1)[1:]
            self._ticks += len(records)
            self._end, self._missed = offset + end, missed + end - (first + len(records))

    def _add_events(self, run: Recording) -> None:
        is_latched = run.header.mode == Mode.FAULT
        self._mode_state = {
            "mode": run.header.mode,
            "fault": self._mode_state["fault"] if is_latched else None,
        }
        self.events.append(
            {"kind": "began", "time": run.header.started, "run": run.number, **self._mode_state}
        )
        for event in run.events():
            if event["kind"] == "standing":
                self._mode_state = {"mode": event["mode"], "fault": event["fault"]}
            if event["kind"] != "command" or event["command"] == "set":  # the others show as a mode
                self.events.append(event)

    def status(self) -> dict[str, Any]:
        """With the keys of the daemon's own."""
        dropped = dict(zip(map(str, REASONS), self._dropped.tolist(), strict=True))
        counts = {"runs": self._runs, "ticks": self._ticks, "missed": self._missed, "dropped": dropped}
        return self._mode_state | counts | self.statistics.report()
