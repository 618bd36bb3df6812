"""Errors meant for the user: each names the place, the cause and the way out."""

import traceback


class CqctlError(Exception):
    """The command failed. It is shown without a traceback."""

    exit_status = 1


class ConfigError(CqctlError):
    """The config or the command line is wrong."""

    exit_status = 2


class DriverError(CqctlError):
    """The plant cannot be reached, or is not what the config describes."""


class CheckRig(CqctlError):
    """A stop is not known to have arrived."""

    exit_status = 3

    def __init__(self, why: str) -> None:
        super().__init__(f"the stop may not have arrived, so check the rig: {why.rstrip('.')}.")


def describe(error: BaseException) -> str:
    """One line for an error that may come from a user's own driver."""
    if isinstance(error, CqctlError):
        return str(error)
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error!s:.500} (in {place.name}, {place.filename}:{place.lineno})"
