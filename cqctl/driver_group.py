"""Several devices as one driver. None of them can keep another from its stop.

Each has a thread, which works only while the caller waits for it. So a tick is still one thing after another,
and a driver is never called from two threads at once.
"""

import contextlib
import os
import queue
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass, replace
from functools import partial
from time import monotonic
from typing import Any, TypeVar

from cqctl.driver import CUT_OFF, SAYS_FAILED, Action, BadSample, Driver, Drop, Rig, Sample, Stop, Table
from cqctl.errors import ConfigError, DriverError, describe

ResultT = TypeVar("ResultT")

SENDING_TIME = 0.2  # s that `make_safe` waits for the slowest device; `confirm_stop` waits for the rest
CHECKING_TIME = 15.0  # s after which a driver that checks its stop is taken to hang
RESCUE_TIME = 20.0  # s, likewise, for one that must open its link first
CLOSING_TIME = 1.0  # s
STEP_TIME = 0.02  # s between two steps of a check
LOST = (Drop.DISCONNECTED, Drop.RESTARTED)


@dataclass(frozen=True)
class Role:
    """One [[driver]] table, and its share of the rig."""

    name: str  # for messages
    kind: type[Driver[Any]]
    settings: Table
    fields: tuple[str, ...]
    actions: tuple[str, ...]


class GroupSettings(Table):
    roles: Any  # a tuple of Role, checked as it was made


def stop_each(
    drivers: Sequence[Driver[Any]], stop: Callable[[Driver[Any]], Stop | None], extra_time: float = 0.0
) -> list[Stop | Exception | None]:
    """All at once. Returns each one's verdict or exception; one that hangs is left behind."""
    workers = [_Worker() for _ in drivers]
    futures = [worker.submit(partial(stop, driver)) for worker, driver in zip(workers, drivers, strict=True)]
    wait(futures, RESCUE_TIME + extra_time + max((driver.boot_time() for driver in drivers), default=0.0))
    for worker in workers:
        worker.end()
    return [
        _outcome(future)
        if future.done()
        else DriverError(f"the driver {type(driver).__name__} hangs in its stop")
        for driver, future in zip(drivers, futures, strict=True)
    ]


def joint_verdict(outcomes: Sequence[Stop | Exception | None]) -> Stop:
    """Raises DriverError, with the words of each device that failed."""
    if complaints := [describe(each).rstrip(".") for each in outcomes if isinstance(each, Exception)]:
        raise DriverError("; ".join(complaints))
    if Stop.FAILED in outcomes:
        raise DriverError(SAYS_FAILED)
    return Stop.CONFIRMED if all(each is Stop.CONFIRMED for each in outcomes) else Stop.SENT


def _outcome(future: Future[ResultT]) -> ResultT | Exception:
    try:
        return future.result()
    except Exception as error:  # a user's own driver may raise anything
        return error


class _Worker:
    """Unlike the standard library's, it does not keep the process from ending."""

    def __init__(self) -> None:
        self._calls: queue.SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = queue.SimpleQueue()
        self._last: Future[Any] | None = None
        self.thread = threading.Thread(target=self._serve, name="device", daemon=True)
        self.thread.start()

    @property
    def is_busy(self) -> bool:
        return self._last is not None and not self._last.done()

    def submit(self, call: Callable[[], ResultT]) -> Future[ResultT]:
        self._last = future = Future[ResultT]()
        self._calls.put((future, call))
        return future

    def end(self) -> None:
        self._calls.put(None)
        if not self.is_busy:
            self.thread.join()

    def _serve(self) -> None:
        while job := self._calls.get():
            future, call = job
            try:
                future.set_result(call())
            except BaseException as error:
                future.set_exception(error if isinstance(error, Exception) else DriverError(repr(error)))


