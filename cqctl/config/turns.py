"""Limits on a periodic state. The tick sees how many turns it has made, and the planner does not."""

import ast
import contextlib
import math

from cqctl.config.contradictions import alternatives, orderings
from cqctl.formulas import syntax

PERIODS = {"sin": math.tau, "cos": math.tau, "wrap": math.tau, "tan": math.pi}
FACTORS = {"degrees": 180 / math.pi, "radians": math.pi / 180}
TOLERANCE = 1e-3  # a range of -3.14 to 3.14 is meant as one turn


def on_every_turn(limit: str, state: str, period: float) -> str | None:
    """A condition on the wrapped state under which the limit holds on whichever turn. None if none is known.

    It is exact for what a turn does not change, such as `cos(x) < 0`, and for the outside of a window, such
    as `abs(x - home) > 1`. So the planner never shuns a state that the rig may be in.
    """
    turns, tree = _Turns(state, period), syntax.parse(limit)
    return limit if turns.shift(tree) == 0 else turns.always(tree)


class _Turns:
    def __init__(self, state: str, period: float) -> None:
        self._state, self._period = state, period

    def always(self, node: ast.expr) -> str | None:
        if self.shift(node) == 0:
            return ast.unparse(node)
        if isinstance(node, ast.BoolOp) and isinstance(node.op, ast.And):
            parts = [self.always(value) for value in node.values]
            return " and ".join(f"({part})" for part in parts) if all(parts) else None
        options = alternatives(node)
        known = [self.always(part) for part in options if part is not node]
        bounds = [part for part in options if isinstance(part, ast.Compare) and len(part.ops) == 1]
        pairs = [pair for bound in bounds for pair in orderings(bound)]
        for less, more in pairs:
            match more:
                case ast.Call(func=ast.Name(id="abs"), args=[term]) if options == [node]:
                    known.append(self._outside(term, ast.UnaryOp(ast.USub(), less), less))
            highs = (high for high, term in pairs if ast.dump(term) == ast.dump(less))
            known += [self._outside(less, more, high) for high in highs]
        return " or ".join(f"({part})" for part in known if part) or None

    def _outside(self, term: ast.expr, low: ast.expr, high: ast.expr) -> str | None:
        """That no turn brings the term between low and high."""
        if not (shift := self.shift(term)) or self.shift(low) != 0 or self.shift(high) != 0:
            return None
        x, a, b = (f"({ast.unparse(node)})" for node in (term, low, high))
        return f"({x} - {a}) % {abs(shift)!r} > {b} - {a}"

    def shift(self, node: ast.expr) -> float | None:
        """What one turn adds to a value, or None if that depends on anything."""
        operands = node.args if isinstance(node, ast.Call) else ast.iter_child_nodes(node)
        found = [self.shift(operand) for operand in operands if isinstance(operand, ast.expr)]
        shifts = [shift for shift in found if shift is not None]
        if len(shifts) < len(found):
            return None
        if not any(shifts):
            return self._period if isinstance(node, ast.Name) and node.id == self._state else 0.0
        match node:
            case ast.UnaryOp(op=ast.UAdd() | ast.USub() as op):
                return -shifts[0] if isinstance(op, ast.USub) else shifts[0]
            case ast.BinOp(op=ast.Add() | ast.Sub() as op):
                return shifts[0] - shifts[1] if isinstance(op, ast.Sub) else shifts[0] + shifts[1]
            case ast.BinOp(left=left, op=ast.Mult(), right=right) if by := _number(left) or _number(right):
                return sum(shifts) * by
            case ast.BinOp(op=ast.Div(), right=right) if by := _number(right):
                return shifts[0] / by
            case ast.BinOp(op=ast.Mod(), right=right) if by := _number(right):
                return 0.0 if _is_whole(shifts[0] / by) else None
            case ast.Call(func=ast.Name(id=name)) if name in FACTORS:
                return shifts[0] * FACTORS[name]
            case ast.Call(func=ast.Name(id=name)) if name in PERIODS:
                return 0.0 if _is_whole(shifts[0] / PERIODS[name]) else None
        return None


def _is_whole(turns: float) -> bool:
    return math.isfinite(turns) and math.isclose(turns, round(turns), rel_tol=TOLERANCE)


def _number(node: ast.expr) -> float | None:
    match node:
        case ast.Name(id="pi"):
            return math.pi
        case ast.BinOp(left=left, op=ast.Mult() | ast.Div() as op, right=right):
            a, b = _number(left), _number(right)
            return a and b and (a * b if isinstance(op, ast.Mult) else a / b)
    with contextlib.suppress(ValueError):
        return float(ast.literal_eval(node))
    return None
