"""cqctl from Python: a learnt policy, and a learner for a loop of your own."""

import logging
import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cqctl.analysis.learnt import supersede
from cqctl.config.problem import method_of, problem_of, refuse_unless_it_fits
from cqctl.config.reader import read_config, validate
from cqctl.errors import CqctlError
from cqctl.learning.agent import Agent
from cqctl.learning.arrays import Arrays
from cqctl.learning.policy import greedy
from cqctl.learning.problem import Problem
from cqctl.storage.checkpoint import NEWEST, load_checkpoint
from cqctl.storage.conditions import conditions_of
from cqctl.storage.resume import resume
from cqctl.storage.state_dir import owning

log = logging.getLogger(__name__)

Location = str | os.PathLike[str]
NUMBERS = (float, int, np.floating, np.integer)


class Policy:
    """The greedy policy. A state maps each state's name to a number, or to arrays that broadcast together.

    One Policy serves one thread at a time.
    """

    def __init__(self, problem: Problem, q: NDArray[np.float64], arrays: Arrays | None = None) -> None:
        """The Q of a refined grid needs the learner's `arrays` beside it."""
        self.problem, self.q, self._cells = problem, q, (arrays or {}).get("cells")
        self._greedy = greedy.Policy(problem, q, arrays)
        self._names = list(enumerate(axis.name for axis in problem.axes))
        self._state: Any = self._greedy.state.data
        self._answers = [
            dict(zip(problem.actions, row, strict=True)) for row in self._greedy.actions.tolist()
        ]

    def act(self, state: Mapping[str, ArrayLike]) -> dict[str, Any]:
        """The value of each action."""
        if self._take_one(state):
            return self._answers[self._greedy.decide()[0]].copy()
        indices = self._greedy.many(self._stack(state))[0]
        return {
            name: column[indices]
            for name, column in zip(self.problem.actions, self._greedy.actions.T, strict=True)
        }

    def value(self, state: Mapping[str, ArrayLike]) -> Any:
        """V: the discounted cost to go."""
        if self._take_one(state):
            return self._greedy.decide()[1]
        return self._greedy.many(self._stack(state))[1][()]

    def error(self, state: Mapping[str, ArrayLike]) -> Any:
        """The estimated error of Q in the state's cell, from the transitions seen there; NaN if none were."""
        if self._cells is None:
            raise CqctlError("errors are estimated only while learning.refine is on.")
        states = self._stack(state)
        cells = self._cells[self._greedy.basis.cells(states.reshape(-1, len(self._names)))[0]]
        with np.errstate(invalid="ignore"):
            return (cells["total"] / cells["samples"]).reshape(states.shape[:-1])[()]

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
    return Policy(checkpoint.conditions.problem, checkpoint.arrays["q"], checkpoint.arrays)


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
        arrays = {name: array.copy() for name, array in self.arrays.items()}
        return Policy(self.problem, arrays["q"], arrays)

    def save(self) -> None:
        """Write a checkpoint to the state directory, for `cqctl run`, `cqctl.load` or another Learner."""
        if (folder := self._state_dir) is None:
            raise CqctlError("give the Learner a state_dir to save in.")
        with owning(folder):
            other = load_checkpoint(folder) if _stamp(folder) != self._last_seen else None
            if kept := supersede(folder, other, conditions_of(self._config, self.problem), self.arrays):
                log.warning("Something else has saved in %s meanwhile. That is kept as %s.", folder, kept)
            self._last_seen = _stamp(folder)


def _stamp(folder: Path) -> tuple[int, int] | None:
    """It changes whenever a checkpoint is saved."""
    stat = (folder / NEWEST).stat() if (folder / NEWEST).exists() else None
    return stat and (stat.st_ino, stat.st_mtime_ns)
