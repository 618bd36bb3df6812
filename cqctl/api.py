"""cqctl from Python: a learnt policy, and a learner for a loop of your own."""

import logging
import math
import os
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cqctl.analysis.learnt import acting, lacks_q, supersede
from cqctl.config.problem import method_of, problem_of, refuse_unless_it_fits
from cqctl.config.reader import read_config, validate
from cqctl.config.settable import Settable
from cqctl.errors import CqctlError
from cqctl.learning.agent import Agent
from cqctl.learning.arrays import Arrays, Floats
from cqctl.learning.policy import greedy
from cqctl.learning.problem import Method
from cqctl.learning.regulation import Regulation
from cqctl.learning.stored import open_policy
from cqctl.quick_steps import QuickRun
from cqctl.stepping import FrozenAgent, FrozenRun, LearningRun
from cqctl.storage.checkpoint import NEWEST, load_checkpoint
from cqctl.storage.conditions import Conditions, conditions_of
from cqctl.storage.resume import policy_of, resume
from cqctl.storage.state_dir import owning

log = logging.getLogger(__name__)

Location = str | os.PathLike[str]
NUMBERS = (float, int, np.floating, np.integer)
NO_Q = "{} needs a policy with no memory, and an action with a range has the look-ahead. Use `step`."
ONLY_Q = "{} answers from Q, but on the rig the look-ahead acts, which has a memory. `step` does as it does."


class Policy:
    """A frozen policy. A state maps each state's name to a number, or except in `step` to arrays.

    One Policy serves one thread at a time.
    """

    def __init__(
        self, policy: greedy.Policy, conditions: Conditions | None = None, stored: Arrays | None = None
    ) -> None:
        self._conditions = conditions or Conditions(problem=policy.problem, driver="", signals={})
        self.acting = acting(stored or {})
        self._stored = None if self.acting == "grid" else stored
        self._of_q = {name: stored[name] for name in ("samples", "plans") if stored and name in stored}
        self._is_q_second = self._stored is not None  # and the caller has not been told
        self._run: FrozenRun | None = None
        self.problem, self.q, self._policy = policy.problem, policy.q, policy
        self._names = list(enumerate(axis.name for axis in policy.problem.axes))
        self._state: Any = policy.state.data
        self._answers = {action: self._named(action) for action in policy.problem.choices}

    def step(
        self, state: Mapping[str, float] | None, applied: Mapping[str, float] | None = None
    ) -> dict[str, float]:
        """One tick of mode frozen. `state` may hold parameters too, and is None for a missing sample.

        `applied` is what was in force since the last step, if that was not its answer.
        """
        if self._run is None:
            if self.acting == "probing":
                log.warning("No model of the plant was found yet, so the policy gives the safe action.")
            regulation = Regulation.frozen(self.problem, self._stored) if self._stored else None
            self._run = FrozenRun(self._conditions, FrozenAgent(self._policy, regulation, self._of_q))
        return self._run.step(state, applied)

    def reset(self) -> None:
        """The next step is the first: the safe action is in force, and the profiles begin."""
        self._run = None

    @property
    def fault(self) -> str | None:
        """Why `step` gives only the safe action, as when the plant has stopped answering."""
        return self._run.mode_state.fault if self._run else None

    def act(self, state: Mapping[str, ArrayLike]) -> dict[str, Any]:
        """The value of each action under Q."""
        if self._is_q_second:
            self._object("act")
        if self._take_one(state):
            action = self._policy.act_once()
            return (self._answers.get(action) or self._named(action)).copy()
        return self._named(np.moveaxis(self._policy.act(self._stack(state)), -1, 0))

    def value(self, state: Mapping[str, ArrayLike]) -> Any:
        """V: the discounted cost to go."""
        if self._is_q_second:
            self._object("value")
        if self._take_one(state):
            return self._policy.value_once()
        return self._policy.value(self._stack(state))[()]

    def error(self, state: Mapping[str, ArrayLike]) -> Any:
        """The estimated error of Q in the state's cell, from the transitions seen there; NaN if none were."""
        if (errors := self._policy.error(self._stack(state))) is None:
            raise CqctlError("errors are estimated only while learning.refine is on.")
        return errors[()]

    def _object(self, call: str) -> None:
        if lacks_q(self.problem, self._stored or {}):
            raise CqctlError(NO_Q.format(f"`{call}`"))
        self._is_q_second = False
        warnings.warn(ONLY_Q.format(f"`{call}`"), stacklevel=3)

    def _named(self, action: Iterable[Any]) -> dict[str, Any]:
        return dict(zip(self.problem.actions, action, strict=True))

    def _take_one(self, state: Mapping[str, Any]) -> bool:
        """Whether it is a single good state, which is then the one to decide on."""
        try:
            for index, name in self._names:
                number = state[name]
                if not (isinstance(number, NUMBERS) and math.isfinite(number)):
                    return False
                self._state[index] = number
        except (LookupError, TypeError):
            return False
        return True

    def _stack(self, state: Mapping[str, ArrayLike]) -> NDArray[np.float64]:
        names = [name for _, name in self._names]
        if missing := [name for name in names if name not in state]:
            raise ValueError(f"the state lacks {', '.join(missing)}. Give a dict with the keys {names}")
        columns = [np.asarray(state[name], np.float64) for _, name in self._names]
        if bad := [name for index, name in self._names if not np.isfinite(columns[index]).all()]:
            raise ValueError(f"the state's {', '.join(bad)} must be finite")
        return np.stack(np.broadcast_arrays(*columns), axis=-1)


