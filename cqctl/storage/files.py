"""Writing a file so that a crash or a failure at any point leaves the old one or the new one, whole."""

import contextlib
import os
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from cqctl.errors import ConfigError


@contextlib.contextmanager
def replacing(path: Path, keep_as: Path | None = None) -> Iterator[BinaryIO]:
    """What is written replaces `path`, whose old content becomes `keep_as`."""
    draft = path.with_name(f".{path.name}.draft")
    try:
        with open(draft, "wb", opener=_unless_linked) as file:
            hand_over(draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        if keep_as is not None and path.exists():
            path.replace(keep_as)
        draft.replace(path)
        sync_folder(path.parent)
    except OSError as error:
        if error.filename in (None, str(draft)):
            error.filename = str(path)  # the name that the user knows
        raise
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def require_writable(output: Path) -> None:
    """Before the work whose result would be lost."""
    if not os.access(output.parent, os.W_OK):
        raise ConfigError(f"{output.parent} is no folder that you may write in. Give another -o FILE.")


def copy_file(source: Path, target: Path) -> None:
    with source.open("rb") as old, replacing(target) as new:
        shutil.copyfileobj(old, new)


def hand_over(*paths: Path) -> None:
    """What root has just made in another's folder is that one's, or a run under sudo would lock them out."""
    for path in paths if os.geteuid() == 0 else ():
        with contextlib.suppress(OSError):  # some file systems have no owners
            folder = path.parent.stat()
            if folder.st_uid and (path.is_dir() or path.lstat().st_nlink == 1):
                os.chown(path, folder.st_uid, folder.st_gid, follow_symlinks=False)


def _unless_linked(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NOFOLLOW, 0o666)


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def unused_name(path: Path, label: str) -> Path:
    """A name beside `path` for a copy that must never be overwritten."""
    stem = f"{path.stem}.{label}-{time.strftime('%Y%m%d-%H%M%S')}"
    names = (path.with_name(f"{stem}{f'-{count}' if count else ''}{path.suffix}") for count in range(10**6))
    return next(name for name in names if not name.exists())
