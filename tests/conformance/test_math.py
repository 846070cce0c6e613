"""`math.*` is within 4 ulp, keeps its argument's precision, and gives NaN or infinity where Python raises."""

import functools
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
LIMITS = [0.0, -0.0, 1.0, -1.0, 2.0, -2.0, 0.5, 3.0, -3.0, math.inf, -math.inf, math.nan]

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


def test_powers_that_neither_overflow_nor_vanish(device, dtype):
    """The exponent multiplies the logarithm's error by up to 745."""
    x = np.abs(arguments(dtype, 4 if device.interpreted else 1000))
    reach = -math.log(np.finfo(dtype).smallest_subnormal)
    y = (np.random.default_rng(3).uniform(-reach, reach, len(x)) / np.log(x)).astype(dtype)
    x, y = np.concatenate([x, -x]), np.concatenate([y, np.rint(y)])
    for row in results(device, x, y)[math.pow]:
        assert_within_4_ulp(math.pow, row, np.pow(x.astype(np.longdouble), y), x, y)


EXPONENTS = (-4, -3, -2, -2.5, -1.5, -1.25, -0.5, -0.25, 0.25, 0.75, 1.5, 2.25, 3.5, 5, 1 / 8)


def test_constant_powers(device, dtype):
    @ob.kernel
    def powers(out, x):
        for i in ob.parallel(len(x)):
            for k, exponent in enumerate(EXPONENTS):
                out[k, i] = x[i] ** exponent

    x = arguments(dtype, 2 if device.interpreted else 3000)
    for exponent, got in zip(EXPONENTS, filled(device, powers, (len(EXPONENTS), len(x)), dtype, x), strict=True):
        with mpmath.workdps(30):
            ordinary = np.flatnonzero((x > 0) & np.isfinite(x))[::50]
            exact = np.pow(x.astype(np.longdouble), exponent)
            exact[ordinary] = [np.longdouble(mpmath.nstr(mpmath.power(v, exponent), 22)) for v in x[ordinary].tolist()]
        assert_within_4_ulp(math.pow, got, exact, x, np.full(len(x), exponent))


def test_whole_powers_and_decades_are_exact_on_a_cpu(dtype):
    whole = [(x, y) for x in range(2, 200) for y in range(60) if x**y <= 2 ** (np.finfo(dtype).nmant + 1)]
    x, y = np.array(whole, dtype).T.copy()
    assert (results(ob.device("cpu"), x, y)[math.pow] == [x**y for x, y in whole]).all()
    decades = np.arange(-30, 31, dtype=dtype)
    x = np.array([f"1e{k:.0f}" for k in decades], dtype)
    assert (results(ob.device("cpu"), x, x)[math.log10] == decades).all()


def zeros_of_lgamma():
    """1, 2, and one in each half unit below -2, to the last that is apart from its pole."""
    yield from (1.0, 2.0)
    for halves in range(4, 35):
        pole, middle = -((halves + 1) // 2), -(halves // 2) - 0.5
        for _ in range(60):
            between = (pole + middle) / 2
            pole, middle = (between, middle) if between % 1 == 0 or math.lgamma(between) > 0 else (pole, between)
        yield middle


def special_arguments(dtype, n):
    """Each range, and ever closer to each zero, pole, change of method, overflow and underflow."""
    rng, info = np.random.default_rng(2), np.finfo(dtype)
    ranges = [(-6, 6), (-4, -2), (0, 3), (-45, 36), (0, 28), (-190, 172)]
    sizes = np.exp2([*rng.uniform(info.minexp - info.nmant, info.maxexp, n // 2), *rng.uniform(-64, 64, n // 2)])
    places = [*zeros_of_lgamma(), *range(-22, 0), -41, -171, -178, -184, -0.5, 0.5, 12, 27.2, 35.04, 171.6243769563027]
    places = np.array(places, dtype)[:, None]
    steps = np.exp2(rng.uniform(0, info.nmant - 3, (len(places), n // 12))) * rng.choice([-1, 1], n // 12)
    near = places + np.spacing(places) * np.hstack([steps, np.tile([-1, 0, 1], (len(places), 1))])
    edges = [info.max, -info.max, info.tiny, info.smallest_subnormal, -2.70037, 2.5e305, 2.6e305]
    spread = [rng.uniform(low, high, n) for low, high in ranges]
    x = np.concatenate([*spread, sizes * rng.choice([-1, 1], len(sizes)), near.ravel(), edges]).astype(dtype)
    return x[np.isfinite(x) & ((x > 0) | (x % 1 != 0))]


@functools.cache
def special_values(dtype, n):
    x = special_arguments(dtype, n)
    oracles = (
        mpmath.erf,
        lambda v: mpmath.erfc(min(v, 30)),  # 0 in a double from here on, and mpmath overflows
        lambda v: mpmath.gamma(np.clip(v, -400 + v % 2, 400)),  # likewise
        lambda v: mpmath.loggamma(v).real,
    )
    with mpmath.workdps(45):
        return x, [np.array([np.longdouble(mpmath.nstr(oracle(v), 22)) for v in x.tolist()]) for oracle in oracles]


@pytest.mark.parametrize("n", [240, pytest.param(6000, marks=pytest.mark.thorough)])
def test_special_functions(device, dtype, n):
    x, exact = special_values(dtype, n)
    some = slice(None, None, 20 if device.interpreted else 1)
    got = results(device, x[some], x[some])
    for function, values in zip(SPECIAL, exact, strict=True):
        for row in got[function]:
            assert_within_4_ulp(function, row, values[some], x[some])


def test_special_functions_at_their_limits(device, dtype):
    inf, nan = math.inf, math.nan
    x = np.array([0.0, -0.0, inf, -inf, nan, -1e30], dtype)
    expected = [
        [0.0, -0.0, 1, -1, nan, -1],
        [1, 1, 0, 2, nan, 2],
        [inf, -inf, inf, nan, nan, nan],
        [inf, inf, inf, inf, nan, inf],
    ]
    got = results(device, x, x)
    for function, values in zip(SPECIAL, expected, strict=True):
        for row in got[function]:
            assert list(map(repr, row.tolist())) == [repr(float(value)) for value in values], function


def test_gamma_at_whole_numbers(device, dtype):
    x = np.arange(-22, 24 if dtype is np.float64 else 15, dtype=dtype)
    got = results(device, x, x)
    assert (got[math.gamma][:, x > 0] == [float(math.factorial(int(k) - 1)) for k in x[x > 0]]).all()
    assert np.isnan(got[math.gamma][:, x < 0]).all()
    assert (got[math.lgamma][:, x <= 0] == math.inf).all()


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
