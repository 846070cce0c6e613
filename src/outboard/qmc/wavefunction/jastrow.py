"""The one- and two-body Jastrow factors, exp(−U), where U sums a radial B-spline over pairs."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

import outboard as ob
from outboard import Vec
from outboard.qmc.system.crews import WalkerArrays
from outboard.qmc.system.geometry import Real, vec_at
from outboard.qmc.system.particles import Particles
from outboard.qmc.wavefunction import cusps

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

    def terms(self, kind: Any, d: Vec, r: float) -> Terms:
        """For a displacement d of length r."""
        per_bohr = self.INTERVALS / self.cutoff
        t, c = self._piece(kind, r)
        # No sum has two products, of which a C++ compiler may fuse one in one register and the other in the next.
        slope_over_r = ((1.5 * c[3] * t + c[2]) * (2 * t) + c[1]) * per_bohr / r
        gradient = d * slope_over_r
        laplacian = 2 * ((3 * c[3] * t + c[2]) * per_bohr**2 + slope_over_r)
        return ((c[3] * t + c[2]) * t + c[1]) * t + c[0], gradient.x, gradient.y, gradient.z, laplacian


def spline_coefficients(cutoff: float, cusp: float, p: Sequence[float] | np.ndarray) -> np.ndarray:
    """Of the B-splines in a function that has ten parameters, and slope `cusp` at zero."""
    return np.array([p[1] - 2 * cusp * cutoff / Radial.INTERVALS, *p, 0, 0, 0, 0])


def spline_cubics(coefficients: np.ndarray) -> np.ndarray:
    """[..., B-spline] to [..., interval, power of t]."""
    cubics: np.ndarray = np.lib.stride_tricks.sliding_window_view(coefficients, 4, axis=-1) @ _WEIGHTS
    return cubics


@ob.struct
class CuspRadial(Radial):
    INTERVALS = cusps.INTERVALS


@ob.struct
class Whereabouts:
    """A position for one electron, with the electrons that may be within reach of it, as a crew's `near` gives them."""

    position: Vec
    partners: Any


@ob.struct
class JastrowFactor:
    """What the Jastrow factors share. `sums[walker, :, i]` are the `Terms` of all that involves electron i.

    No term reaches farther than `reach`, which is 0 to leave the factor out. Column k of the room in `trial` is for
    the trial's partner k, and the last holds the trial's `Terms`.
    """

    sums: ob.Array
    trial: ob.Array
    reach: float
    ELECTRONS_PER_TERM = 1

    def terms(self, particles: Particles, w: int, i: int, site: Whereabouts, work: Any) -> Terms:
        """Those of electron i, were it at `site`."""
        raise NotImplementedError

    def withdraw(
        self, particles: Particles, w: int, i: int, old: Whereabouts, new: Whereabouts, work: Any, taken: bool
    ) -> None:
        """Correct the other electrons' sums for a move of electron i."""

    def around(self, particles: Particles, w: int, i: int, sphere: Any) -> Any:
        """The particles that `share_at` needs for any point of a sphere."""
        return None

    def share_at(self, particles: Particles, w: int, i: int, position: Vec, near: Any) -> Any:
        """Electron i's share of U, were it at `position`."""
        raise NotImplementedError

    def _site(self, particles: Particles, w: int, i: int) -> Whereabouts:
        return Whereabouts(particles.at(w, i), None)

    def prepare(self, particles: Particles, w: int, i: int) -> Any:
        return particles.crew.room(self.trial, w)

    def initialise(self, particles: Particles, w: int) -> float:
        work, total = self.prepare(particles, w, 0), np.float64(0)
        for i in range(particles.count):
            for k, term in enumerate(self.terms(particles, w, i, self._site(particles, w, i), work)):
                self.sums[w, k, i] = term
            total += self.sums[w, 0, i]
        return -total / self.ELECTRONS_PER_TERM

    def gradient(self, particles: Particles, w: int, i: int, work: Any) -> Vec:
        return vec_at(self.sums[w, 1:], i) * -1

    def propose(self, particles: Particles, w: int, i: int, new: Whereabouts, work: Any) -> tuple[float, Vec]:
        terms = self.terms(particles, w, i, new, work)
        for k, term in enumerate(terms):
            work[k, -1] = term
        return math.exp(self.sums[w, 0, i] - terms[0]), Vec(-terms[1], -terms[2], -terms[3])

    def accept(
        self, particles: Particles, w: int, i: int, old: Whereabouts, new: Whereabouts, work: Any, taken: bool
    ) -> None:
        self.withdraw(particles, w, i, old, new, work, taken)
        for k in range(5):
            now, before = work[k, -1], self.sums[w, k, i]
            self.sums[w, k, i] = now if taken else before

    def complete(self, particles: Particles, w: int, is_last: bool) -> None:
        pass

    def add_derivatives(self, particles: Particles, w: int, totals: ob.Array) -> None:
        for k, i in ob.spread(4, totals.shape[1]):
            totals[k, i] -= self.sums[w, k + 1, i]

    def add_exponents(self, particles: Particles, w: int, i: int, sphere: Any, points: ob.Array, out: ob.Array) -> None:
        """To `out[knot]`: the log of the factor's ratio, were electron i at a sphere's `points[axis, knot]`."""
        near = self.around(particles, w, i, sphere)
        for knot in range(len(out)):
            out[knot] += self.sums[w, 0, i] - self.share_at(particles, w, i, vec_at(points, knot), near)


