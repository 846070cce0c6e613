"""`print` and `assert` do in a compiled kernel what they do in Python."""

import numpy as np
import pytest
from conformance.support import filled, place

import outboard as ob


@ob.struct
class Point:
    x: float
    n: int


def test_print_writes_what_python_would(device, capfd):
    @ob.kernel
    def report(x, small, big, n):
        print("start", n, x[0], small[0], big[0], n > 2, 1j * n, None)
        print(f"{x[1]:8.3f}|{n:03d}|{n=}|{x[0] / 3!r}|{{}} 100% größe", (n, 0.5), Point(0.25, n), sep="; ", end="!\n")
        print()
        for k in range(n):
            print(k, end=" ")
        print(*x.shape, small[0] * np.float32(0.1), x[0] / 0)

    args = np.array([0.1, -2.5]), np.array([-7], np.int8), np.array([2**64 - 1], np.uint64)
    with np.errstate(all="ignore"):
        report.__wrapped__(*args, 3)
    expected = capfd.readouterr().out
    report(*map(device.array, args), 3)
    device.synchronize()
    assert capfd.readouterr().out == expected


def test_each_item_team_and_lane_prints_once(device, capfd, many_threads):
    @ob.kernel
    def chatter(x):
        for i in ob.parallel(len(x)):
            if x[i] % 3:
                print("item", i, x[i])
        for t in ob.teams(3):
            print("team", t)
            for j in ob.lanes(5):
                print("lane", t, j)

    x = np.arange(301) * 2
    chatter.__wrapped__(x)
    expected = capfd.readouterr().out.splitlines()
    chatter(device.array(x))
    device.synchronize()
    assert sorted(capfd.readouterr().out.splitlines()) == sorted(expected)


@ob.kernel
def roots(out, x):
    assert len(out) == len(x)
    for i in ob.parallel(len(x)):
        if x[i] != -1:
            assert x[i] >= 0, f"x[{i}] is {x[i]:.2f}"
            out[i] = x[i] ** 0.5


def test_a_failed_assert_raises_with_its_line_and_message(device):
    x = np.full(37, 4.0)
    x[3] = -1
    assert filled(device, roots, 37, float, x).sum() == 72
    with pytest.raises(AssertionError, match=place(roots, "len(out)")):
        filled(device, roots, 38, float, x)
    x[35] = -2.5
    with pytest.raises(AssertionError, match=rf"{place(roots, '>= 0')}: x\[35\] is -2.50"):
        filled(device, roots, 37, float, x)


@ob.func
def newton_root(x, turns):
    if x < 0:
        raise ValueError(f"{x:.1f} has no root")
    guess = x + 1
    for _ in range(turns):
        guess = (guess + x / guess) / 2
        if abs(guess * guess - x) < 1e-9:
            return guess
    raise RuntimeError


@ob.kernel
def newton_roots(out, x, turns):
    if x.ndim != 1:
        raise TypeError(f"x has {x.ndim} axes")
    if turns > 0:
        most = turns
    else:
        raise np.linalg.LinAlgError("no turns")
    for i in ob.parallel(len(out)):
        out[i] = newton_root(x[i], most)


def test_raise_ends_its_path_and_the_launch(device):
    x = np.arange(1.0, 38)
    np.testing.assert_allclose(filled(device, newton_roots, 37, float, x, 20), np.sqrt(x))
    with pytest.raises(RuntimeError, match=f"{place(newton_root, 'RuntimeError')}: raised here"):
        filled(device, newton_roots, 37, float, x, 3)
    with pytest.raises(np.linalg.LinAlgError, match="no turns"):
        filled(device, newton_roots, 37, float, x, 0)
    with pytest.raises(TypeError, match="x has 2 axes"):
        filled(device, newton_roots, 37, float, x[None], 20)
    x[20] = -2
    with pytest.raises(ValueError, match=f"{place(newton_root, 'no root')}: -2.0 has no root"):
        filled(device, newton_roots, 37, float, x, 20)


def test_an_assert_guards_what_follows_it_even_without_checks(device, capfd):
    @ob.kernel(checked=False)
    def guarded(out, k):
        for t in ob.teams(1):
            print("before", t)
            for j in ob.lanes(len(k)):
                assert k[j] < len(out), "too far"
                out[k[j]] = 1
            print("after")

    with pytest.raises(AssertionError, match="too far"):
        filled(device, guarded, 3, float, np.array([0, 2**44, 1]))
    assert capfd.readouterr().out.startswith("before 0\n")
