"""The Slater determinants of both spins, with delayed updates of their inverses.

M is the transposed inverse of A[electron, orbital] at the last flush. With k moves queued, U holds their new orbitals,
V their electrons' rows of the inverse just after each move, and B is the inverse of the unit upper triangle of V Uᵀ.
That is k Sherman-Morrison updates in product form. Keeping rows of M in V, with B = (V Uᵀ)⁻¹ in full, is the same in
exact arithmetic, but loses two to four more digits.

All of these are float64 in any precision: a move accepted next to a node would cost a float32 inverse all its digits.
"""

from typing import Any

import numpy as np

import outboard as ob
from outboard.qmc.geometry import Particles, Site, Vec, vec_at
from outboard.qmc.orbitals import Splines
from outboard.qmc.stopwatch import INVERSE, ORBITALS, RATIO, Stopwatch


@ob.struct
class Queue:
    """One spin of one walker: the arrays of `Determinants`, without their first two indices."""

    m: ob.Array
    u: ob.Array
    v: ob.Array
    b: ob.Array
    electrons: ob.Array

    def current_row(self, i: int, k: int, row: ob.Array) -> None:
        """The up-to-date row M_i − Vᵀ q, where q = Bᵀ U M_i."""
        products, q = ob.scratch(self.b.shape[0], self.m.dtype), ob.scratch(self.b.shape[0], self.m.dtype)
        ob.linalg.matmul(self.u[:k], self.m[i], products[:k])
        for c in ob.lanes(k):
            total = 0.0
            for r in range(k):
                total += self.b[r, c] * products[r]
            q[c] = total
        for j in ob.lanes(self.m.shape[1]):
            element = self.m[i, j]
            for r in range(k):
                element -= q[r] * self.v[r, j]
            row[j] = element

    def push(self, i: int, k: int, orbitals: ob.Array, row: ob.Array, ratio: float) -> None:
        """B gains the column (−B V p, 1), U the new orbitals p, and V the row divided by the ratio."""
        products, column = ob.scratch(self.b.shape[0], self.m.dtype), ob.scratch(self.b.shape[0], self.m.dtype)
        for j in ob.lanes(self.m.shape[1]):
            self.u[k, j], self.v[k, j] = orbitals[j], row[j] * (1 / ratio)
        ob.linalg.matmul(self.v[:k], self.u[k], products[:k])
        ob.linalg.matmul(self.b[:k, :k], products[:k], column[:k])
        for c in ob.lanes(k):
            self.b[c, k], self.b[k, c] = -column[c], 0
        self.b[k, k], self.electrons[k] = 1, i

    def flush(self, k: int) -> None:
        """M ← M − (M Uᵀ − E)(B V). The product B V takes the place of U."""
        n, most = self.m.shape[0], self.b.shape[0]
        transposed, left = ob.scratch((n, most), self.m.dtype)[:, :k], ob.scratch((n, most), self.m.dtype)[:, :k]
        for j, c in ob.lanes(n, k):
            transposed[j, c] = self.u[c, j]
        ob.linalg.matmul(self.m, transposed, left)
        for c in ob.lanes(k):
            left[self.electrons[c], c] -= 1
        ob.linalg.matmul(self.b[:k, :k], self.v[:k], self.u[:k])
        ob.linalg.matmul(left, self.u[:k], self.m, alpha=-1, beta=1)


