"""Errors meant for the user: each names the place, the cause and the way out."""


class CqctlError(Exception):
    """The command failed. It is shown without a traceback."""

    exit_status = 1


class ConfigError(CqctlError):
    """The config or the command line is wrong."""

    exit_status = 2


class DriverError(CqctlError):
    """The plant cannot be reached, or is not what the config describes."""
