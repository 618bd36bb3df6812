import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cqctl.formulas import syntax
from cqctl.formulas.machine import Program, evaluate

PYTHON = vars(math) | {
    "abs": abs,
    "min": min,
    "max": max,
    "round": round,
    "sign": lambda x: (x > 0) - (x < 0),
    "clip": lambda x, low, high: min(max(x, low), high),
    "wrap": lambda x: math.atan2(math.sin(x), math.cos(x)),
}


def value(text, **variables):
    program = Program(variables)
    start, stop = program.add(text)
    frame = program.frame()
    frame[: len(variables)] = list(variables.values())
    return evaluate(program.code(), start, stop, frame)


@pytest.mark.parametrize("name", syntax.FUNCTIONS)
def test_each_function_agrees_with_pythons(name):
    for x in (0.3, 0.8) if name in ("asin", "acos") else (0.3, 4.6):
        text = f"{name}({', '.join(['x', '-1.5', '2'][: syntax.FUNCTIONS[name] or 3])})"
        assert value(text, x=x) == pytest.approx(eval(text, PYTHON, {"x": x}))


@pytest.mark.parametrize(
    "text",
    [
        "x",
        "-x**2 + +y**3 - 2 * x / y",
        "x % 2 + x // 2 + pi * e",
        "-4 < x <= y != 3",
        "(x >= y) + 2 * (x > y) + 4 * (x == -2.5)",
        "x < 0 and not y < 0 or x > 9",
        "10 if x > y else 20",
    ],
)
def test_operators_agree_with_pythons(text):
    for x, y in [(-2.5, 1.5), (1.5, 1.5), (10, -3)]:
        assert value(text, x=x, y=y) == pytest.approx(float(eval(text, PYTHON, {"x": x, "y": y})))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1 / 0", math.inf),
        ("9**9**9", math.inf),
        ("sqrt(x) > 1", math.nan),
        ("not sqrt(x) > 1", math.nan),
        ("min(1, sqrt(x))", math.nan),
        ("x > 0 and sqrt(x) > 1", 0),
        ("x < 0 or sqrt(x) > 1", 1),
        ("sqrt(x) if x > 0 else 7", 7),
    ],
)
def test_what_cannot_be_worked_out_is_nan_unless_it_does_not_matter(text, expected):
    assert value(text, x=-1) == pytest.approx(expected, nan_ok=True)


def test_a_users_name_hides_a_constant():
    assert value("e + 1", e=5) == 6


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("x^2", r"Write \*\* for \^"),
        ("x²", r"Write \*\*2 for ²"),
        ("x > 1 || x < 0", r"Write or for \|\|"),
        ("x > 1 && x < 2", "Write and for &&"),
        ("x = 1", "Write == for ="),
        ("|x|", r"Write abs\(x\) for \|x\|"),
        ("x − 1", "Write - for −"),
        ("x > 1,5", "decimal point"),
        ("np.abs(x)", "with no np. or math."),
        ("ln(x)", "the functions are abs"),
        ("x.real", "not allowed"),
        ("x[0]", "not allowed"),
        ("lambda: 1", "not allowed"),
        ("open(1)", "no function open"),
        ("min(x)", "two or more"),
        ("min(x, 1, key=1)", "cannot read"),
        ("sin(1, 2)", "takes 1"),
        ("'a'", "not a finite number"),
        ("1e999", "not a finite number"),
        ("x +", "cannot read"),
        ("", "cannot read"),
        ("-" * 500 + "x", "nests"),
        ("x+" * 1900 + "x", "nests"),
        ("x+" * 3000 + "x", "longer"),
    ],
)
def test_anything_else_is_refused_with_a_reason(text, reason):
    with pytest.raises(ValueError, match=reason):
        syntax.checked(text)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    st.lists(
        st.sampled_from([*"x1(),-*<.[] \0", " and ", "min", "sin", " if ", " else ", "not "]), max_size=10
    )
)
def test_whatever_passes_the_whitelist_can_be_evaluated(tokens):
    text = "".join(tokens)
    try:
        names = syntax.names(syntax.checked(text))
    except ValueError:
        return
    assert isinstance(value(text, **dict.fromkeys(names, 0.5)), float)
