"""Parts of a condition whose bounds exclude each other, as in `x < -1 and x > 1`."""

import ast
import contextlib
from collections.abc import Iterator

from cqctl.formulas import syntax


def contradictions(text: str) -> Iterator[str]:
    for part in alternatives(syntax.parse(text)):
        lows, highs = [], []
        for less, more in orderings(part):
            with contextlib.suppress(ValueError):  # it is no plain number
                lows.append((ast.unparse(more), ast.literal_eval(less)))
            with contextlib.suppress(ValueError):
                highs.append((ast.unparse(less), ast.literal_eval(more)))
            if isinstance(less, ast.Call) and ast.unparse(less.func) == "abs":
                lows.append((ast.unparse(less), 0))
        if any(term == other and low > high for term, low in lows for other, high in highs):
            yield ast.unparse(part)


def alternatives(node: ast.expr) -> list[ast.expr]:
    """The parts, any one of which makes the node true."""
    match node:
        case ast.BoolOp(op=ast.Or(), values=values):
            return [part for value in values for part in alternatives(value)]
        case ast.UnaryOp(op=ast.Not(), operand=ast.BoolOp(op=ast.And(), values=values)):
            return [part for value in values for part in alternatives(ast.UnaryOp(ast.Not(), value))]
        case ast.UnaryOp(op=ast.Not(), operand=ast.Compare(ops=ops) as chain):
            if len(pairs := list(orderings(chain))) == len(ops):
                return [ast.Compare(more, [ast.Lt()], [less]) for less, more in pairs]
    return [node]


def orderings(node: ast.expr) -> Iterator[tuple[ast.expr, ast.expr]]:
    """The pairs (less, more) that must all hold for the node to be true."""
    match node:
        case ast.BoolOp(op=ast.And(), values=values):
            for value in values:
                yield from orderings(value)
        case ast.Compare(left=first, ops=ops, comparators=others):
            for left, op, right in zip([first, *others], ops, others, strict=False):
                if isinstance(op, ast.Lt | ast.LtE | ast.Gt | ast.GtE):
                    yield (left, right) if isinstance(op, ast.Lt | ast.LtE) else (right, left)
