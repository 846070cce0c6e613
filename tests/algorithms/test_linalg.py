"""`ob.linalg` from the host."""

import numpy as np
import pytest
import scipy.linalg
from algorithms import residuals
from algorithms.residuals import check_solution, conditioned, definite, normal
from numpy.linalg import LinAlgError

import outboard as ob
from outboard import linalg
from outboard.algorithms.linalg import batches, calls


@pytest.fixture(params=["real by lanes", "complex by teams"])
def dtype(request, monkeypatch):
    """Both mappings and both kinds of number, in few kernels. `test_every_type_and_mapping` crosses them."""
    if request.param == "real by lanes":
        return np.float64
    monkeypatch.setattr(batches, "_MOST_FOR_A_LANE", -1)
    return np.complex128


def on(device, function, *arrays, **options):
    found = function(*map(device.array, arrays), **options)
    for result in found if isinstance(found, tuple) else [found]:
        assert result.device is device
    return tuple(part.numpy() for part in found) if isinstance(found, tuple) else found.numpy()


def test_the_exact_cases(device):
    lower = on(device, linalg.cholesky, [[4.0, 12, -16], [12, 37, -43], [-16, -43, 98]])
    assert lower.tolist() == [[2, 0, 0], [6, 1, 0], [-8, 5, 3]]
    a = [[1.0, -2, -2, -3], [3, -9, 0, -9], [-1, 2, 4, 7], [-3, -6, 26, 2]]
    lower, upper = on(device, linalg.lu, a, pivot=False)
    assert upper.tolist() == [[1, -2, -2, -3], [0, -3, 6, 0], [0, 0, 2, 4], [0, 0, 0, 1]]
    assert (lower @ upper).tolist() == a
    _, r = on(device, linalg.qr, [[12.0, -51, 4], [6, 167, -68], [-4, 24, -41]])
    np.testing.assert_allclose(r, [[14, 21, -14], [0, 175, -70], [0, 0, 35]], rtol=0, atol=4 * np.spacing(175.0))


@pytest.mark.parametrize("n", [1, 2, 9])
def test_square_matrices_meet_lapacks_bounds(device, dtype, n):
    check_square(device, dtype, n, 1e10)


def check_square(device, dtype, n, condition, count=3):
    a, b = conditioned(n, n, dtype, condition, count), normal(np.random.default_rng(1), (count, n, 2), dtype)
    hermitian = definite(n, dtype, condition, count)
    residuals.check_cholesky(hermitian, on(device, linalg.cholesky, hermitian + np.triu(hermitian * np.nan, 1)))
    check_solution(a, on(device, linalg.solve, a, b), b)
    check_solution(a, on(device, linalg.inv, a), np.eye(n, dtype=dtype))
    residuals.check_slogdet(a, *(linalg.slogdet(a) if count == 1 else on(device, linalg.slogdet, a)))
    for lower, triangle in [(True, np.tril), (False, np.triu)]:
        check_solution(triangle(a), on(device, linalg.solve_triangular, a, b, lower=lower), b)
        unit = triangle(a) - a * np.eye(n, dtype=dtype) + np.eye(n, dtype=dtype)
        check_solution(unit, on(device, linalg.solve_triangular, a, b, lower=lower, unit_diagonal=True), b)


@pytest.mark.parametrize("shape", [(1, 1), (7, 7), (9, 4), (3, 10), (5, 1)])
def test_rectangular_matrices_meet_lapacks_bounds(device, dtype, shape):
    check_rectangular(device, dtype, shape, 1e12)


def check_rectangular(device, dtype, shape, condition, count=3):
    a = conditioned(*shape, dtype, condition, count)
    residuals.check_lu(a, *on(device, linalg.lu, a))
    residuals.check_qr(a, *on(device, linalg.qr, a))


def test_every_type_and_mapping():
    cpu = ob.device("cpu")
    check_square(cpu, np.complex64, 6, 1e3, count=37)
    check_rectangular(cpu, np.complex64, (8, 5), 1e5, count=37)
    check_square(cpu, np.float32, 40, 1e3)
    check_rectangular(cpu, np.float32, (35, 50), 1e5)


def test_a_long_dense_batch_gets_a_kernel_for_its_shape(device, monkeypatch):
    monkeypatch.setattr(batches, "_a_lane_each", None)
    monkeypatch.setattr(batches, "_product_in_tiles", None)
    count = batches.LONG_BATCH + 3
    a, hermitian = conditioned(3, 2, complex, count=count), definite(2, float, count=count)
    for scale in (1, 3):  # the second call repeats the first one's launch, on other numbers
        a, hermitian = scale * a[::-1], scale * hermitian[::-1]
        residuals.check_lu(a, *on(device, linalg.lu, a))
        check_solution(a, hermitian, on(device, linalg.matmul, a, hermitian))
        residuals.check_cholesky(hermitian, on(device, linalg.cholesky, hermitian))
    hermitian[[-2, -1]] *= -1
    with pytest.raises(LinAlgError, match=f"matrix {count - 2} of the batch"):
        on(device, linalg.cholesky, hermitian)


