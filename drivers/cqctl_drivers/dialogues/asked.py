"""A plant that asks: its request is the sample, and our answer is the action. Every request gets one."""

import math
from collections import deque
from time import monotonic

from cqctl.driver import Action, BadSample, Drop, Rig, Sample
from cqctl_drivers.codecs.codec import Decoder, Malformed
from cqctl_drivers.dialogues.dialogue import Dialogue, Script
from cqctl_drivers.links.zmq_reply_link import ReplyLink

LAST_CALL = 0.3  # s that we wait, when closing, for a moving plant to ask once more
ASKING_TIME = 0.005  # s in which a plant that has connected sends the request that it has ready
STUCK_TIME = 0.5  # s after which a plant that has never asked may be waiting for an earlier run


class Asked(Dialogue):
    link: ReplyLink
    streams = True

    def __init__(self, link: ReplyLink, rig: Rig, script: Script, decoder: Decoder) -> None:
        super().__init__(link, rig, None)
        self._script = script
        self._safe = script.action(rig.safe)[0]
        self._decoder = decoder
        self._requests: deque[bytes] = deque()  # unanswered, oldest first
        self._answering = False  # the oldest is this tick's
        self._asker = b""
        self._streak = 0  # requests in a row from that connection
        self._silent_since = monotonic()
        self._moving = False  # the plant's last answer was not the safe action

    def read(self, deadline: float) -> Sample | BadSample:
        if self._answering:
            self.write(self.rig.safe)
        if self.wall or not self._requests:
            self._requests.extend(self.link.receive(0.0 if self._requests else deadline))
        while self.wall and len(self._requests) > 1:
            self.discarded[Drop.STALE] += 1
            self._answer_safe()
        if not self._requests:
            self._release_stuck_plant()
            return self.failure()
        if self._asker_changed():
            # The request waits for the next read, so that it is not answered with the old run's action.
            return BadSample(Drop.RESTARTED, f"{self.link.name}: the plant connected anew.")
        self._answering = True
        try:
            return self.accept(self._decoder.decode(self._requests[0]))
        except Malformed as error:
            self.reject_message(self._requests[0], error)
            return self.failure()

    def write(self, action: Action) -> None:
        if self._answering:
            self._answer(self._script.action(action)[0])
            self._moving = action != self.rig.safe

    def make_safe(self, deadline: float) -> bool:
        """With no request waiting, the next one is as soon as can be."""
        told = self._answer_all(0.0)
        connections = 0
        while not told and monotonic() < deadline:
            told = self._answer_all(min(deadline, monotonic() + ASKING_TIME))
            if not told and self.link.connections > connections:
                connections = self.link.connections
                self.link.answer_unheard(self._safe)
        return told or connections > 0

    def start(self) -> None:
        """We cannot speak first."""

    def reset(self) -> bool:
        if self._script.on_reset and self._answering:
            self._answer(self._script.on_reset[0])
        return bool(self._script.on_reset)

    def finish(self) -> None:
        self._answer_all(monotonic() + LAST_CALL * self._moving)

    def _release_stuck_plant(self) -> None:
        if self._streak or not self.link.connections:
            self._silent_since = monotonic()
        elif monotonic() - self._silent_since > STUCK_TIME:
            self._silent_since = math.inf
            self.link.answer_unheard(self._safe)

    def _asker_changed(self) -> bool:
        if self.link.asker == self._asker:
            self._streak += 1
            return False
        restarted = self._streak > 1  # some plants connect anew for every request
        self._asker, self._streak = self.link.asker, 1
        return restarted

    def _answer(self, message: bytes) -> None:
        self._requests.popleft()
        self._answering = False
        self.link.send(message)

    def _answer_safe(self) -> None:
        self._answer(self._safe)
        self._moving = False

    def _answer_all(self, deadline: float) -> bool:
        if not self._requests:
            self._requests.extend(self.link.receive(deadline))
        asked = bool(self._requests)
        while self._requests:
            self._answer_safe()
        return asked
