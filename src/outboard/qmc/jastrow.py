"""The one- and two-body Jastrow factors, exp(−U), where U sums a radial B-spline over pairs."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

import outboard as ob
from outboard.qmc.geometry import Neighbours, Particles, Real, Site, Vec, locate, vec_at
from outboard.qmc.stopwatch import ONE_BODY, TWO_BODY, Stopwatch

PARAMETERS = 10
# Row k holds the coefficients of 1, t, t², t³ in the k-th B-spline weight.
_WEIGHTS = np.array([[1, -3, 3, -1], [4, 0, -6, 3], [1, 3, 3, -3], [0, 0, 0, 1]]) / 6

Terms = tuple[float, float, float, float, float]  # a share of U, its gradient and its Laplacian, for one electron
_SEEN_BY_PARTNER = (1, -1, -1, -1, 1)  # a pair's gradient is opposite for its other electron


@ob.struct
class Radial:
    """Functions of distance with one cut-off. `cubics` is [kind, interval, power of t], flattened."""

    cubics: ob.Array
    cutoff: float
    INTERVALS = PARAMETERS + 1

    def _piece(self, kind: Any, r: float) -> tuple[float, tuple[float, ...]]:
        u = r * (self.INTERVALS / self.cutoff)
        u = u if u < self.INTERVALS else self.INTERVALS  # one more cubic follows, which is zero; NaN goes there too
        row = np.int32(kind) * (self.INTERVALS + 1) + np.int32(u)
        return u - np.floor(u), tuple(self.cubics[4 * int(row) + power] for power in range(4))

    def value(self, kind: Any, r: float) -> float:
        t, c = self._piece(kind, r)
        return ((c[3] * t + c[2]) * t + c[1]) * t + c[0]

    def terms(self, kind: Any, rows: ob.Array, j: int) -> Terms:
        """For column j of a site's displacements."""
        return self.terms_at(kind, vec_at(rows, j), rows[3, j])

    def terms_at(self, kind: Any, d: Vec, r: float) -> Terms:
        """For a displacement d of length r."""
        per_bohr = self.INTERVALS / self.cutoff
        t, c = self._piece(kind, r)
        slope_over_r = ((3 * c[3] * t + 2 * c[2]) * t + c[1]) * per_bohr / r
        gradient = d * slope_over_r
        laplacian = (6 * c[3] * t + 2 * c[2]) * per_bohr**2 + 2 * slope_over_r
        return ((c[3] * t + c[2]) * t + c[1]) * t + c[0], gradient.x, gradient.y, gradient.z, laplacian


def spline_coefficients(cutoff: float, cusp: float, p: Sequence[float] | np.ndarray) -> np.ndarray:
    """Of the B-splines in a function that has ten parameters, and slope `cusp` at zero."""
    return np.array([p[1] - 2 * cusp * cutoff / Radial.INTERVALS, *p, 0, 0, 0, 0])


def spline_cubics(coefficients: np.ndarray) -> np.ndarray:
    """[..., B-spline] to [..., interval, power of t]."""
    cubics: np.ndarray = np.lib.stride_tricks.sliding_window_view(coefficients, 4, axis=-1) @ _WEIGHTS
    return cubics


def make_radial(device: ob.Device, real: Real, cutoff: float, cusp: float, kinds: Sequence[Sequence[float]]) -> Radial:
    cubics = spline_cubics(np.array([spline_coefficients(cutoff, cusp, p) for p in kinds]))
    return Radial(device.array(cubics.ravel(), real), real(cutoff))


