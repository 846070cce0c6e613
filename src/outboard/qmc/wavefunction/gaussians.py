"""Orbitals as sums over shells of a radial function R times a homogeneous polynomial P.

The orbitals' coefficients are folded into P on the host, so spherical and Cartesian bases are the same here, and no
basis function is ever stored.
"""

import cmath
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

import outboard as ob
from outboard import Vec
from outboard.qmc.system import basis
from outboard.qmc.system.crews import WalkerArrays
from outboard.qmc.system.geometry import MAX_KNOTS, PeriodicCell, is_complex, lattice_of, rounded, rounded_vec, vec_at
from outboard.qmc.system.model import Shell, System

_DEGREES = tuple(range(basis.MAX_DEGREE + 1))
_POWERS = tuple(basis.powers(degree) for degree in _DEGREES)
_SQUARINGS = 8
_SAME = 1e-11  # bohr between two centres that only rounding tells apart
_NEGLIGIBLE = 1e-7  # where a shell ends in a cell: its share of the root of the density
_BIN = 1.5  # bohr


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
def _polynomial(c: Any, degree: int, d: Vec) -> Any:
    terms = tuple(c[m] * (d.x ** p[0] * d.y ** p[1] * d.z ** p[2]) for m, p in enumerate(_POWERS[degree]))
    return sum(terms[1:], terms[0])


@ob.reducer
def _added(a: tuple[float, ...], b: tuple[float, ...]) -> tuple[float, ...]:
    return tuple(x + y for x, y in zip(a, b, strict=True))


@ob.struct
class Atoms:
    """A molecule's centres. Each is a site, which reaches everywhere."""

    positions: ob.Array

    def around(self, point: Vec) -> tuple[int, int, Any]:
        """The range of the sites that may reach a sphere about a point, and a key for `site`."""
        return 0, self.positions.shape[1], None

    def site(self, k: int, key: Any) -> tuple[int, Vec]:
        """Its centre's number, and where it is."""
        return k, vec_at(self.positions, k)

    def reaches(self, a: int, d: Vec, radius: float) -> bool:
        return True

    def phase(self, a: int, position: Vec, like: ob.Array) -> Any:
        return None


@ob.struct
class Images:
    """A cell's sites are images of its centres. It is cut into `bins`, and bin b has those from `starts[b]` on."""

    lattice: PeriodicCell
    twist: Vec
    bins: tuple[int, int, int]
    starts: ob.Array
    numbers: ob.Array
    positions: ob.Array
    radii: ob.Array  # of each centre
    centres: ob.Array

    def around(self, point: Vec) -> tuple[int, int, Any]:
        u, number = self.lattice.coordinates(point), 0
        for x, count in zip((u.x, u.y, u.z), self.bins, strict=True):
            number = number * count + max(0, min(int((x - np.floor(x)) * count), count - 1))
        shift = self.lattice.translation(Vec(np.floor(u.x), np.floor(u.y), np.floor(u.z)))
        return self.starts[number], self.starts[number + 1], shift

    def site(self, k: int, key: Any) -> tuple[int, Vec]:
        return self.numbers[k], vec_at(self.positions, k) + key

    def reaches(self, a: int, d: Vec, radius: float) -> bool:
        return bool(d @ d < (self.radii[a] + radius) ** 2)

    def phase(self, a: int, position: Vec, like: ob.Array) -> Any:
        """Of the image of centre a at `position`, in the type of an array."""
        angle = self.twist @ (position - vec_at(self.centres, a))
        return like.dtype.type(cmath.rect(1.0, angle) if is_complex(like) else math.cos(angle))


@ob.func
def _turned(value: Any, phase: Any) -> Any:
    return value if phase is None else value * phase