@pytest.mark.thorough("omp")
def test_a_long_batch_is_factored_in_interleaved_groups(device, monkeypatch):
    count = 37
    monkeypatch.setattr(batches, "LONG_BATCH", count)
    monkeypatch.setattr(batches, "_a_lane_each", None)
    a, hermitian = conditioned(11, 6, float, count=count), definite(5, np.float32, 1e3, count=count)
    residuals.check_lu(a, *on(device, linalg.lu, a))
    lower_only = np.where(np.tri(5, dtype=bool), hermitian, np.nan)
    residuals.check_cholesky(hermitian, on(device, linalg.cholesky, lower_only))
    hermitian[[-3, -1]] *= -1
    with pytest.raises(LinAlgError, match=f"matrix {count - 3} of the batch"):
        on(device, linalg.cholesky, hermitian)


@pytest.mark.thorough
def test_interleaved_groups_of_every_kind():
    count = batches.LONG_BATCH + 3
    for a in (conditioned(6, 13, complex, count=count), conditioned(9, 9, np.complex64, 1e3, count).swapaxes(1, 2)):
        residuals.check_lu(a, *(factor.numpy() for factor in linalg.lu(a)))
    a = definite(10, complex, count=count)
    residuals.check_cholesky(a, linalg.cholesky(a).numpy())
    residuals.check_solution(*(factor.numpy() for factor in linalg.lu(a, pivot=False)), a)
    a[77] = 0
    with pytest.raises(LinAlgError, match="matrix 77 of the batch has a zero pivot"):
        linalg.lu(a, pivot=False)


def test_an_unrolled_kernel_with_its_workspace_in_memory():
    a = definite(7, np.float32, 1e3, count=batches.LONG_BATCH + 3)
    residuals.check_slogdet(a, *(part.numpy() for part in linalg.slogdet(a)))


def test_only_a_small_qr_gets_a_kernel_for_its_shape(monkeypatch):
    shaped, for_shapes = [], batches._for_shapes
    monkeypatch.setattr(batches, "_for_shapes", lambda *shapes: shaped.append(shapes[1]) or for_shapes(*shapes))
    for shape, dtype in [((3, 2), float), ((7, 6), float), ((5, 4), complex)]:
        a = conditioned(*shape, dtype, count=batches.LONG_BATCH)
        residuals.check_qr(a, *(factor.numpy() for factor in linalg.qr(a)))
    assert shaped == [(3, 2)]


def test_lu_pivots_as_scipy_does(device):
    a = np.random.default_rng(2).normal(size=(37, 5, 5))
    a[3, :, 2] = 0  # singular, which SciPy's `lu` accepts too
    for ours, scipys in zip(on(device, linalg.lu, a), scipy.linalg.lu(a), strict=True):
        np.testing.assert_allclose(ours, scipys, rtol=0, atol=1e-13)


@pytest.mark.parametrize("scale", [1e-300, 1e300, 0])
def test_qr_neither_overflows_nor_underflows(device, scale):
    a = conditioned(5, 3, float, 10) * scale
    residuals.check_qr(a, *on(device, linalg.qr, a))


def test_an_unfit_matrix_is_named_by_its_place(device, dtype):
    a = np.tile(np.eye(3, dtype=dtype), (2, 9, 1, 1))
    a[1, 4, 1, 1] = a[1, 7, 0, 0] = 0
    given, b = device.array(a), device.array(np.ones((3, 2), dtype))
    for fails in (lambda: linalg.inv(given), lambda: linalg.solve(given, b), lambda: linalg.solve_triangular(given, b)):
        with pytest.raises(LinAlgError, match="matrix 1, 4 of the batch is singular"):
            fails()
    sign, logarithm = on(device, linalg.slogdet, a)
    assert (sign[1, 4], logarithm[1, 4], sign[0, 0], logarithm[0, 0]) == (0, -np.inf, 1, 0)
    p, lower, upper = on(device, linalg.lu, a)
    assert (p @ lower @ upper == a).all()
    given[0, 5, 2, 2] = -1
    with pytest.raises(LinAlgError, match="matrix 0, 5 of the batch is not positive definite"):
        linalg.cholesky(given)
    with pytest.raises(LinAlgError, match="the matrix is not positive definite"):
        linalg.cholesky(given[1, 4])


def test_a_zero_pivot_asks_for_pivoting(device):
    with pytest.raises(LinAlgError, match="matrix 1 of the batch has a zero pivot; use pivot=True"):
        linalg.lu(device.array([np.eye(2), np.eye(2)[::-1]]), pivot=False)


