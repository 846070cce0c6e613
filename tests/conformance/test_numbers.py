"""Number types and operators, against NumPy 2."""

import cmath
import math
import operator

import numpy as np
import pytest
from conformance.support import assert_identical, filled, pairs

import outboard as ob

INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]
SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, 2.5, -7.25, 3.0, 1e30, -1e-30, math.inf, -math.inf, math.nan]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # the oracle overflows and divides by zero


@ob.kernel
def integer_operators(out, x, y):
    for i in ob.parallel(len(x)):
        a, b = x[i], y[i]
        quotient, remainder = (a // b, a % b) if b else (b, b)  # where NumPy gives 0, a kernel would raise
        exact = (a + b, a - b, a * b, quotient, remainder, a & b, a | b, a ^ b, a << b, a >> b, -a, ~a, abs(a))
        more = (min(a, b), max(a, b), a < b, a >= b, a == b, a // 4, a % 8, a // 7, a**3, (a + a) // 2, a ** (b & 7))
        for k, value in enumerate(exact + more):
            out[k, i] = value


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_wrap_and_divide_as_numpys_do(device, dtype):
    info = np.iinfo(dtype)
    negatives = [-1, -2, -7, info.min + 1] * (info.min < 0)
    a, b = pairs([0, 1, 2, 7, 100, info.bits - 1, info.bits, info.max, info.min, *negatives], dtype)
    expected = [a + b, a - b, a * b, a // b, a % b, a & b, a | b, a ^ b, a << b, a >> b, -a, ~a, abs(a)]
    expected += [np.minimum(a, b), np.maximum(a, b), a < b, a >= b, a == b, a // 4, a % 8, a // 7, a**3]
    expected += [(a + a) // 2, a ** (b & 7)]
    assert_identical(filled(device, integer_operators, (24, len(a)), dtype, a, b), expected)


@ob.kernel
def float_operators(out, x, y):
    for i in ob.parallel(len(x)):
        a, b = x[i], y[i]
        exact = (a + b, a - b, a * b, a / b, a // b, a % b, -a, abs(a), a**2, a // 1, a % 1, a / 4, math.copysign(a, b))
        tests = (a < b, a <= b, a == b, a != b, not a, math.isnan(a), math.isinf(a), math.isfinite(a))
        for k, value in enumerate(exact + tests + (min(a, b) + 0, max(a, b) + 0, np.floor(a), np.rint(a))):
            out[k, i] = value


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_floats_follow_ieee_and_pythons_rounding(device, dtype):
    a, b = pairs(SPECIAL, dtype)
    expected = [a + b, a - b, a * b, a / b, a // b, a % b, -a, abs(a), a**2, a // 1, a % 1, a / 4, np.copysign(a, b)]
    expected += [a < b, a <= b, a == b, a != b, a == 0, np.isnan(a), np.isinf(a), np.isfinite(a)]
    expected += [np.minimum(a, b) + 0, np.maximum(a, b) + 0, np.floor(a), np.rint(a)]
    assert_identical(filled(device, float_operators, (25, len(a)), dtype, a, b), expected)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_complex_arithmetic(device, dtype):
    @ob.kernel
    def operators(out, x, y):
        for i in ob.parallel(len(x)):
            a, b = x[i], y[i]
            values = (a + b, a - b, a * b, a / b, -a, a.conjugate(), abs(a), a**3, 2 / b, a * 1j + 1, a == b)
            for k, value in enumerate((*values, complex(a.imag, b.real), cmath.exp(a))):
                out[k, i] = value

    a, b = pairs([1, 1j, -2 + 3j, 0.5 - 4j, 3 + 0.25j], np.complex128)
    expected = [a + b, a - b, a * b, a / b, -a, a.conj(), abs(a), a**3, 2 / b, a * 1j + 1, a == b]
    expected += [a.imag + 1j * b.real, np.exp(a)]
    got = filled(device, operators, (13, len(a)), dtype, a.astype(dtype), b.astype(dtype))
    np.testing.assert_allclose(got, expected, rtol=9 * np.finfo(dtype).eps)  # exp times cos: 4 ulp each, and a product


def test_mixed_types_meet_as_in_numpy_2(device):
    @ob.kernel
    def mix(anchor, i8, u8, i32, u32, i64, u64, f32, f64, c64, n, x):
        weak = (i8 + 1, u8 * 2, f32 * 0.1, f32 + n, f32 * x, i32 * 0.5, c64 * 2.0, f32 * 1j, u64 + n, n + 1, n / 2)
        strong = (i8 + u8, i32 + u32, i64 + u64, i32 * f32, i8 * f32, f32 + f64, c64 + f64, i32 / i32, u8 - i32)
        return weak + strong + (i64 < u64, i8 < u32, u8 < 1000, u8 == -56, math.sqrt(f32), math.sqrt(n), True + True)

    types = (np.int8, np.uint8, np.int32, np.uint32, np.int64, np.uint64, np.float32, np.float64, np.complex64)
    values = [t(v) for t, v in zip(types, (-3, 200, 7, 4_000_000_000, -1, 2**63, 2.25, 0.1, 1 + 2j), strict=True)]
    got = mix(device.zeros(1), *values, 9, 0.1)
    expected = list(mix.__wrapped__(None, *values, 9, 0.1))
    expected[-7:-2] = [*map(bool, expected[-7:-3]), np.float32(1.5)]  # `math` keeps its argument's precision
    assert [(type(v), v) for v in got] == [(type(v), v) for v in expected]


def test_python_ints_have_64_bits_and_wrap(device):
    @ob.kernel
    def wrap(anchor, n, m):
        return (
            n + 1,
            n * n,
            -n - 2,
            (-n - 1) // m,
            (-n - 1) % m,
            (-n - 1) // -1,
            n * 0x9E3779B97F4A7C15,
            1 << 62,
            10**-2,
        )

    hashed = ((2**63 - 1) * 0x9E3779B97F4A7C15 + 2**63) % 2**64 - 2**63
    assert wrap(device.zeros(1), 2**63 - 1, -1) == (-(2**63), 1, 2**63 - 1, -(2**63), 0, -(2**63), hashed, 2**62, 0.01)


def test_a_python_int_that_does_not_fit_still_divides_and_bounds(device):
    @ob.kernel
    def limit(out, x, n):
        for i in ob.parallel(len(x)):
            for k, value in enumerate((x[i] % 256, x[i] // n, min(x[i], n), max(x[i], -1))):
                out[k, i] = value

    x = np.arange(0, 256, 15, dtype=np.uint8)
    assert_identical(filled(device, limit, (4, len(x)), np.int64, x, 260), [x, 0 * x, x, x])


def test_types_join_only_where_paths_meet(device):
    @ob.kernel
    def joins(x, flag):
        a = 2**53 + 1
        before = a
        if flag:
            a = 0.5
        b = 0.1
        for i in range(len(x)):
            b += x[i]
        c = np.float32(1)
        c = np.float64(0.1) if flag else c
        return before, a, b, c

    got = joins(device.zeros(0, np.float32), False)
    assert [(type(v), v) for v in got] == [(int, 2**53 + 1), (float, 2.0**53), (np.float64, 0.1), (np.float64, 1)]


TARGETS = [np.bool_, *INTEGERS, np.float16, np.float32, np.float64, np.complex64]


@ob.kernel
def store_into_each(outs, x):
    for i in ob.parallel(len(x)):
        for out in outs:
            out[i] = x[i]


@pytest.mark.parametrize(
    "x",
    [
        np.array([0, 0.4, 0.9, 1.5, 2.5, 99.99, 127.5, 1e-9, 1 + 2.0**-11 + 2.0**-40] * 3),
        np.array([0, 0.4, 0.9, 1.5, 2.5, 99.99, 127.5] * 5, np.float32),
        np.array([0, 1, -1, 256, -129, 70_000, 2**31, 2**53 + 1, -(2**63), 2**63 - 1, 2**60 + 2**36 + 1] * 3),
        np.array([0, 255, 2**32, 2**63 + 1025, 2**64 - 1] * 4, np.uint64),
        np.arange(-128, 128, 7, dtype=np.int8),
        np.arange(35) % 3 == 0,
    ],
    ids=lambda x: x.dtype.name,
)
def test_a_store_converts_as_astype_does(device, x):
    outs = tuple(device.zeros(len(x), dtype) for dtype in TARGETS)
    store_into_each(outs, device.array(x))
    for out in outs:
        assert_identical(out.numpy(), x.astype(out.dtype))


def test_float16_is_stored_exactly_and_computed_in_float32(device):
    @ob.kernel
    def scale(out, x, factor):
        for i in ob.parallel(len(x)):
            out[i] = x[i] * factor * 1024 / 1024

    x = np.arange(0, 2**16, 61 if device.interpreted else 1).astype(np.uint16).view(np.float16)
    for factor in (1.0, 1.5, 0.001):
        expected = (x.astype(np.float32) * factor).astype(np.float16)
        assert_identical(filled(device, scale, len(x), np.float16, x, factor), expected)


def test_conversions_and_rounding_to_integers(device):
    @ob.kernel
    def convert(out, x):
        for i in ob.parallel(len(x)):
            v = x[i]
            whole = (int(v), math.floor(v), math.ceil(v), math.trunc(v), round(v), bool(v), *divmod(int(v), 3))
            for k, value in enumerate((*whole, np.int32(v), np.uint8(int(v)), np.float32(v), float(i) / 2)):
                out[i, k] = value

    x = [0.0, 0.1, 0.5, 1.5, 2.5, -0.5, -1.5, -2.7, 300.9, -1e9 - 0.5] * 2
    functions = (int, math.floor, math.ceil, math.trunc, round, bool, lambda v: int(v) // 3, lambda v: int(v) % 3)
    functions += (int, lambda v: int(v) % 256, np.float32)
    expected = [[float(f(v)) for f in functions] + [i / 2] for i, v in enumerate(x)]
    assert_identical(filled(device, convert, (len(x), 12), float, np.array(x)), expected)


def test_bools_combine_and_count(device):
    @ob.kernel
    def logic(out, x, y):
        for i in ob.parallel(len(x)):
            a, b = x[i], y[i]
            for k, value in enumerate((a & b, a | b, a ^ b, a + b, a - b, a < b, a == b, not a, ~a, -a, max(a, b))):
                out[i, k] = value

    x, y = pairs([False, True, True, False, True], bool)
    binary = (operator.and_, operator.or_, operator.xor, operator.add, operator.sub, operator.lt, operator.eq)
    rows = zip(x.tolist(), y.tolist(), strict=True)
    expected = [[*(f(a, b) for f in binary), not a, not a, -a, max(a, b)] for a, b in rows]
    assert_identical(filled(device, logic, (len(x), 11), np.int64, x, y), expected)


def test_a_real_scales_each_part_of_a_complex_number(device):
    @ob.kernel
    def scale(z):
        z[1], z[2], z[3] = z[0] * 2, 2.0 * z[0], z[0] / 2

    z = device.array([complex(np.inf, 1)] * 4)
    scale(z)
    assert z.numpy().tolist() == [complex(np.inf, part) for part in (1, 2, 2, 0.5)]


@ob.kernel
def converting_some(outputs, x):
    for i in ob.parallel(len(x)):
        if x[i] % 3 == 0:
            for out in outputs:
                out[i] = x[i]


@pytest.mark.thorough("cuda-emulator", "omp")
@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.int64])
def test_some_items_convert_between_distant_widths(device, dtype):
    x = np.random.default_rng(0).integers(-40_000, 40_000, 75).astype(dtype)
    outputs = tuple(device.zeros(75, t) for t in (np.int8, np.uint16, np.int32, np.int64, np.float64))
    converting_some(outputs, device.array(x))
    for out in outputs:
        assert_identical(out.numpy(), np.where(x % 3 == 0, x, 0).astype(out.dtype))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_float_that_has_been_an_integer_has_no_negative_zero(device, dtype):
    @ob.kernel
    def there_and_back(out, x):
        for i in ob.parallel(len(x)):
            out[i, 0], out[i, 1] = int(x[i]), np.int32(x[i])
        out[0, 0], out[0, 1] = int(x[1]), np.int32(x[1])

    there_and_back(out := device.empty((40, 2), dtype), device.array(np.full(40, -0.5, dtype)))
    assert not np.signbit(out.numpy()).any()
