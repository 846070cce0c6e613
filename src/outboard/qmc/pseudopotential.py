"""The non-local pseudopotential, by quadrature on a sphere through each electron that is near an ion.

Reading the orbital table is most of the cost. So all walkers' points are sorted along a space-filling curve, and
points that need the same rows of the table come one after another.
"""

import math

import numpy as np

import outboard as ob
from outboard.qmc import diffusion, stopwatch
from outboard.qmc.diffusion import Walkers
from outboard.qmc.geometry import ICOSAHEDRON, Real, Vec, neighbours, put_vec, rotation, vec_at
from outboard.qmc.stopwatch import Stopwatch

KNOTS = len(ICOSAHEDRON)
_BUCKET_BITS = 5
BUCKETS = 8**_BUCKET_BITS
S_STRENGTH, P_STRENGTH = 4.0, -1.0  # hartree; a channel's potential is its strength times (1 − (r/radius)²)²


@ob.struct
class Quadrature:
    """An electron has a slot for each ion that can be near it; `ions[walker, i, slot]` is -1 in an empty one.

    A point is numbered ((walker · electrons + i) · slots + slot) · 12 + knot.
    """

    radius: float
    directions: ob.Array  # [axis, knot]
    ions: ob.Array
    positions: ob.Array  # [axis, point]
    weights: ob.Array  # by which each point's ratio counts toward the energy
    ratios: ob.Array
    buckets: ob.Array  # of each point
    ranks: ob.Array  # of each point within its bucket
    sizes: ob.Array  # of each bucket, and last of all together
    starts: ob.Array  # of each bucket in `order`
    order: ob.Array

    def first_point(self, walker: int, i: int, slot: int) -> int:
        return ((walker * self.ions.shape[1] + i) * self.ions.shape[2] + slot) * KNOTS


def make_quadrature(
    device: ob.Device, real: Real, radius: float, walkers: int, electrons: int, slots: int
) -> Quadrature:
    points = walkers * electrons * slots * KNOTS
    return Quadrature(
        radius=real(radius),
        directions=device.array(ICOSAHEDRON.T, real),
        ions=device.empty((walkers, electrons, slots), np.int32),
        positions=device.empty((3, points), real),
        weights=device.empty(points, real),
        ratios=device.empty(points, real),
        buckets=device.empty(points, np.int32),
        ranks=device.empty(points, np.int64),
        sizes=device.empty(BUCKETS + 1, np.int64),
        starts=device.empty(BUCKETS, np.int64),
        order=device.empty(points, np.int64),
    )


@ob.func
def _rotation(walkers: Walkers, w: int, step: int) -> tuple[Vec, Vec, Vec]:
    return rotation(*tuple(ob.random.normal(*walkers.key(w, k, step, diffusion.ROTATION)) for k in range(4)))


@ob.kernel(checked=False, wraparound=False, fuse=True)
def place_points(walkers: Walkers, q: Quadrature, step: int) -> None:
    """Find the electrons near ions, put the points around those ions, and list the points bucket by bucket."""
    particles, (count, n, slots) = walkers.particles, q.ions.shape
    for bucket in ob.parallel(BUCKETS + 1):
        q.sizes[bucket] = 0
    for w in ob.teams(count):
        rows = _rotation(walkers, w, step)
        for i in ob.lanes(n):
            electron, found = vec_at(particles.electrons[w], i), 0
            for slot in range(slots):
                q.ions[w, i, slot] = -1
            for a in range(particles.ions.shape[1]):
                d = particles.box.shortest(electron - vec_at(particles.ions, a))
                if d @ d < q.radius**2:
                    q.ions[w, i, found] = a
                    found += 1
        for slot, i in ob.lanes(slots, n):
            if q.ions[w, i, slot] >= 0:
                _place_sphere(walkers, q, w, i, slot, rows)
    for bucket in ob.parallel(BUCKETS):
        if q.sizes[bucket]:  # buckets take their places roughly in turn; only speed depends on that
            q.starts[bucket] = ob.atomic_add(q.sizes, BUCKETS, q.sizes[bucket])
    for w, slot, i in ob.parallel(count, slots, n):
        if q.ions[w, i, slot] >= 0:
            for point in range(q.first_point(w, i, slot), q.first_point(w, i, slot + 1)):
                q.order[q.starts[q.buckets[point]] + q.ranks[point]] = point


