"""Colour vectors, colour matrices and spinors, as values in kernels. Each keeps the precision of its numbers."""

from typing import Any

import numpy as np

import outboard as ob


@ob.func
def add_product(total: complex, a: complex, b: complex) -> complex:
    """total + a b, in an order that makes four fused multiply-adds."""
    return complex(total.real + a.real * b.real - a.imag * b.imag, total.imag + a.real * b.imag + a.imag * b.real)


@ob.func
def add_conjugate_product(total: complex, a: complex, b: complex) -> complex:
    """total + a* b"""
    return complex(total.real + a.real * b.real + a.imag * b.imag, total.imag + a.real * b.imag - a.imag * b.real)


@ob.func
def conjugate_product(a: complex, b: complex) -> complex:
    """a* b"""
    return complex(a.real * b.real + a.imag * b.imag, a.real * b.imag - a.imag * b.real)


@ob.func
def squared(z: complex) -> float:
    return z.real * z.real + z.imag * z.imag


@ob.func
def add_turned(a: complex, b: complex, quarters: int) -> complex:
    """a + iⁿ b for a constant n, with no multiplication."""
    if quarters % 2 == 0:
        return a + b if quarters % 4 == 0 else a - b
    if quarters % 4 == 1:
        return complex(a.real - b.imag, a.imag + b.real)
    return complex(a.real + b.imag, a.imag - b.real)


@ob.struct
class Vector:
    """Three colours."""

    x: Any
    y: Any
    z: Any

    def __add__(self, other: "Vector") -> "Vector":
        return Vector(self.x + other.x, self.y + other.y, self.z + other.z)

    def __mul__(self, factor: Any) -> "Vector":
        return Vector(self.x * factor, self.y * factor, self.z * factor)

    def conjugate(self) -> "Vector":
        return Vector(self.x.conjugate(), self.y.conjugate(), self.z.conjugate())

    def plus_turned(self, other: "Vector", quarters: int) -> "Vector":
        x, y = add_turned(self.x, other.x, quarters), add_turned(self.y, other.y, quarters)
        return Vector(x, y, add_turned(self.z, other.z, quarters))

    def times(self, other: "Vector") -> complex:
        """Σ aᵢ bᵢ"""
        return add_product(add_product(self.x * other.x, self.y, other.y), self.z, other.z)

    def dot(self, other: "Vector") -> complex:
        """Σ aᵢ* bᵢ"""
        two = add_conjugate_product(conjugate_product(self.x, other.x), self.y, other.y)
        return add_conjugate_product(two, self.z, other.z)

    def times_both(self, h: "Weyl") -> tuple[complex, complex]:
        up, down = self.x * h.up.x, self.x * h.down.x
        up, down = add_product(up, self.y, h.up.y), add_product(down, self.y, h.down.y)
        return add_product(up, self.z, h.up.z), add_product(down, self.z, h.down.z)

    def dot_both(self, h: "Weyl") -> tuple[complex, complex]:
        up, down = conjugate_product(self.x, h.up.x), conjugate_product(self.x, h.down.x)
        up, down = add_conjugate_product(up, self.y, h.up.y), add_conjugate_product(down, self.y, h.down.y)
        return add_conjugate_product(up, self.z, h.up.z), add_conjugate_product(down, self.z, h.down.z)

    def cross(self, other: "Vector") -> "Vector":
        """(a × b)*, which completes two orthonormal rows to a matrix of SU(3)."""
        x, y = _minor(self.y, other.z, self.z, other.y), _minor(self.z, other.x, self.x, other.z)
        return Vector(x, y, _minor(self.x, other.y, self.y, other.x))

    def norm2(self) -> float:
        return squared(self.x) + squared(self.y) + squared(self.z)


@ob.func
def _minor(a: complex, b: complex, c: complex, d: complex) -> complex:
    """(a b − c d)*"""
    real = a.real * b.real - a.imag * b.imag - c.real * d.real + c.imag * d.imag
    return complex(real, c.real * d.imag + c.imag * d.real - a.real * b.imag - a.imag * b.real)


