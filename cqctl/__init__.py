"""A real-time controller daemon that learns."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cqctl.api import Learner, Policy, load

__all__ = ["Learner", "Policy", "load"]


def __getattr__(name: str) -> object:
    # Numba takes half a second to load, and `cqctl stop` must not wait for it.
    if name in __all__:
        return getattr(importlib.import_module("cqctl.api"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