@pytest.mark.parametrize(
    "left, right",
    [((3, 4, 4), (3, 4, 4)), ((2, 1, 7, 3), (3, 3, 9)), ((5, 3), (3,)), ((3,), (2, 3, 5)), ((2, 0), (0, 3))]
    + [((2, 99, 2), (2, 2, 5)), ((0, 3, 3), (3, 3))],
)
def test_matmul_follows_numpy(device, dtype, left, right):
    rng = np.random.default_rng(3)
    a, b = (np.round(9 * normal(rng, shape, dtype)) for shape in (left, right))  # whole numbers make it exact
    np.testing.assert_array_equal(on(device, linalg.matmul, a, b), a @ b, strict=True)
    out = device.array(a @ b + 1)
    assert linalg.matmul(device.array(a), device.array(b), out, alpha=2, beta=-3) is out
    np.testing.assert_array_equal(out.numpy(), -(a @ b) - 3)


def test_any_strides_and_an_overlapping_result(device):
    host = np.round(9 * np.random.default_rng(4).normal(size=(3, 2, 8, 8)))
    a = device.array(host)
    pick = lambda x: x.transpose(1, 0, 3, 2)[0, :, ::-2, ::2]  # noqa: E731
    linalg.matmul(pick(a), pick(a), out=pick(a))
    pick(host)[...] = pick(host) @ pick(host)
    np.testing.assert_array_equal(a.numpy(), host)
    b = np.arange(4.0)
    check_solution(pick(host), linalg.solve(pick(a), device.array(b)).numpy()[..., None], b[:, None])


def test_lists_integers_and_numpy_arrays(monkeypatch):
    monkeypatch.setenv("OUTBOARD_DEVICE", "cpu")
    assert linalg.cholesky([[4, 2], [2, 10]]).numpy().tolist() == [[2, 0], [1, 3]]
    assert linalg.matmul(np.array([2**30, 1]), [2**30, 1]) == 2**60 + 1
    assert linalg.slogdet(np.zeros((0, 0))) == (1, 0)
    inverse, sign, logarithm = linalg.inv_slogdet(np.array([[0.0, 2], [0.5, 0]]))
    assert (inverse.numpy().tolist(), sign, logarithm) == ([[0, 2], [0.5, 0]], -1, 0)


def test_a_numpy_matrix_is_an_array_like_any_other():
    a = np.array([[0.0, 2], [0.5, 0]]).view(np.matrix)
    assert linalg.inv(a).numpy().tolist() == [[0, 2], [0.5, 0]]
    assert linalg.matmul(a, [2.0, 1]).numpy().tolist() == [2, 1]


@pytest.mark.parametrize("kind", [np.float64, np.complex64])
def test_a_large_matrix_goes_to_lapack(monkeypatch, kind):
    monkeypatch.setattr(batches, "for_each", None)
    monkeypatch.setattr(batches, "matmul", None)
    cpu, n = ob.device("cpu"), calls._LARGE_ALONE
    check_square(cpu, kind, n, 1e3, count=1)
    check_rectangular(cpu, kind, (n + 5, 20), 1e5, count=1)
    a = (np.arange(n * n).reshape(n, n) % 7).astype(kind)
    np.testing.assert_array_equal(linalg.matmul(a, a.T, cpu.array(a), 2, 3), 2 * a @ a.T + 3 * a)
    np.testing.assert_array_equal(linalg.matmul(a, a[0], alpha=2), 2 * a @ a[0])
    for fails in (linalg.cholesky, linalg.inv, lambda a: linalg.solve_triangular(a, a)):
        with pytest.raises(LinAlgError, match="the matrix is"):
            fails(a * 0)


def test_bad_arguments_are_refused(device):
    a = device.zeros((2, 3))
    with pytest.raises(LinAlgError, match="ob.linalg.inv needs a square matrix, not one of 2 by 3"):
        linalg.inv(a)
    with pytest.raises(LinAlgError, match=r"not the shape \(3,\)"):
        linalg.qr(a[0])
    with pytest.raises(ValueError, match="`a` has 3 columns, but `b` has 2 rows"):
        linalg.matmul(a, a)
    with pytest.raises(ValueError, match=r"`out` must be \(2, 2\) of float64, not \(2, 3\)"):
        linalg.matmul(a, a.T, out=a)
    with pytest.raises(ValueError, match="tuple of 3 arrays"):
        linalg.lu(a, out=a)
    with pytest.raises(TypeError, match="cannot be scaled"):
        linalg.matmul(a, a.T, alpha=1j)
    with pytest.raises(ValueError, match="read-only"):
        linalg.inv(np.eye(2), out=np.broadcast_to(0.0, (2, 2)))
    with pytest.raises(ValueError, match="are on cpu and debug"):
        linalg.solve(np.eye(2), ob.device("debug").zeros(2))
