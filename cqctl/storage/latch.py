"""What a restart must remember: a stop, a fault, an unclean exit, the selected mode and `set` values."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, FiniteFloat

from cqctl.storage.files import replacing, sync_folder

LATCH = "latch.json"
# It exists from before the first action until a clean exit has written the latch. So a stop or fault
# that a full disk kept out of the latch still keeps the rig from moving.
RUNNING = "running"


class Override(BaseModel):
    value: FiniteFloat
    configured: FiniteFloat  # a later edit of the config wins over `set`


class Latch(BaseModel):
    format: Literal[1] = 1
    halted: Literal["safe", "fault"] | None = None
    fault: str | None = None
    selected: Literal["learn", "frozen", "baseline", "observe"] = "learn"
    overrides: dict[str, Override] = Field(default_factory=dict)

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
        return Latch(
            halted="fault", fault=f"{folder / LATCH} is unreadable, so a stop or fault may be latched"
        )
    if (folder / RUNNING).exists() and latch.halted is None:
        return latch.model_copy(update={"halted": "fault", "fault": "the last run did not exit cleanly"})
    return latch


def write_latch(folder: Path, latch: Latch) -> None:
    with replacing(folder / LATCH) as file:
        file.write(latch.model_dump_json(indent=2).encode())


def mark_running(folder: Path) -> None:
    (folder / RUNNING).touch()
    sync_folder(folder)


def mark_clean_exit(folder: Path) -> None:
    (folder / RUNNING).unlink(missing_ok=True)
