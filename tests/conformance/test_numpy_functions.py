"""Each of NumPy's operators and functions gives NumPy's answer, type and shape."""

import numpy as np
import pytest
from conformance.support import assert_as_numpy, function_from

import outboard as ob

# a and b are matrices of float64, with rows like u and columns like v. f, k, w, m and z are such matrices of float32,
# int32, uint8, bools and complex numbers. p holds indices of rows. Expressions are separated by semicolons.
GROUPS = {
    "operators": "a * 2 - b / u; a // b + a % b; -a ** 2; np.abs(a) ** -1.5; k // 3 ^ ~k << 1; w + 100; w / 2; "
    "f * 0.1 + 1; f + k; (a > b) & ~m | (k == 1); m + m; w < 300",
    "broadcasting": "v[:, None] * u; a[..., None] + u[:2]; a[:1] + b; a.T[::-1] * v; a[None, :, ::2] - b[:, None, :1]; "
    "np.add.outer(v, u); a[:, -1] * (1, 2, 3)[1]; np.exp(u) * a",
    "ufuncs": "np.exp(f) + np.log1p(np.abs(f)); np.arctan2(a, b) + np.hypot(a, u); np.sqrt(k); np.minimum(a, 0); "
    "np.sign(a) * np.square(b); np.floor(a) + np.rint(b); np.logical_xor(a > 0, k); np.isnan(np.sqrt(a)); "
    "np.fmod(k, 3); np.logaddexp(a, b) + np.fmax(a, np.sqrt(b)); np.where(m, f, 0); np.clip(k, -1, 2); "
    "np.clip(a, None, u); np.isclose(a, a + 1e-9 * k)",
    "complex": "z * z.conj() + 1j * a; abs(z) + z.real * z.imag; np.exp(z) / z; z ** 2 + z ** -1; "
    "np.sqrt(z) + np.log(z); np.sin(z) + np.tanh(z); z ** 0.3; np.angle(z); z.sum(axis=0); z.mean(); z.std(); "
    "np.where(m, z, a); z @ u",
    "creation": "np.zeros((2, len(u))); np.ones_like(k); np.full(len(v), 2.5); np.full_like(w, 7); np.arange(len(u)); "
    "np.arange(0.5, len(v), 0.75); np.linspace(0, 1, len(u)); np.eye(len(v), k=1, dtype='float32'); a.copy(); "
    "np.abs(a).astype(np.int16); np.array([[1, 2], [3, len(u)]]); np.diag(u); np.mgrid[0:2, 1:len(u) + 1]; "
    "np.meshgrid(u, v)[1]; np.ascontiguousarray(1.5)",
    "shapes": "a.reshape(-1); a.T.reshape(len(v), -1); a[:, ::2].ravel(); np.transpose(a[None], (2, 0, 1)); "
    "np.flip(a, 0); np.roll(a, 2, axis=1); np.roll(a, -1); np.repeat(u, 2); np.concatenate([a, k]); np.hstack((a, b)); "
    "np.stack((u, u + 1), axis=1); np.diff(a); np.triu(a, 1); a.diagonal(); (a + b).T",
    "sums": "a.sum(); a.sum(axis=0); np.sum(a * u, axis=1, keepdims=True); w.sum(); m.sum(0); f.sum(); f.mean(axis=0); "
    "k.mean(); a.std(axis=1); np.var(a, ddof=1); np.prod(k[:, :3], axis=-1); np.sum(a[:, None] * b, axis=(0, 2)); "
    "np.cumsum(u); a.cumsum(axis=0); np.cumsum(w, 1); sum(u) + 0.5; np.count_nonzero(k); np.linalg.norm(a, axis=1)",
    "extremes": "a.max(); a.min(axis=0); np.max(k, axis=1); np.sqrt(a).max(axis=1); k.argmax(); k.argmin(axis=0); "
    "np.sqrt(a).argmax(axis=1); m.any(); m.all(axis=0); np.any(a > 1, axis=1, keepdims=True); max(u)",
    "products": "a @ u; v @ a; u @ u; a @ b.T; k @ k.T; np.dot(f.T, f); np.outer(u, v); 2 * a @ (u + 1); "
    "a[None] @ b.T; np.vdot(z, z); np.trace(a); np.dot(f, 0.1); np.add.outer(k, 2)",
    "indexing": "a[p]; a[p, 0] + v[p]; a[:, p % len(u)]; a[m]; a[m].sum(); a[v > 0]; (a[m] * b[m]).size; a[[0, -1]]; "
    "a[p[:, None], [0, -1]]; np.nonzero(m)[1]; a[np.where(m)]",
    "others": "np.einsum('ij,kj->ki', a, b); np.einsum('...j,j', k, u); np.einsum('ii', a[:1, :1]); np.inner(a, u); "
    "np.tensordot(a[None], b, ([1], [0])); np.round(a, 2); np.tile(u, (2, 3)); np.column_stack((v, a)); "
    "np.moveaxis(a[None], 0, -1).squeeze(2); np.ascontiguousarray(a.T); np.add.reduce(k); np.take(a, p); "
    "np.size(a, 1); np.nan_to_num(np.sinc(a) / k); np.bincount(p % 3, p); np.searchsorted(np.arange(-2, 3), a); "
    "np.interp(a, np.arange(len(u)), u); np.append(u, 1)",
    "grids": "np.pad(a, 1); np.pad(u, (2, 5), 'wrap'); np.pad(k, ((1, 0), (3, 4)), mode='reflect'); "
    "np.gradient(a, 0.5)[1]; "
    "np.convolve(u, v); np.convolve(u, v, 'same'); np.trapezoid(a, u); np.average(a, 0, v); np.nanmean(np.sqrt(f), 1); "
    "np.diag(u, -1); np.einsum('ij,kj,kl->li', a, b, a); np.divide(a, k, out=np.ones_like(a.T).T, where=k != 0); "
    "a[range(len(v)), 0]; np.float32(a); 12 // k + 7 % k; a.T * 2",
    "histograms": "np.histogram(a, 5)[0]; np.histogram(a, 4, (-1, 1), weights=b)[0]; np.histogram(f)[1]; "
    "np.histogram(k, np.array([-2, 0, 1, 5]))[0]; np.cov(a, b); np.histogram(u, density=True)[0]; "
    "np.histogram(a, [-1, 0, 2])[0]; np.histogram2d(a.ravel(), f.ravel(), (3, 4), density=True)[0]; "
    "np.histogram2d(u, k.sum(0), 4, [[-1, 1], [-8, 8]], weights=u)[0]; np.histogram2d(u, u, [np.arange(3), 2])[0]",
    "sorts": "np.sort(np.sqrt(a)); np.sort(k, 0); np.sort(m, None); np.argsort(a, 0); k.argsort(kind='stable'); "
    "np.argsort(np.sqrt(f), None, stable=True); np.unique(np.sqrt(k)); *np.unique(k, True, True, True); "
    "np.median(a); np.median(np.sqrt(f + 2), 1, keepdims=True); np.median(w, axis=0)",
    "quantiles": "np.percentile(f, [25, 75], axis=1); np.quantile(f, 0.4, 0, keepdims=True); np.quantile(k, 1); "
    "np.quantile(k, np.abs(u) % 1); np.percentile(np.sqrt(a + 2), [0, 100], 0, keepdims=True)",
    "gaps": "np.nanvar(np.sqrt(f), 1, ddof=1); np.nanstd(k); np.nanmax(np.sqrt(a), 0); np.nanmin(np.sqrt(f)); "
    "np.nanmin(w, 1); np.ptp(a, axis=0); np.corrcoef(a, b); np.correlate(u, v); np.correlate(u[:4], u, 'same'); "
    "np.correlate(u, u[:4], 'same'); np.correlate(z[0, :2], z[0], 'full'); np.convolve(u, [1, 2, 1])",
    "arrangements": "np.fliplr(a) + np.flipud(b); np.argwhere(m); np.indices(a.shape); np.triu_indices(len(u), 1)[1]; "
    "np.tril_indices(len(v), -1, 4)[0]; np.take_along_axis(b, k[:2] % len(b), 0); np.split(u, [1, 3])[1]; "
    "np.split(np.hstack((a, b)), 2, axis=1)[1]; np.kron(a, k[:2, :3]); np.kron(u, a); np.ogrid[:len(v), 1:5][0]",
    "pieces": "np.atleast_1d(2.5); np.select([a > 1, a < -1], [k, b], 7); np.polyval(u[:4], a); "
    "np.polyval([1, 0, 2], f); np.polyval(u, 0.5); np.logspace(0, 2, len(u)); np.digitize(k, [-2, 0, 1]); "
    "np.digitize(np.sqrt(k), np.array([2, 1, 1, 0]), right=True); np.searchsorted(np.arange(-2, 3), k, side='right')",
    "running": "np.divide(a, k, out=np.zeros_like(a), where=k != 0); np.maximum.accumulate(np.sqrt(a + 2)); "
    "np.minimum.accumulate(w, axis=1); *np.unravel_index(a.argmax(), a.shape); np.diag_indices(len(u))[1]; "
    "np.gradient(np.tile(a, 2), np.arange(2 * len(u)) ** 2, axis=1); np.linalg.norm(a, 'fro'); "
    "np.interp(np.sqrt(a + 2), np.sort(u), u * u, -5, right=7); np.interp(k, [-2, 0, 0, 3], [1, 2, 5, 4], 0, 9)",
}
SHAPES = [(5, 19), (37, 3), (1, 1), (0, 4), (3, 0)]


