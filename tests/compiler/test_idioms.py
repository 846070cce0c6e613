"""Python that a user may well write. On `cpu` and `debug`, each kernel must do what its own text does in Python."""

import textwrap

import numpy as np
import pytest
from compiler.support import load

import outboard as ob

SURROUNDINGS = """
import cmath, enum, typing
class Side(enum.IntEnum):
    LEFT = 1
class Settings:
    steps = 3
TABLE, LAST, VERBOSE, NAMES = ((1, 2), (3, 4)), -1, False, ["a"]

@ob.struct
class Base:
    a: float
    SIZE: typing.ClassVar[int] = 7
    def __getitem__(self, k): return self.a * k
    def __iadd__(self, other): return Base(self.a + 2 * other)
    def __lt__(self, other): return self.a < other.a
    @classmethod
    def make(cls): return cls(cls.SIZE)

@ob.struct
class Derived(Base):
    b: np.float32 = 0.5

@ob.func
def twice(f, v): return f(f(v))

@ob.func
def power(v, n): return v * power(v, n - 1) if n else 1

@ob.func
def fill(a, v):
    for i in ob.parallel(len(a)):
        a[i] = v

@ob.kernel
def kernel(x, n):
"""

IDIOMS = {
    "captured constants": """
        if VERBOSE:
            return NAMES[0]
        return Side.LEFT + n, Settings.steps, TABLE[n % 2][1], x[LAST], n in (1, 5), x.dtype == np.float64
        """,
    "limits": """
        return float("inf"), np.float32("-inf"), np.finfo(x.dtype).eps, np.iinfo(np.int32).max, x.dtype.type(n)
        """,
    "struct protocols": """
        v = Base.make()
        v += n
        return v, v[2], Base(1) > v, v == Base(17), Derived(n), Derived.make().b
        """,
    "funcs as values": """
        fill(x[::2], n)
        return twice(math.sqrt, 16.0), twice(abs, x[1]), twice(Base(3).__getitem__, 2), power(n, 4)
        """,
    "swapped arrays": """
        old, new = x[:5], x[5:10]
        for _ in range(n):
            for i in ob.parallel(5):
                new[i] = old[i] + 1
            old, new = new, old
        """,
    "until converged": """
        change = 1.0
        while change > 0.5:
            change = 0.0
            for i in ob.parallel(len(x)):
                x[i] /= 2
                change = max(change, abs(x[i]))
        return change
        """,
    "a choice of locals": """
        for i in ob.parallel(len(x)):
            a, b = ob.local(3, float), ob.local(3, "float64")
            c = a if i % 2 else b
            c[i % 3] = i
            ob.atomic_add(b, -2, 2)
            x[i] = a[0] + 2 * b[1] + c[2]
        """,
    "loops": """
        total = 0
        for k in reversed(range(1, 2 * n, 3)):
            total = 10 * total + k
        for k, row in enumerate(reversed(TABLE), 1):
            x[k] = row[0]
        for k in range(n, 2**62 + (2**62 - 1), 2**62):
            total += 1
        for k in range(n):
            last = k
        return total, k, last
        """,
    "names that C++ reserves": """
        launch = i32 = double = größe = 変数 = 0
        for _ in range(n):
            launch, i32, double, größe, 変数 = i32 + 1, double + 2, größe + 3, 変数 + 4, launch + 5  # */ \\
        return launch, i32, double, größe, 変数
        """,
    "integer functions": """
        for i in ob.parallel(len(x)):
            x[i] = math.gcd(i, -12) + 100 * math.lcm(i, 4) + 10**4 * math.comb(n, i) + 10**6 * math.perm(n, i)
        roots = math.isqrt(n), math.isqrt((2**31 + n) ** 2 - 1)
        return roots, math.factorial(n), math.comb(61 + n, 33), math.prod(k + n for k in range(3))
        """,
    "float functions": """
        parts = math.modf(x[0]), math.modf(-math.inf), math.frexp(x[1]), math.frexp(8 - 2.0**-50), math.frexp(5e-324)
        close = math.isclose(x[0], -2.5 + 1e-12), math.isclose(n, 6, abs_tol=0.5), math.isclose(math.inf, n)
        roots = cmath.sqrt(-4), cmath.sqrt(complex(3, -4)), cmath.sqrt(0)
        return parts, close, roots, math.dist((n, 1), (2, n)), cmath.phase(-n), cmath.rect(n, 0), cmath.log(-1)
        """,
}


@pytest.mark.parametrize("name", ["cpu", "debug"])
@pytest.mark.parametrize("body", IDIOMS.values(), ids=IDIOMS)
def test_a_kernel_means_what_its_text_means(body, name, tmp_path):
    kernel = load(tmp_path / "idiom.py", SURROUNDINGS + textwrap.indent(textwrap.dedent(body), "    "))["kernel"]
    host = np.arange(11) - 2.5
    x = ob.device(name).array(host)
    assert kernel(x, 5) == kernel.__wrapped__(host, 5)
    assert x.numpy().tolist() == host.tolist()
