"""Array statements: stores that overlap, the three levels at which they run, results, and errors."""

import gc

import numpy as np
import pytest
from conformance.support import assert_as_numpy, place

import outboard as ob

pytestmark = pytest.mark.thorough("omp")


def numbers(*shape):
    return np.random.default_rng(len(shape)).integers(-9, 10, shape).astype(float)


@ob.kernel
def overlapping(a, u):
    u[1:] = u[:-1]
    u += u[::-1]
    a[1:-1] = a[2:] - a[:-2]
    a -= a[:1]
    a[:] = a + a.T
    a[a > 2] *= -u.sum()
    u[[0, 0, -1]] += u[[-1, 0, 0]]
    np.multiply(u, a[0], out=u)
    a[0], a[-1] = a[-1], a[0]


@pytest.mark.parametrize("n", [1, 2, 35])
def test_a_store_reads_its_whole_value_first(device, n):
    assert_as_numpy(device, overlapping, numbers(n, n), numbers(n))


@ob.func
def bumped(a):
    a += 1
    return 1.0


@ob.func
def doubled(x):
    return 2 * x


@ob.kernel
def in_order(a):
    early = doubled(a) + bumped(a)
    kept = a * 3
    a[0] = 100
    return early, kept + 1, a + bumped(a)


def test_an_expression_is_computed_before_a_later_store(device):
    assert_as_numpy(device, in_order, numbers(5))


@ob.kernel
def sharing(a, b):
    t = np.exp(a / 9) + b
    turned, same = t.T, t
    s = a * b + 1
    later = s / s.sum() + np.roll(s, 1, axis=0)
    u = a - b
    a[1:] = u[1:] + np.where(u > 0, u, 0)[:-1]
    turned[0] = 5
    w = np.sqrt(np.abs(b)) - 1
    np.copyto(b, 2.0)
    return same, later, w * w


def test_a_name_with_several_uses_is_one_array(device):
    assert_as_numpy(device, sharing, numbers(5, 6), numbers(5, 6)[::-1])


@ob.kernel
def diffusing(u, steps):
    before = u
    for _ in range(steps):
        u, before = u + (np.roll(u, 1) - before) / 2, u
        if u.sum() > 0:
            u = -u
    return u, before


@pytest.mark.parametrize("steps", [0, 1, 6])
def test_a_loop_carries_new_arrays(device, steps):
    assert_as_numpy(device, diffusing, numbers(21), steps)


@ob.kernel
def in_items(p, v, turn, total, cells):
    for i in ob.parallel(len(p)):
        p[i] += v[i] * 0.5
        x, y, z = p[i]
        v[i] = turn @ np.cross(v[i], np.array([z, x, y])) + np.dot(p[i], p[i])
        total[0] = total[0] + p[i]
        total[1, cells[i]] -= 1


@ob.kernel
def in_teams(a, u, out):
    for i in ob.teams(len(a)):
        row = a[i] - a[i].max()
        row[1:] += row[:-1]
        out[i] = row * (row @ u)
        u_again = np.where(u > 0, u, 0)
        out[i, :2] += u_again.sum()


def test_an_item_works_on_its_row_and_loses_no_update(device, many_threads):
    n = 40 if device.slow else 9000
    cells = np.random.default_rng(0).integers(0, 3, (n, 2))
    assert_as_numpy(device, in_items, numbers(n, 3), numbers(n, 3)[::-1], numbers(3, 3), np.zeros((2, 3)), cells)


@ob.kernel
def small_systems(a, x, totals, keys):
    for i in ob.parallel(len(a)):
        x[i] = np.linalg.solve(a[i], x[i]) * np.linalg.det(a[i])
        a[i] = np.linalg.inv(a[i])
    np.add.at(totals, keys, x)
    np.fill_diagonal(totals, 0)


def test_an_item_solves_its_own_system(device):
    a = np.eye(3)[[1, 2, 0]] * 40 + numbers(30, 3, 3)  # which needs pivots
    assert_as_numpy(device, small_systems, a, numbers(30, 3), np.zeros((4, 3)), np.arange(30) % 4)


@ob.kernel
def of_points(p, weights):
    gaps = p[:, None] - p
    p += p[::-1] * weights
    return (gaps**2).sum(axis=2), np.cross(p, p[0]), p.argmax(axis=1), p.T @ p, p @ p[:3].T


