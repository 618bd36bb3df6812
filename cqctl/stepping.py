"""The daemon's controller, ticked by a Python program that gives it conditioned states."""

import logging
import math
from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np

from cqctl.config.actions import as_configured
from cqctl.config.names import Names, expressions
from cqctl.config.parameters import CLOCK, held_still
from cqctl.config.reader import validate
from cqctl.config.schema import Config, Episode, Limits, Signal
from cqctl.config.settable import Settable
from cqctl.control.controller import Controller, NoOutputs
from cqctl.control.modes import Mode, ModeState
from cqctl.driver import BadSample, Drop
from cqctl.errors import ConfigError, CqctlError
from cqctl.formulas import syntax
from cqctl.learning import scope
from cqctl.learning.agent import Agent, usual_backups
from cqctl.learning.arrays import Arrays, Floats, fill
from cqctl.learning.memory import RECORDS, by_owner
from cqctl.learning.policy.greedy import Policy
from cqctl.learning.problem import Actuator, End
from cqctl.learning.regulation import OTHER, Regulation
from cqctl.learning.trajectory.optimiser import Optimiser
from cqctl.runtime.clock import PlantClock
from cqctl.storage.conditions import Conditions

log = logging.getLogger(__name__)

MISSING = BadSample(Drop.SILENT, "the state was None")
FAULT_WARNING = "The Learner gives the safe action until begin(): %s."


class FrozenAgent:
    """As much of an Agent as a frozen Controller asks for."""

    def __init__(self, policy: Policy, regulation: Regulation | None, stored: Arrays) -> None:
        self.problem, self.regulation, self.live_policy = policy.problem, regulation, policy
        self.samples, self.memory = stored.get("samples", np.zeros(0)), by_owner(np.zeros(1, RECORDS))
        self.memory["plans"]["count"] = stored.get("plans", 0)
        problem, count = policy.problem, len(policy.problem.parameters)
        course = regulation and regulation.regulator.course
        self._parameters, self.profile_clocks = course[:2] if course else np.zeros((2, count))
        self._places = {name: place for place, name in enumerate(problem.parameters)}
        read = set().union(*map(scope.names_in, (problem.cost, problem.success, problem.failure)))
        self.aim = [name for name in problem.parameters if name in read or problem.cost is None]
        self.changed: Mapping[str, float] = {}

    def make_optimiser(self, state: Floats) -> Optimiser | None:
        if not self.live_policy.has_paths:
            return None
        parameters = np.array([*self.problem.parameters.values()], float)
        return Optimiser(self.live_policy, state, parameters, self.memory["plans"]["is_exploring"])

    def choose(self, state: Floats, explore: bool, planned: tuple[float, ...]) -> tuple[float, ...]:
        for name in self.aim:
            if (now := self._parameters[self._places[name]]) != self.problem.parameters[name]:
                raise CqctlError(
                    f"this policy is a table, planned for {name} = {self.problem.parameters[name]:g}, "
                    f"not {now:g}. `cqctl run` and cqctl.Learner plan anew when a parameter changes."
                )
        self.live_policy.state[:] = state
        return planned or self.live_policy.act_once()

    def set_parameters(self, parameters: Mapping[str, float]) -> None:
        self.changed = parameters
        for name, value in parameters.items():
            self._parameters[self._places[name]] = value


