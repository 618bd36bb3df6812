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

    def attach(self) -> None:
        self.link.attach()

    def open(self) -> None:
        self.link.open()
        self.dialogue.restart()

    def start(self) -> None:
        self.dialogue.start()

    def read(self, deadline: float) -> Sample | BadSample:
        self._has_read = True
        try:
            return self.dialogue.read(deadline)
        except Interrupted as interruption:
            self.dialogue.restart()
            return interruption.sample

    def write(self, action: Action) -> None:
        self.dialogue.write(action)

    def make_safe(self) -> None:
        if self._has_read:
            self.dialogue.make_safe(0.0)
        elif not self.dialogue.make_safe(monotonic() + RESCUE_TIME):
            raise DriverError(f"{self.link.name}: the safe action could not be delivered. {self.link.hint()}")

    def reset(self) -> bool:
        return self.dialogue.reset()

    def close(self) -> None:
        self.dialogue.finish()
        self.link.close()
