"""What a policy keeps to plan trajectories on. Mode frozen fits nothing, so a checkpoint holds it too."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cqctl.learning.arrays import Allocate, Arrays
from cqctl.learning.model.dynamics import FITTED, fitted_memory
from cqctl.learning.problem import Problem

STRIDE = "path_stride"  # decisions in a step of a trajectory; 0 if none is to be planned
PATH_ARRAYS = (*FITTED, STRIDE)


def open_path_arrays(
    problem: Problem, stored: Arrays, allocate: Allocate = np.zeros
) -> dict[str, NDArray[Any]]:
    """Blank unless the stored ones have today's layout. The next plan makes them anew from the samples."""
    arrays = fitted_memory(problem, allocate) | {STRIDE: allocate((1,), np.int64)}
    if all(
        name in stored and (stored[name].dtype, stored[name].shape) == (array.dtype, array.shape)
        for name, array in arrays.items()
    ):
        for name, array in arrays.items():
            array[:] = stored[name]
    return arrays
