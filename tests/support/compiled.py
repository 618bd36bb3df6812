"""An exported header, compiled strictly and loaded."""

import ctypes
import re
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


class CompiledRig:
    """cqctl_tick of a header, armed. Samples and parameters go by name."""

    SOURCE = """#include "policy.h"
cqctl_rig rig;
const size_t rig_bytes = sizeof rig, actions = CQCTL_ACTIONS;
const float *const action = rig.action;
"""

    def __init__(self, header, *flags):
        source, library = header.with_name("rig.c"), header.with_name(f"rig{len(flags)}.so")
        source.write_text(self.SOURCE)
        compile_c("-O1", "-shared", "-fPIC", "-DCQCTL_API=", *flags, source, "-o", library, "-lm")
        self.library = c = ctypes.CDLL(library)
        self.fields, self._parameters = (
            re.findall(rf"^    CQCTL_{kind}_(\w+)(?:,| =)", header.read_text(), re.MULTILINE)
            for kind in ("FIELD", "PARAMETER")
        )
        self.rig = ctypes.byref(ctypes.c_char.in_dll(c, "rig"))
        self.bytes, count = (ctypes.c_size_t.in_dll(c, name).value for name in ("rig_bytes", "actions"))
        self._action = ctypes.POINTER(ctypes.c_float * count).in_dll(c, "action").contents
        c.cqctl_init(self.rig)
        self.status = c.cqctl_arm(self.rig)

    def tick(self, sample):
        """Returns the actions. None is no sample."""
        fields = sample and (ctypes.c_double * len(self.fields))(*(sample[name] for name in self.fields))
        self.status = self.library.cqctl_tick(self.rig, fields)
        return list(self._action)

    def set(self, name, value):
        return self.library.cqctl_set(self.rig, self._parameters.index(name), ctypes.c_double(value))
