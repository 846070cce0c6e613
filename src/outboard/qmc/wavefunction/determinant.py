"""The Slater determinants of both spins, as a factor of the wave function.

Moving electron i multiplies them by Σ_j row[j] φ_j(new position). For one determinant, the row is that of the
transposed inverse. That is float64 in any precision: a move accepted next to a node would cost a float32 inverse all
its digits.
"""

from typing import Any

import numpy as np

import outboard as ob
from outboard import Vec
from outboard.qmc.system.crews import WalkerArrays
from outboard.qmc.system.geometry import is_complex
from outboard.qmc.system.particles import Particles
from outboard.qmc.wavefunction.expansion import Minors
from outboard.qmc.wavefunction.jastrow import Whereabouts
from outboard.qmc.wavefunction.updates import Immediate, make_delayed

Work = tuple[ob.Array, ob.Array]  # an electron's row, and the orbitals at its trial position


@ob.struct
class Determinants:
    """j counts the orbitals of electron i's spin, of which there are `widths[spin]`."""

    orbitals: Any
    updates: Any
    minors: Minors | None
    widths: tuple[int, int]
    values: ob.Array  # [walker, i, value x y z Laplacian, j]
    inverse: ob.Array  # [walker, i, j]
    rows: ob.Array  # [walker, i, j], as of `add_derivatives`
    trial: ob.Array  # room for [value x y z Laplacian, j]

    def _matrix(self, particles: Particles, w: int, spin: int) -> Any:
        return self.inverse[w, particles.first(spin) :][: particles.number(spin), : particles.number(spin)]

    def row_of(self, w: int, i: int, spin: int) -> Any:
        """For a move that is never accepted."""
        return self.rows[w, i, : self.widths[spin]]

    def evaluate(self, particles: Particles, w: int) -> None:
        """The orbitals, whose matrices must then be inverted before `initialise`."""
        found = particles.crew.room(self.trial, w)
        for i in range(particles.count):
            spin = particles.spin(i)
            self.orbitals.evaluate(particles.crew, w, spin, particles.at(w, i), found[:, : self.widths[spin]])
            for k, j in ob.spread(5, self.widths[spin]):
                self.values[w, i, k, j] = found[k, j]

    def initialise(self, particles: Particles, w: int) -> float:
        """Returns the log of the expansion over its first determinant."""
        if self.minors is None:
            return 0.0
        for spin in range(2):
            values = self.values[w, particles.first(spin) :, 0, : self.widths[spin]]
            self.minors.tabulate(w, spin, self._matrix(particles, w, spin), values)
        return self.minors.log_size(w)

    def prepare(self, particles: Particles, w: int, i: int) -> Work:
        spin = particles.spin(i)
        row = self.updates.row(w, spin, self._matrix(particles, w, spin), i - particles.first(spin))
        if self.minors is not None:
            self.minors.extend(w, spin, row, self.row_of(w, i, spin))
            row = self.row_of(w, i, spin)
        return row, particles.crew.room(self.trial, w)[:, : self.widths[spin]]

    def _derivatives(self, particles: Particles, w: int, i: int, row: ob.Array) -> tuple[Vec, float]:
        if not particles.crew.IS_TEAM:
            for j in range(len(row)):  # the next electron's numbers lie a row of all walkers apart
                ob.prefetch(self.inverse, (w, i + 1, j))
                for k in range(1, 5):
                    ob.prefetch(self.values, (w, i + 1, k, j))
        x, y, z, laplacian = _project(row, self.values[w, i, 1:])
        gradient = Vec(x.real, y.real, z.real)
        return gradient, laplacian.real - gradient @ gradient

    def gradient(self, particles: Particles, w: int, i: int, work: Work) -> Vec:
        return self._derivatives(particles, w, i, work[0])[0]

    def propose(self, particles: Particles, w: int, i: int, new: Whereabouts, work: Work) -> tuple[float, Vec]:
        row, found = work
        self.orbitals.evaluate(particles.crew, w, particles.spin(i), new.position, found)
        ratio, x, y, z = _project(row, found)
        scale = 1 / ratio
        return abs(ratio) if is_complex(row) else ratio, Vec((x * scale).real, (y * scale).real, (z * scale).real)

    def accept(
        self, particles: Particles, w: int, i: int, old: Whereabouts, new: Whereabouts, work: Work, taken: bool
    ) -> None:
        (row, found), spin = work, particles.spin(i)
        m, own = self._matrix(particles, w, spin), i - particles.first(spin)
        if self.minors is not None:
            self.minors.accept(w, spin, m[own], found[0], taken)
        self.updates.accept(w, spin, m, own, row, found[0], taken)
        for k, j in ob.spread(5, found.shape[1]):
            now, before = found[k, j], self.values[w, i, k, j]
            self.values[w, i, k, j] = now if taken else before

    def complete(self, particles: Particles, w: int, is_last: bool) -> None:
        for spin in range(1 + (particles.count > particles.up)):
            self.updates.complete(w, spin, self._matrix(particles, w, spin), is_last)

    def add_derivatives(self, particles: Particles, w: int, totals: ob.Array) -> None:
        for i in range(particles.count):
            row = self.row_of(w, i, particles.spin(i)) if self.minors is None else self.prepare(particles, w, i)[0]
            gradient, laplacian = self._derivatives(particles, w, i, row)
            for k, share in enumerate((gradient.x, gradient.y, gradient.z, laplacian)):
                totals[k, i] += share


@ob.func
def _project(row: ob.Array, rows: ob.Array) -> tuple[Any, Any, Any, Any]:
    """The first four of `rows`, each dotted with `row`."""
    s0 = s1 = s2 = s3 = row.dtype.type(0)
    for j in ob.spread(len(row)):
        s0 += row[j] * rows[0, j]
        s1 += row[j] * rows[1, j]
        s2 += row[j] * rows[2, j]
        s3 += row[j] * rows[3, j]
    return s0, s1, s2, s3


def make_determinants(
    arrays: WalkerArrays, orbitals: Any, counts: tuple[int, int], dtype: Any, delay: int, minors: Minors | None = None
) -> Determinants:
    """`dtype` is that of the orbitals. A team delays the updates of a single determinant."""
    n, wide, widths = sum(counts), np.result_type(dtype, np.float64), minors.widths if minors else counts
    is_delayed, inverse = arrays.crew.IS_TEAM and minors is None, arrays.matrices(n, max(counts), wide)
    return Determinants(
        orbitals,
        make_delayed(arrays, max(counts), delay, wide) if is_delayed else Immediate(),
        minors,
        widths,
        values=arrays.zeros(n, 5, max(widths), dtype=dtype),
        inverse=inverse,
        rows=arrays.zeros(n, max(widths)) if minors else inverse,
        trial=arrays.room(5, max(widths), dtype=dtype),
    )
