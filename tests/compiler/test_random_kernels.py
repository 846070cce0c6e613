"""Random kernels do what `debug` does, and what plain Python does. `pytest --random-kernels=500` tries more of them."""

import numpy as np
import pytest
from compiler import typed_kernels
from compiler.support import compare_with_debug, load
from compiler.typed_kernels import outcome, views

# Clean data, a stray key, a zero divisor, and so many items that computed indices may stray.
TRIALS = [("", typed_kernels.SAFE_ITEMS), ("", 0), ("stray", 11), ("zero", 9), ("", 25), ("", 47), ("", 49)]


def pytest_generate_tests(metafunc):
    seeds = range(metafunc.config.getoption("random_kernels"))
    if "device" in metafunc.fixturenames:
        slow = pytest.mark.thorough("cuda-emulator", "omp")
        seeds = [pytest.param(seed, marks=[slow] * (seed % 4 > 0)) for seed in seeds[: len(seeds) * 3 // 5]]
    metafunc.parametrize("seed", seeds)


def test_cpu_agrees_with_debug(seed, tmp_path):
    compare_with_debug(seed, tmp_path)


def test_every_device_agrees_with_plain_python(device, seed, tmp_path):
    path, text = tmp_path / f"typed_{seed}.py", typed_kernels.source(seed)
    kernel, oracle = load(path, text)["kernel"], typed_kernels.as_plain_python(text)
    for trial, (hazard, n) in enumerate(TRIALS):
        numbers, note = (n, (seed + trial + 3) % 6, 0.3 - trial), f"{path} with n = {n} {hazard}"
        on_host = typed_kernels.memory(seed, hazard)
        on_device = list(map(device.array, on_host))
        expected = outcome(oracle, *views(seed, on_host), *numbers)
        assert outcome(kernel, *views(seed, on_device), *numbers) == expected, note
        results = [array.numpy() for array in on_device]
        if isinstance(expected, type):  # some items have run and some have not, but none has left its arrays
            for view in (*views(seed, results), *views(seed, on_host)):
                view[...] = 0
        for result, wanted in zip(results, on_host, strict=True):
            np.testing.assert_array_equal(result, wanted, note)
