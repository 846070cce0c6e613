"""What the vectoriser promises about memory, which only the cpu device can show."""

import ctypes
import mmap

import numpy as np
import pytest

import outboard as ob


def before_a_guard_page(values):
    """A copy of `values` whose last byte is followed by a page that faults when touched."""
    pages = np.frombuffer(mmap.mmap(-1, 2 * mmap.PAGESIZE), np.uint8)
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(pages.ctypes.data + mmap.PAGESIZE), mmap.PAGESIZE, 0) == 0
    placed = pages[mmap.PAGESIZE - values.nbytes : mmap.PAGESIZE].view(values.dtype)
    placed[:] = values
    return placed


@ob.kernel
def shift(out, x, beyond):
    for i in ob.parallel(len(x) + beyond):
        if i < len(x):
            out[i] = x[i] + x[len(x) - 1 - i]


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.float32, np.float64])
def test_idle_lanes_stay_out_of_the_next_page(dtype):
    for n in (1, 3, 17, 33, 63):
        for beyond in (0, 70):
            out = before_a_guard_page(np.zeros(n, dtype))
            shift(out, before_a_guard_page(np.arange(n, dtype=dtype)), beyond)
            assert (out == n - 1).all()


def test_linear_addresses_need_no_gather():
    @ob.kernel
    def stencil(out, a, k):
        for i, j in ob.parallel(a.shape[0] - 1, a.shape[1] - 2):
            row = a[i + 1, 1:]
            for step in range(k):
                out[i, j] += a[i, j + 2] + row[j] + a[step, 0] + a[i, 2 * j - j]

    text = stencil.show(np.zeros((3, 3)), np.zeros((3, 3)), 1)
    assert "no gathers, scatters or masks" in text and "ob::gather" not in text and "ob::load<" in text


def test_a_loop_with_several_breaks_keeps_one_counter_for_all_lanes():
    @ob.kernel
    def first_stop(out, a):
        for i in ob.parallel(len(out)):
            k, total, low = 0, 0.0, 9.0
            while True:
                if k == len(a):
                    break
                if a[k, i] > 0.9:
                    total = -total
                    break
                total += a[k, i]
                if total > 3:
                    break
                if a[k, i] < low:
                    low, total = a[k, i], low
                k += 1
            out[i] = total + low

    a, out, expected = np.random.default_rng(0).random((9, 77)), np.zeros(77), np.zeros(77)
    first_stop(out, a)
    first_stop.__wrapped__(expected, a)
    assert (out == expected).all() and "ob::gather" not in first_stop.show(out, a)


def test_masked_stores_to_an_items_own_arrays_come_before_its_loads():
    @ob.kernel
    def shuffle(out, keys):
        for i in ob.parallel(len(out)):
            a, b = ob.local(8, np.int64), ob.local(8, np.int64)
            if keys[0, i] > 2:
                a[keys[1, i]] = i
                b[keys[2, i]] = keys[3, i]
                a[0] = 5
                a[keys[2, i]] = a[keys[3, i]] + 1
                either = a if keys[3, i] > 3 else b
                either[keys[0, i]] = 7
            for k in range(8):
                out[i, k] = 1000 * a[k] + b[k]

    keys, (out, expected) = np.random.default_rng(0).integers(0, 8, (4, 77)), np.zeros((2, 77, 8), np.int64)
    shuffle(out, keys)
    shuffle.__wrapped__(expected, keys)
    assert (out == expected).all()


@pytest.mark.parametrize("lanes", [4, 8, 64])
def test_comparisons_and_choices_of_every_width(lanes):
    @ob.func
    def one_of(a, b, is_flipped):
        return a if (a < b) != is_flipped else b if a != b else -a

    @ob.kernel
    def choose(outs, given):
        for row, k in ob.parallel(2, lanes):
            for out, x in zip(outs, given):  # noqa: B905
                out[row, k] = one_of(x[row, k], x[row + 1, k], given[0][row, k] <= 0)

    bits = np.random.default_rng(0).choice(np.array([0, 1, 2, -1, -2]), (3, lanes))
    given = [bits.astype(t) for t in "i1 u1 i2 u2 u4 i8 u8".split()]
    given += [np.where(bits == 2, np.nan, bits).astype(t) for t in ("f4", "f8")]
    outs = tuple(np.zeros_like(x[:2]) for x in given)
    choose(outs, tuple(given))
    for out, (a, b) in zip(outs, ((x[:2], x[1:]) for x in given), strict=True):
        np.testing.assert_array_equal(out, np.where((a < b) != (bits[:2] <= 0), a, np.where(a != b, b, -a)))


def test_loading_a_kernel_leaves_subnormals_alone():
    shift(np.zeros(1), np.zeros(1), 0)
    assert np.float64(1e-308) / 1000 > 0


