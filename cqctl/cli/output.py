"""A stdout or a file that fails: one line on stderr, and never in place of a graver exit status."""

import contextlib
import logging
import os
import sys
from collections.abc import Iterator

import click

from cqctl.errors import describe

log = logging.getLogger(__name__)

_failures: list[OSError] = []  # of stdout


def echo(text: str) -> None:
    """If that fails, the command still goes on to its own exit status, which may tell of a fault."""
    try:
        click.echo(text)
    except OSError as error:
        _failures.append(error)


def end_if_lost() -> None:
    """For a command that would go on printing."""
    if _failures:
        sys.exit(1)


def complaint(error: OSError) -> str:
    return f"{error.filename}: {error.strerror}." if error.filename else describe(error)


@contextlib.contextmanager
def checked() -> Iterator[None]:
    """Around a whole command."""
    status: int | str | None = 0
    _failures.clear()
    try:
        yield
    except SystemExit as ending:
        status = ending.code
    except OSError as error:
        status = 1
        if _flushes():  # so it was not click's own help that failed
            log.error("%s", complaint(error))
    if _failures:
        if not isinstance(_failures[0], BrokenPipeError):  # a reader such as `head` has had enough
            log.error("stdout: %s.", _failures[0].strerror)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python tries again as it exits
    sys.exit(status or int(bool(_failures)))


def _flushes() -> bool:
    try:
        print(end="", flush=True)
    except OSError as error:
        _failures.append(error)
    return not _failures