def arguments(n, m):
    rng = np.random.default_rng(n)
    a, b, k = rng.normal(size=(n, m)), rng.normal(size=(n, m)), rng.integers(-4, 5, (n, m), np.int32)
    p = rng.integers(-n, max(n, 1), 4)
    return (
        a,
        b,
        rng.normal(size=m),
        rng.normal(size=n),
        b.astype(np.float32),
        k,
        (k * 60).astype(np.uint8),
        k > 0,
        a + 1j * b,
        p,
    )


@pytest.mark.thorough("omp")
@pytest.mark.parametrize("group", GROUPS)
def test_as_in_numpy(device, group, tmp_path):
    expressions = GROUPS[group].split("; ")
    kernel = ob.kernel(
        function_from(tmp_path / "f.py", "a, b, u, v, f, k, w, m, z, p", [f"return {', '.join(expressions)}"])
    )
    for shape in SHAPES:
        assert_as_numpy(device, kernel, *arguments(*shape), notes=expressions)


@ob.kernel
def awkward(knots, heights, gaps, large):
    x = np.arange(len(heights)) * 1.0
    return (
        np.searchsorted(knots, 0.1, "right"),
        np.digitize(0.7, knots, True),
        np.interp(0.7, knots, x[:3], -1, -2),
        np.interp(x + 0.5, x, heights),
        np.gradient(heights, x * x),
        np.gradient(gaps.astype(np.float64), x[:3]),
        np.float64(np.nanmax(gaps) + np.nanmin(gaps)),
        np.nanstd(large),
        np.kron(knots, 2),
    )


