"""An exported header, compiled strictly and loaded."""

import ctypes
import shutil
import subprocess

import numpy as np
import pytest

STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic", "-Wconversion", "-Wshadow"]
needs_compiler = pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")


def compile_c(*arguments, compiler=("cc", "-std=c99")):
    result = subprocess.run([*compiler, *STRICT, *arguments], capture_output=True, text=True, check=False)
    assert (result.returncode, result.stderr) == (0, ""), result.stderr


def _pointer(array):
    return ctypes.c_void_p(array.ctypes.data)


class Compiled:
    def __init__(self, bench, *options):
        self.header, library = bench.folder / "policy.h", bench.folder / "policy.so"
        self.report = bench("export", "--format", "c", "-o", self.header, *options)
        compile_c("-O1", "-shared", "-fPIC", "-DCQCTL_API=", "-xc", self.header, "-o", library, "-lm")
        self.library = ctypes.CDLL(library)
        self._signals = np.zeros(1000)
        self.library.cqctl_start(_pointer(self._signals))

    def policy(self, states, actions=1):
        states = np.ascontiguousarray(states, np.float32)
        chosen = np.zeros((len(states), actions), np.float32)
        for state, action in zip(states, chosen, strict=True):
            self.library.cqctl_policy(_pointer(state), _pointer(action))
        return chosen

    def sense(self, fields, action=0.0):
        """The states, padded to six, or None for a bad sample."""
        arrays = (
            self._signals,
            np.array(fields, float),
            np.array([action], np.float32),
            np.zeros(6, np.float32),
        )
        return arrays[-1] if self.library.cqctl_sense(*map(_pointer, arrays)) else None

    def set(self, parameter, value):
        self.library.cqctl_set(_pointer(self._signals), parameter, ctypes.c_double(value))
