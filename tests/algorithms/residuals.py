"""LAPACK's test ratios: a residual over the size, the norms and epsilon. Its own suite accepts up to 30."""

import numpy as np

THRESHOLD = 30


def conditioned(rows, columns, dtype, condition=1e10, count=3, seed=0):
    """Random matrices whose singular values fall geometrically from 1 to 1 / condition."""
    rng, steps = np.random.default_rng(seed), min(rows, columns)
    left, right = (np.linalg.qr(normal(rng, (count, n, steps), dtype))[0] for n in (rows, columns))
    return ((left * np.geomspace(1, 1 / condition, steps)) @ adjoint(right)).astype(dtype)


def normal(rng, shape, dtype):
    return (rng.normal(size=shape) + (1j * rng.normal(size=shape) if np.dtype(dtype).kind == "c" else 0)).astype(dtype)


def definite(n, dtype, condition=1e10, count=3):
    root = conditioned(n, n, dtype, condition**0.5, count)
    return root @ adjoint(root)


def adjoint(a):
    return a.conj().swapaxes(-1, -2)


def norm(a):
    return np.abs(a).sum(axis=-2).max(axis=-1)


def assert_small(residual, *scales):
    bound = THRESHOLD * max(residual.shape[-2:]) * np.finfo(residual.dtype).eps * np.prod([*map(norm, scales)], axis=0)
    assert (norm(residual) <= bound).all(), norm(residual) / bound * THRESHOLD


def check_cholesky(a, lower):
    assert (np.triu(lower, 1) == 0).all() and (lower.diagonal(0, -2, -1).real > 0).all()
    assert_small(lower @ adjoint(lower) - a, a)


def check_lu(a, p, lower, upper):
    assert (np.triu(lower) == np.eye(*lower.shape[-2:])).all() and (np.tril(upper, -1) == 0).all()
    assert np.isin(p, (0, 1)).all() and (p @ adjoint(p) == np.eye(p.shape[-1])).all()
    assert np.abs(lower).max() <= (2**0.5 if a.dtype.kind == "c" else 1)  # what partial pivoting guarantees
    assert_small(p @ lower @ upper - a, a)


def check_qr(a, q, r):
    diagonal = r.diagonal(0, -2, -1)
    assert (np.tril(r, -1) == 0).all() and (diagonal.real >= 0).all() and (diagonal.imag == 0).all()
    assert_small(q @ r - a, a)
    assert_small(adjoint(q) @ q - np.eye(q.shape[-1], dtype=q.dtype))


def check_solution(a, x, b):
    assert_small(a @ x - b, a, x)


def check_slogdet(a, sign, logarithm):
    bound = THRESHOLD * a.shape[-1] * np.finfo(a.dtype).eps * np.linalg.cond(a).max()
    np.testing.assert_allclose((sign, logarithm), np.linalg.slogdet(a), rtol=0, atol=bound)