@ob.kernel
def butterfly(out, x, key):
    for row, lane in ob.parallel(len(x), 8):
        out[row, lane] = x[row, lane ^ key] + x[row, lane]


@pytest.mark.parametrize("dtype", [np.int16, np.float32, np.float64])
def test_a_butterfly_along_a_short_row_is_a_load_and_a_shuffle(dtype):
    x, out = np.arange(5 * 32, dtype=dtype).reshape(5, 32) * 3, np.zeros((5, 8), dtype)
    for key in range(32):
        butterfly(out, x, key)
        assert (out == x[:, np.arange(8) ^ key] + x[:, :8]).all()
    assert "no gathers, scatters or masks" in butterfly.show(out, x, 0)


@pytest.mark.parametrize("dtype", [np.int16, np.float64])
def test_two_terms_share_a_shuffle_only_if_they_share_its_key(dtype):
    @ob.kernel
    def mixed(out, x, key, other):
        for lane in ob.parallel(8):
            out[0, lane] = x[0, lane ^ key] - x[1, lane ^ key]
            out[1, lane] = x[0, lane ^ key] + x[1, lane ^ other]

    x, out, lanes = np.arange(16, dtype=dtype).reshape(2, 8) ** 2, np.zeros((2, 8), dtype), np.arange(8)
    for key, other in np.ndindex(8, 8):
        mixed(out, x, key, other)
        assert (out == [x[0, lanes ^ key] - x[1, lanes ^ key], x[0, lanes ^ key] + x[1, lanes ^ other]]).all()


def test_a_shared_load_in_a_long_run_is_made_once_and_may_be_unaligned():
    @ob.kernel
    def moments(out, x):
        for row, lane in ob.parallel(len(x), 8):
            first, second = 0.0, 0.0
            for k, value in enumerate(tuple(x[row, 8 * k + lane] for k in range(70))):
                first, second = first + value * k, second + value * value
            out[row, lane] = first - second

    x, out = np.arange(3 * 561.0).reshape(3, 561)[:, 1:], np.zeros((3, 8))
    moments(out, x)
    values = x.reshape(3, 70, 8)
    assert (out == (values * np.arange(70)[:, None] - values**2).sum(1)).all()
    assert "ob::load_here<" in moments.show(out, x)


def test_a_butterfly_is_right_in_a_last_partial_vector():
    @ob.kernel
    def partner(out, x, key):
        for row in ob.teams(len(out)):
            for lane in ob.lanes(out.shape[1]):
                out[row, lane] = x[row, lane ^ key]

    x, out = np.arange(128.0).reshape(2, 64), np.zeros((2, 37))
    for key in (0, 1, 6, 21, 63):
        partner(out, x, key)
        assert (out == x[:, np.arange(37) ^ key]).all()


def test_a_long_run_loads_late_but_never_past_a_store():
    @ob.kernel
    def reverse(a):
        for lane in ob.parallel(a.shape[1]):
            rows = tuple(a[k, lane] for k in range(40))
            sums = tuple(row + rows[0] for row in rows)
            for k, value in enumerate(sums):
                a[39 - k, lane] = value

    a = np.arange(40.0 * 19).reshape(40, 19)
    expected = (a + a[0])[::-1]
    reverse(a)
    assert (a == expected).all()
    arithmetic = [line for line in reverse.show(a).splitlines() if line.lstrip().startswith("f64x")]
    assert sum("ob::load" in line for line in arithmetic[:20]) < 15


@pytest.mark.parametrize(
    "shape", [(3, 5, 7, 9), (1, 1, 1, 1), (2, 1, 40, 3), (40, 1, 1, 70), (4, 0, 3, 5), (0, 2, 2, 2)]
)
def test_a_thread_counts_on_from_the_middle_of_the_outer_indices(shape):
    @ob.kernel
    def number(out):
        for i, j, k, lane in ob.parallel(*out.shape):
            out[i, j, k, lane] += ((i * 100 + j) * 100 + k) * 100 + lane + 1

    for scale in (1, 5):  # only a large loop is shared among threads
        out = np.zeros([n * scale if n < 15 else n for n in shape])
        number(out)
        assert (out == np.tensordot([1e6, 1e4, 1e2, 1], np.indices(out.shape), 1) + 1).all()


def test_constants_inside_a_product_leave_an_address():
    @ob.kernel
    def rows(out, x, first):
        for row, lane in ob.parallel(len(out), 8):
            out[row, lane] = x[((first + row - 2) * 3 + 1) * 8 + lane] - x[8 * (3 * (row + 1) + first) + (lane - 5)]

    x, out, (row, lane) = np.arange(400.0) ** 2, np.zeros((9, 8)), np.indices((9, 8))
    rows(out, x, 4)
    assert (out == x[((row + 2) * 3 + 1) * 8 + lane] - x[8 * (3 * row + 7) + lane - 5]).all()


