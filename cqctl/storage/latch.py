"""What a restart must remember: a stop, a fault, an unclean exit, the selected mode and `set` values."""

import os
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field, FiniteFloat

from cqctl.errors import CheckRig
from cqctl.storage.files import hand_over, replacing, sync_folder

LATCH = "latch.json"
# It exists from before the first action until a clean exit has written the latch. So a stop or fault
# that a full disk kept out of the latch still keeps the rig from moving.
RUNNING = "running"
UNCLEAN = "the last run did not exit cleanly"


class Override(BaseModel):
    value: FiniteFloat
    configured: FiniteFloat  # a later edit of the config wins over `set`


class Position(BaseModel):
    profile: int  # its checksum
    clock: Annotated[FiniteFloat, Field(ge=0)] | None  # s; None if `set` has overridden it
    value: FiniteFloat


class Latch(BaseModel):
    format: Literal[1] = 1
    halted: Literal["safe", "fault"] | None = None
    fault: str | None = None
    stop_error: str | None = None  # why the rig may still be on
    selected: Literal["learn", "frozen", "baseline", "observe"] = "learn"
    overrides: dict[str, Override] = Field(default_factory=dict)
    profiles: dict[str, Position] = Field(default_factory=dict)  # until a clean end

    def parameters(self, configured: dict[str, float]) -> dict[str, float]:
        kept = {name: set_to for name, set_to in self.overrides.items() if name in configured}
        return configured | {name: to.value for name, to in kept.items() if to.configured == configured[name]}


def stored_latch(folder: Path) -> Latch | None:
    """What the file says. None if it is unreadable."""
    try:
        return Latch.model_validate_json((folder / LATCH).read_bytes())
    except FileNotFoundError:
        return Latch()
    except (OSError, ValueError):
        return None


def read_latch(folder: Path) -> Latch:
    """What holds for the next start."""
    if (latch := stored_latch(folder)) is None:
        latch = Latch(
            halted="fault", fault=f"{folder / LATCH} is unreadable, so a stop or fault may be latched"
        )
    if is_marked_running(folder):
        latch = latch.model_copy(update={"stop_error": latch.stop_error or UNCLEAN})
        return latch if latch.halted else latch.model_copy(update={"halted": "fault", "fault": UNCLEAN})
    return latch


def note_stop(folder: Path, complaint: str | None) -> None:
    """What came of a stop that was sent with no daemon. A failed one is a fault."""
    latch = read_latch(folder).model_copy(update={"stop_error": complaint})
    if complaint:
        latch = latch.model_copy(update={"halted": "fault", "fault": latch.fault or stop_fault(complaint)})
    write_latch(folder, latch)
    mark_clean_exit(folder)


def stop_fault(complaint: str) -> str:
    return str(CheckRig(complaint)).rstrip(".")


def write_latch(folder: Path, latch: Latch) -> None:
    with replacing(folder / LATCH) as file:
        file.write(latch.model_dump_json(indent=2).encode())


def is_marked_running(folder: Path) -> bool:
    return os.path.exists(folder / RUNNING)  # noqa: PTH110, since Path raises for a closed folder


def mark_running(folder: Path) -> None:
    os.close(os.open(folder / RUNNING, os.O_CREAT | os.O_NOFOLLOW, 0o666))  # one that is there may be root's
    hand_over(folder / RUNNING)
    sync_folder(folder)


def mark_clean_exit(folder: Path) -> None:
    (folder / RUNNING).unlink(missing_ok=True)
