"""What the loop process does between ticks: commands, signals, and watching the supervisor."""

import math
import select
from dataclasses import asdict
from time import monotonic

from cqctl.control.counters import REASONS, Count
from cqctl.control.modes import DRIVING, HALTED, Mode, ModeState, sends_stop
from cqctl.driver import BadSample, Drop, Stop
from cqctl.errors import CqctlError
from cqctl.runtime.clock import LONGEST_REST
from cqctl.runtime.exits import ExitRequest
from cqctl.runtime.link import Link, Message
from cqctl.runtime.parts import Parts
from cqctl.runtime.stop_tracker import StopTracker
from cqctl.runtime.suspend import GapDetector
from cqctl.storage.latch import stop_fault

ROUNDS = 0.02  # s between looks at the supervisor's pulse
QUIET_TIME = 60.0  # s between two reports of bad samples of one kind
CROWDED = 0.5  # of the ring


class Finished(Exception):
    """A clean exit was asked for, or the supervisor has gone. The text says which."""


class CommandHandler:
    def __init__(self, parts: Parts, link: Link) -> None:
        self._parts, self._link, self._controller = parts, link, parts.controller
        self._exit = ExitRequest()
        self._watched = [link.fileno(), self._exit.fileno()]
        self._controller.on_change = self._tell
        self._in_lockstep = parts.config.loop.clock == "plant"
        self._next_round, self._is_watched = 0.0, True
        self._quiet_until: dict[Drop, float] = {}
        self.is_paused = False  # the supervisor is copying the model
        self._mode = self._controller.mode_state.mode
        self.stops = StopTracker(parts, link, lambda complaint: self._fault_once(stop_fault(complaint)))
        is_timed = not (self._in_lockstep or parts.driver.simulated)
        self.gaps = GapDetector(
            parts.timing.hang + parts.longest_read + LONGEST_REST if is_timed else math.inf
        )

    def rest(self, timeout: float) -> None:
        """Raises Finished."""
        self._attend(timeout)
        # On its own clock the plant can wait, so that a checkpoint changes nothing and no tick is lost.
        while (
            self._in_lockstep
            and (self.is_paused or self._parts.ring.backlog() > CROWDED)
            and self._is_watched
        ):
            self._attend(ROUNDS)

    def _attend(self, timeout: float) -> None:
        self._parts.loop_pulse.beat()
        if (now := monotonic()) >= self._next_round:
            self._next_round = now + ROUNDS
            self._make_round(now)
            timeout = max(0.0, timeout - (monotonic() - now))
        if ready := select.select(self._watched, (), (), timeout)[0]:
            for message in self._link.receive():
                self._obey(message)
            if self._link.is_closed:
                raise Finished("the supervisor has gone")
            if self._exit.fileno() in ready and (name := self._exit.take()):
                raise Finished(f"{name} to the loop")

    def _make_round(self, now: float) -> None:
        self.report()
        hang = self._parts.timing.hang
        self._is_watched = self._parts.supervisor_pulse.silence(now) <= hang
        if not self._is_watched:
            self.is_paused = False
            self._fault_once(f"the supervisor hung for over limits.hang_time = {hang:g} s")
        if gap := self.gaps.look():
            self.note_gap(gap)
        if self.stops.state in (Stop.PENDING, Stop.FAILED):
            self.stops.attend()
            self.gaps.excuse()

    def note_gap(self, cause: str) -> None:
        """A simulation stood still too."""
        if self._mode not in HALTED and not (self._in_lockstep and self._parts.driver.simulated):
            self.fault(cause)

    def note_silence(self) -> None:
        """Of a plant on its own clock, where no ticks pass that could count it."""
        self.stops.silent_at = self._parts.ring.written
        self._fault_once(f"no sample for limits.blind_time = {self._parts.timing.blind:g} s")

    def _fault_once(self, cause: str) -> None:
        if self._mode is not Mode.FAULT:
            self.fault(cause)

    def report(self) -> None:
        """Share what changes too seldom to be kept in shared memory."""
        self._parts.has_new_objective[0] = self._controller.has_new_objective
        if self._controller.tracker.moves:
            self._parts.shared_parameters.write(self._controller.tracker)
        for reason, count in self._parts.driver.discarded.items():
            self._parts.counters.values[Count.DISCARDED + REASONS.index(reason)] = count

    def note(self, bad: BadSample) -> None:
        if (now := monotonic()) >= self._quiet_until.get(bad.reason, 0.0):
            self._quiet_until[bad.reason] = now + QUIET_TIME
            self._link.send("bad_sample", after=self._parts.ring.written, text=f"{bad}"[:1000])

    def fault(self, cause: str) -> None:
        self._command({"command": "fault", "cause": cause})

    def _command(self, order: Message) -> None:
        """All that reaches the controller between ticks comes this way, so that `replay` can repeat it."""
        self._link.send("command", after=self._parts.ring.written, planned=self._parts.planned[0], **order)
        is_repeat = order["command"] == "stop" and self._mode in HALTED
        self._controller.obey(order)
        if is_repeat and self.stops.state is not Stop.PENDING:  # what was known of the last one is old
            self._parts.driver.make_safe()
            self.stops.begin()
        self.report()

    def _tell(self, mode_state: ModeState) -> None:
        after = self._parts.ring.written + self._controller.in_tick
        self._link.send("standing", after=after, **asdict(mode_state))
        old, self._mode = self._mode, mode_state.mode
        if sends_stop(old, self._mode):
            self.stops.begin()
        elif self._mode in DRIVING or (old in HALTED and self._mode not in HALTED):
            self.stops.cancel()

    def _obey(self, message: Message) -> None:
        kind, number, refusal = message.pop("kind"), message.pop("id", None), None
        match kind:
            case "exit":
                raise Finished(message["why"])
            case "pause":
                self._parts.agent.pause()
                self.is_paused = True
            case "resume":
                refusal = None if self.is_paused else "the pause was broken off"
                self.is_paused = False
            case _:
                before = self._controller.mode_state
                try:
                    self._command({"command": kind, **message})
                except CqctlError as error:
                    if self._controller.mode_state is not before:  # no refusal: the driver raised halfway
                        raise
                    refusal = str(error)
        self._link.send("done", id=number, refusal=refusal)
