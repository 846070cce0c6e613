"""The Wilson flow, dV/dt = Z(V) V, and stout smearing, which is Euler's method for it in space.

Z is minus the traceless, anti-Hermitian part of the sum of the plaquettes that start with the link. Boundaries in time
are openQCD's: fixed links stay, and a link in an open boundary takes its plaquette in time twice.
"""

import math
from typing import Any

import numpy as np

import outboard as ob
from outboard.collective import summed
from outboard.lattice.fields.algebra import Matrix, matrix, zero_matrix
from outboard.lattice.gauge.field import Gauge
from outboard.lattice.gauge.loops import Connection, Rim
from outboard.lattice.gauge.strength import strengths
from outboard.lattice.geometry.lattice import Host

# Lüscher's third-order scheme: each stage's exponent is `kept` times the one before plus `new` times the step's Z.
_RUNGE_KUTTA = (0.0, 1 / 4), (-17 / 9, 8 / 9), (-1.0, 3 / 4)
_TERMS = 12  # of the exponential's series, at a norm of at most 1/4


@ob.kernel(checked=False, wraparound=False, fuse=True)
def add_force(exponents: Any, kept: float, new: float, field: Connection, sites: Any, times: Any, weights: Any) -> None:
    """exponents[μ, entry, site] ← kept × themselves + new × Z. `weights[t, μ, hop]` are those of the plaquettes."""
    for mu, n in ob.parallel(len(exponents), len(sites)):
        site, staples = int(sites[n]), zero_matrix()
        for hop in ob.rolled(8):
            if hop // 2 != mu:
                staples += field.staple(site, mu, hop) * weights[times[n], mu, hop]
        loops = field.link(site, mu) @ staples
        z = (loops.dagger() - loops).traceless() * (new / 2)
        for k, entry in enumerate(z.entries()):
            before = exponents[mu, k, n]
            exponents[mu, k, n] = kept * before + entry


@ob.func
def exponential(x: Matrix) -> Matrix:
    """Of a traceless, anti-Hermitian matrix. By Cayley and Hamilton, x³ = t x + d, so any series is a + b x + c x²."""
    square, scale, halvings = x @ x, 1.0, 0
    while -square.trace().real * scale * scale > 1 / 16:
        scale, halvings = scale / 2, halvings + 1
    t, d = square.trace() * (scale**2 / 2), (square @ x).trace() * (scale**3 / 3)
    a, b, c = 1 + 0j, 0j, 0j
    for n in ob.rolled(_TERMS, 0, -1):
        a, b, c = 1 + c * d / n, (a + c * t) / n, b / n
    for _ in range(halvings):
        a, b, c = a * a + 2 * b * c * d, 2 * (a + c * t) * b + c * c * d, b * b + (2 * a + c * t) * c
    return (x * (b * scale) + square * (c * scale**2)).plus_unit(a)


@ob.kernel(checked=False, wraparound=False, fuse=True)
def turn_links(field: Connection, exponents: Any, sites: Any) -> None:
    for mu, n in ob.parallel(len(exponents), len(sites)):
        turn = exponential(matrix(tuple(exponents[mu, k, n] for k in range(9))))
        for k, z in enumerate((turn @ field.link(int(sites[n]), mu)).entries()):
            field.links[(4 * int(sites[n]) + mu) * 9 + k] = z


@ob.func
def _plane(f: Any, plane: int, n: int) -> Matrix:
    return matrix(tuple(f[plane, k // 3, k % 3, n] for k in range(9))).traceless()


@ob.kernel(checked=False, wraparound=False, fuse=True)
def fill_densities(out: Any, f: Any) -> None:
    """E = −Σ_{μ<ν} tr F², and q = −tr (F₀₁ F₂₃ + F₀₂ F₃₁ + F₀₃ F₁₂) / 4π²"""
    for n in ob.parallel(out.shape[1]):
        energy, charge = 0.0, 0.0
        for k in ob.rolled(3):
            electric, magnetic = _plane(f, k, n), _plane(f, 5 - k, n)
            energy -= (electric @ electric + magnetic @ magnetic).trace().real
            charge -= (1 - 2 * (k % 2)) * (electric @ magnetic).trace().real
        out[0, n], out[1, n] = energy, charge / (4 * math.pi**2)


def _flow_weights(gauge: Gauge) -> Host:
    weights = np.ones((gauge.lattice.extents[0], 4, 8))
    if gauge.boundary == "sf":
        weights[0, 1:] = 0
    elif gauge.boundary != "periodic":
        weights[0, 1:, :2] = 2, 0
    if gauge.boundary == "open":
        weights[-1, 1:, :2] = 0, 2
    return weights


class Flowing:
    """A copy of a field's SU(3) links on its device, which steps change."""

    def __init__(self, gauge: Gauge) -> None:
        self.start, (box, *fields), array = gauge, gauge.with_rim(), gauge.device.array
        sites, self.rim = gauge.lattice.sites(), Rim(box)
        self.field, self.sites, self.times = gauge.on_device(box, *fields), array(self.rim.inner), array(sites[0])
        self.exponents = gauge.device.zeros((4, 9, len(self.sites)), np.complex128)

    def _stage(self, kept: float, new: float, weights: Any) -> None:
        add_force(self.exponents, kept, new, self.field, self.sites, self.times, weights)
        turn_links(self.field, self.exponents, self.sites)
        self.rim.refresh(self.field.links.reshape(-1, 36))

    def flow(self, step: float) -> None:
        weights = self.start.device.array(_flow_weights(self.start))
        for kept, new in _RUNGE_KUTTA:
            self._stage(kept, new * step, weights)

    def stout(self, rho: float) -> None:
        """Of the links in space, within each slice."""
        weights = np.zeros((self.start.lattice.extents[0], 4, 8))
        weights[:, 1:, 2:] = 1
        self._stage(0.0, rho, self.start.device.array(weights))

    def densities(self) -> Host:
        """[E or q, t]: sums over the slices, which are 0 on a boundary."""
        lattice, found = self.start.lattice, self.start.device.empty((2, len(self.sites)))
        fill_densities(found, strengths(self.field, self.sites))
        sums = np.zeros((2, lattice.extents[0]))
        sums[:, lattice.region[0]] = found.numpy().reshape(2, lattice.local[0], -1).sum(2)
        return np.asarray(summed(sums) * self.start.alive())

    def gauge(self) -> Gauge:
        lattice = self.start.lattice
        return self.start.with_links(
            self.field.links.numpy().reshape(-1, 4, 3, 3)[self.rim.inner].reshape(*lattice.local, 4, 3, 3)
        )
