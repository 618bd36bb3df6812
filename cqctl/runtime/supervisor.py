"""The main process. Its first thread only watches the loop; whatever can block has a thread of its own."""

import contextlib
import gc
import logging
import os
import select
import threading
from collections.abc import Callable, Iterable
from dataclasses import asdict, replace
from time import monotonic
from typing import Any

from numpy.typing import NDArray

from cqctl.config.problem import method_of
from cqctl.control.modes import HALTED, Event, Mode, ModeState
from cqctl.driver import Stop
from cqctl.driver_group import joint_verdict
from cqctl.errors import CheckRig, CqctlError, describe
from cqctl.runtime import commands, realtime
from cqctl.runtime.child import Child
from cqctl.runtime.clock import LONGEST_REST
from cqctl.runtime.exits import ExitRequest, hold_exit_signals
from cqctl.runtime.extent import Extent
from cqctl.runtime.home import Home
from cqctl.runtime.link import Link, Message
from cqctl.runtime.loop import Loop
from cqctl.runtime.parameters import ParameterWatch
from cqctl.runtime.parts import Parts
from cqctl.runtime.progress import Progress
from cqctl.runtime.reception import Reception
from cqctl.runtime.recorder import Recorder
from cqctl.runtime.ring import fingerprint
from cqctl.runtime.state_writer import Snapshot, StateWriter
from cqctl.runtime.statistics import Statistics, finite
from cqctl.runtime.suspend import GOING_TO_SLEEP, staying_awake
from cqctl.runtime.systemd import Notifier
from cqctl.storage.conditions import conditions_of
from cqctl.storage.latch import Latch, stop_fault

log = logging.getLogger(__name__)

LOOKS = 8  # at the loop within limits.hang_time, at least
DRAIN_PERIOD = 0.25  # s between takings of its ticks; a status takes them too
DRAIN_SHARE = 0.1  # of the ring: so many ticks are taken at once
OPEN_TIME = 30.0  # s that a driver may take to open
STOP_TIME = 20.0  # s more that it may wait for the device's answers, once a stop has gone out
CLOSE_TIME = 2.0  # s more that it may take to close, once the plant is safe
SAVE_TIME = 60  # s that systemd is asked to allow for the last checkpoint

# Runs beside the daemon, such as a progress display. Entered after the fork, so it may start threads.
Companion = Callable[["Supervisor"], contextlib.AbstractContextManager[object]]


