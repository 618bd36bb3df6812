"""What a dialogue may ask of a codec."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence

from cqctl.driver import Action

Encoder = Callable[[Action], list[bytes]]  # an action as one or more commands


class Malformed(ValueError):
    """The message is no sample. The text says why, to follow the message's bytes."""


class Incomplete(Malformed):
    """The message is a good part of a sample, whose rest is still to come."""


class Decoder(ABC):
    """Reads one kind of message: a line of a stream, or the answer to one poll."""

    lines = 1  # how many messages the sample may be spread over

    def __init__(self, fields: Sequence[str], needed: Collection[str]) -> None:
        self.fields = tuple(fields)  # the names of values that come without any
        self.needed = frozenset(needed)

    @abstractmethod
    def decode(self, message: bytes) -> dict[str, float]:
        """Every number in the message by name, the needed ones among them. Raises Malformed."""


def require(values: dict[str, float], needed: frozenset[str]) -> dict[str, float]:
    if not values.keys() >= needed:
        found = ", ".join(list(values)[:20]) or "none"
        raise Malformed(f"has no number for {', '.join(sorted(needed - values.keys()))} (it has: {found})")
    return values
