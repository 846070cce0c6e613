"""The electron-nucleus cusp, as a short-ranged term of the Jastrow factor.

Gaussians are flat at a nucleus and ripple around it. All orbitals share that shape there, so one radial factor mends
them all, and moves no node: it turns the root of the mean density into exp(p(r)), for a quartic p whose slope at zero
is −Z, and which joins smoothly at the cut-off. Its one free coefficient makes the local energy as level as it can be.
"""

import numpy as np

from outboard.qmc.system import basis
from outboard.qmc.system.model import System

INTERVALS = 128
_LONGEST = 0.5  # bohr


def cusp_table(system: System) -> tuple[np.ndarray, np.ndarray]:
    """Each ion's cut-off, which is 0 if it needs no cusp, and its cubics [ion, interval, power] for `Radial`."""
    cutoffs, cubics = np.zeros(len(system.ions)), np.zeros((len(system.ions), INTERVALS + 1, 4))
    for a, ion in enumerate(system.ions):
        if ion.has_cusp:
            cutoffs[a] = min(_LONGEST, 1 / ion.charge, system.inscribed_radius)
            cubics[a, :-1] = _cubics(system, a, cutoffs[a])
    return cutoffs, cubics


def _cubics(system: System, a: int, cutoff: float) -> np.ndarray:
    """Lengths here are in units of the cut-off."""
    from scipy.interpolate import CubicSpline

    x, charge = np.arange(INTERVALS + 9) / INTERVALS, system.ions[a].charge * cutoff
    density = basis.mean_densities(system, a, x * cutoff, own_shells=False).sum(0)
    given = CubicSpline(x, np.log(density + 1e-300) / 2, bc_type=((1, 0.0), "not-a-knot"))
    x = x[: INTERVALS + 1]
    if given(0, 2) >= 0:  # no s orbital peaks here, so the plain cusp serves
        mended = given(x) + charge / 3 * (1 - x) ** 3
    else:
        mended = _levelled(charge, [float(given(1, k)) for k in range(3)], float(given(0)))(x)
    u = CubicSpline(x * INTERVALS, given(x) - mended, bc_type=((1, charge / INTERVALS), (1, 0.0)))
    cubics: np.ndarray = u.c[::-1].T
    return cubics


def _levelled(charge: float, edge: list[float], peak: float) -> np.polynomial.Polynomial:
    """The quartic with this value, slope and curvature at 1, whose local energy strays least from its value there."""
    from scipy.optimize import minimize_scalar

    x = np.linspace(0.02, 1, 50)

    def quartic(at_zero: float) -> np.polynomial.Polynomial:
        rest = np.linalg.solve([[1, 1, 1], [2, 3, 4], [2, 6, 12]], np.array(edge) - [at_zero - charge, -charge, 0])
        return np.polynomial.Polynomial([at_zero, -charge, *rest])

    def roughness(at_zero: float) -> float:
        slope = quartic(at_zero).deriv()
        energy = -(slope.deriv()(x) + slope(x) ** 2) / 2 - (slope(x) + charge) / x
        return float(((energy - energy[-1]) ** 2 * x).sum())

    return quartic(minimize_scalar(roughness, bounds=(peak - 0.5, peak + 1), options={"xatol": 1e-9}).x)
