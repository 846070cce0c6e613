"""What the compiler's tests share."""

import runpy
import textwrap

import numpy as np
from compiler import random_kernels

import outboard as ob

IMPORTS = "import math; import numpy as np; import outboard as ob\n"


def load(path, text):
    """The names that `text` defines when it is run from a file, below one line of imports."""
    path.write_text(IMPORTS + textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
    return runpy.run_path(str(path))


def compare_with_debug(seed, folder):
    """Run one random kernel on `cpu` and `debug`."""
    path = folder / f"seed_{seed}.py"
    compare_devices(load(path, random_kernels.source(seed))["kernel"], seed, path)


def compare_devices(kernel, seed, path):
    for n in (random_kernels.LENGTH - 3, seed % 9):
        outcomes = []
        for name in ("debug", "cpu"):
            arguments = random_kernels.arguments(ob.device(name), seed, n)
            result = kernel(*arguments)
            outcomes.append([list(map(type, result)), *result, *(array.numpy() for array in arguments[:5])])
        for expected, got in zip(*outcomes, strict=True):
            np.testing.assert_array_equal(got, expected, f"{path} with n = {n}")
