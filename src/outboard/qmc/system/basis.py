"""Gaussian basis functions in PySCF's order and normalisation, and orbitals evaluated with NumPy."""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from outboard.qmc.system.geometry import ICOSAHEDRON
from outboard.qmc.system.model import Shell, System, UnsupportedInput

MAX_DEGREE = 4
_NEGLIGIBLE = 30.0  # exp(−30) of a Gaussian


def require_degree(degree: int) -> None:
    if degree > MAX_DEGREE:
        raise UnsupportedInput(f"basis functions beyond g (angular momentum {degree})", "Use a basis that stops at g.")


def powers(degree: int) -> tuple[tuple[int, int, int], ...]:
    """The powers of x, y and z in each monomial: xx, xy, xz, yy, yz, zz. A negative degree has none."""
    return tuple((a, b, degree - a - b) for a in range(degree, -1, -1) for b in range(degree - a, -1, -1))


@cache
def to_monomials(degree: int, cartesian: bool) -> np.ndarray:
    """[monomial, function] for a shell. PySCF gives s and p functions the spherical form in either kind of basis."""
    if degree < 2:
        return np.eye(2 * degree + 1) * math.sqrt((2 * degree + 1) / (4 * math.pi))
    if cartesian:
        return np.eye(len(powers(degree)))
    return np.column_stack([solid_harmonic(degree, m) for m in range(-degree, degree + 1)])


def solid_harmonic(n: int, signed: int) -> np.ndarray:
    """r^n times a real spherical harmonic: the cosine kind for `signed` ≥ 0, and else the sine kind."""
    m, column = abs(signed), np.zeros(len(powers(n)))
    for t, k in itertools.product(range((n - m) // 2 + 1), range(signed < 0, m + 1, 2)):
        size = (-1) ** (t + k // 2) * math.comb(n, t) * math.comb(n - t, m + t) * math.comb(m, k) / 4**t
        for u in range(t + 1):
            column[powers(n).index((2 * t + m - 2 * u - k, 2 * u + k, n - 2 * t - m))] += size * math.comb(t, u)
    square = (2 * n + 1) / (4 * math.pi) * (2 if m else 1) * math.factorial(n + m) * math.factorial(n - m)
    column *= math.sqrt(square) / (2**m * math.factorial(n))
    return column


def differentiated(coefficients: np.ndarray, degree: int, axis: int) -> np.ndarray:
    """The coefficients [monomial, j] of the polynomials' derivatives along one axis."""
    result = np.zeros((len(powers(degree - 1)), coefficients.shape[1]), coefficients.dtype)
    for row, power in enumerate(powers(degree - 1)):
        raised = tuple(p + (k == axis) for k, p in enumerate(power))
        result[row] = raised[axis] * coefficients[powers(degree).index(raised)]
    return result


def contracted(functions: Sequence[Shell], orbitals: np.ndarray) -> tuple[Shell, ...]:
    """Shells whose columns are basis functions, and `orbitals[function, j]`, to shells whose columns are orbitals."""
    rows = np.split(orbitals, np.cumsum([shell.coefficients.shape[1] for shell in functions])[:-1])
    return tuple(
        replace(shell, coefficients=shell.coefficients @ np.ascontiguousarray(own))
        for shell, own in zip(functions, rows, strict=True)
        if len(shell.weights)
    )


def values(
    system: System, shells: Iterable[Shell], origin: np.ndarray, offsets: np.ndarray, images: bool
) -> np.ndarray:
    """[point, orbital]: what some shells, and optionally their periodic images, add at `origin + offsets`."""
    total = np.zeros((len(offsets), system.shells[0].coefficients.shape[1]), system.shells[0].coefficients.dtype)
    spread = np.abs(offsets).max() * 3**0.5
    for shell in shells:
        reach = math.sqrt(_NEGLIGIBLE / shell.exponents.min()) + spread
        origins = system.shortest(origin - shell.centre) + system.translations(reach * images)
        origins = origins[np.linalg.norm(origins, axis=1) < reach, None]
        d, phases = origins + offsets, np.exp(1j * (origin - shell.centre - origins) @ system.twist)
        radial = np.exp(-(d * d).sum(-1)[..., None] * shell.exponents) @ shell.weights
        radial = radial * (phases if system.is_complex else phases.real)
        monomials = [d[..., 0] ** a * d[..., 1] ** b * d[..., 2] ** c for a, b, c in powers(shell.degree)]
        total += np.einsum("ip,mip->pm", radial, monomials) @ shell.coefficients
    return total


def mean_densities(system: System, ion: int, radii: np.ndarray, own_shells: bool) -> np.ndarray:
    """[spin, radius]: densities averaged over spheres about an ion, from its own basis functions or from all."""
    shells = [shell for shell in system.shells if shell.ion == ion or not own_shells]
    offsets = (radii[:, None, None] * ICOSAHEDRON).reshape(-1, 3)
    squares = abs(values(system, shells, system.ions[ion].position, offsets, images=not own_shells)) ** 2
    return np.array([squares[:, own].sum(1).reshape(len(radii), -1).mean(1) for own in system.occupied])


SHELL_RADII = np.geomspace(1e-3, 12, 96)


def atomic_charges(system: System) -> np.ndarray:
    """[ion, spin, radius]: roughly how many electrons belong to each ion at each of `SHELL_RADII`."""
    charges = np.array([mean_densities(system, a, SHELL_RADII, True) for a in range(len(system.ions))])
    charges = (charges + 1e-100) * SHELL_RADII**3
    scaled: np.ndarray = charges * (np.array([system.up, system.down]) / charges.sum((0, 2)))[:, None]
    return scaled
