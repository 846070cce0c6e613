"""A molecule's orbitals: sums over shells of a radial function R times a homogeneous polynomial P.

The orbitals' coefficients are folded into P on the host, so spherical and Cartesian bases are the same here, and no
basis function is ever stored.
"""

import numpy as np

import outboard as ob
from outboard.qmc.geometry import Vec, vec_at
from outboard.qmc.inputs import basis
from outboard.qmc.inputs.system import Shell, System
from outboard.qmc.walk.semilocal import MAX_KNOTS

_DEGREES = tuple(range(basis.MAX_DEGREE + 1))
_POWERS = tuple(basis.powers(degree) for degree in _DEGREES)
_SQUARINGS = 8
_SAME = 1e-14  # the relative difference of two squared distances that only rounding tells apart


@ob.func
def _decay(rate: float, square: float) -> float:
    """exp(−rate · square) within 1e-13, as the 256th power of a short series. It takes half as long as `math.exp`.

    It levels off near 1e-130, so no product of it is subnormal, and no determinant is exactly singular.
    """
    t = min(rate * 2.0**-_SQUARINGS * square, 1.2)
    u = t * t
    value = 1 - t + u * (1 / 2 - t * (1 / 6)) + u * u * (1 / 24 - t * (1 / 120) + u * (1 / 720))
    for _ in range(_SQUARINGS):
        value *= value
    return value


@ob.func
def _polynomial(c: ob.Array, degree: int, d: Vec) -> float:
    terms = tuple(c[m] * (d.x ** p[0] * d.y ** p[1] * d.z ** p[2]) for m, p in enumerate(_POWERS[degree]))
    return sum(terms[1:], terms[0])  # type: ignore[no-any-return]


@ob.struct
class Gaussians:
    """Centre a has the shells from `shells[a]` to `shells[a + 1]`, and shell s its primitives from `starts[s]` on.

    `polynomials[orbital, offsets[s]:]` holds the coefficients of P, then of its three derivatives, then of ∇²P.
    """

    centres: ob.Array
    shells: ob.Array
    degrees: ob.Array
    starts: ob.Array
    offsets: ob.Array
    exponents: ob.Array
    weights: ob.Array
    polynomials: ob.Array

    def evaluate(self, first: int, count: int, position: Vec, out: ob.Array) -> None:
        """`out[k, j]` gets the value, the gradient's three parts and the Laplacian of orbital `first + j`."""
        for j in range(count):
            for k in range(5):
                out[k, j] = 0
        for a in range(self.centres.shape[1]):
            d = position - vec_at(self.centres, a)
            for s in range(self.shells[a], self.shells[a + 1]):
                self._evaluate_shell(s, first, count, d, out)

    def _evaluate_shell(self, s: int, first: int, count: int, d: Vec, out: ob.Array) -> None:
        value = slope = curve = 0.0  # R, and its first two derivatives with respect to r² / 2
        for p in range(self.starts[s], self.starts[s + 1]):
            term, factor = self.weights[p] * _decay(self.exponents[p], d @ d), -2 * self.exponents[p]
            value, slope, curve = value + term, slope + factor * term, curve + factor * factor * term
        for degree in _DEGREES:
            if self.degrees[s] == degree:
                laplacian = curve * (d @ d) + (3 + 2 * degree) * slope
                polynomials = self.polynomials[first:, self.offsets[s] :]
                for j in range(count):
                    _add_shell(out[:, j], polynomials[j], degree, d, value, d * slope, laplacian)

    def project(self, first: int, row: ob.Array, points: ob.Array, knots: int, out: ob.Array) -> None:
        """Adds Σ_j row[j] φ_(first + j) at `points[axis, knot]` to `out[knot]`. The number of knots is even."""
        squares, radial = ob.local(MAX_KNOTS, np.float64), ob.local(MAX_KNOTS, np.float64)
        for a in range(self.centres.shape[1]):
            centre, spread = vec_at(self.centres, a), 0.0
            for knot in range(knots):
                d = vec_at(points, knot) - centre
                squares[knot] = d @ d
                spread = max(spread, abs(d @ d - squares[0]))
            for s in range(self.shells[a], self.shells[a + 1]):
                self._radial(s, squares[:knots], spread <= _SAME * squares[0], radial)
                for degree in _DEGREES:
                    if self.degrees[s] == degree:
                        c = ob.local(len(_POWERS[degree]), np.float64)
                        for j in range(len(row)):
                            for m in range(len(c)):
                                c[m] += row[j] * self.polynomials[first + j, self.offsets[s] + m]
                        for knot in range(knots):
                            out[knot] += radial[knot] * _polynomial(c, degree, vec_at(points, knot) - centre)

    def _radial(self, s: int, squares: ob.Array, are_same: bool, out: ob.Array) -> None:
        """R at each squared distance: once at a sphere's own centre, and else two at a time, so that neither waits."""
        primitives = self.starts[s], self.starts[s + 1]
        if are_same:
            value = 0.0
            for p in range(*primitives):
                value += self.weights[p] * _decay(self.exponents[p], squares[0])
            for knot in range(len(squares)):
                out[knot] = value
            return
        for knot in range(0, len(squares), 2):
            even = odd = 0.0
            for p in range(*primitives):
                even += self.weights[p] * _decay(self.exponents[p], squares[knot])
                odd += self.weights[p] * _decay(self.exponents[p], squares[knot + 1])
            out[knot], out[knot + 1] = even, odd


@ob.func
def _add_shell(out: ob.Array, c: ob.Array, degree: int, d: Vec, value: float, gradient: Vec, laplacian: float) -> None:
    """∇(R P) = P ∇R + R ∇P. `laplacian` includes the cross term 2 ∇R·∇P, which is a multiple of P."""
    p = _polynomial(c, degree, d)
    sums = out[0] + p * value, out[1] + p * gradient.x, out[2] + p * gradient.y, out[3] + p * gradient.z
    curve = out[4] + p * laplacian
    if degree >= 1:
        start, size = len(_POWERS[degree]), len(_POWERS[degree - 1])
        x, y, z = tuple(sums[1 + k] + value * _polynomial(c[start + k * size :], degree - 1, d) for k in range(3))
        sums = sums[0], x, y, z
        if degree >= 2:
            curve += value * _polynomial(c[start + 3 * size :], degree - 2, d)
    for k, total in enumerate((*sums, curve)):
        out[k] = total


def _with_derivatives(shell: Shell) -> np.ndarray:
    slopes = [basis.differentiated(shell.coefficients, shell.degree, axis) for axis in range(3)]
    curves = [basis.differentiated(slope, shell.degree - 1, axis) for axis, slope in enumerate(slopes)]
    return np.vstack([shell.coefficients, *slopes, np.sum(curves, axis=0)])


def make_gaussians(device: ob.Device, system: System) -> Gaussians:
    shells = system.shells
    blocks = [_with_derivatives(shell) for shell in shells]
    firsts = [s for s, shell in enumerate(shells) if s == 0 or shell.ion != shells[s - 1].ion]
    return Gaussians(
        centres=device.array(np.transpose([shells[s].centre for s in firsts])),
        shells=device.array([*firsts, len(shells)]),
        degrees=device.array([shell.degree for shell in shells]),
        starts=device.array(np.cumsum([0, *(len(shell.exponents) for shell in shells)])),
        offsets=device.array(np.cumsum([0, *map(len, blocks)])),
        exponents=device.array(np.concatenate([shell.exponents for shell in shells])),
        weights=device.array(np.concatenate([shell.weights for shell in shells])),
        polynomials=device.array(np.vstack(blocks).T),
    )