@ob.struct
class Gaussians:
    """Centre a has the shells from `shells[a]` to `shells[a + 1]`, and shell s its primitives from `starts[s]` on.

    `polynomials[orbital, offsets[s]:]` holds the coefficients of P, then of its three derivatives, then of ∇²P.
    """

    sites: Any
    first_down: int
    shells: ob.Array
    degrees: ob.Array
    starts: ob.Array
    offsets: ob.Array
    exponents: ob.Array
    weights: ob.Array
    polynomials: ob.Array

    def add(self, spin: int, position: Vec, out: ob.Array) -> None:
        """To `out[k, j]`: the value, the gradient's three parts and the Laplacian of the spin's orbital j."""
        first, last, key = self.sites.around(position)
        for k in range(first, last):
            a, centre = self.sites.site(k, key)
            if self.sites.reaches(a, position - centre, 0.0):
                phase = self.sites.phase(a, centre, self.polynomials)
                for s in range(self.shells[a], self.shells[a + 1]):
                    self._add_shell(s, self.polynomials[spin * self.first_down :], position - centre, phase, out)

    def _add_shell(self, s: int, polynomials: ob.Array, d: Vec, phase: Any, out: ob.Array) -> None:
        value = slope = curve = 0.0  # R, and its first two derivatives with respect to r² / 2
        for p in range(self.starts[s], self.starts[s + 1]):
            term, factor = self.weights[p] * _decay(self.exponents[p], d @ d), -2 * self.exponents[p]
            value, slope, curve = value + term, slope + factor * term, curve + factor * factor * term
        for degree in _DEGREES:
            if self.degrees[s] == degree:
                laplacian = curve * (d @ d) + (3 + 2 * degree) * slope
                parts = value, d.x * slope, d.y * slope, d.z * slope, laplacian
                radial, own = tuple(_turned(rounded(x, out), phase) for x in parts), polynomials[:, self.offsets[s] :]
                for j in ob.spread(out.shape[1]):
                    _add_product(out[:, j], own[j], degree, rounded_vec(d, out), radial)

    def project(self, crew: Any, spin: int, row: ob.Array, sphere: Any, points: ob.Array, out: ob.Array) -> None:
        """Adds the real part of Σ_j row[j] φ_j at a sphere's `points[axis, knot]` to `out[knot]`."""
        squares, radial = crew.small(MAX_KNOTS, np.float64)[: len(out)], crew.small(MAX_KNOTS, np.float64)
        first, last, key = self.sites.around(sphere.centre)
        for k in range(first, last):
            a, centre = self.sites.site(k, key)
            if self.sites.reaches(a, sphere.centre - centre, sphere.radius):
                phase, apart = self.sites.phase(a, centre, self.polynomials), sphere.centre - centre
                for knot in ob.spread(len(out)):
                    d = vec_at(points, knot) - centre
                    squares[knot] = d @ d
                for s in range(self.shells[a], self.shells[a + 1]):
                    self._radial(s, squares, apart @ apart < _SAME**2, radial)
                    own = self.polynomials[spin * self.first_down :, self.offsets[s] :]
                    for degree in _DEGREES:
                        if self.degrees[s] == degree:
                            c: tuple[float, ...] = tuple(np.float64(0) for _ in _POWERS[degree])
                            for j in ob.spread(len(row)):
                                weight = _turned(row[j], phase)
                                c = _added(c, tuple((weight * own[j, m]).real for m in range(len(_POWERS[degree]))))
                            for knot in ob.spread(len(out)):
                                out[knot] += radial[knot] * _polynomial(c, degree, vec_at(points, knot) - centre)

    def _radial(self, s: int, squares: ob.Array, are_same: bool, out: ob.Array) -> None:
        """R at each squared distance: once at a sphere's own centre, and else in pairs, so that neither waits."""
        primitives = self.starts[s], self.starts[s + 1]
        if are_same:
            value = 0.0
            for p in range(*primitives):
                value += self.weights[p] * _decay(self.exponents[p], squares[0])
            for knot in ob.spread(len(squares)):
                out[knot] = value
            return
        half = len(squares) // 2
        for knot in ob.spread(half):
            near = far = 0.0
            for p in range(*primitives):
                near += self.weights[p] * _decay(self.exponents[p], squares[knot])
                far += self.weights[p] * _decay(self.exponents[p], squares[half + knot])
            out[knot], out[half + knot] = near, far


