"""Writes random programs of array statements. NumPy is the judge of which statements are legal.

The numbers are small integers, held as floats, so that sums are exact in any order.
"""

import random
import re

import numpy as np

PARAMETERS = "a, b, u, v, p"
_SLICES = ":", ":", ":", "1:", ":-1", "::-1", "1:-1", "2:", ":-2", "::2", ":1", "-1:", "len(u) // 2:"
_TRIAL_SHAPES = (6, 6), (7, 7)


def arguments(seed, n, m, *batch):
    rng = np.random.default_rng(seed)
    floats = (rng.integers(-3, 4, (*batch, *shape)).astype(float) for shape in ((n, m), (n, m), (m,), (n,)))
    return *floats, rng.integers(-min(n, m), max(min(n, m), 1), (*batch, 4 * bool(n * m)))


class _Writer:
    def __init__(self, seed, may_gather):
        self.random, self.may_gather, self.names = random.Random(seed), may_gather, ["a", "a", "b", "u", "v"]

    def one_of(self, *options):
        return self.random.choice(options)

    def view(self):
        name, parts = self.one_of(*self.names), [*_SLICES, "0", "-1", "None", "..."]
        index = ", ".join(self.one_of(*parts) for _ in range(self.one_of(1, 2, 2)))
        return self.one_of(name, name, f"{name}[{index}]", f"{name}[{index}]", f"{name}.T", f"{name}[{index}].T")

    def expression(self, depth):
        if not depth:
            return self.one_of(self.view(), self.view(), self.view(), "2")
        x, y = self.expression(depth - 1), self.expression(self.random.randrange(depth))
        axis = self.one_of("axis=0", "axis=-1", "axis=0, keepdims=True", "axis=-1, keepdims=True", "")
        picked = f"{self.view()}[{x} > {self.view()}]"
        gathers = [f"{picked}.sum()", f"{picked}.cumsum().sum()", f"np.ravel({x}).sum()"]
        return self.one_of(
            *[f"({x} {self.one_of('+', '-', '*')} {y})"] * 5,
            *[f"np.{self.one_of('sum', 'sum', 'max', 'argmin')}({x}, {axis})"] * 2,
            f"np.where({x} > 0, {y}, 1.0)",
            f"np.minimum({x}, {y})",
            f"({x} @ {y})",
            f"np.roll({x}, 1, axis=-1)",
            f"np.cumsum({x}, axis=0)",
            f"{self.view()}[{self.one_of('p', ':, p', 'p, p')}]",
            self.one_of(*gathers) if self.may_gather else x,
        )

    def statement(self, number, target):
        masked, value = target, self.expression(self.one_of(1, 1, 2))
        sign = self.one_of("=", "=", "+=", "-=")
        target = self.one_of(*[f"{target}[...]"] * 4, f"{target}[p]")
        return self.one_of(
            *[f"{target} {sign} {value}"] * 5,
            f"{masked}[{masked} > 0] {sign} {self.one_of('1', f'{masked}[{masked} > 0] * 2')}",
            *[f"t{self.random.randrange(number + 1)} = {value}"] * 5,
        )


def _is_legal(lines, target):
    """A kernel has no arrays without axes, so the `target` must have one."""
    for shape in _TRIAL_SHAPES:
        names = dict(zip(PARAMETERS.split(", "), arguments(0, *shape), strict=True))
        try:
            exec("\n".join(lines), {"np": np}, names)
            if not np.ndim(eval(target, {"np": np}, names)):
                return False
        except (ValueError, IndexError, TypeError, AttributeError, SyntaxError):
            return False
        made = [value for name, value in names.items() if name.startswith("t")]
        if not all(np.ndim(value) and value.dtype == float for value in made):
            return False
    return True


def body(seed, may_gather, statements=7):
    """Only at a kernel's top level may a program gather by a mask."""
    writer, lines = _Writer(seed, may_gather), []
    while len(lines) < statements:
        target = writer.view()
        line = writer.statement(len(lines), target)
        if not (len(lines) == statements - 1 and re.match(r"t\d+ =", line)) and _is_legal([*lines, line], target):
            writer.names += [line.partition(" ")[0]] * 3 * bool(re.match(r"t\d+ =", line))
            lines.append(line)
    return lines