class _Member:
    worker: _Worker

    def __init__(self, role: Role, rig: Rig) -> None:
        share = replace(
            rig,
            fields=role.fields,
            safe={name: value for name, value in rig.safe.items() if name in role.actions},
            values={name: values for name, values in rig.values.items() if name in role.actions},
            continuous=rig.continuous.intersection(role.actions),
        )
        self.role, self.driver = role, role.kind(role.settings, share)
        self.last: Sample | BadSample = {}
        self.is_read = False  # `last` is its part of the sample that is being put together
        self.owes_start = False
        self.step: Future[Any] | None = None  # of its stop
        self.verdict: Stop | Exception = Stop.CONFIRMED

    def write(self, action: Action) -> None:
        if self.driver.has_stop() and not self.worker.is_busy:
            self.driver.write({name: action[name] for name in self.driver.rig.safe})

    def check(self) -> Stop:
        verdict = self.driver.confirm_stop()
        if verdict is Stop.FAILED:
            raise DriverError(f"{self.role.name}: {SAYS_FAILED}")
        if verdict is Stop.UNCHECKED and _is(self.last, CUT_OFF):
            raise DriverError(f"{self.role.name}: the last sample was bad ({self.last})")
        return verdict

    def collect(self) -> None:
        if self.step and self.step.done():
            outcome, self.step = _outcome(self.step), None
            self.verdict = Stop.PENDING if outcome is None else outcome


def _is(sample: Sample | BadSample, reasons: Sequence[Drop]) -> bool:
    return isinstance(sample, BadSample) and sample.reason in reasons


