"""Commands with the action's values filled in, such as "U {torque:.2f}"."""

import re
from collections.abc import Callable, Collection, Sequence

from cqctl.driver import Action
from cqctl.errors import ConfigError

# Any other brace is text, so that JSON can be written as it is.
PLACEHOLDER = re.compile(r"\{([^\W\d][\w.]*)(?::([^{}\"]*))?\}")
ESCAPED = re.compile(r"(\{)\{|(\})\}|" + PLACEHOLDER.pattern)


def plain(value: float) -> str:
    """Without an exponent or a needless point, which many devices cannot read."""
    text = format(value + 0.0, ".12g")
    return text if "e" not in text else format(value, ".15f").rstrip("0").rstrip(".")


def check_all_sent(sent: Collection[str], actions: Collection[str]) -> None:
    if unknown := [name for name in sent if name not in actions]:
        raise ConfigError(f"driver.action names {unknown[0]}, but the actions are: {', '.join(actions)}.")
    if unsent := [name for name in actions if name not in sent]:
        raise ConfigError(f"driver.action never sends {unsent[0]}. Put it where its value belongs.")


class Templates:
    def __init__(self, commands: Sequence[str], safe: Action, decimal: str = ".") -> None:
        self._commands = [_parse(command, decimal) for command in commands]
        check_all_sent([name for _, slots in self._commands for name, _ in slots], safe)
        try:
            self(safe)
        except ValueError as error:
            raise ConfigError(f"driver.action: {error}. Write a format such as {{name:.2f}}.") from error

    def __call__(self, action: Action) -> list[bytes]:
        return [
            (text % tuple([show(action[name]) for name, show in slots])).encode()
            for text, slots in self._commands
        ]


def _parse(command: str, decimal: str) -> tuple[str, list[tuple[str, Callable[[float], str]]]]:
    """The command with %s for each value, and which action goes there in which format."""
    slots = []

    def replace(match: re.Match[str]) -> str:
        *braces, name, spec = match.groups()
        if name is None:
            return "".join(filter(None, braces))
        show = _formatter(spec and spec.replace("%%", "%"))
        slots.append((name, show if decimal == "." else lambda value: show(value).replace(".", decimal)))
        return "%s"

    pattern = ESCAPED if "{{" in command else PLACEHOLDER  # as Python's format strings are written
    return pattern.sub(replace, command.replace("%", "%%")), slots


def _formatter(spec: str | None) -> Callable[[float], str]:
    if not spec:
        return plain
    if spec[-1] in "dxXb":
        return lambda value: format(round(value), spec)
    return lambda value: format(value + 0.0, spec)