@ob.struct
class OneBody(JastrowFactor):
    """Electron-ion pairs. A pair's kind is the ion's species. Ion a's cusp ends at `cusp_cutoffs[a]`."""

    radial: Radial
    cusp_cubics: ob.Array | None = None
    cusp_cutoffs: Any = None

    def _pair(self, particles: Particles, a: int, d: Vec, r: float) -> tuple[float, ...]:
        pair: tuple[float, ...] = self.radial.terms(particles.species[a], d, r)
        if self.cusp_cubics is not None:
            if r < self.cusp_cutoffs[a]:
                cusp = CuspRadial(self.cusp_cubics, self.cusp_cutoffs[a]).terms(a, d, r)
                pair = tuple(x + y for x, y in zip(pair, cusp, strict=True))
        return pair

    def terms(self, particles: Particles, w: int, i: int, site: Whereabouts, work: Any) -> Terms:
        u = x = y = z = laplacian = self.sums.dtype.type(0)
        ions = particles.ions_near(site.position, self.reach).seen_from(site.position, True)
        for k in ob.spread(ions.count):
            pair = self._pair(particles, ions.number(k), ions.displacement(k), ions.distance(k))
            u += pair[0]
            x += pair[1]
            y += pair[2]
            z += pair[3]
            laplacian += pair[4]
        return u, x, y, z, laplacian

    def around(self, particles: Particles, w: int, i: int, sphere: Any) -> Any:
        return particles.ions_near(sphere.centre, self.reach, sphere.radius)

    def share_at(self, particles: Particles, w: int, i: int, position: Vec, near: Any) -> Any:
        total, ions = self.sums.dtype.type(0), near.seen_from(position, False)
        for k in ob.spread(ions.count):
            total += self._pair(particles, ions.number(k), position, ions.distance(k))[0]
        return total


@ob.struct
class TwoBody(JastrowFactor):
    """Electron pairs."""

    radial: Radial
    ELECTRONS_PER_TERM = 2

    def _site(self, particles: Particles, w: int, i: int) -> Whereabouts:
        position = particles.at(w, i)
        return Whereabouts(position, particles.electrons_near(w, i, position, self.reach).seen_from(position, True))

    def _pair(self, particles: Particles, i: int, partners: Any, k: int) -> Terms:
        kind = particles.pair_kind(i, partners.number(k))
        return self.radial.terms(kind, partners.displacement(k), partners.distance(k))

    def terms(self, particles: Particles, w: int, i: int, site: Whereabouts, work: Any) -> Terms:
        u = x = y = z = laplacian = self.sums.dtype.type(0)
        for k in ob.spread(site.partners.count):
            pair = self._pair(particles, i, site.partners, k)
            for row in range(5):
                work[row, k] = pair[row]
            u += pair[0]
            x += pair[1]
            y += pair[2]
            z += pair[3]
            laplacian += pair[4]
        return u, x, y, z, laplacian

    def withdraw(
        self, particles: Particles, w: int, i: int, old: Whereabouts, new: Whereabouts, work: Any, taken: bool
    ) -> None:
        """No partner is listed twice, so a sum is read and written, which unlike `+=` needs no atomic."""
        for k in ob.spread(new.partners.count):
            j = new.partners.number(k)
            for row, sign in enumerate(_SEEN_BY_PARTNER):
                before, change = self.sums[w, row, j], sign * work[row, k]
                self.sums[w, row, j] = before + (change if taken else 0)
        for k in ob.spread(old.partners.count):
            j, pair = old.partners.number(k), self._pair(particles, i, old.partners, k)
            for row, sign in enumerate(_SEEN_BY_PARTNER):
                before = self.sums[w, row, j]
                self.sums[w, row, j] = before - (sign * pair[row] if taken else 0)

    def around(self, particles: Particles, w: int, i: int, sphere: Any) -> Any:
        return particles.electrons_near(w, i, sphere.centre, self.reach, sphere.radius)

    def share_at(self, particles: Particles, w: int, i: int, position: Vec, near: Any) -> Any:
        total, partners = self.sums.dtype.type(0), near.seen_from(position, False)
        for k in ob.spread(partners.count):
            total += self.radial.value(particles.pair_kind(i, partners.number(k)), partners.distance(k))
        return total


def jastrow_state(
    arrays: WalkerArrays, electrons: int, real: Real, has_partners: bool = False
) -> tuple[ob.Array, ob.Array]:
    """A factor's `sums` and `trial`."""
    return arrays.zeros(5, electrons, dtype=real), arrays.room(5, electrons * has_partners + 1, dtype=real)
