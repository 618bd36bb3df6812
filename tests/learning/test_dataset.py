import numpy as np
import pytest

from cqctl.learning.data.dataset import RARE, Dataset
from cqctl.learning.data.samples import Layout
from cqctl.learning.grid.regular import make_grid
from cqctl.learning.memory import make_memory
from cqctl.learning.problem import Method
from cqctl.learning.sizing import SAMPLES
from tests.learning.plants import LINE

LAYOUT = Layout(LINE)


@pytest.fixture
def dataset():
    return Dataset(LINE, make_grid(LINE.axes, [5]), make_memory(LINE, Method()))


def add(dataset, x, expected=False, **columns):
    row, point = np.zeros(LAYOUT.width), np.zeros(len(dataset.features))
    for name, value in {"state": x, "count": 1, **columns}.items():
        LAYOUT.named(row)[name] = value
    point[0] = x
    return dataset.add(row, point, expected)


def test_expected_twins_are_averaged_and_surprises_are_not(dataset):
    add(dataset, 0.5, displacement=0.1)
    add(dataset, 0.51, expected=True, displacement=0.3)
    (twin,) = dataset.samples
    assert [*twin["state"], *twin["displacement"], twin["count"]] == pytest.approx([0.505, 0.2, 2])
    add(dataset, 0.51)
    assert len(dataset) == 2


@pytest.mark.parametrize("difference", [{"regime": 1}, {"failure": 1}, {"success": 1}])
def test_a_twin_from_another_regime_or_with_an_end_is_kept_apart(dataset, difference):
    add(dataset, 0.5)
    add(dataset, 0.5, expected=True, **difference)
    assert len(dataset) == 2


def test_a_full_dataset_gives_up_the_crowded_places_first(dataset):
    rng, lonely = np.random.default_rng(0), np.linspace(0.2, 1, 20)
    for x in [*lonely, *rng.uniform(-0.1, 0.1, 2 * SAMPLES), -0.8]:
        add(dataset, x)
    assert len(dataset) == SAMPLES
    assert {*lonely, -0.8} <= set(dataset.samples["state"][:, 0])


@pytest.mark.parametrize(("rare", "common"), [("failure", "success"), ("success", "failure")])
def test_a_full_dataset_keeps_its_few_ends_however_crowded_their_place(dataset, rare, common):
    rng = np.random.default_rng(0)
    for x in (0.0, 0.001, 0.002):
        add(dataset, x, **{rare: 1})
    for x in rng.uniform(-0.01, 0.01, SAMPLES):
        add(dataset, x, **{common: 1})
    for x in rng.uniform(-0.01, 0.01, 4 * SAMPLES):
        add(dataset, x)
    assert dataset.samples[rare].sum() == 3
    assert RARE <= dataset.samples[common].sum() < SAMPLES / 4
