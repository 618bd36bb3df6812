"""The tick. Time, samples and commands come in as arguments, so rigs, tests and logs share it."""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any, Protocol

from cqctl.config.parameters import first_values
from cqctl.config.schema import Config
from cqctl.control.answering import Trouble
from cqctl.control.baseline import make_baseline
from cqctl.control.counters import REASONS, Count, Counters
from cqctl.control.envelope import Envelope
from cqctl.control.episodes import Episodes, Turn
from cqctl.control.guard import Guard
from cqctl.control.health import Health
from cqctl.control.homing import Homing
from cqctl.control.modes import DRIVING, HALTED, LEARNING, Event, Fault, Mode, ModeState, sends_stop
from cqctl.control.parameters import ParameterTracker
from cqctl.control.regulating import Regulating
from cqctl.control.signals import Reading, Signals
from cqctl.control.transitions import DelayLine, Transitions
from cqctl.control.watch import Watch
from cqctl.driver import Action, BadSample, Drop, Sample
from cqctl.errors import CqctlError
from cqctl.learning.agent import Agent
from cqctl.learning.problem import End

# An enum takes 50 ns to find a member, and a tick asks for these.
LEARN, BASELINE, OBSERVE = Mode.LEARN, Mode.BASELINE, Mode.OBSERVE
MESSAGES = 1024  # actions whose message to the driver is kept


class Outputs(Protocol):
    """The half of a driver that acts on the plant."""

    def start(self) -> None: ...
    def write(self, action: Action) -> None: ...
    def make_safe(self) -> None: ...
    def reset(self) -> bool: ...


class NoOutputs:
    """For a controller with no plant behind it."""

    def start(self) -> None: ...
    def write(self, action: Action) -> None: ...
    def make_safe(self) -> None: ...
    def reset(self) -> bool:
        return False


