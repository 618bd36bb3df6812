"""Pydantic's findings, reworded to name the key, the cause and the way out."""

import difflib
import typing
from collections.abc import Iterable

from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails

# Keys that people bring from other tools, and that no spelling would lead from.
FOREIGN_KEYS = {
    "gamma": "The discount is objective.rho, in 1/s: rho = -ln(gamma)/h.",
    "reward": "Give objective.cost, which is minimised: the reward with a minus sign.",
}


def suggestion(word: str, choices: Iterable[str]) -> str:
    by_lower_case = {choice.lower(): choice for choice in choices}
    if close := difflib.get_close_matches(word.lower(), by_lower_case, n=1):
        return f"Did you mean {by_lower_case[close[0]]}?"
    return f"The choices are: {', '.join(by_lower_case.values()) or 'none'}."


def explain(error: ValidationError, model: type[BaseModel], prefix: str = "") -> list[str]:
    return list(dict.fromkeys(_sentence(details, model, prefix) for details in error.errors()))


def _sentence(details: ErrorDetails, model: type[BaseModel], prefix: str) -> str:
    place = [part for part in details["loc"] if part != "[key]"]
    key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in place)
    key = (prefix + key).lstrip(".")
    fields = _owner(model, place[:-1]).model_fields
    match details["type"]:
        case "extra_forbidden":
            word = str(place[-1])
            cure = FOREIGN_KEYS.get(word) or _home(word, model, prefix) or suggestion(word, fields)
            return f"{key} is not a key. {cure}"
        case "missing" if place[-1] in fields:
            field = fields[str(place[-1])]
            if table := model_in(field.annotation) if field.description is None else None:
                needed = [name for name, inner in table.model_fields.items() if inner.is_required()]
                return f"{key} is missing. Add the table [{key}], with {' and '.join(needed)}."
            hint = (field.description or "a value.").strip()
            return f"{key} is missing. Give {hint[0].lower()}{hint[1:]}"
        case "value_error":
            return f"{key}: {details['msg'].removeprefix('Value error, ').rstrip('.')}."
        case "model_type" | "dict_type" if is_named(model.model_fields.get(str(place[0]))) and len(place) < 3:
            return f"{place[0]} should have a table for each name, headed [{place[0]}.NAME], above its keys."
        case "float_parsing" | "int_parsing":
            return (
                f"{key} should be a plain number, with no unit or arithmetic, not {_short(details['input'])}."
            )
        case "model_type" | "dict_type":
            return f"{key} should be a table, such as [{key}], not {_short(details['input'])}."
        case "too_short" | "too_long":
            return f"{key} should{details['msg'].partition(' should')[2].replace(' after validation', '')}."
    return f"{key} {details['msg'].removeprefix('Input ')}, not {_short(details['input'])}."


def _home(word: str, model: type[BaseModel], prefix: str) -> str | None:
    """A key ends up in the wrong table when a heading is left out, or when it is added at the file's end."""
    homes = [
        heading(f"{prefix}.{name}".lstrip("."), field)
        for name, field in model.model_fields.items()
        if (table := model_in(field.annotation)) and word in table.model_fields
    ]
    return f"It belongs in {' or '.join(homes)}." if homes else None


def _short(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 60 else text[:57] + "..."


def _owner(model: type[BaseModel], place: list[str | int]) -> type[BaseModel]:
    """The table at a place. Parts that are users' names or list indices are passed over."""
    is_users = False
    for part in place:
        field = None if is_users else model.model_fields.get(str(part))
        is_users = is_named(field)
        model = (field and model_in(field.annotation)) or model
    return model


def is_named(field: FieldInfo | None) -> bool:
    """Whether it holds a table for each of the user's names."""
    return (
        field is not None and typing.get_origin(field.annotation) is dict and bool(model_in(field.annotation))
    )


def heading(name: str, field: FieldInfo) -> str:
    return f"[{name}.NAME]" if is_named(field) else f"[{name}]"


def model_in(annotation: object) -> type[BaseModel] | None:
    if typing.get_origin(annotation) is None:
        return annotation if isinstance(annotation, type) and issubclass(annotation, BaseModel) else None
    return next(filter(None, map(model_in, typing.get_args(annotation))), None)
