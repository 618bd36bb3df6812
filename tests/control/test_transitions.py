import math

import pytest
from scipy.integrate import quad

from cqctl.driver import BadSample, Drop
from tests.control.bench import SILENCE, Bench

H, RHO = 0.1, 3.0


def discounted(rate, duration):
    return quad(lambda t: math.exp(-RHO * t) * rate(t), 0, duration)[0]


@pytest.mark.parametrize("hold", [1, 3])
def test_a_decisions_cost_is_the_discounted_integral_under_its_own_action(hold):
    bench = Bench(loop={"h": H, "hold": hold}, objective={"rho": RHO, "cost": "x + 5 * u**2"})
    for i in range(hold + 1):
        bench.tick(x=0.2 + i * H, wish=1 if i == 0 else 0)
    (lesson,) = bench.lessons
    assert lesson.cost == pytest.approx(discounted(lambda t: 5.2 + t, hold * H))
    assert (lesson.action, lesson.ticks, lesson.successor) == ([1], hold, [0.2 + hold * H])
    assert bench.agent.choices == 2


@pytest.mark.parametrize(
    ("form", "costs"),
    [("rate", [2, 2]), ("interval", [99, discounted(lambda t: 2, H)]), ("cumulative", [1000, 1000 + 2 * H])],
)
def test_each_cost_form_of_the_same_plant_teaches_the_same(form, costs):
    bench = Bench(loop={"h": H}, objective={"rho": RHO, "cost": None, "cost_form": form})
    for cost in costs:
        bench.tick(x=0, cost=cost)
    assert bench.lessons[0].cost == pytest.approx(discounted(lambda t: 2, H))
    assert bench.controller.transitions.cost_rate == pytest.approx(2)


def test_an_interval_cost_may_be_missing_only_at_a_first_sample():
    bench = Bench(objective={"cost": None, "cost_form": "interval"})
    for sample in ({"x": 0}, {"x": 0.1, "cost": 3}, {"x": 0.2}):
        bench.tick(sample)
    assert [lesson.cost for lesson in bench.lessons] == [3]
    assert bench.counts["dropped"]["malformed"] == 1


@pytest.mark.parametrize("hold", [1, 2])
@pytest.mark.parametrize("delay", [1, 3])
def test_a_late_action_gets_the_credit_for_what_it_did(delay, hold):
    bench = Bench(loop={"hold": hold}, action={"u": {"delay": delay * 0.02}}, exploration={"jump_rate": 50})
    x, queue = 0.0, [0] * delay
    for i in range(60):
        queue.append(bench.tick(x=x, wish=(i * i // 3) % 3 - 1))
        x += 0.02 * queue.pop(0)
    assert len(bench.lessons) >= 50 // hold
    for lesson in bench.lessons:
        assert lesson.in_q
        assert lesson.successor[0] - lesson.state[0] == pytest.approx(0.02 * hold * lesson.action[0])


def test_the_delay_runs_on_through_missed_ticks():
    bench = Bench(action={"u": {"delay": 0.04}})
    bench.tick(x=0, wish=1)
    bench.tick(x=0, wish=-1, skip=3)
    bench.tick(x=0)
    assert [lesson.action for lesson in bench.lessons] == [[1]]


@pytest.mark.parametrize(
    "gap",
    [
        lambda bench: bench.tick(SILENCE),
        lambda bench: bench.tick(BadSample(Drop.RESTARTED)),
        lambda bench: bench.tick(x=0.5, late=True),
        lambda bench: setattr(bench, "index", bench.index + 5),
        lambda bench: (bench.controller.stop(), bench.controller.arm()),
    ],
    ids=["silence", "restart", "late", "stall", "stop"],
)
def test_nothing_is_learnt_across_a_gap(gap):
    bench = Bench()
    bench.tick(x=0.1)
    gap(bench)
    bench.tick(x=0.7)
    bench.tick(x=0.8)
    assert [(lesson.state, lesson.successor) for lesson in bench.lessons] == [([0.7], [0.8])]


def test_an_end_cuts_a_held_decision_short():
    bench = Bench(loop={"hold": 5}, episode={"failure": "x > 0.5"}, can_reset=True)
    for x in (0, 0.3, 0.6):
        bench.tick(x=x)
    assert [lesson.ticks for lesson in bench.lessons] == [2]


def test_an_action_that_changed_within_a_decision_teaches_the_model_its_mean():
    bench = Bench(loop={"hold": 2}, action={"u": {"slew": 25}})
    bench.ticks(3, x=0, wish=1)
    assert [(lesson.action, lesson.in_q) for lesson in bench.lessons] == [([0.75], False)]