@ob.struct
class Jastrow:
    """What the Jastrow factors share. `sums[walker, :, i]` are the `Terms` of all that involves electron i."""

    sums: ob.Array
    DETAIL = 0  # its row in the timers
    ELECTRONS_PER_TERM = 1

    def terms(self, particles: Particles, walker: int, i: int, site: Site, work: Any) -> Terms:
        """Team code: the `Terms` of electron i, were it at `site`."""
        raise NotImplementedError

    def withdraw(self, particles: Particles, walker: int, i: int, old: Site, new: Site, work: Any) -> None:
        """Team code: correct the other electrons' sums for a move of electron i."""

    def workspace(self, particles: Particles) -> Any:
        """Column k is for the trial's partner k; the last holds the trial's `Terms`."""
        return ob.scratch((5, (particles.count if self.ELECTRONS_PER_TERM > 1 else 0) + 16), self.sums.dtype)

    def initialise(self, particles: Particles, walker: int, watch: Stopwatch) -> float:
        start, work, total = watch.now(), self.workspace(particles), np.float64(0)
        for i in range(particles.count):
            site = locate(particles, walker, i, vec_at(particles.electrons[walker], i))
            for k, term in enumerate(self.terms(particles, walker, i, site, work)):
                self.sums[walker, k, i] = term
            total += self.sums[walker, 0, i]
        watch.lap(start, self.DETAIL)
        return -total / self.ELECTRONS_PER_TERM

    def gradient(self, walker: int, i: int, work: Any, watch: Stopwatch) -> Vec:
        start = watch.now()
        gradient = vec_at(self.sums[walker, 1:], i) * -1
        watch.lap(start, self.DETAIL)
        return gradient

    def propose(
        self, particles: Particles, walker: int, i: int, new: Site, work: Any, watch: Stopwatch
    ) -> tuple[float, Vec]:
        start = watch.now()
        terms = self.terms(particles, walker, i, new, work)
        for k, term in enumerate(terms):
            work[k, -1] = term
        ratio = math.exp(self.sums[walker, 0, i] - terms[0])
        watch.lap(start, self.DETAIL)
        return ratio, Vec(-terms[1], -terms[2], -terms[3])

    def accept(
        self, particles: Particles, walker: int, i: int, old: Site, new: Site, work: Any, watch: Stopwatch
    ) -> None:
        start = watch.now()
        self.withdraw(particles, walker, i, old, new, work)
        for k in range(5):
            self.sums[walker, k, i] = work[k, -1]
        watch.lap(start, self.DETAIL)

    def complete(self, walker: int, watch: Stopwatch) -> None:
        pass

    def add_derivatives(self, walker: int, totals: ob.Array, watch: Stopwatch) -> None:
        start = watch.now()
        for k, i in ob.lanes(4, totals.shape[1]):
            totals[k, i] -= self.sums[walker, k + 1, i]
        watch.lap(start, self.DETAIL)


@ob.struct
class OneBody(Jastrow):
    """Electron-ion pairs. A pair's kind is the ion's species."""

    radial: Radial
    DETAIL = ONE_BODY

    def terms(self, particles: Particles, walker: int, i: int, site: Site, work: Any) -> Terms:
        u = x = y = z = laplacian = self.sums.dtype.type(0)
        for a in ob.lanes(site.ions.shape[1]):
            pair = self.radial.terms(particles.species[a], site.ions, a)
            u += pair[0]
            x += pair[1]
            y += pair[2]
            z += pair[3]
            laplacian += pair[4]
        return u, x, y, z, laplacian

    def share_at(self, particles: Particles, walker: int, i: int, position: Vec, near: Neighbours) -> Any:
        """Team code: electron i's share of U, were it at `position`. `near` are all electrons within reach of that."""
        total = self.sums.dtype.type(0)
        for a in ob.lanes(particles.ions.shape[1]):
            d = particles.box.shortest(position - vec_at(particles.ions, a))
            total += self.radial.value(particles.species[a], math.sqrt(d @ d))
        return total


@ob.struct
class TwoBody(Jastrow):
    """Electron pairs."""

    radial: Radial
    DETAIL = TWO_BODY
    ELECTRONS_PER_TERM = 2

    def terms(self, particles: Particles, walker: int, i: int, site: Site, work: Any) -> Terms:
        u = x = y = z = laplacian = self.sums.dtype.type(0)
        for k in ob.lanes(len(site.partners)):
            pair = self.radial.terms(particles.pair_kind(i, site.partners[k]), site.electrons, k)
            for row in range(5):
                work[row, k] = pair[row]
            u += pair[0]
            x += pair[1]
            y += pair[2]
            z += pair[3]
            laplacian += pair[4]
        return u, x, y, z, laplacian

    def withdraw(self, particles: Particles, walker: int, i: int, old: Site, new: Site, work: Any) -> None:
        """No partner is listed twice, so a sum is read and written, which unlike `+=` needs no atomic."""
        for k in ob.lanes(len(new.partners)):
            j = new.partners[k]
            for row, sign in enumerate(_SEEN_BY_PARTNER):
                before = self.sums[walker, row, j]
                self.sums[walker, row, j] = before + sign * work[row, k]
        for k in ob.lanes(len(old.partners)):
            j = old.partners[k]
            pair = self.radial.terms(particles.pair_kind(i, j), old.electrons, k)
            for row, sign in enumerate(_SEEN_BY_PARTNER):
                before = self.sums[walker, row, j]
                self.sums[walker, row, j] = before - sign * pair[row]

    def share_at(self, particles: Particles, walker: int, i: int, position: Vec, near: Neighbours) -> Any:
        total, distances = self.sums.dtype.type(0), ob.scratch(particles.count, self.sums.dtype)
        for k in ob.lanes(len(near.numbers)):  # in one loop, each look-up would wait for its square root
            d = particles.box.shortest(position - vec_at(near.positions, k))
            distances[k] = math.sqrt(d @ d)
        for k in ob.lanes(len(near.numbers)):
            total += self.radial.value(particles.pair_kind(i, near.numbers[k]), distances[k])
        return total
