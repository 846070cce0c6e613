"""Loops over the columns of matrices keep NumPy's results, whether or not their turns can run side by side."""

import random

import numpy as np
from conformance.support import function_from

import outboard as ob

WAYS = 4
STATEMENTS = [  # `w` is a view of `a`
    "{0}[:m, {j}] += {1}[:m, {c}] * 3",
    "{0}[1:, {j}] -= {1}[:-1, {c}] + j",
    "{0}[k, {j}] += {1}[k + 1 :, k] @ {0}[k + 1 :, {c}]",
    "{0}[m, {j}] = {1}[:m, {c}].max()",
    "y[{j}] = {0}[:, {c}].sum(); {1}[:, {j}] -= y[j]",
    "y[{j}] += ({0}[:, k] < j).sum() + {1}[k].min()",
    "{0}[j : j + 2, k] = {1}[j + 1 : j + 3, m]",
]


def pytest_generate_tests(metafunc):
    metafunc.parametrize("seed", range(max(1, metafunc.config.getoption("random_kernels") // 8)))


def lines_of(rng):
    yield "w = a[down:, right:]"
    for way in range(WAYS):
        yield f"if way == {way}:\n    for j in range({rng.choice(['n', 'k + 1, n', 'k + 1, n', '1, n'])}):"
        for _ in range(rng.choice([1, 1, 2])):
            columns = {"j": rng.choice(["j"] * 6 + ["j + 1"]), "c": rng.choice(["j", "j", "j", "k", "k", "j - 1", "m"])}
            yield " " * 8 + rng.choice(STATEMENTS).format(*rng.choice(["aa", "aa", "ab", "ab", "aw", "wa"]), **columns)


def test_random_statements(seed, tmp_path):
    rng = random.Random(seed)
    lines = list(lines_of(rng))
    plain = function_from(tmp_path / f"columns_{seed}.py", "a, b, y, way, n, m, k, down, right", lines)
    kernel = ob.kernel(plain)
    for way in list(range(WAYS)) * 50:
        shape, n = rng.choice([((12, 41), 39), ((12, 41), 41), ((12, 41), 9), ((75, 70), 67), ((700, 90), 88)])
        numbers = way, n, rng.choice([1, 5, 11]), *(rng.choice([0, 0, 0, 1, 2, 10]) for _ in range(3))
        outcomes = []
        for function in (kernel, plain):
            arrays = [np.random.default_rng(k).integers(-9, 80, size) for k, size in enumerate((shape, shape, n + 1))]
            try:
                with np.errstate(over="ignore"):
                    function(*arrays, *numbers)
                outcomes.append([each.tobytes() for each in arrays])
            except (IndexError, ValueError):
                outcomes.append("an error")
        is_same = outcomes[0] == outcomes[1]
        assert is_same, "\n".join([*lines, f"with {numbers} and the shape {shape}"])
