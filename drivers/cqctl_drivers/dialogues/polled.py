"""A plant that speaks when spoken to, with nothing but their order to match answers to requests.

We count the answers owed, and ask only when that count is zero. Once an answer has been given up for
lost the count is in doubt, since it may yet come. The next answer is then the last before a silence.
"""

import contextlib
import math
from collections.abc import Generator
from dataclasses import dataclass
from time import monotonic
from typing import TypeVar

from cqctl.driver import Action, BadSample, Drop, Rig, Sample
from cqctl_drivers.codecs.codec import Decoder, Malformed
from cqctl_drivers.dialogues.acks import reports_error
from cqctl_drivers.dialogues.dialogue import Script
from cqctl_drivers.dialogues.scripted import Scripted
from cqctl_drivers.links.link import Link

ResultT = TypeVar("ResultT")
Waiting = Generator[None, None, ResultT]  # yields when a read's deadline passes, to go on in the next

LONGEST_SILENCE = 0.1  # s that we listen to be sure that no more is coming
UNASKED = 'An answer came unasked; does the plant need reply = "ack"?'
TRIALS = 2  # actions after which we listen for an answer that the config does not speak of


@dataclass(frozen=True)
class Question:
    request: bytes
    decoder: Decoder


class Polled(Scripted):
    """`questions` are asked each tick, unless `state` reads the answer to the last action as the sample."""

    def __init__(
        self,
        link: Link,
        rig: Rig,
        timeout: float | None,
        script: Script,
        answered: bool,
        questions: list[Question],
        state: Decoder | None,
    ) -> None:
        self.polls = len(questions) if state is None else 0
        super().__init__(link, rig, timeout, script, answered)
        self.passive = bool(questions)
        if questions and (answered or link.gap):
            self.busy_share = 1 + len(script.action(rig.safe)) / len(questions)
        self._questions = questions
        self._state = state
        self._deadline = 0.0
        self._overdue = False
        self._multiline = False  # some answer has had a value on each line
        self._quickest: float | None = None  # s from a request to its answer
        # On the plant's clock the poll follows the action at once, and such an answer would pass for its own.
        self._trials = 0.0 if self.wall or answered else float(TRIALS)

    def restart(self) -> None:
        super().restart()
        self._round: Waiting[Sample | None] | None = None
        self._doubt = bool(self.link.greeting)  # a boot message may have more lines
        self._acted = False  # the answer to an action will be the next sample
        self._held = self.rig.safe

    def read(self, deadline: float) -> Sample | BadSample:
        self._deadline, self._overdue = deadline, False
        self._round = self._round or self._exchange()
        try:
            next(self._round)
        except StopIteration as stop:
            self._round = None
            return self.failure() if stop.value is None else self.accept(stop.value)
        if not self.wall:
            return self.pending()
        self._round = None
        self._doubt |= self._multiline  # its lines cannot be counted as one answer
        return self.failure()

    def write(self, action: Action) -> None:
        self._held = action if self.wall else self.rig.safe
        if self._state is None:
            super().write(action)
            if self._trials:
                self._trials, self._doubt = self._trials - 1, True
        elif self.listening or (self._questions and action == self.rig.safe):
            self._acted = self.say(self.script.action(action))

    def make_safe(self, deadline: float) -> bool:
        self._round, self._held, self._acted = None, self.rig.safe, False
        sent = super().make_safe(deadline)
        self._acted = sent and self._state is not None and not self.script.on_stop
        return sent

    def reset(self) -> bool:
        done = super().reset()
        if done:
            self._held, self._acted = self.rig.safe, self._state is not None
        return done

    def lose_count(self) -> None:
        super().lose_count()
        self._doubt, self._acted = True, False

    def absorb(self, messages: list[bytes]) -> list[bytes]:
        if self._round:  # its answer may be among these
            self._round, self._doubt = None, True
        self._pay(messages)
        return messages

    def prompt(self, deadline: float) -> None:
        self.read(min(deadline, monotonic() + self.patience))

    def accepts(self, answer: bytes) -> bool | None:
        if self._state is None:
            return super().accepts(answer)
        column: list[float] = []
        return self._decode(self._state, answer, column) is not None or bool(column)

    def _exchange(self) -> Waiting[Sample | None]:
        if not self.greeted:
            self.greeted = self.say_unjudged(self.script.on_connect, self._deadline)
            self._doubt |= bool(self.script.on_connect)
        if self._state and self._acted:
            self._acted = False
            state = yield from self._answer(self._state)
            if state is None and not self.wall:  # mere silence would hide that a step is missing
                self.blame("An action got no answer; raise driver.timeout if the plant is just slow.")
            return state
        yield from self._catch_up()
        if self._state and not self._questions:
            self.link.drop_fragment()
            sent = self.say(self.script.action(self._held), self._deadline)
            return (yield from self._answer(self._state)) if sent else self._unsent()
        sample: dict[str, float] = {}
        for question in self._questions:
            if self.link.is_paced:
                yield from self._await_turn()
            self.link.drop_fragment()
            if not self.link.ask(question.request, question.decoder.length, self._deadline):
                return self._unsent()
            self.expect(1)
            asked_at = self.active_at
            values = yield from self._answer(question.decoder)
            if values is None:
                return None
            self._quickest = min(self._quickest or self.patience, self.active_at - asked_at)
            sample |= values
        return sample

    def _unsent(self) -> Sample | None:
        self.link.receive(self._deadline)  # raises, if the link knows why
        return None

    def _catch_up(self) -> Waiting[None]:
        """Take all that is owed, and whatever came unasked, so that the next message answers us."""
        self._pay(self.link.receive(0.0))
        self._doubt |= self.link.flooded
        if self.link.is_paced:
            yield from self._await_turn()
        while self.owed:
            messages = yield from self._listen(self.active_at + self.patience)
            self._pay(messages)
            if not messages:
                self.owed, self._doubt = 0, True
                self.note_silence()

    def _await_turn(self) -> Waiting[None]:
        while left := self.link.free_in():
            self._pay((yield from self._listen(monotonic() + left)))

    def _pay(self, messages: list[bytes]) -> None:
        if messages:
            self.active_at = max(self.active_at, monotonic())
            expected = max(self.owed, self.acks.excused * self.answered)
            for message in messages:
                self.acks.hear(message)
            for message in messages[expected:]:
                self._reject_unasked(message)
            self.owed = max(0, self.owed - len(messages))

    def _reject_unasked(self, message: bytes) -> None:
        column: list[float] = []
        if self._decode(self._state or self._questions[0].decoder, message, column) is not None or column:
            self.reject(Drop.STALE, UNASKED)
            self._doubt = True

    def _answer(self, decoder: Decoder) -> Waiting[dict[str, float] | None]:
        """The last of the answers owed. Warnings around it are passed over."""
        answer, count, hurried = None, 0, False
        column: list[float] = []
        until = self.active_at + self.patience
        while messages := (yield from self._listen(until)):
            before = count
            if self.link.echoes and self.link.echoes.early:
                messages = self._behind_echo(messages, self.link.echoes.early)
            for message in messages:
                if (values := self._decode(decoder, message, column)) is not None:
                    answer, count = values, count + 1
                else:
                    self.acks.hear(message)  # one that is late, or came behind a warning
            self.active_at = monotonic()
            self.owed = max(0, self.owed - len(messages))
            if self._doubt and count > before:
                silence = self._silence()
                hurried = silence is None
                until = self._deadline if silence is None else self.active_at + silence
            elif self.active_at >= until or (not (self.owed or self._doubt) and (count or self.link.paired)):
                break
        self.owed = 0
        self._multiline |= len(column) > 1
        if count > 1 and not (self.wall or self.answered):
            self._trials = math.inf
        self._doubt = not count or (count > 1 and not self._doubt and self._state is None)
        if hurried:
            self.blame("The link needed a tick to get back in step.")
            return None
        return answer

    def _behind_echo(self, messages: list[bytes], early: int) -> list[bytes]:
        """What comes before the echo of a poll is no answer to it."""
        for message in messages[:early]:
            self.acks.hear(message)
            self.error = message if reports_error(message) else self.error
        return messages[early:]

    def _decode(self, decoder: Decoder, message: bytes, column: list[float]) -> dict[str, float] | None:
        try:
            return decoder.decode(message)
        except Malformed as error:
            if decoder.lines > 1:
                with contextlib.suppress(ValueError):  # some devices answer with a value on each line
                    column.append(float(message))
                    del column[: -decoder.lines]
                    whole = len(column) == decoder.lines
                    return dict(zip(decoder.fields, column, strict=True)) if whole else None
            self.reject_message(message, error, decoder)
            return None

    def _silence(self) -> float | None:
        """How long to listen for a later answer. None if that leaves no time for the rest of this tick."""
        share = (self._deadline - monotonic()) / (len(self._questions) + 1)
        if not self.wall or share >= LONGEST_SILENCE:
            return LONGEST_SILENCE
        return share if share >= 1.5 * (self._quickest or 0.0) else None

    def _listen(self, until: float) -> Waiting[list[bytes]]:
        """The next messages, or none if `until` passes first."""
        while True:
            if self._overdue:
                yield
            messages = self.link.receive(min(until, self._deadline))
            self._overdue = monotonic() >= self._deadline
            if messages or until <= self._deadline:
                return messages
