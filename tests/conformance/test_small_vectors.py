"""`ob.Fixed`'s arithmetic, `ob.Vec`, and stores into the fields of structs. NumPy is the oracle."""

import numpy as np
import pytest

import outboard as ob

M, V = ob.Fixed(((1.0, 2.0, 0.5), (0.0, -3.0, 1.0), (4.0, 0.25, 2.0))), ob.Fixed((1.0, -2.0, 0.5))


@ob.func
def expressions(m, v):
    return (
        -v + 2 * v / 4 - (1 - v) * v + np.float64(3) / v,
        m * v - m.T,
        (m @ m) @ v + v @ m + np.dot(m, v),
        np.outer(v, np.cross(v, m[0] + (0, 0, 1))),
        v @ v + np.trace(m) + np.linalg.norm(m) - np.linalg.norm(v),
    )


def test_arithmetic_is_numpys(device):
    @ob.kernel
    def kernel(x, v):
        return expressions(ob.Fixed(tuple(x[j, k] for k in range(3)) for j in range(3)), v)

    expected = expressions(np.array(M), np.array(V))
    for found in (kernel(device.array(np.array(M)), V), expressions(M, V)):
        for got, wanted in zip(found, expected, strict=True):
            np.testing.assert_allclose(got, wanted, rtol=1e-15)  # the terms of a sum may come in another order
    assert (np.arange(3) + V == V + np.arange(3)).all()


@pytest.mark.parametrize("size, dtype", [(2, np.int32), (3, np.float32), (4, np.complex128)])
def test_determinant_and_inverse(device, size, dtype):
    @ob.kernel
    def invert(inverses, determinants, matrices):
        for i in ob.parallel(len(matrices)):
            m = ob.Fixed(matrices[i])
            determinants[i] = np.linalg.det(m)
            inverses[i] = np.linalg.inv(m)

    rng, t = np.random.default_rng(size), np.result_type(dtype, np.float32)
    parts = rng.integers(-3, 4, (2, 19, size, size)) + 20 * np.eye(size)[::-1]  # which needs pivoting
    matrices = (parts[0] + 1j * parts[1] if t.kind == "c" else parts[0]).astype(dtype)
    inverses, determinants = device.zeros(matrices.shape, t), device.zeros(19, t)
    invert(inverses, determinants, device.array(matrices))
    rounding = 20 * np.finfo(t).eps  # the condition numbers are under 3
    np.testing.assert_allclose(determinants.numpy(), np.linalg.det(matrices), rtol=rounding)
    np.testing.assert_allclose(inverses.numpy(), np.linalg.inv(matrices), atol=rounding / 20)
    matrices[7, :, 0] = 0
    with pytest.raises(np.linalg.LinAlgError, match="Singular"):
        invert(inverses, determinants, device.array(matrices))
        device.synchronize()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_svd_of_any_rank_and_scale(device, dtype):
    @ob.kernel
    def decompose(u, s, vt, matrices):
        for i in ob.parallel(len(matrices)):
            u[i], s[i], vt[i] = np.linalg.svd(ob.Fixed(matrices[i]))

    rng, count = np.random.default_rng(0), 3 if device.slow else 300
    left, right = rng.normal(size=(2, count, 3, 3))
    spectra = [(1, 1, 1), (1, 1e-4, 1e-9), (1, 1, 0), (1, 0, 0), (1e-30, 1e-30, 1e-31), (1e30, 1e29, 1e30)]
    whole = rng.integers(-1, 2, (3 * count, 3, 3))
    matrices = np.concatenate([*(left * s @ right for s in spectra), whole, [np.eye(3), np.zeros((3, 3))]]).astype(
        dtype
    )
    found = [device.zeros(shape, dtype) for shape in (matrices.shape, matrices.shape[:2], matrices.shape)]
    decompose(*found, device.array(matrices))
    u, s, vt = (array.numpy().astype(float) for array in found)
    expected, rounding = np.linalg.svd(matrices.astype(float), compute_uv=False), 16 * np.finfo(dtype).eps
    assert (abs(s - expected) <= rounding * expected[:, :1]).all() and (np.diff(s) <= 0).all()
    assert (abs(u * s[:, None] @ vt - matrices) <= rounding * expected[:, :1, None]).all()
    assert max(abs(q @ q.mT - np.eye(3)).max() for q in (u, vt)) <= rounding