def test_rounded_knots_infinities_gaps_and_large_integers(device):
    heights, gaps = np.array([-np.inf, -np.inf, 1, 2, np.inf, 3, 4]), np.array([1, np.nan, 4], np.float16)
    assert_as_numpy(device, awkward, np.float32([0.1, 0.2, 0.7]), heights, gaps, np.array([2, 3, 3]) << 61)


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        ("np.histogram2d(x, x, np.array([2, 3]))", ValueError, "write the bins of x and of y as a tuple"),
        ("np.unravel_index(x, (2, 3))", TypeError, "must be integers"),
    ],
)
def test_an_argument_is_not_taken_for_something_else(call, error, text, tmp_path):
    with pytest.raises(error, match=text):
        ob.kernel(function_from(tmp_path / "f.py", "x", [f"return {call}"]))(np.array([0.5, 1.5]))


@ob.kernel
def weighted(x, w):
    return np.average(x, weights=w), np.average(x, 0, w[:, 0])


@pytest.mark.parametrize("dtype", [np.uint8, np.int64])
def test_an_average_of_integers_does_not_overflow(dtype):
    most = np.iinfo(dtype).max
    x, w = np.array([[most, 100], [most // 2, 7]], dtype), np.array([[3, most], [9, most]], dtype)
    assert_as_numpy(ob.device("cpu"), weighted, x, w)
    with pytest.raises(ZeroDivisionError, match="sum to zero"):
        weighted(x, w * 0)


@ob.kernel
def spanned(x):
    return np.arange(x[0], x[1], x[2]), np.arange(x[0], x[1], x[2], np.uint64), np.arange(0, x[1], 2**62)


@pytest.mark.parametrize(
    "ends", [(1, 9, 3), (2**63 - 2, 2**63 + 2, 1), (2**63 + 2, 2**63 + 9, 2), (0, 2**64 - 1, 2**63)]
)
def test_a_range_of_uint64_passes_the_largest_int64(ends):
    x = np.array(ends, np.uint64)
    expected = np.arange(*x), np.arange(*x, np.uint64), np.arange(0, x[1], 2**62)
    for found, wanted in zip(spanned(x), expected, strict=True):
        np.testing.assert_array_equal(found, wanted, strict=True)


def test_grids_of_floats_tiled_rows_and_complex_correlations(tmp_path):
    expressions = [
        "np.mgrid[0:1:5j]", "np.mgrid[-1:u[0] + 9:len(u) * 1j, :2:0.75]", "np.ogrid[:3, 0:1:1j][0]",
        "np.tile(w, (2, 3))", "np.tile(u + 1, len(v) % 5)", "np.corrcoef(z)",
    ]  # fmt: skip
    lines = [f"return {', '.join(expressions)}"]
    kernel = ob.kernel(function_from(tmp_path / "f.py", "a, b, u, v, f, k, w, m, z, p", lines))
    for shape in (5, 19), (7, 6):
        assert_as_numpy(ob.device("cpu"), kernel, *arguments(*shape), notes=expressions)


@pytest.mark.thorough("omp")
@pytest.mark.parametrize("loop", ["parallel", "teams"])
def test_functions_read_views_with_gaps_in_an_item_or_a_team(device, loop, tmp_path):
    lines = [
        f"for j in ob.{loop}(len(out)):",
        "    out[j, 0] = np.median(a[:, j]) + np.cumsum(a[::-1, j])[1]",
        "    out[j, 1] = np.roll(a[:, j : j + 2], 3)[1, 0] + np.take(a[1:, j : j + 2], 3)",
    ]
    kernel = ob.kernel(function_from(tmp_path / "f.py", "out, a", lines))
    assert_as_numpy(device, kernel, np.zeros((18, 2)), arguments(9, 19)[0])


def test_an_item_does_not_take_a_copy_for_a_view(tmp_path):
    lines = ["for j in ob.parallel(len(a)):", "    a[:, j].ravel()[0] = 1"]
    with pytest.raises(ValueError, match=r"f.py:5: .* needs a .copy\(\)"):
        ob.kernel(function_from(tmp_path / "f.py", "a", lines))(np.zeros((9, 9)))


@ob.kernel
def smoothed(rows, taps):
    for i in ob.parallel(len(rows)):
        rows[i] = np.correlate(rows[i], taps, "same") + np.convolve([1, 2, 1], rows[i], "same")


def test_an_item_slides_its_own_array_along_another(device):
    assert_as_numpy(device, smoothed, np.arange(36.0).reshape(3, 12) ** 2, np.array([1.0, -3.0]))


@ob.kernel
def median_filter(out, image, rows):
    for i, j in ob.parallel(*out.shape):
        out[i, j] = np.median(image[i : i + 3, j : j + 3])
    for i in ob.parallel(len(rows) - 1):
        rows[i].sort()
    doubled = 2 * rows[-1]
    rows[-1].sort()
    return doubled + rows[-1]


@pytest.mark.thorough("omp")
def test_items_sort_and_so_does_a_method(device):
    image, rows = (np.random.default_rng(1).normal(size=shape) for shape in ((7, 21), (4, 150)))
    out, given = device.empty((5, 19)), device.array(rows)
    last = median_filter(out, device.array(image), given)
    assert np.array_equal(out.numpy(), np.median(np.lib.stride_tricks.sliding_window_view(image, (3, 3)), (2, 3)))
    assert np.array_equal(given.numpy(), np.sort(rows))
    assert np.array_equal(last.numpy(), 2 * rows[-1] + np.sort(rows[-1]))


@ob.kernel
def factorised(a, b):
    positive = a @ a.T + np.eye(len(a)) * len(a)
    return (
        positive,
        np.linalg.cholesky(positive),
        np.linalg.inv(positive),
        np.linalg.solve(positive, b),
        np.linalg.det(positive / len(a)),
    )


@pytest.mark.thorough("omp")
def test_large_products_and_factorisations_go_to_a_library(device):
    a, b = arguments(40, 40)[:2]
    assert_as_numpy(device, factorised, a, b[0])


@ob.kernel
def product(a, b):
    return a @ b


@pytest.mark.parametrize("shapes", [((3, 1101), (1101, 1030)), ((1000, 5, 6), (1000, 6, 5))], ids=["thin", "many"])
def test_products_that_blas_does_badly(shapes):
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-3, 4, shape).astype(float) for shape in shapes)
    np.testing.assert_array_equal(product(a, b), a @ b)


@ob.kernel
def orthogonalised(a):
    q, r = np.linalg.qr(a)
    return q.T @ q, q @ np.triu(r)


@pytest.mark.thorough("omp")
def test_qr_is_numpys_but_for_signs(device):
    assert_as_numpy(device, orthogonalised, arguments(7, 5)[0])


@ob.kernel
def inverse(a):
    return np.linalg.inv(a)


def test_a_singular_matrix_is_an_error_with_its_line():
    with pytest.raises(np.linalg.LinAlgError, match=r"test_numpy_functions.py:\d+: Singular"):
        inverse(np.zeros((2, 2)))
