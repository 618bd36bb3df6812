"""The commands of a plant that speaks its own dialect, and the count of answers that it owes."""

from abc import abstractmethod
from time import monotonic

from cqctl.driver import Action, Rig
from cqctl_drivers.dialogues.dialogue import Dialogue, Script
from cqctl_drivers.links.link import Link

ACK_TIME = 0.05  # s that `start` and `make_safe` may wait for acknowledgements, each time


class Scripted(Dialogue):
    def __init__(self, link: Link, rig: Rig, timeout: float | None, script: Script, answered: bool) -> None:
        super().__init__(link, rig, timeout)
        self.script = script
        self.answered = answered  # each command gets one message back
        self.stop_messages = script.action(rig.safe) + script.on_stop
        self.restart()

    @property
    def needs_enabling(self) -> bool:
        return bool(self.script.on_start)

    def restart(self) -> None:
        super().restart()
        self.owed = 0
        self.active_at = 0.0  # when the plant last spoke, or came to owe an answer
        self.greeted = False

    def write(self, action: Action) -> None:
        if self.listening or action == self.rig.safe:
            self.say(self.script.action(action))

    def make_safe(self, deadline: float) -> bool:
        sent = self._say_urgently(self.script.action(self.rig.safe), deadline)
        if self.script.on_stop:
            self.pause(monotonic() + ACK_TIME)
            sent &= self._say_urgently(self.script.on_stop, deadline)
            self.after_commands()
        return sent

    def start(self) -> None:
        if self.script.on_start:
            self.say(self.script.on_start)
            self.after_commands()

    def reset(self) -> bool:
        self.say(self.script.on_reset)
        return bool(self.script.on_reset)

    def say(self, commands: list[bytes], deadline: float = 0.0) -> bool:
        for command in commands:
            if not self.link.send(command, deadline):
                return False
            self.expect(self.answered)
        return True

    def expect(self, answers: int) -> None:
        if answers and not self.owed:
            self.active_at = monotonic()
        self.owed += answers

    @abstractmethod
    def pause(self, until: float) -> None:
        """Let a device with a small buffer catch up, where its answers show that."""

    @abstractmethod
    def after_commands(self) -> None:
        """Commands other than the action have gone out, and nobody knows what they answer."""

    def _say_urgently(self, commands: list[bytes], deadline: float) -> bool:
        sent = [self.link.send_urgently(command, deadline) for command in commands]
        self.expect(self.answered * sum(sent))
        return all(sent)
