"""JSON objects. A nested number is named by its path, as in `imu.pitch` or `observation.0`."""

import re
from collections.abc import Collection, Sequence
from typing import Any

from pydantic_core import from_json, to_json

from cqctl.driver import Action
from cqctl_drivers.codecs.codec import Decoder, Malformed, require

NUMBERS = (float, int, bool)


def encode_object(action: Action) -> list[bytes]:
    return [to_json(dict(action))]


class JsonDecoder(Decoder):
    def __init__(self, fields: Sequence[str], needed: Collection[str]) -> None:
        super().__init__(fields, needed)
        self._paths = {name: re.findall(r"[^.\[\]]+", name) for name in needed}

    def decode(self, message: bytes) -> dict[str, float]:
        try:
            document = from_json(message.rstrip(b"\0"))
        except ValueError as error:
            raise Malformed(f"is not JSON ({error})") from None
        if not isinstance(document, dict):
            document = {"": document if isinstance(document, list) else [document]}
        try:
            values = {name: float(value) for name, value in document.items() if type(value) in NUMBERS}
            if not values.keys() >= self.needed:
                values = self._nested(document) | values
        except OverflowError:
            raise Malformed("has a number too large to use") from None
        return require(values, self.needed)

    def _nested(self, document: dict[str, Any]) -> dict[str, float]:
        found = {name: _follow(document.get("", document), path) for name, path in self._paths.items()}
        arrays = [value for value in document.values() if isinstance(value, list)]
        if len(arrays) == 1 and len(arrays[0]) >= len(self.fields):  # `fields` names the only array
            found.update(zip(self.fields, arrays[0], strict=False))
        return {name: float(value) for name, value in found.items() if type(value) in NUMBERS}


def _follow(node: Any, path: list[str]) -> Any:
    try:
        for step in path:
            node = node[int(step) if isinstance(node, list) else step]
    except (LookupError, TypeError, ValueError):
        return None
    return node
