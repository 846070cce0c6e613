"""The functions of `math` and `cmath` that no machine has, written in the language. Every device runs these."""

import cmath
import math
from typing import Any

from outboard.compiler.functions import Func, func


@func
def gcd(*integers: int) -> int:
    a = 0
    for integer in integers:
        b = int(integer | 0)  # refuses a float
        while b:
            a, b = b, a % b
    return abs(a)


@func
def lcm(*integers: int) -> int:
    multiple = 1
    for integer in integers:
        multiple = abs(multiple // max(1, gcd(multiple, integer)) * int(integer))
    return multiple


@func
def isqrt(n: int, /) -> int:
    root = int(math.sqrt(max(0, int(n))))  # too large by one at most
    return root - (root * root > n)


@func
def perm(n: int, k: int, /) -> int:
    product = 1
    for j in range(min(int(k), int(n) + 1)):
        product *= int(n) - j
    return product


@func
def factorial(n: int, /) -> int:
    return perm(n, n)


@func
def comb(n: int, k: int, /) -> int:
    ways = int(0 <= k <= n)
    for j in range(1, min(int(k), int(n) - int(k)) + 1):
        common = gcd(ways, j)  # dividing first, so that only a result that is too large overflows
        ways = ways // common * ((int(n) + 1 - j) // (j // common))
    return ways


@func
def modf(x: float, /) -> tuple[float, float]:
    fraction = math.copysign(0.0 if math.isinf(x) else math.fmod(x, 1), x)
    return fraction, math.copysign(x - fraction, x)


@func
def frexp(x: float, /) -> tuple[float, int]:
    if x == 0 or not math.isfinite(x):
        return x, 0
    exponent = math.floor(math.log2(abs(x))) + 1
    size = abs(math.ldexp(x, -exponent))
    exponent += (size >= 1) - (size < 0.5)  # the logarithm may have rounded across a whole number
    return math.ldexp(x, -exponent), exponent


@func
def isclose(a: float, b: float, *, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> bool:
    tolerance = max(rel_tol * max(abs(a), abs(b)), abs_tol)
    return a == b or (math.isfinite(a) and math.isfinite(b) and abs(a - b) <= tolerance)


@func
def dist(p: tuple[float, ...], q: tuple[float, ...], /) -> float:
    return math.hypot(*tuple(a - b for a, b in zip(p, q, strict=True)))


@func
def phase(z: complex, /) -> float:
    return math.atan2(z.imag, z.real)


@func
def rect(r: float, phi: float, /) -> complex:
    return complex(r * math.cos(phi), r * math.sin(phi))


@func
def sqrt(z: complex, /) -> complex:
    large = math.sqrt(abs(z.real) / 2 + abs(z / 2))
    small = abs(z.imag) / (2 * large) if large else large
    if z.real < 0:
        large, small = small, large
    return complex(large, math.copysign(small, z.imag))


@func
def log(z: complex, /) -> complex:
    return complex(math.log(abs(z)), phase(z))


_REAL: tuple[Func[..., Any], ...] = (gcd, lcm, isqrt, perm, factorial, comb, modf, frexp, isclose, dist)
MATH_FUNCS: dict[Any, Func[..., Any]] = {
    **{getattr(math, own._definition.name): own for own in _REAL},
    cmath.phase: phase,
    cmath.rect: rect,
    cmath.sqrt: sqrt,
    cmath.log: log,
}
