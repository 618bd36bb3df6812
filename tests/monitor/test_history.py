import base64
import pickle
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cqctl.api import Policy
from cqctl.config.problem import problem_of
from cqctl.learning.stored import open_policy
from cqctl.monitor.history import CELLS, History
from cqctl.monitor.layout import Layout
from cqctl.monitor.maps import Maps
from cqctl.monitor.series import BUCKETS, Series, as_buckets
from cqctl.runtime.ring import record_type
from cqctl.runtime.statistics import Histogram
from tests.support.recordings import config_of


def unpacked(packed):
    data = zlib.decompress(base64.b64decode(packed["data"]))
    return np.frombuffer(data, packed["type"]).reshape(packed["shape"])


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.sampled_from([None, 1, 7]), st.integers(1, 5000), st.sampled_from([1, 3, 2000]), st.integers(0, 99))
def test_buckets_hold_what_fell_in_them_however_the_ticks_arrive(width, count, longest_gap, seed):
    rng = np.random.default_rng(seed)
    ticks = rng.integers(1, longest_gap + 1, count).cumsum()
    values = np.where(rng.random(count) < 0.1, np.nan, rng.normal(size=count))
    series = Series(1, width)
    for part in np.split(np.arange(count), np.unique(rng.integers(0, count, 9))):
        if len(part):
            series.add(ticks[part], as_buckets(values[None, part]))
    table = series.table()[:, 0].T
    assert len(table) <= BUCKETS
    assert series.start + len(table) - 1 == ticks[-1] // series.width
    assert series.start == 0 or (width and len(table) == BUCKETS)
    for bucket, found in enumerate(table, series.start):
        inside = values[(ticks // series.width == bucket) & ~np.isnan(values)]
        wanted = (
            [inside.min(), inside.max(), inside.mean(), len(inside)] if len(inside) else [np.nan] * 3 + [0]
        )
        assert np.allclose(found, wanted, equal_nan=True)


def test_a_month_takes_no_more_memory_than_a_second_and_keeps_its_one_spike():
    config = config_of(loop={"h": 0.001})
    history, records = History(Layout(config)), np.zeros(1000, record_type(config))
    records["tick"], records["drop"] = np.arange(1000), -1
    history.add(records)
    size = len(pickle.dumps(history))
    for hour in range(1, 30 * 24):
        records["signal"]["x"][500] = 9.0 if hour == 240 else 0.0
        history.add(records, hour * 3_600_000)
    assert len(pickle.dumps(history)) < size + 100
    whole = history.series(-1)
    highs = unpacked(whole["table"])[1, 0]
    assert np.nanmax(highs) == 9.0
    assert np.nanargmax(highs) * whole["step"] == pytest.approx(240 * 3600, abs=whole["step"])


def test_bad_samples_are_not_drawn_and_states_outside_count_for_the_edge():
    config = config_of(state={"y": {"range": [0, 10]}})
    history, records = History(Layout(config)), np.zeros(4, record_type(config))
    records["tick"], records["drop"] = range(4), [-1, 2, -1, -1]
    records["signal"]["x"], records["signal"]["y"] = [-1, 0, 50, 1e308], [5, 5, -3, 0]
    history.add(records)
    assert np.array_equal(
        unpacked(history.series(0)["table"])[2, 0], [-1, np.nan, 50, np.nan], equal_nan=True
    )
    assert np.argwhere(unpacked(history.visits(0)["levels"])).tolist() == [[0, CELLS // 2], [CELLS - 1, 0]]
    assert history.visits(0)["outside"] == 0.5


def test_a_slice_holds_the_other_axes_where_it_is_told():
    config = config_of(state={"y": {"range": [0, 1]}, "z": {"range": [0, 4]}})
    x, y, z = np.ix_([-1, 1], [0, 1], [0, 4])
    # The actions' order is 0, -1, 1. Action -1 is best where x > 0, and V = 10y + z - |x|.
    q = np.stack([10 * y + z + gain * x for gain in (0.0, -1.0, 1.0)], axis=-1)
    layout = Layout(config)
    found = Maps(layout, Policy(open_policy(problem_of(config), {"q": q})), stops=5, side=30).slice(
        layout.planes.index((0, 2)), [1]
    )
    value, action = unpacked(found["levels"])
    centres = (np.arange(len(value)) + 0.5) / len(value)
    wanted = 2.5 + 4 * centres - np.abs(2 * centres - 1)[:, None]
    assert np.allclose(found["low"] + (found["high"] - found["low"]) * (value / 255) ** 2, wanted, atol=0.03)
    assert (action == np.where(centres > 0.5, 0, 255)[:, None]).all()


def test_the_timing_bins_are_exact():
    histogram, seconds = Histogram(), np.random.default_rng(0).lognormal(-9, 3, 5000)
    histogram.add(seconds)
    edges, counts = zip(*histogram.cumulative(per_decade=2), strict=True)
    assert edges[:5] == pytest.approx([1, 10**0.5, 10, 10**1.5, 100])
    assert list(counts) == [(seconds * 1e6 <= edge).sum() for edge in edges]
    assert histogram.seconds == pytest.approx(seconds.sum())
