"""The electron-electron-ion Jastrow factor.

Two electrons at distances r₁ and r₂ below L from an ion, and r₁₂ from each other, add to U

    (r₁ − L)³ (r₂ − L)³ Σ γ[l, m, n] r₁^l r₂^m r₁₂^n,      l, m, n = 0..3.
"""

import itertools
import math
from functools import cache
from typing import Any

import numpy as np

import outboard as ob
from outboard import Vec
from outboard.qmc.system.particles import Particles
from outboard.qmc.wavefunction.jastrow import JastrowFactor, Terms, Whereabouts

Jet = tuple[float, float, float]  # a value, and its first and second derivatives in one variable
_SIZE = 0.1  # the root mean square of a parameter's function


@ob.func
def _cubic(c: tuple[float, ...], x: float) -> Jet:
    return ((c[3] * x + c[2]) * x + c[1]) * x + c[0], (3 * c[3] * x + 2 * c[2]) * x + c[1], 6 * c[3] * x + 2 * c[2]


@ob.func
def enveloped(f: Jet, gap: float) -> Jet:
    """The jet of gap³ f, where gap = r − L."""
    return gap**3 * f[0], gap**2 * (gap * f[1] + 3 * f[0]), gap * (gap**2 * f[2] + 6 * gap * f[1] + 6 * f[0])


@ob.func
def _triplet(gamma: ob.Array, reach: float, own: Vec, other: Vec) -> Terms:
    """The `Terms` of one triplet, for the electron at `own` from the ion."""
    apart = own - other
    r1, r2, r12 = math.sqrt(own @ own), math.sqrt(other @ other), math.sqrt(apart @ apart)
    # Sum over m, then over n with derivatives in r₁₂, then over l with derivatives in r₁.
    in_r12 = tuple(
        _cubic(tuple(_cubic(tuple(gamma[k, m, n] for m in range(4)), r2)[0] for n in range(4)), r12) for k in range(4)
    )
    f = tuple(enveloped(_cubic(tuple(jet[order] for jet in in_r12), r1), r1 - reach) for order in range(3))
    scale = (r2 - reach) ** 3
    along_own, along_apart = f[0][1] / r1, f[1][0] / r12
    gradient = (own * along_own + apart * along_apart) * scale
    laplacian = f[0][2] + 2 * along_own + f[2][0] + 2 * along_apart + 2 * f[1][1] * (own @ apart) / (r1 * r12)
    return f[0][0] * scale, gradient.x, gradient.y, gradient.z, laplacian * scale


@ob.struct
class ThreeBody(JastrowFactor):
    """`gamma[species, kind, l, m, n]`, where the kind is 0 for like spins and 1 for unlike. `reach` is L."""

    gamma: ob.Array
    ELECTRONS_PER_TERM = 2

    def _visit(self, particles: Particles, w: int, i: int, position: Vec, is_added: Any = None) -> Terms:
        """Electron i's terms at `position`. With `is_added`, instead add its partners' to their sums, or subtract."""
        u = x = y = z = laplacian = self.sums.dtype.type(0)
        for a in range(particles.ions.shape[1]):
            own = particles.from_ion(position, a)[0]
            if own @ own < self.reach**2:
                for spin in range(1 + (particles.count > particles.up)):
                    gamma = self.gamma[particles.species[a], spin ^ particles.spin(i)]
                    for k in ob.spread(particles.number(spin)):
                        j = particles.first(spin) + k
                        other = particles.from_ion(particles.at(w, j), a)[0]
                        if other @ other < self.reach**2 and j != i:
                            if is_added is None:
                                term = _triplet(gamma, self.reach, own, other)
                                u += term[0]
                                x += term[1]
                                y += term[2]
                                z += term[3]
                                laplacian += term[4]
                            else:
                                for row, share in enumerate(_triplet(gamma, self.reach, other, own)):
                                    self.sums[w, row, j] += share if is_added else -share
        return u, x, y, z, laplacian

    def terms(self, particles: Particles, w: int, i: int, site: Whereabouts, work: Any) -> Terms:
        return self._visit(particles, w, i, site.position)

    def withdraw(
        self, particles: Particles, w: int, i: int, old: Whereabouts, new: Whereabouts, work: Any, taken: bool
    ) -> None:
        for is_new in ob.rolled(2):
            if taken:
                self._visit(particles, w, i, new.position if is_new else old.position, is_new)

    def share_at(self, particles: Particles, w: int, i: int, position: Vec, near: Any) -> float:
        return self._visit(particles, w, i, position)[0]


def cusp_free_basis(reach: float) -> np.ndarray:
    """26 orthonormal arrays γ that are symmetric in l and m, and leave the cusps at r₁ = 0 and r₁₂ = 0 unchanged."""
    unit = np.eye(64).reshape(4, 4, 4, 64)
    conditions = [unit[k, m, n] - unit[m, k, n] for k, m, n in itertools.product(range(4), repeat=3) if k < m]
    for degree in range(7):
        pairs = [(k, degree - k) for k in range(4) if 0 <= degree - k < 4]
        conditions.append(sum(unit[k, m, 1] for k, m in pairs))
        conditions.append(sum(3 * unit[0, m, n] - reach * unit[1, m, n] for m, n in pairs))
    basis: np.ndarray = np.linalg.svd(conditions)[2][len(conditions) :]
    return basis.reshape(-1, 4, 4, 4)


@cache
def directions() -> np.ndarray:
    """The same span for L = 1, as functions that are orthogonal and of one size over the triplets within reach."""
    x, shares = np.polynomial.legendre.leggauss(8)
    r1, r2, cosine = np.meshgrid((x + 1) / 2, (x + 1) / 2, x, indexing="ij")
    r12, free = np.sqrt(r1**2 + r2**2 - 2 * r1 * r2 * cosine), cusp_free_basis(1.0).reshape(-1, 64)
    weights = ((r1 - 1) * (r2 - 1)) ** 3 * np.sqrt(shares[:, None, None] * shares[:, None] * shares / 8)
    functions = np.polynomial.polynomial.polyvander3d(r1, r2, r12, (3, 3, 3)) * weights[..., None]
    _, sizes, turn = np.linalg.svd(functions.reshape(-1, 64) @ free.T, full_matrices=False)
    found = _SIZE * turn @ free / sizes[:, None]
    return np.asarray(found * np.sign(found @ np.cos(np.arange(64)))[:, None])  # the same on every rank's LAPACK


def in_bohr(gamma: np.ndarray, reach: float) -> np.ndarray:
    """γ[..., l, m, n] for distances in bohr, from that for distances in units of L."""
    scaled: np.ndarray = gamma / reach ** (6 + np.indices((4, 4, 4)).sum(0))
    return scaled