class FrozenRun(Controller):
    """Mode frozen. A tick's second half waits for the next step, which may say what was really applied."""

    def __init__(self, conditions: Conditions, agent: FrozenAgent) -> None:
        config, frozen = _config_of(conditions), ModeState(Mode.FROZEN, Mode.FROZEN)
        agent.set_parameters(agent.problem.parameters)
        super().__init__(config, cast(Agent, agent), NoOutputs(), frozen, agent.problem.parameters)
        self._frozen, self._in_states, self._allowed = agent, _read_by_signals(conditions), Settable(config)
        self._from_fields = [name for name, parameter in config.parameters.items() if parameter.field]
        # One that only shapes the states has done its work before they come here.
        idle = [name for name in self._from_fields if name not in agent.aim]
        self._given = {name: agent.problem.parameters[name] for name in idle}
        self._signal_names = [
            name for name in Names(config).fields if name not in map(_field, config.parameters)
        ]
        self._settable = [name for name in config.parameters if name not in self._from_fields]
        self._settable += [name + CLOCK for name in agent.problem.profiles]
        self.on_change = lambda now: log.warning(
            "The policy gives the safe action until reset(): %s.", now.fault
        )
        self._clock = PlantClock(usual_backups(agent.problem), lambda _: None)
        self.begin()

    def step(
        self, state: Mapping[str, float] | None, applied: Mapping[str, float] | None
    ) -> dict[str, float]:
        sample, changes = (MISSING, {}) if state is None else self._read(state)
        if applied is not None:
            self.action = tuple(_numbers(applied, list(self._config.action), "`applied`").values())
            self.guard.follow(self.action)
            if self.agent.regulation and not self.in_tick:  # the first step takes over from it
                self.agent.regulation.follow(None, self.action, OTHER, teaches=False)
        if self.in_tick:
            self.learn()
        if self.optimiser:
            self._clock.plan(self._plan_path)
        if changes:
            self.set_parameters(changes)
        self.act(self._index + 1, sample)
        return dict(zip(self._config.action, self.action, strict=True))

    def _plan_path(self) -> int:
        return self.beside_paths(lambda: 0)

    def _read(self, state: Mapping[str, float]) -> tuple[dict[str, float], dict[str, float]]:
        """The sample, and what is to be set. A refusal changes nothing."""
        sample = _numbers(state, self._signal_names, "the state")
        changes = _numbers(state, [key for key in self._settable if key in state], "the state")
        for key, value in changes.items():
            try:
                self._allowed.check(key, value)
            except ConfigError as error:
                raise ValueError(str(error)) from None
        given = self._given | _numbers(
            state, [name for name in self._from_fields if name in state], "the state"
        )
        if len(given) < len(self._from_fields):
            lacking = ", ".join(name for name in self._from_fields if name not in given)
            raise ValueError(f"the state lacks {lacking}, which came with each sample on the rig")
        self._given = given
        return sample | {_field(name): value for name, value in given.items()}, changes

    def _note_parameters(self, moves_state: bool, is_sudden: bool) -> None:
        super()._note_parameters(not self._in_states.isdisjoint(self._frozen.changed), is_sudden)


class LearningRun(Controller):
    """Mode learn, at one sample a decision. The caller says what each transition cost and how it ended."""

    def __init__(self, config: Config, agent: Agent) -> None:
        super().__init__(_on_states(config), agent, NoOutputs(), parameters=agent.parameters)
        self._stride = float(self._hold)
        self._names, self._in_states = list(config.state), Names(config).parameters_in(config.state)
        self._state, self._start, self._has_start = (
            np.zeros(len(self._names)),
            np.zeros(len(self._names)),
            False,
        )
        self.on_change = lambda now: log.warning(FAULT_WARNING, now.fault)
        self.watch.begin()

    def restart(self) -> None:
        """At an episode's start."""
        self.mode_state = ModeState()
        self._health.forgive(self._time)
        self.signals.restart()
        self._has_start, self.action = False, self.guard.stop(self._time)
        self.guard.release()
        self._forget_decision(Mode.LEARN)
        self.break_off(is_safe=True)

    def step(self, state: Floats, cost: float, end: int) -> tuple[float, ...]:
        agent, has_start, self._has_start = self.agent, self._has_start, False
        try:
            fill(self._state, state)
            numbers = self._state.tolist()
            if not all(map(math.isfinite, numbers)):
                raise ValueError("states must be finite numbers")
            if has_start and not self.mode_state.fault:
                agent.update(self._start, self.action, cost, self._state, end, self._hold)
        except ValueError:
            self.break_off()  # nothing is learnt across a refusal
            raise
        if changed := {name: v for name, v in agent.parameters.items() if v != self.parameters[name]}:
            self.set_parameters(changed)
            if not self._in_states.isdisjoint(changed):
                self.break_off()
        # As a late tick, it makes no transition of its own.
        index = self._index + self._hold if self._index >= 0 else 0
        self.act(index, dict(zip(self._names, numbers, strict=True)), late=True)
        self.learn()
        self._start[:], self._has_start = self._state, end == End.NONE
        if end != End.NONE:
            self.break_off()
        return self.action


