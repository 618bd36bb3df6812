"""Log lines on stderr, for a person or for the journal."""

import contextlib
import logging
import logging.handlers
import os
import queue
import sys
from collections.abc import Iterator

SYSLOG_LEVELS = {logging.INFO: 6, logging.WARNING: 4, logging.ERROR: 3, logging.CRITICAL: 2}


def printable(text: str) -> str:
    """Causes quote what a plant sent, which must not steer the terminal."""
    return "".join(c if c.isprintable() else "?" for c in text)


def _is_journal() -> bool:
    """A desktop's terminals inherit the variable, so systemd says to compare it with the stream."""
    with contextlib.suppress(OSError):
        stream = os.fstat(2)
        return os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}"
    return False


class _Stderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        lines = map(printable, record.getMessage().split("\n"))
        prefix = f"<{SYSLOG_LEVELS[record.levelno]}>" if _is_journal() else ""
        with contextlib.suppress(OSError):  # the terminal has gone, or the disk is full
            # Looked up each time, since a progress display replaces it.
            print(*(prefix + line for line in lines), sep="\n", file=sys.stderr, flush=True)


def set_up() -> None:
    logger = logging.getLogger("cqctl")
    logger.handlers, logger.propagate = [_Stderr()], False
    logger.setLevel(logging.INFO)


@contextlib.contextmanager
def in_background() -> Iterator[None]:
    """A blocked stderr then blocks only a thread of its own."""
    logger, records = logging.getLogger("cqctl"), queue.Queue[logging.LogRecord]()
    handlers, logger.handlers = logger.handlers, [logging.handlers.QueueHandler(records)]
    listener = logging.handlers.QueueListener(records, *handlers)
    listener.start()
    try:
        yield
    finally:
        logger.handlers = handlers
        listener.stop()
