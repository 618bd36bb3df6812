"""Going on from a checkpoint under a config that may have changed."""

import logging
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from cqctl.errors import CqctlError
from cqctl.learning.agent import Agent
from cqctl.storage.checkpoint import NEWEST, Checkpoint, load_checkpoint
from cqctl.storage.conditions import Conditions, refuse_conflicts
from cqctl.storage.files import replacing, unused_name

log = logging.getLogger(__name__)


def resume(folder: Path, agent: Agent, now: Conditions) -> Checkpoint | None:
    """Load the checkpoint, if there is one, for an owner of the directory who will save over it."""
    checkpoint = load_checkpoint(folder)
    if checkpoint is None:
        return None
    restore(checkpoint, agent, now)
    set_aside_damaged(checkpoint)
    before = checkpoint.conditions.problem
    same_arrays = _shapes(checkpoint.arrays) == _shapes(agent.arrays)
    if not same_arrays or replace(before, parameters=now.problem.parameters) != now.problem:
        copy = keep_copy(checkpoint)
        log.info(
            "The config has changed. What still holds is carried over; the original is kept as %s.", copy
        )
    return checkpoint


def restore(checkpoint: Checkpoint, agent: Agent, now: Conditions) -> None:
    """Fill the agent with what still holds, or refuse and name the keys."""
    refuse_conflicts(checkpoint.conditions, now, checkpoint.path)
    try:
        agent.restore(checkpoint.arrays, checkpoint.conditions.problem)
    except (KeyError, ValueError) as error:
        raise CqctlError(f"{checkpoint.path} cannot be used: {error}. Nothing was changed.") from None


def set_aside_damaged(checkpoint: Checkpoint) -> None:
    """Before a save, which would put them in the place of the whole one."""
    for path in checkpoint.damaged:
        log.warning("The damaged checkpoint is kept as %s.", path.rename(unused_name(path, "damaged")))


def keep_copy(checkpoint: Checkpoint) -> Path:
    copy = unused_name(checkpoint.path.with_name(NEWEST), "kept")
    with checkpoint.path.open("rb") as source, replacing(copy) as target:
        shutil.copyfileobj(source, target)
    return copy


def _shapes(arrays: dict[str, Any]) -> dict[str, tuple[int, ...]]:
    return {name: array.shape for name, array in arrays.items()}