def load(state_dir: Location, response_time: float | None = None) -> Policy:
    """The policy in a rig's newest checkpoint. The daemon may be running.

    `response_time` replaces the `limits.response_time` that it was learnt with.
    """
    if response_time is not None and not response_time > 0:
        raise ValueError(f"response_time must be a positive number of seconds or inf, not {response_time}")
    checkpoint = load_checkpoint(Path(state_dir)) if Path(state_dir).is_dir() else None
    if checkpoint is None:
        raise CqctlError(
            f"{state_dir} holds no checkpoint. A rig's state directory is NAME.state beside NAME.toml."
        )
    conditions = checkpoint.conditions
    conditions = conditions.model_copy(update={"response_time": response_time or conditions.response_time})
    checkpoint = replace(checkpoint, arrays=dict(_planned(conditions, checkpoint.arrays)))
    return Policy(policy_of(checkpoint), conditions, checkpoint.arrays)


def _planned(conditions: Conditions, stored: Arrays) -> Arrays:
    """What mode frozen would come to, if Q acts and was saved before it was planned for a new objective."""
    if not (conditions.is_unplanned and acting(stored) == "grid" and len(stored.get("samples", ()))):
        return stored
    agent = Agent(conditions.problem, Method())
    agent.restore(stored, conditions.problem)
    return stored if agent.converge() is None else agent.stored()