@ob.func
def _place_sphere(walkers: Walkers, q: Quadrature, w: int, i: int, slot: int, rows: tuple[Vec, ...]) -> None:
    particles = walkers.particles
    ion = vec_at(particles.ions, q.ions[w, i, slot])
    d = particles.box.shortest(vec_at(particles.electrons[w], i) - ion)
    r, strength = math.sqrt(d @ d), (1 - d @ d / q.radius**2) ** 2 / KNOTS
    for knot in range(q.directions.shape[1]):
        point, original = q.first_point(w, i, slot) + knot, vec_at(q.directions, knot)
        direction = Vec(rows[0] @ original, rows[1] @ original, rows[2] @ original)
        put_vec(q.positions, point, ion + direction * r)
        q.weights[point] = strength * (S_STRENGTH + 3 * P_STRENGTH * (direction @ d) / max(r, 1e-30))
        bucket = walkers.psi.determinants.orbitals.bucket(ion + direction * r, _BUCKET_BITS)
        q.buckets[point], q.ranks[point] = bucket, ob.atomic_add(q.sizes, bucket, 1)


@ob.kernel(checked=False, wraparound=False, fuse=True)
def determinant_ratios(walkers: Walkers, q: Quadrature) -> None:
    """Each team takes an equal stretch of the sorted points."""
    count, n, slots = q.ions.shape
    for team in ob.teams(count * n):
        total = q.sizes[BUCKETS]
        for k in range(total * team // (count * n), total * (team + 1) // (count * n)):
            point = q.order[k]
            w, i = divmod(point // (slots * KNOTS), n)
            q.ratios[point] = walkers.psi.determinants.ratio_at(w, i, vec_at(q.positions, point))


@ob.kernel(checked=False, wraparound=False, fuse=True)
def jastrow_ratios(walkers: Walkers, q: Quadrature, watch: Stopwatch) -> None:
    """Multiply in the Jastrow factors, and add up each walker's energy."""
    particles, (count, n, slots) = walkers.particles, q.ions.shape
    for w, i, slot in ob.teams(count, n, slots):
        if q.ions[w, i, slot] >= 0:
            began, first, ion = watch.now(), q.first_point(w, i, slot), vec_at(particles.ions, q.ions[w, i, slot])
            d = vec_at(q.positions, first) - ion
            near = neighbours(particles, w, i, ion, particles.reach + math.sqrt(d @ d))
            clock = watch.within(stopwatch.MAKE_MOVE).lap(began)
            exponents = ob.scratch(KNOTS, q.ratios.dtype)
            for knot in ob.lanes(KNOTS):
                exponents[knot] = 0
            for factor in walkers.psi.jastrows:
                for knot in range(KNOTS):
                    share = factor.share_at(particles, w, i, vec_at(q.positions, first + knot), near)
                    exponents[knot] += factor.sums[w, 0, i] - share
                clock = watch.within(stopwatch.VALUE).lap(clock, factor.DETAIL)
            for knot in ob.lanes(KNOTS):
                q.ratios[first + knot] *= math.exp(exponents[knot])
            watch.lap(began)
    for w in ob.teams(count):
        energy, points = np.float64(0), 0
        for slot, i in ob.lanes(slots, n):
            if q.ions[w, i, slot] >= 0:
                for point in range(q.first_point(w, i, slot), q.first_point(w, i, slot + 1)):
                    energy += q.weights[point] * q.ratios[point]
                    points += 1
        walkers.tallies[w, diffusion.NONLOCAL_ENERGY] += energy
        walkers.tallies[w, diffusion.POINTS] += points
