import math

import numpy as np
import pytest

import cqctl
from cqctl.errors import CqctlError
from tests.support.tables import tables


@pytest.fixture(scope="module")
def policy(tmp_path_factory):
    """Of x' = u with g = |x|, learnt in a loop of the user's own."""
    folder, rng = tmp_path_factory.mktemp("state"), np.random.default_rng(0)
    learner = cqctl.Learner(tables(loop={"h": 0.1}), folder)
    for _ in range(3000):
        x = rng.integers(-10, 11) / 10
        index = learner.begin([x])
        for _ in range(10):
            moved = min(max(x + 0.1 * learner.actions[index, 0], -1), 1)
            index = learner.step([moved], 0.1 * abs(x + moved) / 2 * math.exp(-0.05))
            x = moved
    learner.save()
    return cqctl.load(folder)


def test_act_and_value_give_the_known_answer(policy):
    assert policy.act({"x": 0.5, "other": 9}) == {"u": -1.0}
    assert policy.act({"x": -7}) == {"u": 1.0}
    assert policy.value({"x": 0.8}) == pytest.approx(0.8 - (1 - math.exp(-0.8)), rel=0.02)


def test_arrays_give_what_their_elements_give(policy):
    x = np.linspace(-1.2, 1.2, 24).reshape(4, 6)
    assert policy.act({"x": x})["u"].tolist() == [[policy.act({"x": one})["u"] for one in row] for row in x]
    assert policy.value({"x": x.tolist()}).tolist() == [
        [policy.value({"x": one}) for one in row] for row in x
    ]
    assert [type(policy.act({"x": kind(1)})["u"]) for kind in (np.float32, np.int8)] == [float, float]


@pytest.mark.parametrize(
    ("state", "words"),
    [({}, "lacks x"), ([0.5], "Give a dict"), ({"x": math.nan}, "finite"), ({"x": [math.inf]}, "finite")],
)
def test_a_bad_state_gets_no_action(policy, state, words):
    with pytest.raises(ValueError, match=words):
        policy.act(state)


def test_saving_keeps_what_another_has_saved_meanwhile(tmp_path):
    mine, other = cqctl.Learner(tables(), tmp_path), cqctl.Learner(tables(), tmp_path)
    other.q[...] = 7
    other.save()
    for _ in range(3):
        mine.save()
    (kept,) = tmp_path.glob("checkpoint.kept-*")
    assert (np.load(kept)["q"] == 7).all()


def test_loading_the_wrong_place_says_so(tmp_path):
    with pytest.raises(CqctlError, match="holds no checkpoint"):
        cqctl.load(tmp_path / "absent")