class Controller:
    def __init__(
        self,
        config: Config,
        agent: Agent,
        outputs: Outputs,
        mode_state: ModeState = ModeState(),  # noqa: B008
        parameters: Mapping[str, float] | None = None,
        counters: Counters | None = None,
        is_real: bool = False,
    ) -> None:
        self.agent, self.mode_state, self.counters = agent, mode_state, counters or Counters()
        parameters = first_values(config) | dict(parameters or {})
        self.signals, self.guard = Signals(config, parameters), Guard(config)
        self.tracker = ParameterTracker(config, parameters, self.signals, agent, self._note_parameters)
        self.parameters, self._follows = self.tracker.values, self.tracker.moves
        self.episodes = Episodes(config, self.signals, self.counters, outputs.reset)
        self.transitions = Transitions(config, self.signals, agent)
        self.bad: BadSample | None = None  # this tick's sample, if it was bad
        self.action = self.guard.safe  # this tick's, as applied or observed
        self.was_reset = False  # in place of this tick's action
        self.in_tick = False  # between `act` and `learn`
        self.has_new_objective = False  # the cost or a setpoint has changed since planning last rested
        self.on_change: Callable[[ModeState], None] = lambda mode_state: None
        # Asked each tick, if set, in place of the mode: FROZEN is the policy, BASELINE itself, SAFE nobody.
        self.in_charge: Callable[[], Mode] | None = None
        self._config, self._outputs, self._counts = config, outputs, self.counters.values
        self._h, self._hold = config.loop.h, config.loop.hold
        self._health, self._delay = Health(config, self.signals), DelayLine(config)
        self._baseline, self._trip = make_baseline(config, self.signals), self.signals.slot("limits.trip")
        self.is_real, self._homing = is_real, Homing(config, self.signals)
        self._envelope = Envelope(config, self.signals) if is_real and not config.limits.trip else None
        self._choose, self.optimiser = agent.choose, agent.make_optimiser(self.signals.state)
        self._regulating = agent.regulation and Regulating(config, agent.regulation, self.signals)
        self._named = functools.lru_cache(MESSAGES)(
            lambda action: dict(zip(config.action, action, strict=True))
        )
        self._wanted, self._message = self.guard.safe, self._named(self.action)
        self._index, self._time, self._next_decision = -1, 0.0, 0
        self._mode = mode_state.mode  # at the start of the last tick
        self.watch, self._is_watching = Watch(config, agent, self.signals.state, self.signals.action), False
        self._stride = 1.0  # ticks from one sample to the next
        self._teach = self._usable = self._decided = self._teaches_q = False

    def may_plan(self) -> bool:
        """Frozen takes no new samples, but it must not go on steering for an old setpoint."""
        mode = self.mode_state.mode
        return mode in LEARNING or (mode is Mode.FROZEN and self.has_new_objective)

    def plan(self) -> int:
        """One time slice, as `Agent.plan`, if the mode allows it."""
        return self.beside_paths(self._plan) if self.optimiser else self._plan()

    def work(self) -> int:
        """One time slice, whatever the mode."""
        return self.beside_paths(self._work)

    def beside_paths(self, other: Callable[[], int]) -> int:
        """They take turns only where `plan` does not hold the other work back, so that `work` replays it."""
        if not self.optimiser:
            return other()
        return self.optimiser.beside(other, self.mode_state.mode in LEARNING and not self.watch.holds_back())

    def _plan(self) -> int:
        if not self.may_plan() or (self.watch.holds_back() and not self.has_new_objective):
            return 0
        if not (done := self._work()):
            self.has_new_objective = False
        return done

    def _work(self) -> int:
        return self.watch.plan() or self.agent.plan(designs=self.mode_state.mode in LEARNING)

    def hand_over(self) -> None:
        """Whoever is in charge next decides at once, and a baseline has no integral from before."""
        self._baseline, self._next_decision = make_baseline(self._config, self.signals), 0
        self._homing.is_away = False
        self.watch.note_new_course()
        if self.optimiser:
            self.optimiser.drop()

    def begin(self) -> None:
        """Once, before the first tick."""
        self.break_off(is_safe=True)
        self.watch.begin()
        if self.mode_state.mode in DRIVING:
            self._outputs.start()
        elif self.mode_state.mode in HALTED:
            self._outputs.make_safe()

    def break_off(self, is_safe: bool = False) -> None:
        """The next sample does not follow on from the last, so what was estimated no longer holds."""
        self.watch.cut()
        self._start_from_here()
        if self.optimiser:
            self.optimiser.drop()
        if self._regulating:
            self._regulating.restart(is_safe)

    def _start_from_here(self) -> None:
        self._homing.is_away = False
        if self._envelope:
            self._envelope.restart()

    def act(self, index: int, sample: Sample | BadSample, late: bool = False) -> None:
        """The urgent half of tick `index`: from the sample to the action written."""
        if index != self._index + 1:
            self._skip(index - self._index - 1)
        self._index, self._time = index, index * self._h
        mode = self._mode = self.mode_state.mode
        self._teach, self.in_tick = mode in LEARNING, True
        self._decided = self._teaches_q = self.was_reset = False
        if self._follows:
            self.tracker.advance(index, mode in HALTED)
        try:
            self._sense(sample, late, mode)
            if mode is OBSERVE:
                self._teaches_q = self.episodes.end is not End.FAILURE
            elif self.bad or mode in HALTED:
                self._outputs.write(self._message)
            else:
                self._drive(mode)
        except Fault as fault:
            if mode is Mode.FAULT:
                self._outputs.write(self._message)
            else:
                self.fault(str(fault))

    def learn(self) -> None:
        """The other half, once the action has left."""
        counts, transitions, episodes = self._counts, self.transitions, self.episodes
        self.in_tick = False
        counts[Count.TICKS] += 1
        counts[Count.SWITCHES] = self.guard.switches
        action, decided = self.action, self._decided
        if self.optimiser:
            self.optimiser.follow(self._index, decided)
        trouble = self._regulating and self._regulating.follow(not self.bad, action, self._mode)
        if self._delay.length:
            action, decided = self._delay.push(action, decided)
        if self._usable:
            transitions.arrive(episodes.end, self._teach)
            transitions.leave(action, decided, self.signals.set_action(action), self._teaches_q)
        else:
            self.signals.set_action(action)
            transitions.cut()
        if trouble or (self.watch.is_on and (trouble := self._follow_watch())):
            self._stop_believing(trouble)
        if self.bad:
            counts[Count.DROPPED + REASONS.index(self.bad.reason)] += 1
            return
        counts[Count.OUTSIDE] += self.signals.outside
        if episodes.jumps:
            self._start_afresh()

    def _follow_watch(self) -> Trouble | None:
        was_watching, regulating = self._is_watching, self._regulating
        self.watch.efforts.is_backstop[0] = is_trusted = bool(regulating and regulating.is_trusted())
        # A law with several actions may rightly leave one that hardly matters at its end.
        self._is_watching = self._mode in DRIVING and not (is_trusted and len(self.action) > 1)
        if not self._is_watching:
            if was_watching:
                self.watch.forget()
        elif self.bad:
            self.watch.skip()
        else:
            is_of_q = self._mode is not BASELINE and not (regulating and regulating.is_in_charge())
            return self.watch.follow(self.action, self._stride, is_of_q)
        return None

    def _stop_believing(self, trouble: Trouble) -> None:
        if trouble.cause:
            self.fault(trouble.cause)
            self.watch.forget()
            self.break_off()
        if self._teach:
            (self.agent.retract if trouble.cause else self.agent.retract_samples)(trouble.seconds)
            self.has_new_objective = True  # so that mode frozen too plans again without it

    def _sense(self, sample: Sample | BadSample, late: bool, mode: Mode) -> None:
        """Raises Fault."""
        signals = self.signals
        self._usable = False
        if isinstance(sample, BadSample):
            self.bad, signals.reading = sample, Reading.NO_SAMPLE
            if sample.reason in (Drop.RESTARTED, Drop.DISCONNECTED):
                signals.restart(counters=True)
                self.break_off()
        else:
            signals.values[self._trip] = 0.0
            self.bad = signals.take(sample, self._time)
            if mode is OBSERVE and not self.bad:
                self.bad = self._observe(sample)
            if not self.bad:
                if self._follows:
                    self.tracker.read_fields()
                self.episodes.judge(sample)
                self._usable = signals.complete and not late
            elif sample.get("terminated") or sample.get("truncated"):
                signals.restart()
                self.break_off()
            if abs(signals.values[self._trip]) > 0:
                raise Fault(self._trip_cause())
        if self.bad:
            self._health.bad(self._time, self.bad)
        else:
            self._health.good(self._time, self.action != self.guard.safe)

    def _drive(self, mode: Mode) -> None:
        if self._envelope:
            self._envelope.check()
        turn = self.episodes.turn(self._time)
        if turn == Turn.POLICY:
            self._teaches_q = True
            action = self.guard.admit(self._want(mode), self._time)
        else:
            action = self._fall_back(turn)
        if action != self.action:
            self.action, self._message = action, self._named(action)
        if not self.was_reset:
            self._outputs.write(self._message)

    def _fall_back(self, turn: int) -> tuple[float, ...]:
        """The action while a reset or recovery is under way."""
        self._forget_decision(self.mode_state.mode)
        self._baseline.inherit(None)
        self.watch.cut()
        self._homing.is_away = False
        self.was_reset = turn == Turn.RESET
        if self.was_reset or self._config.baseline is None or self.episodes.jumps:
            return self.guard.stop(self._time)
        if turn == Turn.TAKEOVER:
            self.guard.release()
        return self.guard.admit(self._baseline.want(self._time, self.action), self._time)

    def _want(self, mode: Mode) -> tuple[float, ...]:
        """What whoever is in charge asks of the guard, when no reset or recovery is under way."""
        if self.in_charge and (mode := self.in_charge()) is Mode.SAFE:
            return self.guard.safe
        if not self.signals.outside:
            self._homing.is_away = False
        if mode is BASELINE:
            self._wanted = self._baseline.want(self._time, self.action)
            if self._regulating:
                self._wanted = self._regulating.overrule(self._wanted)
        elif self._regulating and self._regulating.is_in_charge():
            self._homing.is_away = False
            self._wanted = self._regulating.want(self._time, self.action, mode is LEARN)
            if mode is LEARN and self._regulating.probes_alone():
                self._wanted = self.watch.insist(self._wanted, is_lost=True)
        elif self.signals.outside and self._homing.takes_over(self._time):
            self._forget_decision(mode)
            self._wanted = self._homing.action or self._baseline.want(self._time, self.action)
        elif self._index >= self._next_decision:
            planned = self.optimiser.action(self._index, mode is LEARN) if self.optimiser else ()
            wanted = self._choose(self.signals.state, mode is LEARN, planned)
            self._wanted = self.watch.insist(wanted, mode is LEARN and self.watch.knows_no_effect())
            self._next_decision, self._decided = self._index + self._hold, True
        return self.watch.overrule(self._wanted)

    def _observe(self, sample: Sample) -> BadSample | None:
        """Take the action from the sample."""
        seen = []
        for name, actuator in self._config.action.items():
            value = sample.get(actuator.field or name)
            if not isinstance(value, int | float):
                return BadSample(
                    Drop.MALFORMED, f"mode observe needs the action in a field {actuator.field or name}"
                )
            if not math.isfinite(value):
                return BadSample(Drop.NOT_FINITE, f"{name} is {value}, not a finite number")
            listed = self.agent.problem.actions[name]
            if value not in listed:  # devices report in single precision
                value = next((v for v in listed if math.isclose(v, value, rel_tol=1e-6)), value)
            seen.append(float(value))
        self.action = tuple(seen)
        return None

    def _skip(self, ticks: int) -> None:
        self._counts[Count.MISSED] += ticks
        self._delay.skip(ticks)
        if ticks >= self._stride:
            self.watch.skip()
        if self._regulating:
            self._regulating.follow(False, self.action, self._mode, ticks)
        self.transitions.cut()

    def _start_afresh(self) -> None:
        rate = self.transitions.cost_rate
        self.transitions.cut()
        self.transitions.cost_rate = rate
        self.signals.restart()
        self._delay.clear()
        self.break_off(is_safe=True)

    def _forget_decision(self, made_in: Mode) -> None:
        if made_in is LEARN:  # a frozen controller changes nothing, so it may share its agent
            self.agent.cancel_jump()
        if self._regulating:
            self._regulating.resign()
        self._next_decision = 0

    def _trip_cause(self) -> str:
        trip = self.signals.tripped()
        return f"limits.trip: {trip} ({self.signals.describe(trip)})"

    def obey(self, order: Mapping[str, Any]) -> None:
        """A command between ticks, as the control socket and the recording spell it. Raises CqctlError."""
        match order["command"]:
            case "stop":
                self.stop()
            case "arm":
                self.arm()
            case "mode":
                self.select(Mode(order["mode"]))
            case "set":
                self.set_parameters(order["parameters"])
            case "fault":
                self.fault(order["cause"])

    def fault(self, cause: str) -> None:
        self._enter(self.mode_state.after(Event.FAULT, cause))

    def stop(self) -> None:
        self._enter(self.mode_state.after(Event.STOP))

    def select(self, mode: Mode) -> None:
        self._enter(self.mode_state.select(mode))

    def arm(self) -> None:
        """Raises CqctlError while enabling the plant would be unsafe or pointless."""
        if self.mode_state.mode in HALTED:
            if self.bad and self.bad.reason is Drop.DISCONNECTED:
                raise CqctlError(f"not armed: the link is still lost ({self.bad})")
            if not self.bad and self.signals.values[self._trip]:
                raise CqctlError(f"not armed: the rig is still past {self._trip_cause()}")
            if not self.bad and self._envelope and (breach := self._envelope.breach()):
                raise CqctlError(f"not armed: {breach}")
        self._enter(self.mode_state.after(Event.ARM))

    def set_parameters(self, changes: Mapping[str, float]) -> None:
        self.tracker.obey(changes)

    def _note_parameters(self, moves_state: bool, is_sudden: bool) -> None:
        self.has_new_objective = True
        if is_sudden:
            self.watch.note_new_course()
        if moves_state:
            self.transitions.drop()
        if moves_state and is_sudden:
            self.break_off()
        if is_sudden:
            self.transitions.close_early()
            self._next_decision = 0

    def _enter(self, mode_state: ModeState) -> None:
        old, new, self.mode_state = self.mode_state.mode, mode_state.mode, mode_state
        if new is not old:
            self._baseline.inherit(self.action if new is BASELINE and old not in HALTED else None)
            if sends_stop(old, new):
                self._outputs.make_safe()
            if new not in DRIVING or old not in DRIVING:
                self.action = self.guard.stop(self._time)
                self._message = self._named(self.action)
            if new not in HALTED and (old in HALTED or old is OBSERVE):
                self._health.forgive(self._time)
                self.episodes.restart()
                self._start_from_here()
                if new in DRIVING:
                    self._outputs.start()
            self._forget_decision(old)
            self._homing.is_away = False
            if not self.in_tick:  # the way into a trip is still to be learnt
                self.transitions.cut()
        self.on_change(mode_state)
