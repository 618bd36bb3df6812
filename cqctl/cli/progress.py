"""Long work: a live line on a terminal, and plain log lines elsewhere."""

import contextlib
import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator

log = logging.getLogger(__name__)

Look = Callable[[], tuple[str, float | None]]  # what is going on, and the share done if that is known
# Lines come ever more seldom, so that a month's run does not flood a log.
FIRST_LINE, LONGEST_PAUSE = 2.0, 600.0  # s


@contextlib.contextmanager
def progress(look: Look) -> Iterator[None]:
    done = threading.Event()
    thread = threading.Thread(target=_draw if sys.stderr.isatty() else _log, args=(look, done), daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def _log(look: Look, done: threading.Event) -> None:
    began, pause = time.monotonic(), FIRST_LINE
    while not done.wait(pause):
        text, share = look()
        log.info("%s%s", "" if share is None else f"{share:4.0%}  ", text)
        pause = min(max(FIRST_LINE, (time.monotonic() - began) / 2), LONGEST_PAUSE)


def _draw(look: Look, done: threading.Event) -> None:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = BarColumn(bar_width=12), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    display = Progress(
        *columns, console=Console(stderr=True), auto_refresh=False, transient=True, redirect_stdout=False
    )
    with contextlib.suppress(OSError), display:
        task = display.add_task("", total=None)
        while not done.wait(0.25):
            text, share = look()
            display.update(
                task, description=text, completed=share, total=None if share is None else 1, refresh=True
            )
