"""The determinants of both spins, with Sherman-Morrison updates."""

from typing import Any

import outboard as ob
from outboard.qmc.geometry import Vec
from outboard.qmc.walk.particles import Particles


@ob.struct
class Slater:
    """j counts the orbitals of electron i's spin. Moving i multiplies ψ by Σ_j inverse[i, j] φ_j(new position)."""

    orbitals: Any
    first_down: int  # the first orbital of the down electrons
    values: ob.Array  # [i, value x y z Laplacian, j, walker]
    inverse: ob.Array  # [i, j, walker]
    trial: ob.Array  # [value x y z Laplacian, j, walker], at the last proposal
    logs: ob.Array  # [spin, walker]: log |determinant| at the last refresh

    def evaluate(self, particles: Particles, i: int, position: Vec, out: ob.Array) -> None:
        spin = particles.spin(i)
        self.orbitals.evaluate(spin * self.first_down, particles.number(spin), position, out)

    def _dots(self, particles: Particles, w: int, i: int, rows: ob.Array) -> tuple[float, float, float, float]:
        """The first four of `rows`, each dotted with electron i's row of the inverse."""
        s0 = s1 = s2 = s3 = 0.0
        for j in range(particles.number(particles.spin(i))):
            m = self.inverse[i, j, w]
            s0, s1, s2, s3 = s0 + m * rows[0, j], s1 + m * rows[1, j], s2 + m * rows[2, j], s3 + m * rows[3, j]
        return s0, s1, s2, s3

    def derivatives(self, particles: Particles, w: int, i: int) -> tuple[Vec, float]:
        """∇ and ∇² of the log of the determinant, at electron i."""
        for j in range(self.inverse.shape[1]):  # the next electron's numbers lie a row of all walkers apart
            ob.prefetch(self.inverse, (i + 1, j, w))
            for k in range(1, 5):
                ob.prefetch(self.values, (i + 1, k, j, w))
        x, y, z, laplacian = self._dots(particles, w, i, self.values[i, 1:, :, w])
        return Vec(x, y, z), laplacian - (x * x + y * y + z * z)

    def propose(self, particles: Particles, w: int, i: int, position: Vec) -> tuple[float, Vec]:
        """The ratio of new to old, and the new gradient."""
        self.evaluate(particles, i, position, self.trial[:, :, w])
        ratio, x, y, z = self._dots(particles, w, i, self.trial[:, :, w])
        return ratio, Vec(x, y, z) * (1 / ratio)

    def settle(self, particles: Particles, w: int, i: int, ratio: float, accepted: bool) -> None:
        """Take the last proposal, or leave it. Every walker stores either way: that is quicker than a masked store."""
        first, n = particles.first(particles.spin(i)), particles.number(particles.spin(i))
        inverse, scale = self.inverse[:, :, w], 1 / ratio if accepted else 0.0
        for other in range(first, first + n):
            if other != i:
                overlap = 0.0
                for j in range(n):
                    overlap += inverse[other, j] * self.trial[0, j, w]
                for j in range(n):
                    inverse[other, j] -= overlap * scale * inverse[i, j]
        for j in range(n):
            inverse[i, j] *= scale if accepted else 1.0
            for k in range(1, 5):
                new, old = self.trial[k, j, w], self.values[i, k, j, w]
                self.values[i, k, j, w] = new if accepted else old


@ob.kernel(checked=False, wraparound=False, fuse=True)
def evaluate_orbitals(slater: Slater, particles: Particles) -> None:
    for i, w in ob.parallel(particles.count, particles.walkers):
        slater.evaluate(particles, i, particles.at(w, i), slater.values[i, :, :, w])


@ob.kernel(checked=False, wraparound=False, fuse=True)
def invert(inverses: ob.Array, matrices: ob.Array, logs: ob.Array) -> None:
    """Of `matrices[i, j, walker]`, for one spin."""
    for w in ob.teams(len(logs)):
        logs[w] = ob.linalg.inv_slogdet(matrices[:, :, w].T, inverses[:, :, w])[2]
