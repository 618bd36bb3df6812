"""Episode ends that the plant only reports, explained where they can be by a bound on one axis."""

import math

import numpy as np

from cqctl.learning.arrays import Floats, Record
from cqctl.learning.data.dataset import Dataset
from cqctl.learning.problem import Axis, End
from cqctl.learning.slices import PAUSE, Work

MOST_ENDS = 200  # that are looked at
RIM = 0.001  # of a range: a plant that went on this near to an edge, as at a wall, does not fail there


def learn_thresholds(
    axes: tuple[Axis, ...], dataset: Dataset, end: End, ended: Floats, terms: Record
) -> Work:
    """Set the objective's bounds for this end, and blank in `ended` the samples that they explain."""
    dims, rows = len(axes), dataset.samples
    which, went_on = np.flatnonzero(ended == 1), (rows["success"] == 0) & (rows["failure"] == 0)
    if not len(which) or not went_on.any():
        return
    arrived, box = dataset.arrivals[: len(ended), :dims], np.repeat([[-math.inf], [math.inf]], dims, axis=1)
    for i, axis in enumerate(axes):
        if not axis.periodic:
            box[:, i] = arrived[went_on, i].min(), arrived[went_on, i].max()
            yield PAUSE
    ranges = np.array([(axis.low, axis.high) for axis in axes]).T
    below, above = find_thresholds(arrived[which[-MOST_ENDS:]], box, ranges)
    yield PAUSE
    ended[which[((arrived[which] < below) | (arrived[which] > above)).any(axis=1)]] = math.nan
    if end == End.FAILURE:
        # The plant has limits that the config does not state. Trying each edge would cost a failure apiece.
        rim = RIM * (ranges[1] - ranges[0])
        below = np.where(box[0] > ranges[0] + rim, np.maximum(below, ranges[0]), below)
        above = np.where(box[1] < ranges[1] - rim, np.minimum(above, ranges[1]), above)
    terms["below"][end, :dims], terms["above"][end, :dims] = below, above
    yield PAUSE


def find_thresholds(ended: Floats, went_on: Floats, ranges: Floats) -> tuple[Floats, Floats]:
    """Bounds on single axes that part states where episodes ended from the box where they went on.

    Most ends are such bounds, and a bound holds far from where it was met. The one that explains most comes
    first, so that an axis which only happened to be extreme is not blamed. It takes two ends, or one outside
    the axis's range. Both boxes have a row of lower and a row of upper edges.
    """
    signed, sign = np.hstack([-ended, ended]), np.array([[-1], [1]])
    edges, limits = (sign * went_on).ravel(), (sign * ranges).ravel()
    bounds = np.full(len(edges), math.inf)
    while True:
        past = signed > edges
        votes = (past * (1 + (signed > limits))).sum(axis=0)
        side = votes.argmax()
        if votes[side] < 2:
            return -bounds[: ended.shape[1]], bounds[ended.shape[1] :]
        bounds[side] = (edges[side] + signed[past[:, side], side].min()) / 2
        signed = signed[~past[:, side]]
