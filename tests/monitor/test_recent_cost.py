import numpy as np
import pytest

from cqctl.config.reader import validate
from cqctl.runtime.ring import record_type
from cqctl.runtime.statistics import Statistics
from tests.support.tables import tables

CONFIG = validate(tables(objective={"rho": 0.5}), with_driver=False)
WINDOW = 1000  # ticks in 10/rho seconds


def recent(costs, states=0.0, batch=7):
    records, statistics = np.zeros(len(costs), record_type(CONFIG)), Statistics(CONFIG)
    records["cost"], records["signal"]["x"] = costs, states
    for start in range(0, len(records), batch):
        statistics.add(records[start : start + batch])
    return statistics.recent_cost


@pytest.mark.parametrize("batch", [1, 7, 5000])
@pytest.mark.parametrize("wild", [9.9e37, -1.7e308])
def test_a_cost_of_any_size_is_forgotten_with_its_window(wild, batch):
    assert recent([wild] * 2 + [2] * (WINDOW + 60), batch=batch) == pytest.approx(2)


def test_it_is_the_plain_mean_of_what_the_rig_did_also_outside_the_grid():
    assert recent([9] * 5000 + [1, np.nan, 3, 2] * WINDOW, states=3) == pytest.approx(2, rel=0.01)
