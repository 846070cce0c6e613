"""Random index arithmetic under random guards: no check is dropped, and no update left plain, on a false proof."""

import random

import numpy as np
from compiler.support import load
from compiler.typed_kernels import as_plain_python, outcome

WAYS, MARGIN = 5, 64


def pytest_generate_tests(metafunc):
    metafunc.parametrize("seed", range(metafunc.config.getoption("random_kernels") // 4))


def number(rng, names, depth):
    if not depth or rng.random() < 0.15:
        return rng.choice([*names, *names, "n", "m", "u", "1", "2"])
    x, y = (number(rng, names, rng.randrange(depth)) for _ in range(2))
    own, c = rng.choice(names), rng.choice(["2", "3", "4", "m", "n", "u", "-2"])
    forms = [f"{x} + {y}", f"{x} - {y}", f"{own} + {x}", f"{own} * {c} + {y}", f"{x} * {c}", f"{x} * {y}", f"-{x}"]
    forms += [f"{x} // {c}", f"{x} % {c}", f"{x} % len(h)", f"len(h) - {x}", f"{x} >> 1", f"{x} & 7", f"{x} ^ 1"]
    forms += [f"min({x}, {y})", f"max({x}, {y})", f"abs({x})", f"{x} if {guard(rng, names, 0)} else {y}"]
    return f"({rng.choice([*forms, f'int(np.int8(np.int64({x})))'])})"


def guard(rng, names, depth, index=None):
    x, y = index or number(rng, names, depth), number(rng, names, 0)
    return rng.choice([f"{x} < {y}", f"{x} >= {y}", f"{x} != {y}", f"0 <= {x} <= len(h)", f"{x} < len(h)", f"{x} > 0"])


def loop(rng):
    heads, names = rng.choice(
        [
            (["for i in ob.parallel(n)"], "i"),
            (["for i in ob.parallel(len(h) - m)"], "i"),
            (["for i, j in ob.parallel(m, n)"], "ij"),
            (["for i, j in ob.parallel(n, m)"], "ij"),
            (["for i in ob.teams(m)", "for j in ob.lanes(n)"], "ij"),
            (["for i in range(m)", "for j in ob.parallel(n - i)"], "ij"),
            (["for i in ob.parallel(n)", f"for j in range({rng.choice(['m', 'i', 'i, i + m', 'm, -1, -2'])})"], "ij"),
        ]
    )
    index = number(rng, names, rng.choice([1, 2, 2]))
    heads += [f"if {guard(rng, names, 1, rng.choice([index, None]))}"] * (rng.random() < 0.5)
    body = rng.choice(
        [
            f"h[{index}] += 1",
            f"h[{index}] += 1; h[{number(rng, names, 1)}] += 100",
            f"h[{index}] += 1; h[{index} + {rng.choice('1mn')}] += 100",
            f"h[{rng.choice(['m:', '::-1', '1::2', ':n'])}][{index}] += 1",
            f"total += x[{index}]",
        ]
    )
    return [head + ":" for head in heads] + [body]


def source(seed):
    rng, lines = random.Random(seed), ["@ob.kernel", "def kernel(h, x, way, n, m, u):", "    total = 0"]
    for way in range(WAYS):
        lines += ["    " * depth + line for depth, line in enumerate([f"if way == {way}:", *loop(rng)], 1)]
    return "\n".join([*lines, "    return total\n"])


def test_indices_are_checked_and_updates_kept(seed, tmp_path):
    path, text, rng = tmp_path / f"indices_{seed}.py", source(seed), random.Random(seed)
    kernel, oracle = load(path, text)["kernel"], as_plain_python(text)

    def run(function, size, numbers):
        h, x, inside = np.zeros(size + 2 * MARGIN, int), np.arange(size + 2 * MARGIN) ** 2, slice(MARGIN, -MARGIN)
        result = outcome(function, h[inside], x[inside], *numbers)
        if isinstance(result, type):
            h[inside] = 0
            result = Exception if 0 in numbers[1:] else result  # of two errors, either may come first
        return result, h.tolist()

    for way in list(range(WAYS)) * 12:
        numbers = way, rng.choice([0, 1, 8, 17, 33]), rng.choice([0, 1, 2, 3, 8]), rng.choice([-9, -1, 0, 1, 2, 40])
        low, high = -1, 200
        while high - low > 1:  # a size that is just enough, and one that is just not
            middle = (low + high) // 2
            low, high = (middle, high) if isinstance(run(oracle, middle, numbers)[0], type) else (low, middle)
        for size in (max(low, 0), high, high + 20):
            assert run(kernel, size, numbers) == run(oracle, size, numbers), f"{path} with {size} and {numbers}"
