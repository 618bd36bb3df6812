"""From a config and a state directory to a solved checkpoint."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from cqctl.analysis.learnt import aim, supersede
from cqctl.analysis.solve import errors
from cqctl.analysis.solve.bellman import Bellman, Dynamics
from cqctl.analysis.solve.handover import as_planned, simulated_samples
from cqctl.analysis.solve.modelled import Modelled
from cqctl.analysis.solve.simulated import Plant, Simulated
from cqctl.analysis.solve.solver import Solver
from cqctl.config.parameters import moving
from cqctl.config.problem import method_of, problem_of
from cqctl.config.schema import Config
from cqctl.errors import ConfigError, CqctlError
from cqctl.learning import scope, sizing
from cqctl.learning.arrays import Arrays, Floats
from cqctl.learning.carry import carry_over
from cqctl.learning.grid.basis import Basis
from cqctl.learning.grid.regular import make_grid
from cqctl.learning.memory import make_memory
from cqctl.learning.policy.path_model import STRIDE
from cqctl.learning.problem import Problem
from cqctl.learning.regulation import GRID, Regulation, has_law
from cqctl.storage.checkpoint import Checkpoint, load_checkpoint
from cqctl.storage.conditions import conditions_of, refuse_conflicts
from cqctl.storage.files import replacing
from cqctl.storage.latch import read_latch
from cqctl.storage.parameters import in_force

log = logging.getLogger(__name__)

STARTS = 1000  # drawn from the plant's range of starts
BOUNDS = "bounds.npz"


@dataclass(frozen=True)
class Job:
    config: Config
    plant: Plant | None  # None: the model of the checkpoint
    starts: Mapping[str, tuple[float, float]]  # the plant's fields, each with its range
    method: str
    tolerance: float
    samples: int
    bounds: bool

    def run(self, folder: Path) -> dict[str, Any]:
        """The caller owns `folder`."""
        config, learning, old = self.config, method_of(self.config), load_checkpoint(folder)
        problem = problem_of(config, in_force(config, read_latch(folder)))
        if self.bounds and len(problem.axes) > sizing.FINE_DIMS:
            raise ConfigError(f"--bounds is for at most {sizing.FINE_DIMS} states. Do without it.")
        for name in moving(config):
            if config.parameters[name].field and config.parameters[name].value is None:
                raise ConfigError(f"parameters.{name} comes from a field. Give it a value to solve for, too.")
            log.info("Solving for %s = %g. A run plans anew as it moves.", name, problem.parameters[name])
        if learning.refine == "uniform":  # it ends on the regular grid, so that is solved at once
            learning = replace(learning, refine="off")
        memory = make_memory(problem, learning)
        dynamics, starts = (
            self._simulated(self.plant, problem) if self.plant else self._modelled(problem, old, memory)
        )
        basis, bellman = Basis.of(problem.axes, memory), Bellman(problem, dynamics, self.samples)
        solver, reached = Solver(bellman, self.method, self.tolerance, learning.seed), None
        if basis.mesh:
            solution = solver.solve_locally(basis, memory["q"])
        elif self.method == "trajectories":
            solution, reached = solver.solve_from(basis, starts)
        else:
            solution = solver.solve_as_planned(basis) if learning.planning else solver.solve(basis)
        if solution.error > solver.allowed:
            log.warning("The sweeps ended short of the tolerance. A greater loop.hold needs fewer of them.")
        values = solution.values()
        result = {
            "source": "plant" if self.plant else "model",
            "method": self.method,
            "samples": self.samples,
            "vertices": basis.size,
            "reached": basis.size if reached is None else len(reached),
            "backups": solution.backups,
            "error": solution.error,
            "grid_error": solver.grid_error(basis, values, reached),
            "bounds": _bounds(solver, basis, values, folder / BOUNDS) if self.bounds else None,
        }
        samples = simulated_samples(bellman, learning.seed) if self.plant else {}
        stored = as_planned(bellman, learning, solution.q, memory) | samples
        if old and has_law(old.arrays):
            log.warning("Q now acts in place of the look-ahead, which had a memory for lags and loads.")
        if old and not self.plant and "history" in old.arrays:  # so that a run or `train` finds the law again
            stored = {**_history(old), **stored}
        kept = supersede(folder, old, conditions_of(config, problem), stored)
        return result | {"state_dir": str(folder), "kept": kept}

    def _simulated(self, plant: Plant, problem: Problem) -> tuple[Dynamics, Floats]:
        """The dynamics, and states that episodes start in."""
        dynamics, (low, high) = Simulated(self.config, problem, plant), np.array([*self.starts.values()]).T
        shares = np.random.default_rng(self.config.loop.seed).random((STARTS, len(low)))
        return dynamics, dynamics.states(low + (high - low) * shares)

    def _modelled(self, problem: Problem, old: Checkpoint | None, memory: Arrays) -> tuple[Dynamics, Floats]:
        """The dynamics, and states that the rig has been in. `memory` gets all that was learnt."""
        if old is None:
            raise CqctlError(
                "nothing is learnt yet, so there is no model to solve. `cqctl run` or `train` learns one."
            )
        refuse_conflicts(old.conditions, conditions_of(self.config, problem), old.path)
        carry_over(old.arrays, old.conditions.problem, memory, problem)
        if aim(old.conditions.problem) != aim(problem) or not scope.may_be_linear(
            problem, method_of(self.config)
        ):
            memory["linear"]["reach"] = memory[STRIDE][0] = 0  # they were for another goal
        grid = make_grid(problem.axes, sizing.nodes(problem, method_of(self.config)))
        dynamics = Modelled(problem, grid, memory)
        return dynamics, dynamics.visited


def _history(old: Checkpoint) -> Arrays:
    """What the look-ahead's model rests on, with Q in charge and a fit due."""
    regulation = Regulation.frozen(old.conditions.problem, old.arrays)
    figures = {"stage": GRID, "steps_at_search": 0, "steps_since_fit": len(old.arrays["history"])}
    stored = regulation.stored() | {name: np.array(value) for name, value in figures.items()}
    del stored["responses.candidates"]
    return stored


def _bounds(solver: Solver, basis: Basis, start: Floats, file: Path) -> dict[str, Any]:
    lower, q, upper = errors.bounds(solver.bellman, basis, start, solver.allowed)
    tables = {"lower": lower, "q": q, "upper": upper, "vertices": basis.vertices()}
    named = {name: table.reshape(*basis.grid["nodes"][0, : basis.dims], -1) for name, table in tables.items()}
    with replacing(file) as output:
        np.savez(output, allow_pickle=False, actions=np.array(solver.bellman.problem.choices), **named)
    width = upper.min(axis=1) - lower.min(axis=1)
    return {"file": str(file), "mean_width": float(width.mean()), "max_width": float(width.max())}
