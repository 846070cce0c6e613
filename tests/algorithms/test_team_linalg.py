"""`ob.linalg` inside a team."""

import numpy as np
import pytest
from algorithms import residuals
from algorithms.residuals import check_solution, conditioned, definite, normal
from numpy.linalg import LinAlgError

import outboard as ob


@ob.func
def keep(target, source):
    for i, j in ob.lanes(*source.shape):
        target[i, j] = source[i, j]


@ob.kernel
def factorise(out, determinants, a, hermitian):
    for k in ob.teams(len(a)):
        keep(out[0, k], ob.linalg.cholesky(hermitian[k]))
        ob.linalg.lu(a[k], out=(out[1, k], out[2, k], out[3, k]))
        ob.linalg.qr(a[k], (out[4, k], out[5, k]))
        ob.linalg.solve(a[k].T, hermitian[k, 0], out[6, k, 0])
        ob.linalg.solve_triangular(a[k], hermitian[k], lower=True, out=out[7, k])
        determinants[0, k], determinants[1, k] = ob.linalg.slogdet(a[k])


@pytest.mark.parametrize("n", [1, 10])
def test_factorisations_meet_lapacks_bounds(device, n):
    a, hermitian = conditioned(n, n, complex), definite(n, complex)
    out, determinants = device.zeros((8, *a.shape), complex), device.zeros((2, len(a)), complex)
    factorise(out, determinants, device.array(a), device.array(hermitian))
    found = out.numpy()
    residuals.check_cholesky(hermitian, found[0])
    residuals.check_lu(a, *found[1:4])
    residuals.check_qr(a, *found[4:6])
    check_solution(a.swapaxes(1, 2), found[6, :, 0, :, None], hermitian[:, 0, :, None])
    check_solution(np.tril(a), found[7], hermitian)
    residuals.check_slogdet(a, *determinants.numpy())


def test_an_unfit_matrix_names_its_team_and_the_call(device):
    good = np.tile(np.eye(2, dtype=complex), (3, 1, 1))
    bad, out = good * np.array([1, 1, 0])[:, None, None], device.zeros((8, 3, 2, 2), complex)
    determinants = device.zeros((2, 3), complex)
    with pytest.raises(LinAlgError, match="the matrix of team 2 is not positive definite") as raised:
        factorise(out, determinants, device.array(good), device.array(bad))
        device.synchronize()
    assert device.interpreted or "ob.linalg.cholesky(hermitian[k])" in str(raised.value)
    with pytest.raises(LinAlgError, match="the matrix of team 2 is singular"):
        factorise(out, determinants, device.array(bad), device.array(good))
        device.synchronize()
    with pytest.raises(ValueError, match="an extent is 2 where 1 is needed"):
        factorise(out, determinants, device.array(good[:, :, :1]), device.array(good))
        device.synchronize()


@ob.kernel
def invert(inverses, determinants, a):
    for k in ob.teams(len(a)):
        _, determinants[0, k], determinants[1, k] = ob.linalg.inv_slogdet(a[k], inverses[k])


def check_inverse(device, a):
    inverses, determinants = device.empty(a.shape, a.dtype), device.empty((2, len(a)), a.dtype)
    invert(inverses, determinants, device.array(a))
    check_solution(a, inverses.numpy(), np.eye(a.shape[1]))
    residuals.check_slogdet(a, *determinants.numpy())


@pytest.mark.parametrize("n", [1, 7, 26])
def test_the_inverse_meets_lapacks_bounds(device, n):
    a = conditioned(n, n, float, count=2)
    a[1] = np.eye(n)[::-1] * 3  # every pivot is off the diagonal
    check_inverse(device, a)
    with pytest.raises(LinAlgError, match="the matrix of team 1 is singular"):
        check_inverse(device, a * [[[1]], [[0]]])


@pytest.mark.parametrize("dtype", [float, complex])
def test_the_inverse_of_many_panels(dtype):
    for condition in (1, 1e6, 1e13):
        check_inverse(ob.device("cpu"), conditioned(101, 101, dtype, condition))


def test_products_of_matrices_and_vectors(device):
    @ob.kernel
    def products(c, column, row, a, b):
        dots = 0.0
        for k in ob.teams(len(a)):
            ob.linalg.matmul(a[k], b[k], c[k], alpha=2, beta=-1)
            ob.linalg.matmul(a[k], b[k, :, 0], column[k])
            ob.linalg.matmul(a[k, 0], b[k], row[k])
            dots += ob.linalg.matmul(a[k, 1], b[k, :, 1])
        return dots

    rng = np.random.default_rng(0)
    a, b, c = (np.round(9 * normal(rng, (2, *shape), float)) for shape in [(7, 5), (5, 19), (7, 19)])
    out, column, row = device.array(c), device.array(c[:, :, 0] * np.nan), device.array(c[:, 0] * np.nan)
    assert products(out, column, row, device.array(a), device.array(b)) == (a @ b)[:, 1, 1].sum()
    np.testing.assert_array_equal(out.numpy(), 2 * a @ b - c)
    np.testing.assert_array_equal(column.numpy(), (a @ b)[:, :, 0])
    np.testing.assert_array_equal(row.numpy(), (a @ b)[:, 0])


def test_a_product_of_float16_is_float32(device):
    @ob.kernel
    def gram(out, a):
        for _ in ob.teams(1):
            keep(out, ob.linalg.matmul(a, a.T))

    out = device.zeros((1, 1))
    gram(out, device.array(np.ones((1, 2051), np.float16)))  # float16 stops counting at 2048
    assert out[0, 0] == 2051


def test_results_in_scratch_compose():
    @ob.kernel
    def identity(out, a):
        for _ in ob.teams(1):
            lower, upper = ob.linalg.lu(a, pivot=False)
            keep(out, ob.linalg.matmul(ob.linalg.inv(a), ob.linalg.matmul(lower, upper)))

    out = np.zeros((2, 2))
    identity(out, np.array([[2, 1], [4, 4]]))
    assert out.tolist() == [[1, 0], [0, 1]]


def test_an_out_that_would_not_get_its_result_is_refused(device):
    @ob.kernel
    def without_a_permutation(lower, upper, a):
        for _ in ob.teams(1):
            ob.linalg.lu(a, out=(lower, upper))

    @ob.kernel
    def dot(out, x):
        for _ in ob.teams(1):
            ob.linalg.matmul(x, x, out=out)

    with pytest.raises(ValueError, match="`out` must be a tuple of 3 arrays, not 2"):
        without_a_permutation(device.zeros((2, 2)), device.zeros((2, 2)), device.array(np.eye(2)))
        device.synchronize()
    with pytest.raises(ValueError, match="two vectors is a number"):
        dot(device.zeros(1), device.zeros(3))
        device.synchronize()


def test_misuse_is_refused_at_the_users_line():
    @ob.kernel
    def by_items(a):
        for k in ob.parallel(len(a)):
            ob.linalg.inv(a[k])

    with pytest.raises(ob.CompileError, match="`ob.linalg.inv` is work for a whole team"):
        by_items(np.ones((2, 2, 2)))
    with pytest.raises(ob.CompileError, match="`ob.linalg.inv_slogdet` cannot take these arguments") as raised:
        invert(np.ones((2, 2)), np.ones((2, 2)), np.ones((2, 2)))
    assert raised.value.filename == __file__