@ob.struct
class Determinants:
    """A wave-function factor. Arrays start with [walker, spin]."""

    orbitals: Splines
    m: ob.Array
    u: ob.Array
    v: ob.Array
    b: ob.Array
    queued: ob.Array  # the electron behind each row of U and V
    lengths: ob.Array  # of each queue
    slater: ob.Array  # [electron, value x y z Laplacian, orbital]

    def _queue(self, walker: int, spin: int) -> Queue:
        return Queue(*tuple(a[walker, spin] for a in (self.m, self.u, self.v, self.b, self.queued)))

    def workspace(self, particles: Particles) -> tuple[ob.Array, ob.Array, ob.Array]:
        """The current row of the inverse, the orbitals at the trial position, and their product: the ratio."""
        n = self.m.shape[2]
        return ob.scratch(n, self.m.dtype), ob.scratch((5, n), self.slater.dtype), ob.scratch(1, self.m.dtype)

    def initialise(self, particles: Particles, walker: int, watch: Stopwatch) -> float:
        n, log_size = self.m.shape[2], 0.0
        found = ob.scratch((5, n), self.slater.dtype)
        for spin in range(self.m.shape[1]):
            start = watch.now()
            for i in range(n):
                self.orbitals.evaluate(vec_at(particles.electrons[walker], spin * n + i), found)
                self._keep(walker, spin, i, found)
            start = watch.lap(start, ORBITALS)
            log_size += ob.linalg.inv_slogdet(self.slater[walker, spin, :, 0].T, self.m[walker, spin])[2]
            self.lengths[walker, spin] = 0
            watch.lap(start, INVERSE)
        return log_size

    def _keep(self, walker: int, spin: int, i: int, found: ob.Array) -> None:
        for k, j in ob.lanes(5, found.shape[1]):
            self.slater[walker, spin, i, k, j] = found[k, j]

    def gradient(self, walker: int, i: int, work: tuple[ob.Array, ...], watch: Stopwatch) -> Vec:
        start, row, (spin, own) = watch.now(), work[0], divmod(i, self.m.shape[2])
        self._queue(walker, spin).current_row(own, self.lengths[walker, spin], row)
        x, y, z, _laplacian = _project(row, self.slater[walker, spin, own, 1:])
        watch.lap(start, RATIO)
        return Vec(x, y, z)

    def propose(
        self, particles: Particles, walker: int, i: int, new: Site, work: tuple[ob.Array, ...], watch: Stopwatch
    ) -> tuple[float, Vec]:
        start, (row, found, last_ratio) = watch.now(), work
        self.orbitals.evaluate(new.position, found)
        start = watch.lap(start, ORBITALS)
        ratio, x, y, z = _project(row, found)
        last_ratio[0] = ratio
        watch.lap(start, RATIO)
        return ratio, Vec(x, y, z) * (1 / ratio)

    def accept(
        self,
        particles: Particles,
        walker: int,
        i: int,
        old: Site,
        new: Site,
        work: tuple[ob.Array, ...],
        watch: Stopwatch,
    ) -> None:
        start, (row, found, last_ratio), (spin, own) = watch.now(), work, divmod(i, self.m.shape[2])
        queue, k = self._queue(walker, spin), self.lengths[walker, spin]
        queue.push(own, k, found[0], row, last_ratio[0])
        self._keep(walker, spin, own, found)
        self.lengths[walker, spin] = (k + 1) % self.b.shape[2]
        if k + 1 == self.b.shape[2]:
            queue.flush(k + 1)
        watch.lap(start, INVERSE)

    def complete(self, walker: int, watch: Stopwatch) -> None:
        start = watch.now()
        for spin in range(self.m.shape[1]):
            if self.lengths[walker, spin]:
                self._queue(walker, spin).flush(self.lengths[walker, spin])
                self.lengths[walker, spin] = 0
        watch.lap(start, INVERSE)

    def add_derivatives(self, walker: int, totals: ob.Array, watch: Stopwatch) -> None:
        n = self.m.shape[2]
        for i in range(2 * n):
            x, y, z, laplacian = _project(self.m[walker, i // n, i % n], self.slater[walker, i // n, i % n, 1:])
            for k, share in enumerate((x, y, z, laplacian - x * x - y * y - z * z)):
                totals[k, i] += share

    def ratio_at(self, walker: int, i: int, position: Vec) -> Any:
        """For a move that is never accepted. Nothing may be queued."""
        spin, own = divmod(i, self.m.shape[2])
        return self.orbitals.dot(position, self.m[walker, spin, own])


@ob.func
def _project(row: ob.Array, rows: ob.Array) -> tuple[float, float, float, float]:
    """The first four of `rows`, each dotted with `row`."""
    s0 = s1 = s2 = s3 = 0.0
    for j in ob.lanes(row.shape[0]):
        s0 += row[j] * rows[0, j]
        s1 += row[j] * rows[1, j]
        s2 += row[j] * rows[2, j]
        s3 += row[j] * rows[3, j]
    return s0, s1, s2, s3


def make_determinants(device: ob.Device, orbitals: Splines, walkers: int, delay: int) -> Determinants:
    n, real = orbitals.table.shape[0] * orbitals.table.shape[4], orbitals.table.dtype
    padded = n + 8  # rows a cache line longer do not share cache sets

    def rows(count: int) -> ob.Array:
        matrices: ob.Array = device.empty((walkers, 2, count, padded))[..., :n]
        return matrices

    return Determinants(
        orbitals,
        m=rows(n),
        u=rows(delay),
        v=rows(delay),
        b=device.empty((walkers, 2, delay, delay)),
        queued=device.empty((walkers, 2, delay), np.int32),
        lengths=device.empty((walkers, 2), np.int64),
        slater=device.empty((walkers, 2, n, 5, n), real),
    )
