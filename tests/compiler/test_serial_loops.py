"""Serial loops that run on vectors keep plain Python's results, to the bit, whatever overlaps and whatever fails."""

import math
import random

import numpy as np
import pytest
from compiler.support import load
from compiler.typed_kernels import as_plain_python, outcome

import outboard as ob

WAYS = 5
STATEMENTS = [
    "{} = {} * 0.5 + {}",
    "{} += {} - {}",
    "{}, {} = {}, j * 0.25",
    "if {} > 0.5: {} = {}",
    "total += {} * 1.1; {} = {}",
    "if {} < {}: count += j",
    "if {} > {}: total += {}",
    "for t in range(m): count += {} > {}",
    "count, top = (count + m, {}) if {} > top else (count, top)",
    "top = max(top, {}); {} = {} / 3",
    "{} = sum_of({}, m) + {}",
    "for t in range(m): x[t * k + j] += x[t * k + 64] * 0.5",
    "for t in range(m): x[t * k + j + 9] = x[t * k + k + j + 9] + {}",
]


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        metafunc.parametrize("seed", range(metafunc.config.getoption("random_kernels") // 4))


def statement(rng):
    def element(name):
        step = rng.choice(["j"] * 12 + ["2 * j", "n - j", "0", "m * j"])
        return f"{name}[{step} + {rng.choice(['0', '0', '1', 'k', 'k', 'm', '70'])}]"

    form, names = rng.choice(STATEMENTS), rng.choice(["xyz", "xyz", "yzx", "xxy", "yxy"])
    return form.format(*(name if "sum_of" in form and k == 1 else element(name) for k, name in enumerate(names)))


def source(seed):
    rng, lines = random.Random(seed), ["@ob.func", "def sum_of(v, m):", "    s = 0.0", "    for t in range(m):"]
    lines += ["        s += v[t]", "    return s", "@ob.kernel", "def kernel(x, y, z, way, n, m, k):"]
    lines.append("    total, top, count = 0.1, 0.0, 0")
    for way in range(WAYS):
        lines += [f"    if way == {way}:", f"        for j in range({rng.choice(['n', '1, n', 'k, n'])}):"]
        lines += [" " * 12 + statement(rng) for _ in range(rng.randint(1, 3))]
    return "\n".join([*lines, "    return total, top, count\n"])


def test_random_loops_over_views_of_one_array(seed, tmp_path):
    path, text, rng = tmp_path / f"serial_{seed}.py", source(seed), random.Random(seed)
    kernel, oracle = load(path, text)["kernel"], as_plain_python(text)
    for way in list(range(WAYS)) * 40:
        numbers = way, rng.choice([7, 8, 33, 130]), rng.choice([0, 1, 2, 3]), rng.choice([-1, 0, 1, 2, 15, 63, 64, 65])
        starts = [rng.choice([0, 1, 2, 9, 31, 64, 130, 500, 501, 1000, 1503]) for _ in "xyz"]
        size, results = rng.choice([130, 480, 480, 480]), []
        for function in (kernel, oracle):
            memory = np.random.default_rng(seed).random(2000)
            results.append((outcome(function, *(memory[k : k + size] for k in starts), *numbers), memory.tobytes()))
        assert results[0] == results[1], f"{path} with {numbers}, from {starts} for {size}"


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_items_run_their_rows_on_vectors(dtype):
    @ob.kernel
    def rows(out, a, b):
        found = 0
        for i in ob.parallel(len(a)):
            best, where, own = -math.inf, -1, ob.local(40, a.dtype)
            for j in range(a.shape[1]):
                out[i, j] = value = math.sqrt(a[i, j]) / b[0, j]
                if value > best:
                    best, where = value, j
            for j in range(40):
                own[j] = b[1, j] + a[i, 0]
            for j in range(1, a.shape[1]):
                total = own[i]
                for k in range(len(b)):
                    total += b[k, j] * a[i, k]
                out[i, j] += total
                found += a[i, j] > b[0, j]
            out[i, 0] = where
        return found

    b = np.random.default_rng(0).random((3, 250)).astype(dtype)
    for columns in (3, 16, 17, 250):
        a = np.random.default_rng(columns).random((5, columns)).astype(dtype)
        got, on_debug = np.zeros_like(a), [*map(ob.device("debug").array, (np.zeros_like(a), a, b))]
        assert rows(got, a, b) == rows(*on_debug) and (got == on_debug[0].numpy()).all()
    assert rows.show(got, a, b).count("range runs on") == 3


@pytest.mark.parametrize("dtype", [np.int8, np.float32, np.float64])
def test_long_rows_that_start_anywhere_in_a_cache_line(dtype):
    @ob.kernel
    def differences(out, x):
        for i in ob.parallel(len(out)):
            out[i] += x[i] - x[i - 3]

    x = np.random.default_rng(0).integers(0, 50, 500).astype(dtype)
    for start in range(66):
        room = np.ones(600, dtype)
        differences(room[start : start + 500], x)
        assert (room == 1 + np.pad(x - np.roll(x, 3), (start, 100 - start))).all()
