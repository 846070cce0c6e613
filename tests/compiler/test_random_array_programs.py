"""Random array programs do what NumPy does, at each level. `pytest --random-kernels=500` tries more of them."""

import pytest
from compiler import random_array_programs as programs
from conformance.support import assert_as_numpy, function_from

import outboard as ob

SHAPES = [(11, 11), (10, 10), (9, 10), (1, 1), (2, 2), (0, 0)]
LEVELS = None, None, "teams", "parallel"


def pytest_generate_tests(metafunc):
    slow = pytest.mark.thorough("cuda-emulator", "omp")
    seeds = range(metafunc.config.getoption("random_kernels") * 3 // 5)
    metafunc.parametrize("seed", [pytest.param(seed, marks=[slow] * (not 0 < seed < 4)) for seed in seeds])


def test_every_device_agrees_with_numpy(device, seed, tmp_path):
    lines, batch = programs.body(seed, may_gather=not (level := LEVELS[seed % 4])), (3,) * bool(level)
    if level:
        own = f"{programs.PARAMETERS} = aa[i], bb[i], uu[i], vv[i], pp[i]"
        lines = [f"for i in ob.{level}(len(aa)):", *(f"    {line}" for line in (own, *lines))]
    parameters = "aa, bb, uu, vv, pp" if level else programs.PARAMETERS
    kernel = ob.kernel(function_from(tmp_path / f"seed_{seed}.py", parameters, lines))
    for shape in SHAPES[: 4 if level == "parallel" else None]:  # an item's code is compiled for each short shape
        assert_as_numpy(device, kernel, *programs.arguments(seed, *shape, *batch), notes=["\n".join(lines)] * 6)
