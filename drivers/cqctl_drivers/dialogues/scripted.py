"""The commands of a plant that speaks its own dialect, and the count of answers that it owes."""

from abc import abstractmethod
from time import monotonic

from cqctl.driver import Action, BadSample, Drop, Rig
from cqctl_drivers.codecs.codec import Malformed
from cqctl_drivers.dialogues.acks import Acks, reports_error
from cqctl_drivers.dialogues.dialogue import Checking, Dialogue, Script
from cqctl_drivers.dialogues.stop_check import StopCheck
from cqctl_drivers.links.link import Link, excerpt

ACK_TIME = 0.05  # s that `start` and `make_safe` may wait for acknowledgements, each time


class Scripted(Dialogue):
    def __init__(self, link: Link, rig: Rig, timeout: float | None, script: Script, answered: bool) -> None:
        super().__init__(link, rig, timeout)
        self.script = script
        self.answered = answered  # each command gets one message back
        self.stop_messages = script.action(rig.safe) + script.on_stop
        self.acks = Acks(len(script.action(rig.safe)))
        self.error = b""  # the last message, other than an acknowledgement, that reported one
        self.may_fall_silent = False  # it speaks only while enabled, and did so up to the stop
        self._speaks_only_enabled = self._is_enabled = False
        self._stop_answered_at = 0
        self.restart()

    @property
    def needs_enabling(self) -> bool:
        return bool(self.script.on_start)

    def restart(self) -> None:
        super().restart()
        self.owed = 0
        self.acks.forget()
        self.active_at = 0.0  # when the plant last spoke, or came to owe an answer
        self.greeted = False

    def write(self, action: Action) -> None:
        may_send = self.listening or action == self.rig.safe
        if may_send and self.say(self.script.action(action)) and self.answered:
            self.acks.expect()

    def refusal(self) -> BadSample | None:
        if words := self.acks.refusal():
            return BadSample(
                Drop.REFUSED, f"{self.link.name}: the action was answered with {excerpt(words)}."
            )
        return None

    def accepts(self, answer: bytes) -> bool | None:
        """As `Acks.judge`."""
        return self.acks.judge(answer)

    def reject_message(self, message: bytes, error: Malformed) -> None:
        super().reject_message(message, error)
        if reports_error(message):
            self.error = message

    def check_stop(self) -> Checking:
        return StopCheck(self).run(self._stop_answered_at)

    def make_safe(self, deadline: float) -> bool:
        self._stop_answered_at = self.link.received + self.owed + len(self.stop_messages)
        self.acks.forget()
        if self._is_enabled:
            self._is_enabled, self.may_fall_silent = False, self._speaks_only_enabled and self.listening
        sent = self._say_urgently(self.script.action(self.rig.safe), deadline)
        if self.script.on_stop:
            self.pause(monotonic() + ACK_TIME)
            sent &= self._say_urgently(self.script.on_stop, deadline)
            self.after_commands()
        return sent

    def start(self) -> None:
        if self.script.on_start:
            self._speaks_only_enabled |= not self._has_spoken
            self._is_enabled = True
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

    @abstractmethod
    def absorb(self, messages: list[bytes]) -> list[bytes]:
        """Take messages that came outside a read. Returns those that may answer a command."""

    @abstractmethod
    def prompt(self, deadline: float) -> None:
        """Give the plant a chance to show that it lives."""

    def lose_count(self) -> None:
        """Of the answers that are owed."""
        self.owed = 0
        self.acks.forget()

    def _say_urgently(self, commands: list[bytes], deadline: float) -> bool:
        sent = [self.link.send_urgently(command, deadline) for command in commands]
        self.expect(self.answered * sum(sent))
        return all(sent)
