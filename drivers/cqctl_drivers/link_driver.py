"""A driver made of a link and a dialogue."""

from collections.abc import Sequence
from time import monotonic
from typing import TypeVar

from cqctl.driver import Action, BadSample, Driver, Drop, Rig, Sample, Stop
from cqctl.errors import DriverError
from cqctl_drivers.dialogues.dialogue import CONNECT_TIME, Checking, Dialogue
from cqctl_drivers.links.link import Interrupted
from cqctl_drivers.settings import LinkSettings

SettingsT = TypeVar("SettingsT", bound=LinkSettings)


class LinkDriver(Driver[SettingsT]):
    def __init__(self, settings: SettingsT, rig: Rig, dialogue: Dialogue) -> None:
        super().__init__(settings, rig)
        self.dialogue = dialogue
        self.link = dialogue.link
        self.discarded = dialogue.discarded
        self.passive = dialogue.passive
        self._has_read = False
        self._started = self._stopped = False
        self._stop_owed = False  # the plant may not have heard the stop, so it is repeated when it is back
        self._checking: Checking | None = None
        self._interruption: Interrupted | None = None  # met while checking, and kept for the next read

    def addresses(self) -> Sequence[str]:
        return self.link.addresses()

    def is_absent(self) -> bool:
        return self.link.is_absent()

    def attach(self) -> None:
        self.link.attach()

    def open(self) -> None:
        self.link.open()
        self.dialogue.restart()

    def start(self) -> None:
        self._started, self._stopped, self._stop_owed = True, False, False
        self._checking = None
        self.dialogue.start()

    def read(self, deadline: float) -> Sample | BadSample:
        if not self._has_read:
            self._has_read = True
            self.link.share_priority()
        try:
            if self._interruption:
                raise self._interruption
            sample = self.dialogue.read(deadline)
            if isinstance(sample, BadSample) and not self.dialogue.wall:
                return sample  # its answer may yet come, and no action may cut in
            return self.dialogue.refusal() or sample
        except Interrupted as interruption:
            self._interruption = None
            self.dialogue.restart()
            self._stop_owed, bad = self._stopped, interruption.sample
            if bad.reason is Drop.RESTARTED and self._started and self.dialogue.needs_enabling:
                return BadSample(Drop.DISCONNECTED, f"{bad.detail} It needs driver.on_start again.")
            return bad

    def write(self, action: Action) -> None:
        if self._checking and self.dialogue.wall and not self.dialogue.answered:
            return  # the stop's commands are going out, and this would spoil their spacing
        if self._stop_owed and self.dialogue.listening:
            self.make_safe()
        else:
            self.dialogue.write(action)

    def make_safe(self) -> None:
        listening = self.dialogue.listening
        self._started, self._stopped, self._checking = False, True, None
        is_sent = self.dialogue.make_safe(0.0 if self._has_read else monotonic() + CONNECT_TIME)
        self._stop_owed = self._has_read and not (is_sent and listening)

    def confirm_stop(self) -> Stop:
        checking, self._checking = self._checking or self._check_stop(), None
        try:
            next(checking)
        except StopIteration as end:
            self._stop_owed = False
            return Stop(end.value)
        self._checking = checking
        return Stop.PENDING

    def _check_stop(self) -> Checking:
        """A plant that has only connected anew is told again."""
        for _ in range(2):
            try:
                return (yield from self.dialogue.check_stop())
            except Interrupted as interruption:
                self._interruption, why = interruption, interruption.sample.detail
                self.dialogue.restart()
        raise DriverError(why)

    def reset(self) -> bool:
        return self.dialogue.reset()

    def close(self) -> None:
        if self._has_read:
            self.dialogue.finish()
        self.link.close()
