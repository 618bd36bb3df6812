import pytest

from tests.control.bench import Bench


@pytest.mark.parametrize("hold", [1, 4])
@pytest.mark.parametrize("tick", range(8, 12))
def test_a_wild_reading_at_any_tick_of_a_decision_leaves_the_range_of_values_alone(hold, tick):
    bench = Bench(loop={"hold": hold})
    for index in range(20):
        bench.tick(x=32767 if index == tick else 0.5)
    assert bench.agent.stored()["greatest_value"] == pytest.approx(0.5)