def test_vectors_add_up_in_a_reduction(device):
    @ob.kernel
    def moments(points, turn):
        centre, spread = ob.Vec(0.0, 0.0, 0.0), 0 * turn
        for i in ob.parallel(len(points)):
            r = turn @ points[i]
            centre += 2 * r / 4
            spread -= np.outer(ob.Fixed((r.x, r.y, r.z)), V)
        return centre, spread

    points = np.arange(63.0).reshape(21, 3)  # eighths are exact in any order
    centre, spread = moments(device.array(points, ob.Vec), M)
    total = np.array(M) @ points.sum(0)
    assert centre == ob.Vec(*total / 2) and (spread == -np.outer(total, V)).all()


@ob.struct
class Body:
    place: ob.Vec
    phase: np.complex64
    stress: ob.Fixed[np.float32, 2, 2]
    hits: np.int32


def bodies(device, count):
    return device.array([Body(ob.Vec(k, 1, 2), 1j, ((1, 2), (3, 4)), 0) for k in range(count)])


def test_a_store_into_a_field_leaves_the_others_to_other_items(device):
    @ob.kernel
    def change(p):
        for i in ob.parallel(len(p)):
            p[i].stress[1, -2] = p[len(p) - 1 - i].place.x
            p[i].stress[0], p[i].phase = (5, 6), 2
        for i in ob.parallel(len(p)):
            p[i].place.y = 0
            p[i].phase *= 1j
            p[i].stress *= 2
        p[1:].hits[::2] = 7

    change(p := bodies(device, 19))
    for k in range(19):
        assert p[k] == Body(ob.Vec(k, 0, 2), 2j, ((10, 12), (2 * (18 - k), 8)), 7 * (k % 2))


def test_updates_and_atomics_on_a_shared_field_lose_nothing(device):
    @ob.kernel
    def collide(p, tickets):
        for i in ob.parallel(len(tickets)):
            k = i % 2
            p[k].place += ob.Vec(0.0, 1.0, 2.0)
            p[k].phase = p[k].phase + 1
            p[k].stress[0, 1] = max(p[k].stress[0, 1], i)
            tickets[i] = ob.atomic_add(p.hits, k, 1)

    half = 20 if device.slow else 50_000
    collide(p := bodies(device, 2), tickets := device.zeros(2 * half, np.int32))
    assert p[1] == Body(ob.Vec(1, 1 + half, 2 + 2 * half), half + 1j, ((1, 2 * half - 1), (3, 4)), half)
    assert (np.sort(tickets.numpy()) == np.arange(2 * half) // 2).all()


def test_debug_finds_a_race_on_one_field():
    @ob.kernel
    def shift(p, neighbours):
        for i in ob.parallel(len(p)):
            p[i].hits = p[neighbours[i]].hits + 1

    debug = ob.device("debug")
    with pytest.raises(ob.RaceError):
        shift(bodies(debug, 2), debug.array([1, 0]))


def wrong_shapes(p):
    return M @ ob.Fixed((1, 2))


def not_three_by_three(p):
    return np.linalg.svd(ob.Fixed(((1, 2), (3, 4))))


def unknown_item(p):
    p[0].stress[len(p), 0] = 1


def not_in_an_array(p):
    body = p[0]
    body.hits = 1


def returned_field(p):
    return p.place.y


def no_array_of_its_own(p):
    p.stress[0] = 1


@pytest.mark.parametrize(
    "function, words",
    [
        (wrong_shapes, "shapes must match"),
        (not_three_by_three, "`np.linalg.svd` cannot take these arguments"),
        (unknown_item, "needs constant indices"),
        (not_in_an_array, "ob.replace"),
        (returned_field, "copy"),
        (no_array_of_its_own, r"a\[i\].stress"),
    ],
)
def test_mistakes_name_the_users_line(function, words):
    with pytest.raises(ob.CompileError, match=words) as caught:
        ob.kernel(function)(bodies(ob.device("debug"), 2))
    assert caught.value.filename == __file__


def test_an_expression_of_a_field_is_computed_before_a_later_store(device):
    @ob.kernel
    def doubled(p):
        before = p.place.x * 2
        p[1].place.x = 9
        return before.sum()

    assert doubled(bodies(device, 3)) == 6


def test_plain_python_gives_no_row_where_a_column_is_asked_for():
    with pytest.raises(TypeError, match=r"m\.T\[j\]"):
        M[:, 0]