class Supervisor:
    def __init__(
        self, parts: Parts, home: Home, latch: Latch, recorder: Recorder, reception: Reception
    ) -> None:
        self.parts, self.recorder, self._reception = parts, recorder, reception
        self.mode_state, self.statistics = parts.controller.mode_state, Statistics(parts.config)
        self._home = home
        self._stop: Stop | None = None  # what is known of this run's last one
        self._stop_error = latch.stop_error
        self.unsaved: str | None = None  # once the run is over: why the disk lacks some of its state
        self.refusal: str | None = None  # why the loop would not begin, in which case it has sent no action
        self.listeners: list[Callable[[NDArray[Any]], None]] = [self.statistics.add]  # none may block
        self.web: str | None = None  # the live page's URL
        self.only_stops: str | None = None  # if so, the answer to any other command
        self.saves_plans = True  # planning alone calls for a checkpoint
        settings = parts.config.checkpoint
        self._state_writer = StateWriter(home.folder, latch, settings, self._revision, self._snapshot)
        self.parameters = ParameterWatch(
            parts.config, parts.controller.tracker, parts.shared_parameters, self._state_writer.remember
        )
        self.progress = Progress(parts.config, parts.agent, method_of(parts.config).plans, parts.best_cost)
        self.listeners += [self.parameters.keep_profiles, self.follow_progress]
        self._notifier, self._draining = Notifier(), threading.Lock()
        self._realtime: dict[str, Any] | None = None  # what the loop got, once it is ready
        self._outcome: Message | None = None  # the loop's last message
        self._patience = OPEN_TIME  # s that the loop may be silent
        self._is_over = False

    def run(self, extent: Extent, companions: Iterable[Companion] = ()) -> dict[str, Any]:
        """Returns the last status. Raises CqctlError if the loop refused to begin."""
        gc.freeze()  # or a full collection goes through all of Numba, and holds up the pulse for 0.1 s
        stopped, patience = self._reception.close(), self.parts.longest_read + OPEN_TIME
        hold_exit_signals()  # from here on an exit has something to undo
        self._state_writer.claim()
        self._child = Child(lambda link: self._be_the_loop(link, extent), patience, stopped)
        if stopped:  # even if the loop never gets as far as to say so
            self._note(self.mode_state.after(Event.STOP))
        exit_request = ExitRequest()
        with contextlib.ExitStack() as stack:
            self._state_writer.start()
            self.recorder.start()
            complaint: str | None = "the supervisor failed"
            try:
                self._reception.server.serve_in_background(self.handle)
                stack.enter_context(self._home.watching(self._leave_home))
                if not self.parts.driver.simulated:
                    stack.enter_context(staying_awake(self._may_be_on, self._prepare_for_sleep))
                for companion in companions:
                    stack.enter_context(companion(self))
                complaint = self._watch(exit_request)
            finally:
                self._finish(complaint)
        if self.refusal is not None:
            raise CqctlError(self.refusal)
        return self.status()

    def _be_the_loop(self, link: Link, extent: Extent) -> None:
        self._home.control.socket.close()  # the claims stay, until the plant is safe
        os.dup2(2, 1)  # a driver's prints stay out of `--json`
        Loop(self.parts, link, extent).main()

    def _watch(self, exit_request: ExitRequest) -> str | None:
        """Until the loop ends. Returns a complaint if it hung."""
        parts, link, drain_at = self.parts, self._child.link, 0.0
        period = min(LONGEST_REST, parts.timing.hang / LOOKS)
        while self._outcome is None and not link.is_closed:
            ready = select.select([link.fileno(), exit_request.fileno()], (), (), period)[0]
            parts.supervisor_pulse.beat()
            if exit_request.fileno() in ready and (name := exit_request.take()):
                link.send("exit", why=name)
            for message in self._child.messages():
                self._hear(message)
            silence = parts.loop_pulse.silence(now := monotonic())
            grace = STOP_TIME * (self._stop is Stop.PENDING)
            if silence > self._patience + grace:
                return f"the loop hung for over limits.hang_time = {parts.timing.hang:g} s, and was killed"
            if silence <= parts.longest_read + LONGEST_REST + grace:
                self._notifier.feed_watchdog(now)
            if not link.is_closed and (now >= drain_at or parts.ring.backlog() > DRAIN_SHARE):
                drain_at = now + DRAIN_PERIOD
                self._drain(wait=False)
        return None

    def _drain(self, wait: bool = True) -> None:
        """Hand the new ticks on, unless another thread is doing so and we may not wait."""
        if not self._draining.acquire(wait):
            return
        try:
            first, records = self.parts.ring.drain()
            if len(records):
                self.recorder.add(first, records)
                for listener in self.listeners:
                    listener(records)
        finally:
            self._draining.release()

    def follow_progress(self, records: NDArray[Any]) -> None:
        progress, before = self.progress, self.progress.state
        progress.add(records, self.parts.rests[0], self.parts.has_new_objective[0])
        if progress.state is not before:
            word = {"state": str(progress.state), "reason": progress.reason}
            self.recorder.note({"kind": "state", "after": self.parts.ring.taken, **word})

    def _hear(self, message: Message) -> None:
        if "after" in message:
            self.recorder.note(message)
        match message["kind"]:
            case "ready":
                self._realtime = message["realtime"]
                if message["realtime"]["cpu"] is not None:
                    realtime.keep_off(message["realtime"]["cpu"])
                self._patience = self.parts.timing.hang + self.parts.longest_read
                self._notifier.notify(READY=1, STATUS=self.mode_state.mode)
                log.info("Mode %s, h = %g s.", self.mode_state.mode, self.parts.config.loop.h)
                self.progress.tell()
            case "standing":
                self._note(ModeState(Mode(message["mode"]), Mode(message["selected"]), message["fault"]))
            case "command" if message["command"] == "set":
                self.parameters.note_set(message["parameters"])
                self.progress.costs.note_change()
            case "command" if message["command"] == "mode" and message["mode"] != Mode.SAFE:
                self._state_writer.remember(selected=message["mode"])  # never that of `run --mode`
            case "stop":
                self._note_stop(message["state"] and Stop(message["state"]), message["error"])
            case "bad_sample":
                log.warning("Bad sample (%s).", message["text"].rstrip("."))
            case "closing":
                self._patience += CLOSE_TIME
            case "ended":
                self._outcome, self.refusal = message, message.get("refusal")

    def _note(self, mode_state: ModeState) -> None:
        halted = str(mode_state.mode) if mode_state.mode in HALTED else None
        self._state_writer.remember(halted=halted, fault=mode_state.fault)
        if mode_state.mode is not self.mode_state.mode:
            self._notifier.notify(
                STATUS=f"fault: {mode_state.fault}" if mode_state.fault else mode_state.mode
            )
            if mode_state.fault:
                log.error("Fault: %s. Only the safe action is sent until `arm`.", mode_state.fault)
            else:
                log.info("Mode %s.", mode_state.mode)
        self.mode_state = mode_state

    def _note_stop(self, stop: Stop | None, error: str | None = None) -> None:
        if stop is not Stop.PENDING and error != self._stop_error:
            if error and stop_fault(error) != self.mode_state.fault:
                log.critical("%s", CheckRig(error))
            elif stop and not error:
                log.info("The stop is %s now.", stop)
            self._stop_error = error
            self._state_writer.remember(stop_error=error)
        self._stop = stop

    def _may_be_on(self) -> bool:
        return self.mode_state.mode not in HALTED or self._stop is Stop.PENDING

    def _prepare_for_sleep(self) -> None:
        if self.mode_state.mode not in HALTED:
            self._fault(GOING_TO_SLEEP)

    def _leave_home(self, cause: str) -> None:
        self._state_writer.follow(self._home.whereabouts())
        self._fault(cause)

    def _fault(self, cause: str) -> None:
        """From any thread but the watching one."""
        with contextlib.suppress(CqctlError):  # the loop is ending or hung, which ends in a stop too
            self._child.command("fault", cause=cause)

    def _finish(self, complaint: str | None) -> None:
        """The plant first, then the disk."""
        self._child.kill()
        for message in self._child.messages():
            self._hear(message)
        parts, outcome = self.parts, self._outcome or {}
        only_observed = self.mode_state.mode is Mode.OBSERVE and self._stop is not Stop.PENDING
        if not (outcome.get("has_left") or only_observed):
            self._rescue()
        is_safe = self._stop is not Stop.FAILED
        self._is_over = True
        self._notifier.notify(STOPPING=1)
        if is_safe:  # so systemd's own safe action is in no hurry
            self._notifier.notify(EXTEND_TIMEOUT_USEC=SAVE_TIME * 10**6)
        cause = (
            outcome.get("fault") if self._outcome else complaint or f"the loop process {self._child.ending()}"
        )
        if fault := cause or (not is_safe and stop_fault(self._stop_error or "")):
            self._hear(
                {
                    "kind": "standing",
                    "after": parts.ring.written,
                    **asdict(self.mode_state.after(Event.FAULT, fault)),
                }
            )
        self._drain()
        self.parameters.finish(is_clean=not cause)
        self._state_writer.finish(save=not parts.is_planning[0], is_safe=is_safe)
        self.unsaved = "; ".join(self._state_writer.errors.values()) or None
        # A loop that did not end by itself may have been in the middle of an update.
        q = fingerprint(parts.agent.q) if self._outcome and not cause else None
        self.recorder.note(
            {"kind": "ended", "after": parts.ring.written, "planned": parts.planned[0], "q": q}
        )
        self.recorder.finish()
        if self.refusal is None:
            log.info("The run ended: %s.", cause or outcome["why"])

    def _rescue(self) -> None:
        self._stop = Stop.PENDING
        try:
            verdict = joint_verdict([self.parts.driver.rescue()])
        except Exception as error:
            self._note_stop(Stop.FAILED, describe(error))
        else:
            self._note_stop(verdict)

    def _revision(self) -> int:
        """It changes whenever there is something new to save."""
        planned = int(self.parts.planned[0]) if self.saves_plans else 0
        return self.parts.agent.updates and self.parts.agent.updates + planned

    def _snapshot(self) -> Snapshot:
        """Q is valid at any instant. The model changes only in planning, which the loop pauses."""
        parts = self.parts
        if self._is_over:
            arrays = parts.agent.stored()
        else:
            try:
                self._child.command("pause")
                arrays = parts.agent.stored(as_paused=True)
            finally:
                self._child.command("resume")
        problem = replace(parts.problem, parameters=self.parameters.values)
        merit = {"recent_cost": self.statistics.recent_cost, **parts.agent.progress()}
        merit["best_cost"] = self.progress.best_cost
        conditions = conditions_of(parts.config, problem, parts.has_new_objective[0])
        return conditions, arrays, {name: finite(value) for name, value in merit.items()}

    def handle(self, request: dict[str, Any]) -> dict[str, Any]:
        """One command, from any thread but the watching one. Returns the status after it."""
        command, arguments = commands.checked(request, self.parts.config, self.parts.driver)
        if self.only_stops and (command in ("set", "arm") or arguments.get("mode", Mode.SAFE) != Mode.SAFE):
            raise CqctlError(self.only_stops)
        if command == "arm" and self._home.loss:
            raise CqctlError(f"not armed: {self._home.loss}. End this daemon, and start it again.")
        if command != "status":
            self._child.command(command, **arguments)
        return self.status()

    def status(self) -> dict[str, Any]:
        self._drain()
        stop = self._stop  # first, since a verdict comes after the fault and the error that go with it
        parts, mode_state, counts = self.parts, self.mode_state, self.parts.counters.report()
        learning = {
            "state": self.progress.state,
            "reason": self.progress.reason,
            "recent_cost": self.statistics.recent_cost,
            "acting": parts.agent.acting,
            **{name: finite(value) for name, value in parts.agent.progress().items()},
            "outside_s": counts.pop("outside") * parts.config.loop.h,
        }
        return {
            "mode": mode_state.mode,
            "fault": mode_state.fault,
            "selected": mode_state.selected,
            "stop": stop,
            "stop_error": self._stop_error,
            **counts,
            "updates": parts.agent.updates,
            "learning": learning,
            **self.statistics.report(),
            "parameters": self.parameters.values,
            "profiles": self.parameters.profiles(mode_state.mode),
            "realtime": self._realtime,
            "lost_records": parts.ring.lost + self.recorder.lost,
            "checkpoint_age": self._state_writer.checkpoint_age,
            "storage_error": "; ".join(
                filter(None, [*self._state_writer.errors.copy().values(), self.recorder.error])
            )
            or None,
            "web": self.web,
            "state_dir": self._home.name,
            "pid": os.getpid(),
            "loop_pid": self._child.pid,
        }
