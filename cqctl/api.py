"""cqctl from Python: a learnt policy, and a learner for a loop of your own."""

import logging
import math
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cqctl.analysis.learnt import supersede
from cqctl.config.problem import method_of, problem_of, refuse_unless_it_fits
from cqctl.config.reader import read_config, validate
from cqctl.errors import CqctlError
from cqctl.learning.agent import Agent
from cqctl.learning.policy import greedy
from cqctl.learning.stored import open_policy
from cqctl.storage.checkpoint import NEWEST, load_checkpoint
from cqctl.storage.conditions import conditions_of
from cqctl.storage.resume import policy_of, resume
from cqctl.storage.state_dir import owning

log = logging.getLogger(__name__)

Location = str | os.PathLike[str]
NUMBERS = (float, int, np.floating, np.integer)


class Policy:
    """The greedy policy. A state maps each state's name to a number, or to arrays that broadcast together.

    One Policy serves one thread at a time.
    """

    def __init__(self, policy: greedy.Policy) -> None:
        self.problem, self.q, self._policy = policy.problem, policy.q, policy
        self._names = list(enumerate(axis.name for axis in policy.problem.axes))
        self._state: Any = policy.state.data
        self._answers = {action: self._named(action) for action in policy.problem.choices}

    def act(self, state: Mapping[str, ArrayLike]) -> dict[str, Any]:
        """The value of each action."""
        if self._take_one(state):
            action = self._policy.act_once()
            return (self._answers.get(action) or self._named(action)).copy()
        return self._named(np.moveaxis(self._policy.act(self._stack(state)), -1, 0))

    def value(self, state: Mapping[str, ArrayLike]) -> Any:
        """V: the discounted cost to go."""
        if self._take_one(state):
            return self._policy.value_once()
        return self._policy.value(self._stack(state))[()]

    def error(self, state: Mapping[str, ArrayLike]) -> Any:
        """The estimated error of Q in the state's cell, from the transitions seen there; NaN if none were."""
        if (errors := self._policy.error(self._stack(state))) is None:
            raise CqctlError("errors are estimated only while learning.refine is on.")
        return errors[()]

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


def load(state_dir: Location) -> Policy:
    """The policy in a rig's newest checkpoint. The daemon may be running."""
    checkpoint = load_checkpoint(Path(state_dir)) if Path(state_dir).is_dir() else None
    if checkpoint is None:
        raise CqctlError(
            f"{state_dir} holds no checkpoint. A rig's state directory is NAME.state beside NAME.toml."
        )
    return Policy(policy_of(checkpoint))


class Learner(Agent):
    """The learner alone: no guard, no clock and no driver.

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
        if self._state_dir is not None:
            with owning(self._state_dir):
                resume(self._state_dir, self, conditions_of(self._config, self.problem))
                self._last_seen = _stamp(self._state_dir)

    def think(self) -> None:
        """Plan as much as the daemon does in one decision on the plant's clock."""
        work = self.backups * self.problem.hold
        while work > 0 and (done := self.plan()):
            work -= done

    def policy(self) -> Policy:
        """A frozen copy of what is learnt so far."""
        return Policy(open_policy(self.problem, self.stored()))

    def save(self) -> None:
        """Write a checkpoint to the state directory, for `cqctl run`, `cqctl.load` or another Learner."""
        if (folder := self._state_dir) is None:
            raise CqctlError("give the Learner a state_dir to save in.")
        with owning(folder):
            other = load_checkpoint(folder) if _stamp(folder) != self._last_seen else None
            if kept := supersede(folder, other, conditions_of(self._config, self.problem), self.stored()):
                log.warning("Something else has saved in %s meanwhile. That is kept as %s.", folder, kept)
            self._last_seen = _stamp(folder)


def _stamp(folder: Path) -> tuple[int, int] | None:
    """It changes whenever a checkpoint is saved."""
    stat = (folder / NEWEST).stat() if (folder / NEWEST).exists() else None
    return stat and (stat.st_ino, stat.st_mtime_ns)