class DriverGroup(Driver[GroupSettings]):
    Settings = GroupSettings

    def __init__(self, settings: GroupSettings, rig: Rig) -> None:
        super().__init__(settings, rig)
        self._members: list[_Member] = []
        mistakes = []
        for role in settings.roles:
            try:
                self._members.append(_Member(role, rig))
            except ConfigError as error:
                mistakes += [f"{role.name}: {line}" for line in str(error).splitlines()]
        if mistakes:
            raise ConfigError("\n".join(mistakes))
        self._stoppable = [member for member in self._members if member.driver.has_stop()]
        self._opened: list[_Member] = []
        self.passive = all(driver.passive for driver in self.members())
        self.simulated = all(driver.simulated for driver in self.members())  # type: ignore[misc]
        self._has_sample = self._has_started = self._has_read = False

    def members(self) -> Sequence[Driver[Any]]:
        return [member.driver for member in self._members]

    def addresses(self) -> Sequence[str]:
        return [address for driver in self.members() for address in driver.addresses()]

    def attach(self) -> None:
        for driver in self.members():
            driver.attach()

    def open(self) -> None:
        self._has_sample = self._has_started = self._has_read = False
        for member in self._members:
            member.worker = _Worker()
            self._opened.append(member)
            member.driver.open()

    def is_absent(self) -> bool:
        return not self._has_started and any(driver.is_absent() for driver in self.members())

    def start(self) -> None:
        """Until there has been a whole sample, only the silent are enabled: no supply beside a dead meter."""
        self._has_started = True
        for member in self._members:
            member.owes_start = True
            if (
                self._has_sample
                or not self._has_read
                or (member.role.fields and _is(member.last, [Drop.SILENT]))
            ):
                self._start(member)

    def read(self, deadline: float) -> Sample | BadSample:
        if not self._has_read:
            self._has_read = True
            self._share_priority()
        self._gather([member for member in self._members if not member.is_read], deadline)
        if any(driver.discarded for driver in self.members()):
            self.discarded = sum((driver.discarded for driver in self.members()), Counter())
        result = self._merge()
        # On its own clock a plant is waited for, and the other devices' samples keep.
        is_awaited = self.rig.clock == "plant" and not _is(result, LOST)
        silent = [member for member in self._members if is_awaited and _is(member.last, [Drop.SILENT])]
        for member in self._members:
            member.is_read = bool(silent) and member not in silent
        if silent:
            return silent[0].last
        if not isinstance(result, BadSample):
            self._has_sample = True
            for member in self._members:
                self._start(member)
        return result

    def write(self, action: Action) -> None:
        for member in self._members:
            member.write(action)

    def reset(self) -> bool:
        others = [member for member in self._members if member.worker.is_busy or not member.driver.reset()]
        if len(others) == len(self._members):
            return False
        for member in others:
            member.write(self.rig.safe)
        return True

    def make_safe(self) -> None:
        for member in self._members:
            member.owes_start = False
        for member in self._stoppable:
            member.verdict, member.step = Stop.PENDING, member.worker.submit(member.driver.make_safe)
        self._await_steps(SENDING_TIME)

    def confirm_stop(self) -> Stop:
        """While one device keeps us waiting, the others go on with their own checks."""
        until = monotonic() + CHECKING_TIME
        while True:
            for member in self._stoppable:
                if member.verdict is Stop.PENDING and not member.step:
                    member.step = member.worker.submit(member.check)
            if self._await_steps(STEP_TIME) or monotonic() >= until:
                break
        for member in self._stoppable:
            if member.step:
                member.verdict = DriverError(f"{member.role.name}: the driver hangs in its stop")
                member.step = None
        verdicts = [member.verdict for member in self._stoppable]
        return Stop.PENDING if Stop.PENDING in verdicts else joint_verdict(verdicts)

    def may_retry_stop(self, bad: BadSample | None) -> bool:
        """A dead meter is no reason to leave a supply on."""
        failed = [member for member in self._stoppable if isinstance(member.verdict, Exception)]
        return any(not isinstance(member.last, BadSample) for member in failed)

    def close(self) -> None:
        opened, self._opened = self._opened, []
        wait([member.worker.submit(member.driver.close) for member in opened], CLOSING_TIME)
        for member in opened:
            member.worker.end()

    def rescue(self) -> Stop:
        drivers = [member.driver for member in self._stoppable]
        return joint_verdict(stop_each(drivers, lambda driver: driver.rescue()))

    def make_safe_unattached(self) -> Stop:
        drivers = [member.driver for member in self._stoppable]
        return joint_verdict(stop_each(drivers, lambda driver: driver.make_safe_unattached()))

    def _start(self, member: _Member) -> None:
        if member.owes_start and not member.worker.is_busy:
            member.owes_start = False
            member.driver.start()

    def _gather(self, members: list[_Member], deadline: float) -> None:
        """Those that must be asked are asked at once. What the others send waits for us meanwhile."""
        here: list[_Member] = []
        away = []
        for member in sorted(members, key=lambda member: not member.driver.converses):
            if member.worker.is_busy:
                member.last = BadSample(Drop.SILENT, f"{member.role.name}: the driver is still at its stop.")
            elif here and member.driver.converses:
                away.append((member, member.worker.submit(partial(member.driver.read, deadline))))
            else:
                here.append(member)
        for member in here:
            member.last = member.driver.read(deadline)
        for member, future in away:
            member.last = future.result()

    def _merge(self) -> Sample | BadSample:
        """The gravest bad sample, or else all fields, each from the device that it was given to."""
        bad = [member.last for member in self._members if isinstance(member.last, BadSample)]
        if bad:
            order = {Drop.DISCONNECTED: 0, Drop.RESTARTED: 1, Drop.SILENT: 3}
            return min(bad, key=lambda each: order.get(each.reason, 2))
        sample: dict[str, float] = {}
        own: dict[str, float] = {}
        for member in self._members:
            if not isinstance(values := member.last, BadSample):
                sample |= values
                for name in member.role.fields:
                    if name not in values:
                        return BadSample(
                            Drop.MALFORMED, f"{member.role.name}: the sample has no field {name}."
                        )
                    own[name] = values[name]
        return sample | own

    def _await_steps(self, seconds: float) -> bool:
        """Whether all have ended."""
        unfinished = wait([member.step for member in self._stoppable if member.step], seconds).not_done
        for member in self._stoppable:
            member.collect()
        return not unfinished

    def _share_priority(self) -> None:
        """A real-time loop must not wait for a thread of ordinary priority."""
        if (parameters := os.sched_getparam(0)).sched_priority:
            for member in self._members:
                with contextlib.suppress(OSError):
                    os.sched_setscheduler(member.worker.thread.native_id or 0, os.SCHED_FIFO, parameters)
