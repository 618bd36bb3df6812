import math

from cqctl.control.cache_warmer import CacheWarmer
from tests.control.bench import SILENCE, Bench
from tests.learning.plants import bits

RIG = {
    "loop": {"hold": 2},
    "signal": {"x": {"stuck_after": 0.1}, "v": {"derivative_of": "x"}},
    "state": {"v": {"range": [-9, 9], "nodes": 5}},
    "action": {"u": {"slew": 30, "dwell": 0.05}},
    "episode": {"time_limit": 1},
    "limits": {"recover": "x > 0.95"},
    "exploration": {"jump_rate": 20},
}


def run(rehearsals):
    bench = Bench(**RIG)
    cache_warmer, signals = CacheWarmer(bench.config, bench.controller), []
    for tick in range(300):
        bench.tick(SILENCE if tick % 50 == 7 else {"x": math.sin(tick / 9)})
        for _ in range(rehearsals):
            cache_warmer.rehearse()
        signals.append(bench.controller.signals.values.tolist())
    return bench, signals


def test_rehearsals_ask_the_policy_and_change_nothing():
    (plain, plain_signals), (rehearsed, signals) = run(0), run(7)
    assert plain.mode == "learn"
    assert rehearsed.agent.choices > plain.agent.choices + 5 * 300
    assert (rehearsed.sent, rehearsed.counts, signals) == (plain.sent, plain.counts, plain_signals)
    assert (rehearsed.lessons, rehearsed.agent.cancelled) == (plain.lessons, plain.agent.cancelled)
    assert bits(rehearsed.agent.memory) == bits(plain.agent.memory)
