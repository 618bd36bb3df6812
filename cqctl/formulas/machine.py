"""A register machine for expressions, so that the tick and the planner evaluate them in compiled code
without compiling anything for each rig."""

import ast
import functools
import math
from collections.abc import Iterable, Mapping
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from cqctl.formulas.syntax import CONSTANTS, parse
from cqctl.jit import inlined, kernel

# Named as the syntax tree's operators and the whitelisted functions are, in capitals.
Op = IntEnum(
    "Op",
    "UADD USUB ADD SUB MULT DIV FLOORDIV MOD POW LT LTE GT GTE EQ NOTEQ NOT AND OR IF "
    "ABS SIGN FLOOR CEIL ROUND SQRT EXP LOG LOG10 SIN COS TAN ASIN ACOS ATAN SINH COSH TANH "
    "DEGREES RADIANS WRAP ATAN2 MIN MAX HYPOT CLIP",
)


class Program:
    """Expressions over one frame of numbers. Add them all, then take `code()` and `frame()`."""

    def __init__(self, names: Iterable[str]) -> None:
        self.slots = {name: slot for slot, name in enumerate(names)}  # the frame starts with these
        self._initial = [0.0] * len(self.slots)
        self._rows: list[tuple[int, ...]] = []
        self._visible = self.slots

    def add(self, text: str, aliases: Mapping[str, str] | None = None) -> tuple[int, int]:
        """Compile an expression, and return the `start` and `stop` to evaluate it with.

        `aliases` makes some of its names read other slots.
        """
        start = len(self._rows)
        self._visible = self.slots | {name: self.slots[other] for name, other in (aliases or {}).items()}
        result = self._compile(parse(text))
        if len(self._rows) == start:
            self._emit("UADD", result)
        return start, len(self._rows)

    def code(self) -> NDArray[np.int32]:
        """One row an instruction: operation, result slot, three operand slots."""
        return np.array(self._rows, dtype=np.int32).reshape(-1, 5)

    def frame(self) -> NDArray[np.float64]:
        return np.array(self._initial)

    def _slot(self, value: float) -> int:
        self._initial.append(value)
        return len(self._initial) - 1

    def _emit(self, name: str, a: int, b: int = 0, c: int = 0) -> int:
        result = self._slot(0.0)
        self._rows.append((Op[name.upper()], result, a, b, c))
        return result

    def _fold(self, name: str, operands: Iterable[int]) -> int:
        return functools.reduce(functools.partial(self._emit, name), operands)

    def _compile(self, node: ast.expr) -> int:
        match node:
            case ast.Constant(value=int() | float() as number):
                return self._slot(float(number))
            case ast.Name(id=name):
                return self._visible[name] if name in self._visible else self._slot(CONSTANTS[name])
            case ast.UnaryOp(op=op, operand=operand):
                return self._emit(type(op).__name__, self._compile(operand))
            case ast.BinOp(left=left, op=ast.Pow(), right=ast.Constant(value=2)):
                base = self._compile(left)
                return self._emit("MULT", base, base)  # most costs are squares, and pow is ten times slower
            case ast.BinOp(left=left, op=op, right=right):
                return self._emit(type(op).__name__, self._compile(left), self._compile(right))
            case ast.BoolOp(op=op, values=values):
                return self._fold(type(op).__name__, map(self._compile, values))
            case ast.Compare(left=left, ops=ops, comparators=others):
                terms = [self._compile(term) for term in (left, *others)]
                links = (self._emit(type(op).__name__, *terms[i : i + 2]) for i, op in enumerate(ops))
                return self._fold("AND", links)
            case ast.IfExp(test=test, body=body, orelse=orelse):
                return self._emit("IF", *map(self._compile, (test, body, orelse)))
            case ast.Call(func=ast.Name(id="min" | "max" | "hypot" as name), args=arguments):
                return self._fold(name, map(self._compile, arguments))
            case ast.Call(func=ast.Name(id=name), args=arguments):
                return self._emit(name, *map(self._compile, arguments))
        raise AssertionError(f"the whitelist let {ast.dump(node)} through")


@kernel
def evaluate(code: NDArray[np.int32], start: int, stop: int, frame: NDArray[np.float64]) -> float:
    """One expression's value. A condition is 1 or 0, or NaN where it depends on a NaN; an empty one is 0."""
    value = 0.0
    for row in range(start, stop):
        value = _apply(code[row, 0], frame[code[row, 2]], frame[code[row, 3]], frame[code[row, 4]])
        frame[code[row, 1]] = value
    return value


@inlined
def _truth(holds: bool, a: float, b: float) -> float:
    # A limit that cannot be evaluated must not read as "not crossed".
    return math.nan if math.isnan(a) or math.isnan(b) else (1.0 if holds else 0.0)


@inlined
def _apply(op: int, a: float, b: float, c: float) -> float:
    # fmt: off
    match op:
        case Op.UADD: return a
        case Op.USUB: return -a
        case Op.ADD: return a + b
        case Op.SUB: return a - b
        case Op.MULT: return a * b
        case Op.DIV: return a / b
        case Op.FLOORDIV: return a // b
        case Op.MOD: return a % b
        case Op.POW: return math.pow(a, b)
        case Op.LT: return _truth(a < b, a, b)
        case Op.LTE: return _truth(a <= b, a, b)
        case Op.GT: return _truth(a > b, a, b)
        case Op.GTE: return _truth(a >= b, a, b)
        case Op.EQ: return _truth(a == b, a, b)
        case Op.NOTEQ: return _truth(a != b, a, b)
        case Op.NOT: return _truth(a == 0, a, a)
        case Op.AND: return 0.0 if a == 0 or b == 0 else _truth(True, a, b)
        case Op.OR: return 1.0 if abs(a) > 0 or abs(b) > 0 else _truth(False, a, b)
        case Op.IF: return a if math.isnan(a) else (b if a != 0 else c)
        case Op.ABS: return abs(a)
        case Op.SIGN: return float(np.sign(a))
        case Op.FLOOR: return float(np.floor(a))
        case Op.CEIL: return float(np.ceil(a))
        case Op.ROUND: return float(np.rint(a))
        case Op.SQRT: return math.sqrt(a)
        case Op.EXP: return math.exp(a)
        case Op.LOG: return math.log(a)
        case Op.LOG10: return math.log10(a)
        case Op.SIN: return math.sin(a)
        case Op.COS: return math.cos(a)
        case Op.TAN: return math.tan(a)
        case Op.ASIN: return math.asin(a)
        case Op.ACOS: return math.acos(a)
        case Op.ATAN: return math.atan(a)
        case Op.SINH: return math.sinh(a)
        case Op.COSH: return math.cosh(a)
        case Op.TANH: return math.tanh(a)
        case Op.DEGREES: return math.degrees(a)
        case Op.RADIANS: return math.radians(a)
        case Op.WRAP: return (a + math.pi) % (2 * math.pi) - math.pi
        case Op.ATAN2: return math.atan2(a, b)
        case Op.MIN: return float(np.minimum(a, b))
        case Op.MAX: return float(np.maximum(a, b))
        case Op.HYPOT: return math.hypot(a, b)
        case Op.CLIP: return float(np.minimum(np.maximum(a, b), c))
    # fmt: on
    return math.nan