@ob.func
def _add_product(out: ob.Array, c: ob.Array, degree: int, d: Vec, radial: tuple[Any, ...]) -> None:
    """∇(R P) = P ∇R + R ∇P. `radial` is R, ∇R, and ∇²R with the cross term 2 ∇R·∇P, which is a multiple of P."""
    p, start = _polynomial(c, degree, d), len(_POWERS[degree])
    for k in range(5):
        total = out[k] + p * radial[k]
        if 1 <= k <= 3 and degree >= 1:
            total += radial[0] * _polynomial(c[start + (k - 1) * len(_POWERS[degree - 1]) :], degree - 1, d)
        if k == 4 and degree >= 2:
            total += radial[0] * _polynomial(c[start + 3 * len(_POWERS[degree - 1]) :], degree - 2, d)
        out[k] = total


def _with_derivatives(shell: Shell) -> np.ndarray:
    slopes = [basis.differentiated(shell.coefficients, shell.degree, axis) for axis in range(3)]
    curves = [basis.differentiated(slope, shell.degree - 1, axis) for axis, slope in enumerate(slopes)]
    return np.vstack([shell.coefficients, *slopes, np.sum(curves, axis=0)])


def radius_of(shell: Shell) -> float:
    """Beyond which it is left out of a cell's orbitals."""
    r = np.linspace(0, math.sqrt(40 / shell.exponents.min()), 60)
    size = np.exp(-(r[:, None] ** 2) * shell.exponents) @ abs(shell.weights) * r**shell.degree
    return float(r[size * np.linalg.norm(shell.coefficients) > _NEGLIGIBLE].max(initial=0) + r[1])


def _images(device: ob.Device, system: System, centres: np.ndarray, radii: np.ndarray, margin: float) -> Images:
    assert system.lattice is not None
    bins = np.clip(np.linalg.norm(system.lattice, axis=1) / _BIN, 1, 32).astype(int)
    corners = (np.array(list(np.ndindex(2, 2, 2))) - 0.5) / bins @ system.lattice
    reaches = radii + margin + np.linalg.norm(corners, axis=1).max()
    translations, numbers, positions = system.translations(reaches.max())[:, None], [], []
    for middle in (np.array(list(np.ndindex(*bins))) + 0.5) / bins @ system.lattice:
        d = system.shortest(centres - middle) + translations
        is_near = (d * d).sum(-1) < reaches**2
        numbers.append(np.nonzero(is_near)[1])
        positions.append(middle + d[is_near])
    lists = np.cumsum([0, *map(len, numbers)]), np.concatenate(numbers), np.vstack(positions).T, radii, centres.T
    return Images(lattice_of(system.lattice), Vec(*system.twist), tuple(bins.tolist()), *map(device.array, lists))


def make_gaussians(
    arrays: WalkerArrays, system: System, shells: Sequence[Shell], dtype: Any, margin: float
) -> Gaussians:
    """In a cell, `project` serves spheres up to the radius `margin`."""
    device, blocks = arrays.device, [_with_derivatives(shell) for shell in shells]
    firsts = [s for s, shell in enumerate(shells) if s == 0 or (shell.centre != shells[s - 1].centre).any()]
    centres, polynomials = np.array([shells[s].centre for s in firsts]), np.vstack(blocks).astype(dtype)
    sites: Any = Atoms(device.array(centres.T))
    if system.lattice is not None:
        sites = _images(device, system, centres, np.maximum.reduceat(list(map(radius_of, shells)), firsts), margin)
    return Gaussians(
        sites,
        system.first_down,
        shells=device.array([*firsts, len(shells)]),
        degrees=device.array([shell.degree for shell in shells]),
        starts=device.array(np.cumsum([0, *(len(shell.exponents) for shell in shells)])),
        offsets=device.array(np.cumsum([0, *map(len, blocks)])),
        exponents=device.array(np.concatenate([shell.exponents for shell in shells])),
        weights=device.array(np.concatenate([shell.weights for shell in shells])),
        polynomials=device.array(polynomials).T if arrays.crew.IS_TEAM else device.array(polynomials.T),
    )
