import numpy as np
import pytest

from cqctl.runtime import ring as ring_module
from cqctl.runtime.shared import SharedMemory
from cqctl.runtime.statistics import Histogram
from tests.control.bench import Bench


def test_a_full_ring_overwrites_the_oldest_and_counts_them(monkeypatch):
    bench = Bench()
    monkeypatch.setattr(ring_module, "RING_BYTES", 10 * ring_module.record_type(bench.config).itemsize)
    ring, seen = ring_module.Ring(bench.config, SharedMemory()), []
    for burst in (4, 0, 8, 25):
        for _ in range(burst):
            bench.tick(x=bench.index + 1, wish=-1)
            ring.publish(bench.index, 0.0, False, 0.0, 0, {}, bench.controller)
        first, records = ring.drain()
        assert records["tick"].tolist() == list(range(first, first + len(records)))
        assert (records["signal"]["x"] == records["tick"]).all()
        assert (records["action"]["u"] == -1).all()
        seen += records["tick"].tolist()
    assert seen == [*range(12), *range(28, 37)]
    assert ring.lost == 37 - len(seen)


def test_a_ring_drains_after_any_number_of_ticks():
    (bench := Bench()).tick(x=0.5)
    ring = ring_module.Ring(bench.config, SharedMemory())
    ring._written[0] = ring._read[0] = 2**62
    ring.publish(7, 0.0, False, 0.0, 0, {}, bench.controller)
    first, records = ring.drain()
    assert (first, records["tick"].tolist()) == (2**62, [7])


def test_quantiles_are_within_a_bin_of_numpys():
    micros, histogram = np.random.default_rng(0).lognormal(2, 1.5, 50_000), Histogram()
    histogram.add(micros * 1e-6)
    expected = np.quantile(micros, [0.5, 0.99, 0.999, 1])
    assert list(histogram.report().values()) == pytest.approx(expected, rel=0.025)
