"""Who is in charge, and how that changes."""

from dataclasses import dataclass, replace
from enum import StrEnum


class Mode(StrEnum):
    LEARN = "learn"
    FROZEN = "frozen"
    BASELINE = "baseline"
    OBSERVE = "observe"
    SAFE = "safe"
    FAULT = "fault"


class Event(StrEnum):
    STOP = "stop"
    ARM = "arm"
    FAULT = "fault"
    SELECT = "select"  # `cqctl mode`


DRIVING = frozenset({Mode.LEARN, Mode.FROZEN, Mode.BASELINE})
LEARNING = frozenset({Mode.LEARN, Mode.BASELINE, Mode.OBSERVE})
HALTED = frozenset({Mode.SAFE, Mode.FAULT})

SELECTED = None  # in the table: whichever of the four running modes was last selected
_RUNNING = {Event.STOP: Mode.SAFE, Event.FAULT: Mode.FAULT, Event.ARM: SELECTED, Event.SELECT: SELECTED}
TRANSITIONS: dict[Mode, dict[Event, Mode | None]] = {
    Mode.LEARN: _RUNNING,
    Mode.FROZEN: _RUNNING,
    Mode.BASELINE: _RUNNING,
    Mode.OBSERVE: _RUNNING,
    Mode.SAFE: {Event.STOP: Mode.SAFE, Event.FAULT: Mode.FAULT, Event.ARM: SELECTED, Event.SELECT: Mode.SAFE},
    Mode.FAULT: {
        Event.STOP: Mode.FAULT,
        Event.FAULT: Mode.FAULT,
        Event.ARM: SELECTED,
        Event.SELECT: Mode.FAULT,
    },
}


def sends_stop(old: Mode, new: Mode) -> bool:
    return new is not old and (new in HALTED or (old in DRIVING and new is Mode.OBSERVE))


@dataclass(frozen=True, slots=True)
class ModeState:
    mode: Mode = Mode.LEARN
    selected: Mode = Mode.LEARN  # what `arm` restores
    fault: str | None = None  # the first cause, in mode fault

    def after(self, event: Event, cause: str | None = None) -> "ModeState":
        mode = TRANSITIONS[self.mode][event] or self.selected
        return ModeState(mode, self.selected, (self.fault or cause) if mode is Mode.FAULT else None)

    def select(self, mode: Mode) -> "ModeState":
        return (
            self.after(Event.STOP) if mode is Mode.SAFE else replace(self, selected=mode).after(Event.SELECT)
        )


class Fault(Exception):
    """Raised within a tick, with the cause, by whatever finds that control cannot go on."""
