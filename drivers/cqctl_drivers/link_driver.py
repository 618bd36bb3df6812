"""A driver made of a link and a dialogue."""

from time import monotonic
from typing import TypeVar

from cqctl.driver import Action, BadSample, Driver, Rig, Sample
from cqctl.errors import DriverError
from cqctl_drivers.dialogues.dialogue import Dialogue
from cqctl_drivers.links.link import Interrupted
from cqctl_drivers.settings import LinkSettings

SettingsT = TypeVar("SettingsT", bound=LinkSettings)

# A process that only makes the plant safe must wait for it to connect. libzmq retries every 0.1 to 0.2 s.
RESCUE_TIME = 0.3  # s


class LinkDriver(Driver[SettingsT]):
    def __init__(self, settings: SettingsT, rig: Rig, dialogue: Dialogue) -> None:
        super().__init__(settings, rig)
        self.dialogue = dialogue
        self.link = dialogue.link
        self.discarded = dialogue.discarded
        self.passive = dialogue.passive
        self._has_read = False
        self._stopped = False
        self._stop_owed = False  # the plant may not have heard the stop, so it is repeated when it is back

    def attach(self) -> None:
        self.link.attach()

    def open(self) -> None:
        self.link.open()
        self.dialogue.restart()

    def start(self) -> None:
        self._stopped = self._stop_owed = False
        self.dialogue.start()

    def read(self, deadline: float) -> Sample | BadSample:
        if not self._has_read:
            self._has_read = True
            self.link.share_priority()
        try:
            return self.dialogue.read(deadline)
        except Interrupted as interruption:
            self.dialogue.restart()
            self._stop_owed = self._stopped
            return interruption.sample

    def write(self, action: Action) -> None:
        if self._stop_owed and self.dialogue.listening:
            self.make_safe()
        else:
            self.dialogue.write(action)

    def make_safe(self) -> None:
        if self._has_read:
            listening = self.dialogue.listening
            self._stopped, self._stop_owed = True, not (self.dialogue.make_safe(0.0) and listening)
        elif not self.dialogue.make_safe(monotonic() + RESCUE_TIME):
            raise DriverError(f"{self.link.name}: the safe action could not be delivered. {self.link.hint()}")

    def reset(self) -> bool:
        return self.dialogue.reset()

    def close(self) -> None:
        if self._has_read:
            self.dialogue.finish()
        self.link.close()
