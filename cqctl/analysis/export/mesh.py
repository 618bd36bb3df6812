"""A refined grid as the exports hold it."""

import numpy as np

from cqctl.learning import sizing
from cqctl.learning.arrays import Integers
from cqctl.learning.grid.mesh import BASE, COUNT, LEVELS, Mesh, coordinates
from cqctl.learning.problem import Problem

MOST_KEY = 2**30  # C adds two keys in 32 bits


class SortedMesh:
    """Vertices in the order of their keys. One on a periodic seam is there twice, so C need not wrap."""

    def __init__(self, problem: Problem, mesh: Mesh) -> None:
        walk, dims = mesh.walk[0], len(problem.axes)
        keys, rows = mesh.keys[: mesh.header[COUNT]], np.arange(mesh.header[COUNT])
        for index, axis in enumerate(problem.axes):
            seam = (coordinates(mesh, keys)[:, index] == 0) & axis.periodic
            keys = np.append(keys, keys[seam] + (walk["last"][index] << walk["shift"][index]))
            rows = np.append(rows, rows[seam])
        self.keys: Integers = np.sort(keys)
        self.rows: Integers = rows[np.argsort(keys)]  # of Q
        self.levels, self.nodes = int(mesh.header[LEVELS]), tuple(mesh.header[BASE:].tolist())
        self.strides = (1 << walk["shift"][:dims] + self.levels).tolist()  # of a key, across a coarse cell
        bits = int(np.bitwise_or.reduce(coordinates(mesh, keys), axis=None))
        used = self.levels - min((bits & -bits).bit_length() - 1, self.levels)
        self.finest = sizing.halved(problem.axes, self.nodes, used)  # the regular grid that has every vertex