def _numbers(given: Mapping[str, Any], names: Sequence[str], what: str) -> dict[str, float]:
    try:
        numbers = {name: float(given[name]) for name in names}
    except (LookupError, TypeError, ValueError):
        raise ValueError(f"{what} needs one number each for {', '.join(names)}, in a dict") from None
    if bad := [name for name, number in numbers.items() if not math.isfinite(number)]:
        raise ValueError(f"{', '.join(bad)} in {what} must be finite")
    return numbers


def _field(parameter: str) -> str:
    return f"parameter.{parameter}"


def _read_by_signals(conditions: Conditions) -> set[str]:
    return {name for keys in conditions.signals.values() for name in syntax.names(keys.get("expr") or "0")}


def _config_of(conditions: Conditions) -> Config:
    """That of a rig which sends its states ready-made, and has no limits."""
    problem, actions, parameters = conditions.problem, {}, {}
    for name, values in problem.actions.items():
        actuator = problem.actuators.get(name, Actuator(values[0]))  # format 1 knows only the values
        actions[name] = {"range" if actuator.continuous else "values": as_configured(problem, name)}
        actions[name] |= {key: getattr(actuator, key) for key in ("safe", "slew", "dwell", "delay")}
    for name, value in problem.parameters.items():
        keys = parameters[name] = dict(conditions.parameters.get(name, {}))
        if profile := problem.profiles.get(name):
            keys["profile"] = [list(point) for point in zip(profile.times, profile.values, strict=True)]
            keys["repeat"] = profile.repeat
        else:
            keys |= {"field": _field(name)} if "field" in keys else {"value": value}
    tables = {
        "loop": {"h": problem.h, "hold": problem.hold},
        "parameters": parameters,
        "state": {a.name: {"range": [a.low, a.high], "periodic": a.periodic} for a in problem.axes},
        "signal": {name: {"valid": span} for name, span in conditions.valid.items()},
        "action": actions,
        "objective": {"rho": problem.rho, "cost": "0"},
        "limits": {"response_time": conditions.response_time},
    }
    return validate(tables, with_driver=False)


def _on_states(config: Config) -> Config:
    """A copy that reads only the states, once a decision. A baseline that needs more is left out."""
    names, hold = Names(config), config.loop.hold
    unknown = [
        key for key, text in expressions(config).items() if set(names.signals_in(text)) - {*config.state}
    ]
    if held := [key for key in unknown if key.endswith("hold_back")]:
        raise ConfigError(f"{held[0]} reads a signal that is no state, and a Learner is given only states.")
    if lacks_baseline := any(key.startswith("baseline.") for key in unknown):
        log.warning("[baseline] reads a signal that is no state, so this Learner does without it.")
    changes = {
        "loop": config.loop.model_copy(update={"time_field": None}),
        "signal": {name: Signal(valid=names.signal(name).valid) for name in config.state},
        "action": {
            name: action.model_copy(update={"slew": action.slew and action.slew * hold})
            for name, action in config.action.items()
        },
        "objective": config.objective.model_copy(update={"cost": "0", "cost_form": "rate"}),
        "episode": Episode(),
        "limits": Limits(response_time=config.limits.response_time),
        "baseline": None if lacks_baseline else config.baseline,
    }
    fields = [name for name, parameter in config.parameters.items() if parameter.field]
    return held_still(config, fields).model_copy(update=changes)