def test_code_for_equal_short_or_dense_axes_is_not_used_for_others(device):
    for p, weights in (
        (numbers(30, 3), numbers(30, 1)),
        (numbers(30, 3), numbers(1, 3)),
        (numbers(4, 3), numbers(4, 3)),
    ):
        assert_as_numpy(device, of_points, p, weights)
    assert_as_numpy(device, of_points, numbers(30, 3), numbers(29, 1))
    whole = device.array(numbers(30, 6))
    of_points(whole[:, :3], device.zeros((30, 1)))
    np.testing.assert_array_equal(whole.numpy(), numbers(30, 6))


@ob.kernel
def filtered(images, weights):
    return np.sum(images[..., None] * weights, axis=(1, 2))


def test_code_for_few_channels_is_not_used_for_others():
    for count, channels in ((6, 12), (1, 12), (7, 40), (7, 12)):
        assert_as_numpy(ob.device("cpu"), filtered, numbers(count, 11, 3), numbers(11, 3, channels))


def test_a_vector_has_no_diagonal_to_fill():
    @ob.kernel
    def filling(a):
        np.fill_diagonal(a, 1)

    assert_as_numpy(ob.device("debug"), filling, numbers(3))


@pytest.mark.parametrize("width", [2, 70])
def test_a_team_shares_a_row_among_its_lanes(device, width):
    assert_as_numpy(device, in_teams, numbers(3, width), numbers(width), np.zeros((3, width)))


@ob.func
def recurrence(row, steps):
    x, before = row.copy(), np.zeros_like(row)
    for _ in range(steps):
        x, before = x[::-1] - before, x
    row[:] = x + 2 * before


@ob.kernel
def recurring(a, b, steps):
    for i in ob.parallel(len(a)):
        recurrence(a[i], steps[i])
    for i in ob.teams(len(b)):
        recurrence(b[i], steps[i])


@pytest.mark.parametrize("width", [3, 11])
def test_a_loop_carries_the_new_arrays_of_an_item_or_a_team(device, width):
    assert_as_numpy(device, recurring, numbers(21, width), numbers(6, width), np.arange(21) % 6)


@ob.kernel
def rescaled(out, p):
    for i in ob.parallel(len(p)):
        out[i] = p[i] * p[i].sum()


def test_code_for_short_rows_is_not_used_for_others(device):
    for width in (3, 2, 20, 3):
        assert_as_numpy(device, rescaled, np.zeros((5, width)), numbers(5, width))
    assert_as_numpy(device, rescaled, np.zeros((5, 3)), numbers(5, 1))


def test_short_rows_need_no_loop():
    assert rescaled.show(*[np.zeros((5, 3))] * 2).count("for (") < rescaled.show(*[np.zeros((5, 30))] * 2).count(
        "for ("
    )


@ob.kernel
def mirrored(out, p):
    for i in ob.parallel(len(p)):
        out[i] = p[i, ::-1]


def test_arguments_that_overlap_give_numpys_answer_or_an_error(device):
    host = numbers(4, 12)
    rescaled(a := device.array(host), a)
    np.testing.assert_array_equal(a.numpy(), host * host.sum(1, keepdims=True))
    with pytest.raises(ValueError, match="overlaps `p`"):
        mirrored(a, a)


@ob.kernel
def looping(a, u):
    total, count = 0.0, 0
    for k, (row, weight) in enumerate(zip(a, reversed(u), strict=True), 1):
        for x in row:
            total += k * weight * x
    for i in ob.parallel(len(u)):
        total = total + u[i] - a[i, 0]
        count -= u[i] > 0
    return total, count, isinstance(total, float | int), isinstance(u, np.ndarray), isinstance(u[0], (int, np.integer))


def test_loops_over_arrays_and_other_spellings(device):
    assert_as_numpy(device, looping, numbers(6, 3), numbers(6))
    assert_as_numpy(device, looping, numbers(6, 3), numbers(5))


@ob.kernel
def results(a):
    made = a + 1
    return a, a[1:], made, made[::-1]


def test_results_are_the_devices_arrays_and_share_memory_as_numpys_do(device):
    a = device.array([1.0, 2.0, 3.0])
    same, part, made, backwards = results(a)
    part[0], made[0] = 7, 8
    del made
    gc.collect()
    results(a)
    assert same is a and a[1] == 7 and backwards.device is device
    assert backwards.numpy().tolist() == [4, 3, 8]


