"""`@ob.struct`: values, methods, references to arrays, and arrays of structs."""

import dataclasses

import numpy as np
import pytest
from conformance.support import assert_identical, filled

import outboard as ob


@ob.struct
class Vector:
    x: float
    y: float = 0.0

    def __add__(self, other):
        return Vector(self.x + other.x, self.y + other.y)

    def __rmul__(self, factor):
        return Vector(factor * self.x, factor * self.y)

    def __neg__(self):
        return -1 * self

    def __matmul__(self, other):
        return self.x * other.x + self.y * other.y

    @property
    def square(self):
        return self @ self

    def turned(self, times=1):
        result = self
        for _ in range(times):
            result = Vector(y=result.x, x=-result.y)
        return result

    @staticmethod
    def diagonal(size):
        return Vector(size, size)


@ob.struct
class Particle:
    position: Vector
    spin: ob.Fixed[np.complex64, 2, 2]
    charge: np.int8
    alive: bool


@ob.struct
class Table:
    values: ob.Array[np.float64, 1]
    start: int

    def __call__(self, k):
        return self.values[k - self.start]


@ob.func
def wander(v, k):
    v += Vector.diagonal(k)
    if k % 3 == 0:
        v = ob.replace(-v, y=v.square)
    return 2 * v.turned(k % 4) + v.turned()


def test_methods_and_operators_mean_what_they_do_in_python(device):
    @ob.kernel
    def run(out, start):
        for i in ob.parallel(len(out)):
            out[i] = wander(start, i)

    out = device.empty(37, Vector)
    run(out, Vector(1.5, -2))
    assert [out[i] for i in range(37)] == [wander(Vector(1.5, -2), i) for i in range(37)]


def particles(n):
    return [Particle(Vector(i, -i), ((i, 1j), (2, i * 1j)), i - 5, i % 3 > 0) for i in range(n)]


@ob.kernel
def flip(p):
    for i in ob.parallel(len(p)):
        if p[i].alive:
            s = p[i].spin
            p[i] = ob.replace(p[i], charge=-p[i].charge, spin=(s[1], (s[0, i % 2], s[0][0] * 1j)))


@pytest.mark.parametrize("part", [slice(None), slice(3, None), slice(None, None, -2)])
def test_an_array_of_nested_structs(device, part):
    expected = particles(21)
    p = device.array(expected)
    flip(p[part])
    for k in range(21)[part]:
        if (old := expected[k]).alive:
            spin = (old.spin[1], (old.spin[0, range(21)[part].index(k) % 2], old.spin[0, 0] * 1j))
            expected[k] = ob.replace(old, charge=-old.charge, spin=spin)
    assert [p[k] for k in range(21)] == expected


def test_an_array_of_structs_is_a_structured_array_on_the_host(device):
    host = device.array(particles(4)).numpy()
    assert host["position"]["y"].tolist() == [0, -1, -2, -3]
    assert host["spin"].shape == (4, 2, 2) and host["charge"].dtype == np.int8
    assert device.array(host, Particle)[3] == particles(4)[3]
    assert device.zeros((2, 3), Vector)[1, 2] == Vector(0, 0)


def test_a_struct_may_refer_to_arrays(device):
    @ob.kernel
    def sample(out, table):
        for i in ob.parallel(len(out)):
            out[i] = table(i + 10) + Table(table.values[::-1], 0)(i)

    squares = np.arange(19.0) ** 2
    assert_identical(filled(device, sample, 19, float, Table(device.array(squares), 10)), squares + squares[::-1])
    with pytest.raises(TypeError, match="cannot be an array's dtype"):
        device.zeros(1, Table)


def test_structs_in_scratch_and_local_arrays(device):
    @ob.kernel
    def shuffle(out):
        for team in ob.teams(len(out)):
            shared = ob.scratch(out.shape[1], Vector)
            for j in ob.lanes(len(shared)):
                own = ob.local(2, Vector)
                own[j % 2] = Vector(j, team)
                shared[j] = own[0] + 2 * own[1]
            for j in ob.lanes(len(shared)):
                out[team, j] = shared[len(shared) - 1 - j].square

    team, j = np.indices((2, 19))
    assert_identical(filled(device, shuffle, (2, 19), float), ((j**2 + team**2) * (1 + j % 2) ** 2)[:, ::-1])


def test_a_struct_is_immutable():
    with pytest.raises(dataclasses.FrozenInstanceError):
        Vector(1, 2).x = 3


@ob.struct
class Level:
    height: float

    def __bool__(self):
        return bool(self.height > 1)


def test_a_struct_may_be_a_condition(device):
    @ob.kernel
    def classify(out, x):
        for i in ob.parallel(len(x)):
            level = Level(x[i])
            out[i] = (1 if level else 0) + 2 * (not level) + 4 * bool(level)

    out = device.zeros(3, np.int64)
    classify(out, device.array([0.5, 2.0, 1.0]))
    assert out.numpy().tolist() == [2, 5, 2]
