"""Pydantic's findings, reworded to name the key, the cause and the way out."""

import difflib
import typing
from collections.abc import Iterable

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails


def suggestion(word: str, choices: Iterable[str]) -> str:
    by_lower_case = {choice.lower(): choice for choice in choices}
    if close := difflib.get_close_matches(word.lower(), by_lower_case, n=1):
        return f"Did you mean {by_lower_case[close[0]]}?"
    return f"The choices are: {', '.join(by_lower_case.values()) or 'none'}."


def explain(error: ValidationError, model: type[BaseModel], prefix: str = "") -> list[str]:
    return [_sentence(details, model, prefix) for details in error.errors()]


def _sentence(details: ErrorDetails, model: type[BaseModel], prefix: str) -> str:
    place = [part for part in details["loc"] if part != "[key]"]
    key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in place)
    key = (prefix + key).lstrip(".")
    fields = _owner(model, place[:-1]).model_fields
    match details["type"]:
        case "extra_forbidden":
            return f"{key} is not a key. {suggestion(str(place[-1]), fields)}"
        case "missing" if place[-1] in fields:
            field = fields[str(place[-1])]
            if table := model_in(field.annotation) if field.description is None else None:
                needed = [name for name, inner in table.model_fields.items() if inner.is_required()]
                return f"{key} is missing. Add the table [{key}], with {' and '.join(needed)}."
            hint = (field.description or "a value.").strip()
            return f"{key} is missing. Give {hint[0].lower()}{hint[1:]}"
        case "value_error":
            return f"{key}: {details['msg'].removeprefix('Value error, ').rstrip('.')}."
        case "model_type" | "dict_type":
            return f"{key} should be a table, such as [{key}], not {_short(details['input'])}."
        case "too_short" | "too_long":
            return f"{key} should{details['msg'].partition(' should')[2].replace(' after validation', '')}."
    return f"{key} {details['msg'].removeprefix('Input ')}, not {_short(details['input'])}."


def _short(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 60 else text[:57] + "..."


def _owner(model: type[BaseModel], place: list[str | int]) -> type[BaseModel]:
    """The table at a place. Parts that are users' names or list indices are passed over."""
    is_users = False
    for part in place:
        field = None if is_users else model.model_fields.get(str(part))
        is_users = field is not None and typing.get_origin(field.annotation) is dict
        model = (field and model_in(field.annotation)) or model
    return model


def model_in(annotation: object) -> type[BaseModel] | None:
    if typing.get_origin(annotation) is None:
        return annotation if isinstance(annotation, type) and issubclass(annotation, BaseModel) else None
    return next(filter(None, map(model_in, typing.get_args(annotation))), None)
