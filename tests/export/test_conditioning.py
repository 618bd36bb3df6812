"""cqctl_sense against the daemon's own conditioning."""

import math

import numpy as np
import pytest

from cqctl.config.reader import read_config
from cqctl.control.signals import Signals
from cqctl.formulas import syntax
from tests.support.compiled import Compiled, needs_compiler
from tests.support.tables import tables
from tests.support.workbench import Workbench

pytestmark = needs_compiler

OPERATORS = [
    *(
        f"a {op} b"
        for op in ["+", "-", "*", "/", "//", "%", "**", "<", "<=", ">", ">=", "==", "!=", "and", "or"]
    ),
    *("not a", "- -a + +b", "1 / 2 * a + pi * e", "a if b else 7", "-3 < a <= (0 < b < 2) != 1"),
]
CALLS = [f"{name}({', '.join(['a', 'b', '2'][: count or 3])})" for name, count in syntax.FUNCTIONS.items()]


def both(folder, states, **changes):
    grid = {"x": None} | {name: {"range": [-1e4, 1e4], "nodes": 2} for name in states}
    config = tables(state=grid, objective={"cost": "0"}, **changes)
    bench = Workbench(folder, config).knowing(lambda agent: 0)
    config = read_config(bench.config, with_driver=False)
    return Compiled(bench), Signals(config)


def assert_alike(in_c, signals, bad, note):
    assert (in_c is None) == (bad is not None), note
    if not bad:
        assert in_c[: len(signals.state)] == pytest.approx(signals.state, rel=1e-6, abs=1e-9), note


def test_every_operator_and_function_means_the_same(tmp_path):
    texts = [*OPERATORS, *CALLS, "sqrt(a) > 1 or b > 0", "min(sqrt(a), b)", "not sqrt(a)"]
    choice = " else ".join(f"({text}) if which == {index}" for index, text in enumerate(texts))
    signal = {"which": {}, "a": {}, "b": {}, "y": {"expr": f"{choice} else 0"}}
    compiled, signals = both(tmp_path, ["which", "a", "b", "y"], signal=signal)
    for which, text in enumerate(texts):
        for a, b in [(0.3, 0.1), (-2.5, 1.5), (1.5, 1.5), (7, -3), (0, 0), (0.5, 0), (-4, 2)]:
            bad = signals.take({"which": which, "a": a, "b": b}, 0.0)
            assert_alike(compiled.sense([which, a, b]), signals, bad, (text, a, b))


def test_counters_wraps_and_derivatives_follow_the_daemon_through_bad_samples_and_jumps(tmp_path):
    signal = {
        "angle": {"field": "enc", "modulus": 65536, "scale": math.tau / 4096, "offset": 1, "wrap": [-3, 3]},
        "speed": {"derivative_of": "angle", "filter": 0.05},
        "push": {"derivative_of": "speed", "scale": 0.1},
        "T": {"valid": [0, 100]},
        "error": {"expr": "T - setpoint + 0.5 * u"},
        "drift": {"derivative_of": "error"},
    }
    states = ["angle", "T", "speed", "push", "error", "drift"]
    compiled, signals = both(tmp_path, states, signal=signal, parameters={"unused": 1, "setpoint": 40})
    rng, count = np.random.default_rng(0), 30_000
    for tick in range(400):
        count, action = count + rng.integers(-100, 600), float(rng.integers(-1, 2))
        is_bad = 200 <= tick < 220 or tick % 17 == 3
        sample = {"enc": (count + 32768) % 65536 - 32768, "T": 500 if is_bad else rng.uniform(20, 60)}
        if tick % 50 == 49 or 300 < tick < 330:
            signals.set_parameters({"setpoint": tick})
            compiled.set(0, tick)
        signals.set_action((action,))
        bad = signals.take(sample, tick * 0.02)
        assert_alike(compiled.sense(list(sample.values()), action), signals, bad, tick)