class Learner(Agent):
    """The learner alone: no limits, no clock and no driver.

    `begin(state)` and `step(state, cost, end)` return an index into `actions`. See docs/python.md.
    """

    def __init__(self, config: Location | Mapping[str, Any], state_dir: Location | None = None) -> None:
        """`config` is a rig file or its tables, and needs no [driver]. Goes on from `state_dir`, if given."""
        if isinstance(config, Mapping):
            self._config = validate(config, with_driver=False)
        else:
            self._config = read_config(Path(config), with_driver=False)
        refuse_unless_it_fits(self._config, "config")
        super().__init__(problem_of(self._config), method_of(self._config))
        self._state_dir = None if state_dir is None else Path(state_dir)
        self._settable = Settable(self._config)
        self._has_new_aim = False  # since planning last came to rest
        if self._state_dir is not None:
            with owning(self._state_dir):
                start = resume(self._state_dir, self, conditions_of(self._config, self.problem))
                self._has_new_aim = start is not None and start.conditions.needs_planning(self.problem)
                self._last_seen = _stamp(self._state_dir)
        self._ungiven = [name for name, parameter in self._config.parameters.items() if parameter.field]
        self._credit, self._has_warned = 0, False
        self._run: LearningRun | None = None
        self._quick: QuickRun | None = None
        if self.regulation or self.problem.profiles or self.may_be_linear:
            self._rows = {choice: index for index, choice in enumerate(self.problem.choices)}
            actuators = self._config.action.values()
            is_listed = all(it.values and not it.slew and it.safe in it.values for it in actuators)
            if self._config.baseline or not is_listed:
                self.actions = np.vstack([self.actions, self.actions[0]])
            self._run = LearningRun(self._config, self)
            # Only here, so that Q alone pays nothing for them.
            self.step, self.choose = self._step_in_run, self._choose_by_q  # type: ignore[method-assign]
            self._watch = self._run.watch
        else:
            self._quick = QuickRun(self._config, self)
            self._watch, self._step = self._quick.watch, self._quick.step

    @property
    def fault(self) -> str | None:
        """Why `step` gives only the safe action until `begin`."""
        return self._run.mode_state.fault if self._run else self._quick.fault if self._quick else None

    def begin(self, state: Floats) -> int:
        if self._run:
            self._run.restart()
        elif self._quick:
            self._quick.fault, self._step = None, self._quick.step
            self._watch.cut()
        self._require_fields()
        return super().begin(state)

    def _attend(self, answer: int) -> int:
        assert self._quick
        index = self._quick.attend(super()._attend(answer))
        if not self._quick.fault:
            return index
        safe = [action.safe for action in self._config.action.values()]
        if safe not in self.actions.tolist():
            self.actions = np.vstack([self.actions, safe])
        row: int = self.actions.tolist().index(safe)
        self._step = lambda _cost, _end: row
        return row

    def plan(self, designs: bool = True) -> int:
        """One time slice, as in the daemon."""
        return (
            self._run.beside_paths(lambda: self._learn_on(designs)) if self._run else self._learn_on(designs)
        )

    def _learn_on(self, designs: bool) -> int:
        """Unless the rig is under suspicion, and its samples must wait."""
        if self._watch.holds_back() and not self._has_new_aim:
            return 0
        done = self._watch.plan() or super().plan(designs)
        self._has_new_aim &= done > 0
        return done

    def _step_in_run(self, state: Floats, cost: float, end: int = 0) -> int:
        """An action that is not listed goes into the last row."""
        assert self._run
        self._require_fields()
        action = self._run.step(state, cost, end)
        if (index := self._rows.get(action)) is None:
            self.actions[index := len(self._rows)] = action
        return index

    def _choose_by_q(
        self, state: Floats, explore: bool, planned: tuple[float, ...] = ()
    ) -> tuple[float, ...]:
        if self.regulation and not self.regulation.needs_q():
            raise CqctlError(NO_Q.format("`choose`"))
        if self.acting != "grid" and not self._has_warned:
            self._has_warned = True
            warnings.warn(ONLY_Q.format("`choose`"), stacklevel=2)
        return super().choose(state, explore, planned)

    def set_parameters(self, parameters: Mapping[str, float]) -> None:
        before = self.parameters
        if not (self._run and self._run.in_tick):  # or else it is a profile's value
            for name in parameters.keys() & before.keys():
                if complaint := self._settable.complaint(name, parameters[name]):
                    raise ValueError(complaint)
        super().set_parameters(parameters)
        if self._quick and self.parameters != before:
            self._watch.note_new_course()
        self._has_new_aim |= self.parameters != before
        self._ungiven = [name for name in self._ungiven if name not in parameters]

    def _require_fields(self) -> None:
        if self._ungiven:
            raise ValueError(f"{self._ungiven[0]} comes from a field on the rig. Give it with set_parameters")

    def think(self) -> None:
        """Plan as much as the daemon does in one decision on the plant's clock."""
        self._credit = min(self._credit, 0) + self.backups * self.problem.hold
        while self._credit > 0 and (done := self.plan()):
            self._credit -= done

    def policy(self) -> Policy:
        """A frozen copy of what is learnt so far."""
        conditions = self._conditions()
        stored = _planned(conditions, self.stored())
        return Policy(open_policy(conditions.problem, stored), conditions, stored)

    def _conditions(self) -> Conditions:
        problem = replace(self.problem, parameters=self.parameters)
        return conditions_of(self._config, problem, self._has_new_aim)

    def save(self) -> None:
        """Write a checkpoint to the state directory, for `cqctl run`, `cqctl.load` or another Learner."""
        if (folder := self._state_dir) is None:
            raise CqctlError("give the Learner a state_dir to save in.")
        with owning(folder):
            other = load_checkpoint(folder) if _stamp(folder) != self._last_seen else None
            if kept := supersede(folder, other, self._conditions(), self.stored()):
                log.warning("Something else has saved in %s meanwhile. That is kept as %s.", folder, kept)
            self._last_seen = _stamp(folder)


def _stamp(folder: Path) -> tuple[int, int] | None:
    """It changes whenever a checkpoint is saved."""
    stat = (folder / NEWEST).stat() if (folder / NEWEST).exists() else None
    return stat and (stat.st_ino, stat.st_mtime_ns)