def test_results_are_numpys_if_the_arguments_were():
    a = np.arange(3.0)
    same, part, made, _ = results(a)
    assert same is a and np.shares_memory(part, a) and type(made) is np.ndarray and made.flags.writeable


@ob.kernel
def mismatched(out, a, b):
    total = a + b
    out[:] = total
    return total


def test_shapes_that_do_not_match_are_numpys_error_with_the_line(device):
    three, four = device.zeros(3), device.zeros(4)
    with pytest.raises(ValueError, match=place(mismatched, "a + b") + r".*together with shapes \(3,\) \(4,\)"):
        mismatched(three, three, four)
    with pytest.raises(ValueError, match=place(mismatched, "out[:]") + r".*from shape \(4,\) into shape \(3,\)"):
        mismatched(three, four, four)


@ob.kernel
def vast(x, n):
    a = np.empty((n, n, n))
    a[0, 0, 0] = x[0]
    return a


def test_an_array_beyond_memory_is_a_memory_error(device):
    with pytest.raises((MemoryError, ValueError), match="allocate|too big"):
        vast(device.zeros(1), 2**22)


@ob.func
def relu(x):
    return np.maximum(x, 0)


@ob.kernel
def fused(out, a, u):
    x = np.exp(a - u)
    x = relu(x * x - x)
    out[:] = x + np.zeros_like(u) + np.arange(len(u)) / x


def test_an_expression_needs_no_temporary_even_through_names_and_funcs():
    assert "acquire" not in fused.show(np.zeros((2, 2)), np.zeros((2, 2)), np.zeros(2))


@ob.struct
class Gain:
    factor: float

    def __rshift__(self, a):
        a *= self.factor
        return 0.0


@ob.kernel
def amplified(a, gain):
    before = a.copy()
    return before + (gain >> a)


def test_an_expression_does_not_wait_past_a_structs_operator(device):
    assert amplified(device.array([1.0, 2.0]), Gain(3.0)).numpy().tolist() == [1, 2]


@ob.func(checked=False)
def trusting_sum(x):
    return x.sum()


@ob.kernel
def picking(a, picks):
    return trusting_sum(a[picks])


def test_an_expression_keeps_its_checks_in_an_unchecked_func(device):
    with pytest.raises(IndexError, match=place(picking, "a[picks]")):
        picking(device.zeros(3), device.array([0, 3]))


@ob.kernel
def sharing_elements(counts, pairs, keys):
    for i in ob.parallel(len(keys)):
        counts[keys[i]] = counts[keys[i]] + 1
        pairs[keys[i, 0], ::2] += pairs[keys[i, 0], 1::2]


def test_no_spelling_of_an_update_is_lost(device, many_threads):
    keys = np.random.default_rng(0).integers(0, 3, (40 if device.slow else 5000, 2))
    assert_as_numpy(device, sharing_elements, np.zeros(3), numbers(3, 4), keys)


@ob.kernel
def small_and_complex(z, x, w):
    small = np.array([z[0, 0], z[0, 1], z[1, 0]])
    small[:] = small.imag[::-1] * 1j
    return small, z.conj().T @ z, x.reshape(4, 6, 1) + w.reshape(6, 1), np.concatenate((x, w), axis=None)


def test_small_arrays_are_laid_out_as_large_ones(device):
    z = numbers(40 if device.slow else 4000, 3) * (1 + 2j) + 1j
    assert_as_numpy(device, small_and_complex, z, numbers(4, 6), numbers(6))


@ob.kernel
def horner(x, coefficients, axis=-1):
    y = 0
    for c in coefficients:
        y = y * x + c
    return y.sum(axis)


def test_a_sum_may_start_as_a_number_and_an_axis_may_be_an_argument(device):
    for axis in (0, -1, 0):
        assert_as_numpy(device, horner, numbers(5, 7), numbers(4), axis)


@ob.kernel
def by_columns(a):
    doubled = a * 2
    doubled.ravel()[1] = 0
    return doubled, a.copy(), np.zeros_like(a)


def test_a_new_array_has_numpys_order():
    a = np.asfortranarray(numbers(5, 7))
    for got, wanted in zip(by_columns(a), by_columns.__wrapped__(a), strict=True):
        assert got.strides == wanted.strides and np.array_equal(got, wanted)
    with pytest.raises(ob.CompileError, match="np.asarray"), pytest.warns(PendingDeprecationWarning):
        by_columns(np.matrix(a))
