"""`math.*` is within 4 ulp, keeps its argument's precision, and gives NaN or infinity where Python raises."""

import math

import mpmath
import numpy as np
import pytest
from conformance.support import filled, pairs, ulps

import outboard as ob

NAMES = "sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"
UNARY = tuple(getattr(math, name) for name in NAMES.split())
BINARY = (math.atan2, math.hypot, math.pow, math.fmod)
SPECIAL = (math.erf, math.erfc, math.gamma, math.lgamma)
LIMITS = [0.0, -0.0, 1.0, -1.0, 2.0, -2.0, 0.5, math.inf, -math.inf, math.nan]

pytestmark = [
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),  # the oracle leaves its domain
    pytest.mark.parametrize("dtype", [np.float32, np.float64]),
]


def arguments(dtype, n):
    """Every magnitude, the ranges that polynomials cover, and the places where they are weakest."""
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    anywhere = np.exp2(rng.uniform(info.minexp - info.nmant, info.maxexp, n))
    quarter_turns = np.concatenate([np.arange(1, n), rng.integers(1, 10**6, n), rng.integers(1, 10**15, n)])
    near_one = 1 + np.exp2(rng.uniform(-info.nmant, 0, n)) * rng.choice([-1, 1], n)
    overflow = np.log([float(info.max), float(info.smallest_subnormal)]).repeat(n // 2) + rng.uniform(-1, 1, n)
    ordinary = [rng.uniform(0, top, n) for top in (1, 4, 30, 1100)]
    edges = [info.max, info.tiny, info.smallest_subnormal, *LIMITS]
    x = np.concatenate([anywhere, quarter_turns * (np.pi / 2), near_one, overflow, *ordinary, edges]).astype(dtype)
    return np.concatenate([x, -x])


def assert_within_4_ulp(function, got, exact, *x):
    error = ulps(got, exact)
    worst = error.argmax()
    assert error[worst] <= 4, f"{function.__name__}{[v[worst] for v in x]} = {got[worst]}, not {exact[worst]}"
    zeros = (got == 0) & (exact == 0)
    assert (np.signbit(got) == np.signbit(exact))[zeros].all(), f"{function.__name__} gives the wrong zero"


@ob.kernel
def evaluate(out, x, y):
    """Row 0 holds what items compute, and row 1 what teams do: on a CPU, vector and scalar code."""
    for i in ob.parallel(len(x)):
        apply_each(out[0, :, i], x[i], y[i])
    for i in ob.teams(len(x)):
        apply_each(out[1, :, i], x[i], y[i])


@ob.func
def apply_each(out, x, y):
    for k, value in enumerate((*tuple(f(x) for f in UNARY + SPECIAL), *tuple(f(x, y) for f in BINARY))):
        out[k] = value


def results(device, x, y):
    functions = UNARY + SPECIAL + BINARY
    out = filled(device, evaluate, (2, len(functions), len(x)), x.dtype, x, y)
    return dict(zip(functions, out.swapaxes(0, 1), strict=True))


def test_elementary_functions(device, dtype):
    x = arguments(dtype, 10 if device.interpreted else 3000)
    rng = np.random.default_rng(1)
    y = np.where(rng.random(len(x)) < 0.5, rng.permutation(x), x * rng.uniform(-3, 3, len(x))).astype(dtype)
    x, y = (np.concatenate(both) for both in zip((x, y), pairs(LIMITS, dtype), strict=True))
    got = results(device, x, y)
    for function in UNARY + BINARY:
        given = (x, y)[: 1 + (function in BINARY)]
        exact = getattr(np, function.__name__)(*(v.astype(np.longdouble) for v in given))  # 11 more bits, at least
        for row in got[function]:
            assert_within_4_ulp(function, row, exact, *given)


def test_special_functions(device, dtype):
    rng = np.random.default_rng(2)
    x = np.concatenate([rng.uniform(-6, 6, 60), rng.uniform(0, 26, 20), np.exp2(rng.uniform(-60, 0, 10))]).astype(dtype)
    got = results(device, x, x)
    oracles = (mpmath.erf, mpmath.erfc, mpmath.gamma, lambda v: mpmath.loggamma(v).real)
    with mpmath.workdps(40):
        for function, oracle in zip(SPECIAL, oracles, strict=True):
            exact = np.array([np.longdouble(str(oracle(float(v)))) for v in x])
            for row in got[function]:
                assert_within_4_ulp(function, row, exact, x)


def test_the_remaining_functions(device, dtype):
    @ob.kernel
    def others(x):
        v = x[0]
        scaled = (math.ldexp(v, 3), math.fabs(-v), math.remainder(v, 3), math.nextafter(v, 9), math.log(v, 2))
        return (*scaled, math.degrees(v), math.radians(v), math.hypot(v, 4, 1), np.sqrt(v), np.maximum(v, 9))

    got = others(device.array([8], dtype))
    expected = [64, 8, -1, np.nextafter(dtype(8), 9), 3, math.degrees(8), math.radians(8), 9, math.sqrt(8), 9]
    assert {type(value) for value in got} == {dtype}
    assert ulps(np.array(got), np.array(expected, np.longdouble)).max() <= 4
