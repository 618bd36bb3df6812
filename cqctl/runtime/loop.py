"""The loop process: one thread that owns the driver. It touches no disk, and every wait has a deadline."""

import logging
import math
import os
from time import monotonic
from typing import NoReturn

from cqctl.config.problem import method_of
from cqctl.control.cache_warmer import CacheWarmer
from cqctl.control.modes import DRIVING, HALTED, Mode
from cqctl.driver import BadSample, Drop, Sample
from cqctl.errors import CheckRig, CqctlError, DriverError, describe
from cqctl.runtime import realtime
from cqctl.runtime.clock import LONGEST_REST, Clock, PlantClock, WallClock, is_silence
from cqctl.runtime.command_handler import CommandHandler, Finished
from cqctl.runtime.extent import Extent
from cqctl.runtime.link import Link
from cqctl.runtime.parts import Parts
from cqctl.runtime.systemd import is_service

log = logging.getLogger(__name__)


class Loop:
    def __init__(self, parts: Parts, link: Link, extent: Extent) -> None:
        self._parts, self._link, self._extent = parts, link, extent
        self._driver, self._controller = parts.driver, parts.controller
        self._handler = CommandHandler(parts, link)
        self._is_ours = True  # false once the device has shown itself to be something else

    def main(self) -> NoReturn:
        """Unless its last message says `has_left`, the supervisor makes the plant safe."""
        outcome: dict[str, object] = {}
        try:
            try:
                self._driver.open()
            except CqctlError:
                self._is_ours = False
                raise
            try:
                self._run()
            except Finished as finished:
                outcome["why"] = str(finished) or "its work is done"
            finally:
                self._leave()
                outcome["has_left"] = True
                self._link.send("closing")
                self._driver.close()
        except BaseException as error:
            outcome |= (
                {"fault": describe(error)} if self._is_ours else {"refusal": str(error), "has_left": True}
            )
        finally:
            self._handler.report()
            self._link.send("ended", **outcome)
            self._speak_if_alone(outcome)
            os._exit(0)

    def _speak_if_alone(self, outcome: dict[str, object]) -> None:
        list(self._link.receive())  # its closing comes behind any last messages
        if self._link.is_closed:
            log.error("The run ended: the supervisor has gone.")
            if error := self._handler.stops.error if "has_left" in outcome else outcome.get("fault"):
                log.critical("%s", CheckRig(str(error)))

    def _run(self) -> None:
        parts, clock = self._parts, self._get_ready()
        sample = self._first_sample()
        self._controller.begin()
        if self._controller.mode_state.mode in HALTED:
            self._handler.stops.begin()
        elif self._handler.stops.state is None:  # a stop of this run is seen through
            self._handler.stops.cancel()  # only now does it no longer matter whether the last left the rig on
        self._handler.gaps.excuse()
        if isinstance(sample, BadSample):
            self._handler.fault(f"no first sample in {parts.timing.start:g} s ({sample})")
        self._tick(clock, sample)

    def _get_ready(self) -> Clock:
        parts, rest, settings = self._parts, self._handler.rest, self._parts.config.loop
        parts.memory.touch()
        patience = parts.config.limits.blind_time or math.inf
        clock: Clock = PlantClock(parts.agent.backups, rest, patience, self._handler.note_silence)
        if settings.clock == "wall":
            clock = WallClock(settings.h, rest, CacheWarmer(parts.config, self._controller).rehearse)
            parts.agent.touch()
        granted = realtime.set_up(settings)
        if isinstance(clock, WallClock):
            clock.has_priority = granted["fifo"]
        parts.loop_pulse.beat()  # or the time that all this took would count as a hang
        self._link.send("ready", realtime=granted)
        return clock

    def _tick(self, clock: Clock, sample: Sample | BadSample) -> None:
        parts, controller, handler, read = self._parts, self._controller, self._handler, self._driver.read
        steps, last_index = self._extent.steps, self._extent.duration / parts.config.loop.h - 1 - 1e-6
        plans, planned, publish = method_of(parts.config).plans, parts.planned, parts.ring.publish
        look_for_gap, optimiser = handler.gaps.look, controller.optimiser
        clock.start()
        while True:
            read_at = monotonic()
            controller.act(clock.index, sample, clock.is_late)
            response = monotonic() - read_at
            controller.learn()
            publish(clock.index, clock.lateness, clock.is_late, response, planned[0], sample, controller)
            if controller.bad:
                handler.note(controller.bad)
            steps -= 1
            if steps <= 0 or clock.index >= last_index:
                raise Finished("--steps is reached" if steps <= 0 else "--duration is reached")
            if plans:
                parts.has_new_objective[0] = controller.has_new_objective
                clock.plan(self._plan, bool(optimiser and optimiser.is_busy))
            sample = clock.next_sample(read)
            if gap := look_for_gap():
                handler.note_gap(gap)

    def _plan(self) -> int:
        parts = self._parts
        if self._handler.is_paused:
            parts.rests[0] += 1
            return 0
        parts.is_planning[0] = True
        done = self._controller.plan()
        parts.planned[0] += done > 0
        parts.rests[0] += not done
        parts.is_planning[0] = False
        return done

    def _first_sample(self) -> Sample | BadSample:
        """No action is sent until the device has shown that it is the rig, or is merely silent."""
        parts, began = self._parts, monotonic()
        patience = parts.timing.start
        complain_at = began + patience / 2
        is_timed = parts.config.loop.clock == "wall" or parts.config.limits.start_time
        worst, may_enable, mode_state = BadSample(Drop.SILENT), True, self._controller.mode_state
        self._handler.rest(0.0)  # a stop or an `arm` that came during the start
        while (waited := monotonic() - began) < patience or (is_silence(worst) and not is_timed):
            sample = self._driver.read(monotonic() + max(parts.longest_read, LONGEST_REST))
            if not isinstance(sample, BadSample):
                return sample
            worst = sample if is_silence(worst) or not is_silence(sample) else worst
            self._handler.gaps.excuse()
            if is_service() and self._driver.is_absent():  # at boot, the network or the plant may come late
                if (began := monotonic()) > complain_at:
                    self._handler.note(worst)
            elif waited > patience / 2 and is_silence(worst):
                self._handler.note(worst)
                if may_enable and self._controller.mode_state.mode in DRIVING:
                    may_enable = False
                    self._driver.start()  # some rigs say nothing until they are enabled
            self._handler.rest(0.0 if is_silence(sample) else 0.001)
        # A command may have enabled the device meanwhile, and then it must not be walked away from.
        is_untouched = may_enable and self._controller.mode_state is mode_state
        if worst.reason in (Drop.MALFORMED, Drop.OVERSIZED, Drop.REFUSED) and is_untouched:
            self._is_ours = False
            raise DriverError(f"no valid sample in {patience:g} s, so no action was sent: {worst.detail}")
        return worst

    def _leave(self) -> None:
        if not self._is_ours:
            return
        stops = self._handler.stops
        is_untouched = not self._parts.ring.written and stops.state is None and self._driver.is_absent()
        if self._controller.mode_state.mode is not Mode.OBSERVE and not is_untouched:
            try:
                self._driver.make_safe()
            finally:  # or the supervisor may not know that mode observe has ended, and that a stop is owed
                stops.begin()
        stops.finish()
