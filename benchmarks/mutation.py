"""Break the guard's logic one piece at a time, and see that its tests notice.

python -m benchmarks.mutation [MODULE...]
"""

import ast
import copy
import importlib.util
import os
import sys
import types
from pathlib import Path

import hypothesis.strategies  # noqa: F401
import pytest
import scipy.integrate
import scipy.signal  # noqa: F401

import cqctl
from cqctl.config.reader import validate
from cqctl.control.signals import Signals
from tests.support.tables import tables

MODULES = ["cqctl.control.guard", "cqctl.control.health", "cqctl.control.modes", "cqctl.control.episodes"]
SWAPS = {
    ast.Lt: ast.GtE, ast.LtE: ast.Gt, ast.Gt: ast.LtE, ast.GtE: ast.Lt, ast.Eq: ast.NotEq, ast.NotEq: ast.Eq,
    ast.Is: ast.IsNot, ast.IsNot: ast.Is, ast.In: ast.NotIn, ast.And: ast.Or, ast.Or: ast.And,
    ast.Add: ast.Sub, ast.Sub: ast.Add, ast.Mult: ast.Div,
}  # fmt: skip


def variants(node):
    """Broken versions of one node."""

    def changed(**fields):
        return type(node)(**dict(ast.iter_fields(node)) | fields)

    match node:
        case ast.Compare(ops=ops):
            for i, op in enumerate(ops):
                yield changed(ops=[*ops[:i], SWAPS[type(op)](), *ops[i + 1 :]])
        case ast.BoolOp(op=op) | ast.BinOp(op=op) if type(op) in SWAPS:
            yield changed(op=SWAPS[type(op)]())
        case ast.UnaryOp(op=ast.Not() | ast.USub(), operand=operand):
            yield operand
        case ast.Call(func=ast.Name(id="min" | "max" as name)):
            yield changed(func=ast.Name({"min": "max", "max": "min"}[name], ast.Load()))
        case ast.If():
            yield changed(test=ast.Constant(True))
            yield changed(test=ast.Constant(False))
        case ast.Assign() | ast.AugAssign() | ast.Raise() | ast.Expr(value=ast.Call()):
            yield ast.Pass()


def mutants(tree):
    for function in (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)):
        for node in ast.walk(function):
            for variant in variants(node):
                # The memo makes the copy hold the variant where the original holds the node.
                yield node, variant, ast.fix_missing_locations(copy.deepcopy(tree, {id(node): variant}))


def tests_pass(name, tree):
    own = f"test_{name.rpartition('.')[2]}.py"  # first, since most mutants fail there
    files = sorted(map(str, Path("tests/control").glob("test_*.py")), key=lambda path: not path.endswith(own))
    if (pid := os.fork()) == 0:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        sys.modules[name] = module = types.ModuleType(name)
        exec(compile(tree, name, "exec"), vars(module))
        os._exit(pytest.main(["-xq", "--assert=plain", "--tb=no", "-p", "no:cacheprovider", *files]))
    return os.waitpid(pid, 0)[1] == 0


def load_kernels():
    """Once, before the forks. Nothing here imports what is to be mutated."""
    Signals(validate(tables(), with_driver=False), {})
    cqctl.Learner(tables())


def main(names):
    load_kernels()
    for name in names:
        tree = ast.parse(Path(importlib.util.find_spec(name).origin).read_text())
        if not tests_pass(name, tree):
            sys.exit("The tests fail with nothing broken.")
        results = [(node, variant, tests_pass(name, mutant)) for node, variant, mutant in mutants(tree)]
        survivors = [(node, variant) for node, variant, survived in results if survived]
        print(f"{name}: {len(results) - len(survivors)} of {len(results)} mutants caught", flush=True)
        for node, variant in survivors:
            before, after = (ast.unparse(code).splitlines()[0] for code in (node, variant))
            print(f"  line {node.lineno}: {before}  ->  {after}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or MODULES)
