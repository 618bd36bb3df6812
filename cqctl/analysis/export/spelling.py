"""Numbers, users' text and the config's expressions, spelt in C."""

import ast
import functools
import itertools
import string
from collections.abc import Iterable, Mapping
from importlib import resources
from urllib.parse import quote

import numpy as np

from cqctl.errors import ConfigError
from cqctl.formulas import syntax

# A backslash, or the trigraph for one, would continue a comment on the next line.
HARMLESS = " " + string.punctuation.replace("\\", "").replace("?", "")
INFIX = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"}
# The rest are in formulas.h.in, under their own names.
LIBM = "floor ceil sqrt exp log log10 sin cos tan asin acos atan sinh cosh tanh atan2 pow hypot"
IN_LIBM = {"abs": "fabs"} | {name: name for name in LIBM.split()}


def filled(template: str, **parts: object) -> str:
    text = resources.files(__package__).joinpath(template).read_text()
    return string.Template(text).substitute(parts)


def comment(text: str) -> str:
    """Text that is safe after `//`."""
    return "".join(c if c.isprintable() and not c.isascii() else quote(c, HARMLESS) for c in text).rstrip()


def identifiers(prefix: str, names: Iterable[str]) -> dict[str, str]:
    """A name that C cannot spell gives way to its position, with which no other name can begin."""
    return {
        name: f"{prefix}{name if name.isascii() and name.isidentifier() else index}"
        for index, name in enumerate(names)
    }


def enumeration(prefix: str, notes: Mapping[str, str], count: str) -> str:
    """An index for each name, with its note, and then their number."""
    names = identifiers(prefix, notes)
    lines = (f"    {names[name]}, // {comment(note)}\n" for name, note in notes.items())
    return f"enum {{\n{''.join(lines)}    {count}\n}};"


def single(number: float) -> str:
    if not abs(number) <= float(np.finfo(np.float32).max):
        raise ConfigError(f"{number:g} does not fit C's float. Choose units that give smaller numbers.")
    return f"{np.float32(number)!s}f"


def singles(numbers: Iterable[float]) -> str:
    return f"{{{', '.join(map(single, numbers))}}}"


class Formulas:
    """Expressions in doubles that mean what they mean to cqctl, NaN included."""

    def __init__(self) -> None:
        self.statements: list[str] = []  # the function's body so far; an expression may add to it
        self._variables: Mapping[str, str] = {}

    def spell(self, text: str, variables: Mapping[str, str]) -> str:
        self._variables = variables
        return self._spell(syntax.parse(text))

    def _spell(self, node: ast.expr) -> str:
        spell = self._spell
        match node:
            case ast.Constant(value=int() | float() as number):
                return repr(float(number))
            case ast.Name(id=name):
                return self._variables.get(name) or repr(syntax.CONSTANTS[name])
            case ast.UnaryOp(op=ast.UAdd() | ast.USub() as op, operand=operand):
                return f"(-{spell(operand)})" if isinstance(op, ast.USub) else spell(operand)
            case ast.BinOp(left=left, op=op, right=right) if type(op) in INFIX:
                return f"({spell(left)} {INFIX[type(op)]} {spell(right)})"
            case ast.UnaryOp(op=op, operand=operand):
                return _call(type(op).__name__, spell(operand))
            case ast.BinOp(left=left, op=op, right=right):
                return _call(type(op).__name__, spell(left), spell(right))
            case ast.BoolOp(op=op, values=values):
                return _fold(type(op).__name__, map(spell, values))
            case ast.Compare(left=left, ops=ops, comparators=others):
                terms = [spell(left), *map(self._once, others[:-1]), spell(others[-1])]
                pairs = zip(ops, itertools.pairwise(terms), strict=True)
                return _fold("and", (_call(type(op).__name__, *pair) for op, pair in pairs))
            case ast.IfExp(test=test, body=body, orelse=orelse):
                return _call("if", *map(spell, (test, body, orelse)))
            case ast.Call(func=ast.Name(id=name), args=arguments):
                is_folded = syntax.FUNCTIONS[name] == syntax.ANY_NUMBER
                return (
                    _fold(name, map(spell, arguments)) if is_folded else _call(name, *map(spell, arguments))
                )
        raise AssertionError(f"the whitelist let {ast.dump(node)} through")

    def _once(self, node: ast.expr) -> str:
        """Written out twice, the middle of `a < b < c` would double the text at each level of nesting."""
        value = self._spell(node)
        name = f"middle{len(self.statements)}"
        self.statements.append(f"const double {name} = {value};")
        return name


def _call(name: str, *arguments: str) -> str:
    return f"{IN_LIBM.get(name.lower(), f'cqctl_{name.lower()}')}({', '.join(arguments)})"


def _fold(name: str, operands: Iterable[str]) -> str:
    return functools.reduce(functools.partial(_call, name), operands)
