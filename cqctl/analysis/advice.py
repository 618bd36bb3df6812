"""Advice on nodes, h and hold, from how far a rig was recorded to move. Loads without Numba.

Theorem 3 bounds the error by C(√h + k/√h), which is least where a decision moves the state a cell or a few.
"""

import contextlib
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cqctl.errors import CqctlError
from cqctl.learning.arrays import Floats
from cqctl.learning.problem import Problem
from cqctl.storage.recording import Recording, recordings

FEWEST, MOST = 200, 50_000  # ticks to go by
RUNS = 3  # the last so many are looked at
PERCENTILE = 75  # of the motion: the one that counts
FEW_CELLS, CELLS, MANY_CELLS = 0.8, 2.5, 8.0  # a decision: what suits the plain updates, and what does not
LONGEST_MOVE = 0.15  # of a range in a decision
LONGEST_DISCOUNT = 0.25  # ρ times a decision's length
OUTSIDE, UNUSED = 0.05, 0.4  # shares: of the ticks outside a range, and of a range that is used


class Advice(NamedTuple):
    ticks: int
    cells_a_decision: dict[str, float]
    hold: int  # that suits the present nodes and h
    h: float  # the present one, unless even one tick is too long
    nodes: dict[str, int]  # that suit the present h and hold
    notes: list[str]


class _Motion:
    """Recorded states, and the unbroken segments that they form."""

    def __init__(self, problem: Problem, records: NDArray[Any], h: float) -> None:
        self._h, self._periodic = h, np.array([axis.periodic for axis in problem.axes])
        self._spans = np.array([axis.high - axis.low for axis in problem.axes])
        states = np.stack([records["signal"][axis.name] for axis in problem.axes], axis=-1)
        good = (records["drop"] < 0) & np.isfinite(states).all(axis=1)
        records, self.states = records[good], states[good]
        jumps = (records["terminated"] | records["truncated"] | records["reset"]) != 0
        self._segment = np.cumsum([0, *(jumps[:-1] | (np.diff(records["tick"]) != 1))])

    def within(self, seconds: float) -> Floats:
        """The share of each range that is crossed in this time. Over many ticks, sensor noise adds little."""
        lag = max(1, round(seconds / self._h))
        while lag > 1 and (self._segment[lag:] == self._segment[:-lag]).sum() < FEWEST / 2:
            lag //= 2
        is_unbroken = self._segment[lag:] == self._segment[:-lag]
        moves = (self.states[lag:] - self.states[:-lag])[is_unbroken] / self._spans
        if not len(moves):
            return np.zeros(len(self._spans))
        moves -= np.rint(moves) * self._periodic
        return np.asarray(np.percentile(abs(moves), PERCENTILE, axis=0) * seconds / (lag * self._h))


def advise(
    problem: Problem, nodes: Sequence[int], planning: bool, state_dir: Path, has_grid: bool
) -> Advice | None:
    """None until the rig has been recorded moving. `has_grid` is false where the look-ahead acts."""
    for run in recordings(state_dir)[: -1 - RUNS : -1]:
        with contextlib.suppress(CqctlError, OSError):  # a damaged recording does not make the config wrong
            if len(records := _driven(run, problem)) >= FEWEST:
                motion = _Motion(problem, records, run.config.loop.h)
                if len(motion.states) >= FEWEST and motion.within(LONGEST_DISCOUNT / problem.rho).any():
                    return _advice(problem, nodes, planning, motion, has_grid)
    return None


def _driven(run: Recording, problem: Problem) -> NDArray[Any]:
    records = run.last_ticks(MOST)
    if not len(records) or {axis.name for axis in problem.axes} - set(records["signal"].dtype.names or ()):
        return records[:0]
    # A rig that stands still under one action, as when it is stopped, says nothing about its pace.
    switches = np.flatnonzero(records["action"][1:] != records["action"][:-1])
    return records[switches[0] : switches[-1] + 2] if len(switches) else records[:0]


def _advice(
    problem: Problem, nodes: Sequence[int], planning: bool, motion: _Motion, has_grid: bool
) -> Advice:
    names, h = [axis.name for axis in problem.axes], problem.h
    cells = np.array(nodes) - [not axis.periodic for axis in problem.axes]
    moved, hold = motion.within(h * problem.hold), 1
    while (longer := math.ceil(1.3 * hold)) * h * problem.rho <= LONGEST_DISCOUNT:
        move = motion.within(h * longer)
        if (move * cells).max() > CELLS or move.max() > LONGEST_MOVE:
            break
        hold = longer
    tick = motion.within(h).max()
    shorter = float(f"{h * LONGEST_MOVE / 2 / tick:.1g}") if tick > LONGEST_MOVE else h
    suited = np.clip(np.rint(CELLS / np.maximum(moved, 1e-9)), 4, 1024).astype(int) + nodes - cells
    crossed, notes = moved * cells, []
    fastest = names[crossed.argmax()]
    if moved.max() > LONGEST_MOVE:
        remedy = f"loop.h = {shorter:g}" if shorter < h else f"loop.hold = {hold}"
        name = names[moved.argmax()]
        notes.append(f"A decision moves {name} by {moved.max():.0%} of its range, too far. Try {remedy}.")
    # The planner takes steps of its own length, and needs no visits to fill a fine grid.
    elif not planning and crossed.max() < FEW_CELLS and hold > problem.hold:
        notes.append(
            f"A decision crosses only {crossed.max():.2g} of a cell, which blurs Q. Try loop.hold = {hold}."
        )
    elif not planning and crossed.max() > MANY_CELLS:
        notes.append(
            f"A decision crosses {crossed.max():.2g} cells of {fastest}, so the grid is finer than "
            f"the steps can use, and slow to fill. Try state.{fastest}.nodes = {suited[crossed.argmax()]}."
        )
    return Advice(
        len(motion.states),
        dict(zip(names, crossed.round(3).tolist(), strict=True)),
        1 if planning else hold,
        shorter,
        dict(zip(names, nodes if planning else suited.tolist(), strict=True)),
        [*notes, *_on_each_axis(problem, cells, motion.states, has_grid)],
    )


def _on_each_axis(problem: Problem, cells: NDArray[Any], states: Floats, has_grid: bool) -> Iterator[str]:
    for axis, count, seen in zip(problem.axes, cells, states.T, strict=True):
        key, span, (low, high) = f"state.{axis.name}", axis.high - axis.low, np.percentile(seen, [0.1, 99.9])
        outside, levels = ((seen < axis.low) | (seen > axis.high)).mean(), np.unique(seen)
        extent = f"it went from {low:.3g} to {high:.3g}"
        if outside > OUTSIDE:
            yield f"{axis.name} was outside {key}.range in {outside:.0%} of the ticks: {extent}."
        elif has_grid and high - low < UNUSED * span and not axis.periodic:
            yield f"{axis.name} used {(high - low) / span:.0%} of {key}.range, so nodes lie idle: {extent}."
        if (
            has_grid
            and 2 < len(levels) < len(seen) / 4
            and (step := np.diff(levels).min()) > 2 * span / count
        ):
            yield f"{axis.name} comes in steps of {step:.3g}, so {key}.nodes = {span / step + 1:.0f} will do."