@pytest.mark.parametrize("lanes", [8, 16])
def test_each_conversion_that_is_one_instruction(lanes):
    @ob.kernel
    def convert(outs, given):
        for row, lane in ob.parallel(3, lanes):
            for k, x in enumerate(given):
                outs[k][row, lane] = x[row, lane]

    pairs = ["i2 i4", "u2 u4", "u2 i4", "i4 i8", "u4 i8", "i4 u8", "f4 f8", "i4 f8", "u4 f8", "i8 i4", "u8 u4", "i4 i2"]
    bits = np.random.default_rng(0).integers(0, 2**64, (3, lanes), np.uint64)
    given, outs = zip(*((bits.astype(p[:2]), np.zeros(bits.shape, p[3:])) for p in pairs), strict=True)
    convert(outs, given)
    for x, out in zip(given, outs, strict=True):
        assert (out == x.astype(out.dtype)).all()


def test_a_tuple_of_nones_is_told_from_any_other():
    @ob.kernel
    def count(items):
        return len(items) + (0 if items[-1] is None else 100)

    given = [(None,) * 4, tuple([None] * 4), (None,) * 8, (None, None, None, np.zeros(2)), (None,) * 4, (None,)]
    assert list(map(count, given)) == [4, 4, 8, 104, 4, 1]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # the lowest integer // -1
@pytest.mark.parametrize("dtype", [np.int16, np.int32, np.uint32, np.int64, np.uint64])
def test_division_by_a_uniform_integer_is_exact_and_has_a_vector_form(dtype):
    @ob.kernel
    def divide(out, x, divisors):
        for k, i in ob.parallel(len(divisors), len(x)):
            out[0, k, i], out[1, k, i] = divmod(x[i], divisors[k])

    rng, info = np.random.default_rng(0), np.iinfo(dtype)
    powers = [sign * 2**k + near for k in range(info.bits + 1) for near in (-1, 0, 1) for sign in (1, -1)]
    drawn = rng.integers(info.min, info.max, 300, dtype) >> rng.integers(0, info.bits, 300, dtype)
    x = np.concatenate([np.array([v for v in powers if info.min <= v <= info.max], dtype), drawn])
    divisors, x = x[x != 0], np.concatenate([x, x * 3, x * 3 - 1])
    out = np.zeros((2, len(divisors), len(x)), dtype)
    divide(out, x, divisors)
    assert (out == np.divmod(x, divisors[:, None])).all()
    assert "lane-by-lane" not in divide.show(out, x, divisors)


@pytest.mark.parametrize("dtype", [np.int8, np.float32, np.float64])
def test_reversed_and_alternate_elements_are_whole_vectors(dtype):
    @ob.kernel(checked=False, wraparound=False)
    def shuffled(out, pairs, x, keep):
        n = len(keep)
        for i in ob.parallel(n):
            if keep[i]:
                out[0, ::-1][i] = x[2 * i] - x[2 * (n - 1 - i)]
                second, first = pairs[0, 2 * i + 1], pairs[0, 2 * i]
                pairs[1, 2 * (n - i) - 1], pairs[1, 2 * (n - i) - 2] = first, second
            out[1, i] = x[2 * i] + x[-i + n - 1]

    for n in (1, 5, 16, 37):
        rng = np.random.default_rng(n)
        x, keep = before_a_guard_page(rng.integers(0, 50, 2 * n - 1).astype(dtype)), rng.random(n) < 0.7
        got = np.zeros((2, n), dtype), rng.integers(0, 50, (2, 2 * n)).astype(dtype)
        expected = [array.copy() for array in got]
        shuffled(*got, x, keep)
        shuffled.__wrapped__(*expected, x, keep)
        assert all(map(np.array_equal, got, expected))
    assert "strided" not in shuffled.show(*got, x, keep)


def test_stores_to_alternate_elements_pair_only_if_nothing_reads_between_them():
    @ob.kernel
    def fill(a, z):
        for i in ob.parallel(len(z)):
            a[2 * i] = i
            a[2 * i + 1] = a[2 * i] + a[2 * i + 1]
        for i in ob.parallel(len(z)):
            z[i] *= 1j

    a, z = np.ones(42), np.arange(21) + 1j
    fill(a, z)
    assert (a == np.arange(1, 43) // 2).all() and (z == np.arange(21) * 1j - 1).all()
    assert fill.show(a, z).count("strided") == 1


def test_a_loop_that_proves_idle_leaves_the_report():
    @ob.kernel
    def idle(out, x):
        for row in ob.teams(len(out)):
            unread = 0
            for k in range(row, row + 2):
                if x[row] > 0:
                    unread = int(x[k])  # noqa: F841
            for j in ob.lanes(out.shape[1]):
                out[row, j] = j

    idle(out := np.zeros((3, 5)), x := np.ones(4))
    assert (out == np.arange(5)).all() and "ob.lanes runs on" in idle.show(out, x)
