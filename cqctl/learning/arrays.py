"""The types of the arrays that the learner passes around."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Singles: TypeAlias = NDArray[np.float32]
Integers: TypeAlias = NDArray[np.int64]
Arrays: TypeAlias = Mapping[str, NDArray[Any]]
Allocate: TypeAlias = Callable[[tuple[int, ...], Any], NDArray[Any]]  # as numpy.zeros

# Kernels take their small arguments as one record. From Python it travels as an array of length one,
# which Numba unboxes many times faster than a tuple or a bare record.
Record: TypeAlias = Any
Boxed: TypeAlias = NDArray[Any]


def fill(buffer: Floats, numbers: Any) -> None:
    """Copy a caller's numbers into a buffer, since a bound kernel checks neither type nor length."""
    try:
        if len(numbers) == len(buffer):
            buffer[...] = numbers
            return
    except (TypeError, ValueError):
        pass
    raise ValueError(f"expected {len(buffer)} numbers, not {numbers!r}")