@ob.struct
class Matrix:
    """Three rows."""

    a: Vector
    b: Vector
    c: Vector

    def __add__(self, other: "Matrix") -> "Matrix":
        return Matrix(self.a + other.a, self.b + other.b, self.c + other.c)

    def __sub__(self, other: "Matrix") -> "Matrix":
        return self + other * -1

    def __mul__(self, factor: Any) -> "Matrix":
        return Matrix(self.a * factor, self.b * factor, self.c * factor)

    def __matmul__(self, other: "Matrix") -> "Matrix":
        columns = other.transposed()
        return Matrix(columns.times(self.a), columns.times(self.b), columns.times(self.c))

    def transposed(self) -> "Matrix":
        a, b, c = self.a, self.b, self.c
        return Matrix(Vector(a.x, b.x, c.x), Vector(a.y, b.y, c.y), Vector(a.z, b.z, c.z))

    def dagger(self) -> "Matrix":
        return Matrix(self.a.conjugate(), self.b.conjugate(), self.c.conjugate()).transposed()

    def times(self, v: Vector) -> Vector:
        return Vector(self.a.times(v), self.b.times(v), self.c.times(v))

    def times_both(self, h: "Weyl") -> "Weyl":
        """Entry by entry, so that each is needed only briefly."""
        up, down = zip(*tuple(row.times_both(h) for row in (self.a, self.b, self.c)), strict=True)
        return Weyl(Vector(*up), Vector(*down))

    def dagger_times_both(self, h: "Weyl") -> "Weyl":
        t = self.transposed()
        up, down = zip(*tuple(column.dot_both(h) for column in (t.a, t.b, t.c)), strict=True)
        return Weyl(Vector(*up), Vector(*down))

    def plus_unit(self, factor: Any) -> "Matrix":
        return matrix(tuple(z + factor if k % 4 == 0 else z for k, z in enumerate(self.entries())))

    def traceless(self) -> "Matrix":
        return self.plus_unit(self.trace() * (-1 / 3))

    def trace(self) -> Any:
        return self.a.x + self.b.y + self.c.z

    def entries(self) -> tuple[Any, ...]:
        a, b, c = self.a, self.b, self.c
        return a.x, a.y, a.z, b.x, b.y, b.z, c.x, c.y, c.z


@ob.func
def matrix(z: tuple[Any, ...]) -> Matrix:
    """From nine entries, row by row."""
    return Matrix(Vector(*z[:3]), Vector(*z[3:6]), Vector(*z[6:]))


@ob.func
def zero_matrix() -> Matrix:
    return matrix(tuple(np.complex128(0) for _ in range(9)))


@ob.struct
class Weyl:
    """Two spins: one chirality of a spinor, or what (1 ± γ) leaves of it."""

    up: Vector
    down: Vector

    def __add__(self, other: "Weyl") -> "Weyl":
        return Weyl(self.up + other.up, self.down + other.down)

    def __mul__(self, factor: Any) -> "Weyl":
        return Weyl(self.up * factor, self.down * factor)

    def plus_spun(self, other: "Weyl", mu: int, quarters: int) -> "Weyl":
        """self + iⁿ s other, where s is 1 for μ = 0 and else Pauli's σ_μ."""
        if mu == 0 or mu == 3:
            lower = quarters + 2 * (mu == 3)
            return Weyl(self.up.plus_turned(other.up, quarters), self.down.plus_turned(other.down, lower))
        turn = mu - 1
        return Weyl(self.up.plus_turned(other.down, quarters - turn), self.down.plus_turned(other.up, quarters + turn))

    def entries(self) -> tuple[Any, ...]:
        return self.up.x, self.up.y, self.up.z, self.down.x, self.down.y, self.down.z


@ob.func
def weyl(z: tuple[Any, ...]) -> Weyl:
    return Weyl(Vector(*z[:3]), Vector(*z[3:]))


@ob.struct
class Spinor:
    """γ₅ is +1 on `upper` and −1 on `lower`. In these blocks γ₀ = [[0, −1], [−1, 0]] and γₖ = [[0, −iσₖ], [iσₖ, 0]]."""

    upper: Weyl
    lower: Weyl

    def __add__(self, other: "Spinor") -> "Spinor":
        return Spinor(self.upper + other.upper, self.lower + other.lower)

    def __mul__(self, factor: Any) -> "Spinor":
        return Spinor(self.upper * factor, self.lower * factor)

    def dot(self, other: "Spinor") -> Any:
        upper = self.upper.up.dot(other.upper.up) + self.upper.down.dot(other.upper.down)
        return upper + (self.lower.up.dot(other.lower.up) + self.lower.down.dot(other.lower.down))

    def norm2(self) -> Any:
        return self.upper.up.norm2() + self.upper.down.norm2() + (self.lower.up.norm2() + self.lower.down.norm2())

    def plus_scaled(self, factor: complex, other: "Spinor") -> "Spinor":
        return spinor(tuple(add_product(t, factor, z) for t, z in zip(self.entries(), other.entries(), strict=True)))

    def projected(self, mu: int, sign: int) -> Weyl:
        """The upper half of (1 + sign γ_μ) self, for constants."""
        return self.upper.plus_spun(self.lower, mu, sign + 1 if mu == 0 else -sign)

    def plus_expanded(self, minus: Weyl, plus: Weyl, mu: int) -> "Spinor":
        """self + (1 − γ_μ) a + (1 + γ_μ) b, given the upper halves of those two terms, which determine the lower."""
        upper, difference, lower = self.upper + plus + minus, plus.plus_spun(minus, 0, 2), self.lower
        if mu == 0:
            lower = lower.plus_spun(difference, 0, 2)
        elif mu == 1:
            lower = lower.plus_spun(difference, 1, 1)
        elif mu == 2:
            lower = lower.plus_spun(difference, 2, 1)
        else:
            lower = lower.plus_spun(difference, 3, 1)
        return Spinor(upper, lower)

    def entries(self) -> tuple[Any, ...]:
        return self.upper.entries() + self.lower.entries()


@ob.func
def spinor(z: tuple[Any, ...]) -> Spinor:
    """From twelve entries, colour fastest."""
    return Spinor(weyl(z[:6]), weyl(z[6:]))
