"""The contract between the daemon and a driver. Times are `time.monotonic()` seconds."""

import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any, ClassVar, Generic, Literal, NamedTuple, TypeVar

from pydantic import BaseModel, ConfigDict

from cqctl.errors import DriverError

Sample = Mapping[str, float]
Action = Mapping[str, float]


class Drop(StrEnum):
    """Why a sample was not used."""

    SILENT = "silent"  # nothing came before the deadline
    STALE = "stale"  # it answers an earlier request, or repeats an earlier sample
    MALFORMED = "malformed"
    OVERSIZED = "oversized"
    RESTARTED = "restarted"  # the plant began again, so this sample does not follow from the last
    DISCONNECTED = "disconnected"  # the link is gone: a fault at once
    NOT_FINITE = "not_finite"
    INVALID = "invalid"  # outside a signal's `valid`
    MISTIMED = "mistimed"  # the plant's timestamp disagrees with h
    REFUSED = "refused"  # the device did not take the last action


CUT_OFF = (Drop.SILENT, Drop.DISCONNECTED, Drop.REFUSED)  # after these, a stop is in doubt


class Stop(StrEnum):
    """What is known of the last `make_safe`."""

    PENDING = "pending"  # it is still being seen through
    CONFIRMED = "confirmed"  # the device has acknowledged it
    SENT = "sent"  # it went to a device that is there, but nothing confirms it
    UNCHECKED = "unchecked"  # the driver cannot tell: it counts as sent unless `read` finds the link lost
    FAILED = "failed"  # in the daemon's status. A driver raises DriverError instead, to say why.


@dataclass(frozen=True, slots=True)
class BadSample:
    reason: Drop
    detail: str = ""  # for the user: the place, the bytes seen, the likely cure

    def __str__(self) -> str:
        return f"{self.reason}: {self.detail}" if self.detail else self.reason


@dataclass(frozen=True)
class Rig:
    """What a driver is told about the rest of the config."""

    h: float
    clock: Literal["wall", "plant"]
    fields: tuple[str, ...]  # the fields that every sample must carry
    safe: Action  # every action's safe value, in the config's order
    expiry: float  # seconds after which a plant that can should drop an action for its safe one
    seed: int = 0
    values: Mapping[str, Sequence[float]] = field(default_factory=dict)  # that each action chooses among
    continuous: frozenset[str] = frozenset()  # the actions that also take any value between those
    folder: Path | None = None  # the config's, where a user's own files are


class Declared(NamedTuple):
    """What a driver's own keys name. None where they do not tell."""

    fields: tuple[str, ...] | None = None
    actions: tuple[str, ...] | None = None


class Table(BaseModel):
    """A table of the config. Unknown keys are errors."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )


SAYS_FAILED = "the driver says that its stop failed"
SettingsT = TypeVar("SettingsT", bound=Table)


class Driver(ABC, Generic[SettingsT]):
    """The link to one plant.

    The supervisor calls `attach` and forks. The loop calls `open`, then `read` and `write` once a tick,
    with `start` when control begins and `make_safe` when it ends, `confirm_stop` after that, and then
    `close`. If the loop dies, the supervisor calls `rescue` on its own copy. No call waits without
    a deadline.

    As one of several, it gets a `Rig` with only its own fields and actions, of which it may have none.
    Its calls may then come from different threads, one at a time.
    """

    Settings: ClassVar[type[Table]] = Table  # the keys of [driver], other than `kind`
    simulated: ClassVar[bool] = False  # true where no hardware can be behind it
    passive: bool = True  # false where it must send an action to get a sample, which rules out mode observe
    converses: bool = True  # false where a read only takes what comes by itself, and so can wait its turn

    @classmethod
    def declared(cls, settings: SettingsT) -> Declared:
        """For telling the devices of several [[driver]] tables apart."""
        return Declared()

    def __init__(self, settings: SettingsT, rig: Rig) -> None:
        """Touch nothing yet. Raise ConfigError where the settings do not suit the rig."""
        self.settings = settings
        self.rig = rig
        self.discarded: Counter[Drop] = Counter()  # input thrown away that `read` did not report

    def addresses(self) -> Sequence[str]:
        """Names for what it drives, the same in any config, such as "can0/12". One daemon may have each.

        With none, the rig is known by its config file.
        """
        return ()

    def members(self) -> Sequence["Driver[Any]"]:
        """A driver for each device."""
        return [self]

    def has_stop(self) -> bool:
        """False for a mere sensor."""
        return bool(self.rig.safe) or type(self).make_safe is not Driver.make_safe

    def boot_time(self) -> float:
        """Seconds that `attach` may have to wait."""
        return 0.0

    def attach(self) -> None:
        """Take what both processes share, such as a serial port, and wait for the device to boot."""

    def open(self) -> None:
        """Get ready in this process, quickly and without sending an action. Raises DriverError."""

    def is_absent(self) -> bool:
        """True while nothing has ever been at the link's far end, so that nothing can have been sent."""
        return False

    def start(self) -> None:
        """Control begins or resumes: enable the plant."""

    @abstractmethod
    def read(self, deadline: float) -> Sample | BadSample:
        """The newest sample, which may also carry `cost`, `terminated` and `truncated`.

        On the plant's clock, samples come in order, and a silent read is repeated with no `write` between.
        """

    @abstractmethod
    def write(self, action: Action) -> None:
        """Send an action without waiting. A failure shows in the next `read`."""

    def make_safe(self) -> None:
        """Send the safe action first, then whatever else disables the plant. It may replace a `write`."""
        self.write(self.rig.safe)

    def confirm_stop(self) -> Stop:
        """Called after `make_safe`, and every few hundredths of a second while it returns PENDING.

        Ticks may come between the calls. One call may wait a few seconds for an answer. Raises
        DriverError if the stop did not arrive or was refused, and `make_safe` is then tried again later.
        """
        return Stop.CONFIRMED if self.simulated else Stop.UNCHECKED

    def may_retry_stop(self, bad: BadSample | None) -> bool:
        """After a failed stop: whether the device is back. `bad` is the last sample, if it was bad."""
        return not bad

    def reset(self) -> bool:
        """Begin a new episode, in place of this tick's `write`. False, with nothing sent, if it cannot."""
        return False

    def close(self) -> None:
        """See the last message out, within a bounded time, and let go of the link."""

    def rescue(self) -> Stop | None:
        """Make the plant safe from a process in which the driver is attached but not open."""
        self.open()
        try:
            self.make_safe()
            return self.await_stop()
        finally:
            self.close()

    def make_safe_unattached(self) -> Stop | None:
        """For `cqctl safe`. Override it where the safe action should not wait for `attach` to finish."""
        self.attach()
        return self.rescue()

    def await_stop(self, sleep: Callable[[float], None] = time.sleep) -> Stop:
        """`confirm_stop` to its end, where no ticks follow. Raises DriverError."""
        while (verdict := self.confirm_stop()) is Stop.PENDING:
            sleep(0.01)
        if verdict is Stop.FAILED:
            raise DriverError(SAYS_FAILED)
        return verdict
