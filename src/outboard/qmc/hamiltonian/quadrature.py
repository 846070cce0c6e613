"""The non-local energy: ψ at each point of each sphere, over ψ.

Walkers have unlike numbers of spheres, so the work is not shared out by walker. Where lanes own walkers, an item takes
a sphere from a list of all. Where teams do, reading the orbital table is most of the cost. So all walkers' points are
sorted along a space-filling curve, and points that need the same rows of the table come one after another.
"""

import math
from typing import Any

import numpy as np

import outboard as ob
from outboard.qmc.hamiltonian.spheres import Sphere, Spheres
from outboard.qmc.system.crews import WalkerArrays
from outboard.qmc.system.geometry import MAX_KNOTS, put_vec, vec_at
from outboard.qmc.system.particles import Dice, Particles
from outboard.qmc.wavefunction.product import Launch, WaveFunction

_BUCKET_BITS = 5
BUCKETS = 8**_BUCKET_BITS
_GROUP = 64  # spheres that a list hands out together


@ob.kernel(checked=False, wraparound=False, fuse=True)
def place_spheres(particles: Particles, potentials: Any, spheres: Spheres, dice: Dice, energies: ob.Array) -> None:
    """`energies[walker]` gets that of the local parts."""
    particles.crew.each(particles.walkers, _place, particles, potentials, spheres, dice, energies)


@ob.func
def _place(w: int, particles: Particles, potentials: Any, spheres: Spheres, dice: Dice, energies: ob.Array) -> None:
    local = 0.0
    for i in ob.spread(particles.count):
        local += spheres.place(potentials, particles, dice, w, i)
    energies[w] = local


@ob.func
def weighted_points(
    particles: Particles, psi: WaveFunction, spheres: Spheres, w: int, i: int, slot: int, sphere: Sphere
) -> tuple[ob.Array, ob.Array]:
    """A sphere's points [axis, knot], and by how much the determinants' ratio at each counts toward the energy."""
    crew, real = particles.crew, particles.electrons.dtype
    points, weights = crew.small((3, MAX_KNOTS), real), crew.small(MAX_KNOTS, real)[: spheres.knots]
    for knot in ob.spread(spheres.knots):
        put_vec(points, knot, sphere.point(knot))
        weights[knot] = 0
    for factor in psi.jastrows:
        factor.add_exponents(particles, w, i, sphere, points, weights)
    for knot in ob.spread(spheres.knots):
        weights[knot] = math.exp(weights[knot]) * spheres.weight(w, i, slot, sphere, knot)
    return points, weights


@ob.func
def _integrate(
    particles: Particles, psi: WaveFunction, spheres: Spheres, dice: Dice, w: int, i: int, slot: int, spin: int
) -> None:
    """A team finds the table's part of the ratios among the amplitudes already."""
    crew, orbitals, sphere = particles.crew, psi.determinants.orbitals, spheres.sphere(particles, dice, w, i, slot)
    points, weights = weighted_points(particles, psi, spheres, w, i, slot, sphere)
    ratios, row = crew.small(MAX_KNOTS, weights.dtype)[: spheres.knots], psi.determinants.row_of(w, i, spin)
    for knot in ob.spread(spheres.knots):
        if orbitals.smooth is None:
            ratios[knot] = 0
        elif crew.IS_TEAM:
            ratios[knot] = spheres.amplitudes[w, slot, i, knot]
        else:
            ratios[knot] = orbitals.smooth.dot(spin, vec_at(points, knot), row)
    if orbitals.sharp is not None:
        orbitals.sharp.project(crew, spin, row, sphere, points, ratios)
    for knot in ob.spread(spheres.knots):
        spheres.amplitudes[w, slot, i, knot] = weights[knot] * ratios[knot]


@ob.kernel(checked=False, wraparound=False, fuse=True)
def integrate_by_lanes(
    particles: Particles, psi: WaveFunction, spheres: Spheres, dice: Dice, lists: ob.Array, energies: ob.Array
) -> None:
    """`lists[spin, walker or electron or slot]` has room for all spheres, and then for their number."""
    room = lists.shape[2] - 1
    for spin in ob.parallel(2):
        lists[spin, 0, room] = 0
    for w in ob.parallel(particles.walkers):
        for i in range(particles.count):
            for slot in range(spheres.counts[w, i]):
                entry, own = ob.atomic_add(lists, (particles.spin(i), 0, room), 1), lists[particles.spin(i)]
                own[0, entry], own[1, entry], own[2, entry] = w, i, slot
    groups = 1 + particles.walkers * particles.count // (2 * _GROUP)
    for spin, group, lane in ob.parallel(2, groups, _GROUP):  # in equal shares, whose size the host need not know
        total = lists[spin, 0, room]
        turns = (total + _GROUP - 1) // _GROUP
        for turn in range(turns * group // groups, turns * (group + 1) // groups):
            entry = turn * _GROUP + lane
            if entry < total:
                w, i, slot = lists[spin, 0, entry], lists[spin, 1, entry], lists[spin, 2, entry]
                _integrate(particles, psi, spheres, dice, w, i, slot, spin)
    for w in ob.parallel(particles.walkers):
        energies[w] = spheres.energy(w)


@ob.kernel(checked=False, wraparound=False, fuse=True)
def integrate_by_teams(
    particles: Particles, psi: WaveFunction, spheres: Spheres, dice: Dice, energies: ob.Array
) -> None:
    for w, i in ob.teams(particles.walkers, particles.count):
        for slot in range(spheres.counts[w, i]):
            _integrate(particles, psi, spheres, dice, w, i, slot, particles.spin(i))
    for w in ob.teams(particles.walkers):
        energies[w] = spheres.energy(w)


@ob.struct
class SortedPoints:
    """A point's number is its place in the spheres' `amplitudes[walker, slot, i, knot]`."""

    positions: ob.Array  # [axis, point]
    buckets: ob.Array  # of each point
    ranks: ob.Array  # of each point within its bucket
    sizes: ob.Array  # of each bucket, and last of all together
    starts: ob.Array  # of each bucket in `order`
    order: ob.Array


@ob.func
def _first_point(spheres: Spheres, w: int, i: int, slot: int) -> int:
    return ((w * spheres.amplitudes.shape[1] + slot) * spheres.amplitudes.shape[2] + i) * spheres.knots


@ob.kernel(checked=False, wraparound=False, fuse=True)
def sort_points(particles: Particles, table: Any, spheres: Spheres, dice: Dice, q: SortedPoints) -> None:
    for bucket in ob.parallel(BUCKETS + 1):
        q.sizes[bucket] = 0
    for w, i in ob.parallel(particles.walkers, particles.count):
        for slot in range(spheres.counts[w, i]):
            sphere = spheres.sphere(particles, dice, w, i, slot)
            for knot in range(spheres.knots):
                point, bucket = _first_point(spheres, w, i, slot) + knot, table.bucket(sphere.point(knot), _BUCKET_BITS)
                put_vec(q.positions, point, sphere.point(knot))
                q.buckets[point], q.ranks[point] = bucket, ob.atomic_add(q.sizes, bucket, 1)
    for bucket in ob.parallel(BUCKETS):
        if q.sizes[bucket]:  # buckets take their places roughly in turn; only speed depends on that
            q.starts[bucket] = ob.atomic_add(q.sizes, BUCKETS, q.sizes[bucket])
    for w, i in ob.parallel(particles.walkers, particles.count):
        for slot in range(spheres.counts[w, i]):
            for point in range(_first_point(spheres, w, i, slot), _first_point(spheres, w, i + 1, slot)):
                q.order[q.starts[q.buckets[point]] + q.ranks[point]] = point


@ob.kernel(checked=False, wraparound=False, fuse=True)
def read_table(particles: Particles, determinants: Any, spheres: Spheres, q: SortedPoints) -> None:
    """Each team takes an equal stretch of the sorted points."""
    count, slots, n, knots = spheres.amplitudes.shape
    for team in ob.teams(count * n):
        total = q.sizes[BUCKETS]
        for k in range(total * team // (count * n), total * (team + 1) // (count * n)):
            sphere, knot = divmod(q.order[k], knots)
            rest, i = divmod(sphere, n)
            (w, slot), spin, position = divmod(rest, slots), particles.spin(i), vec_at(q.positions, q.order[k])
            ratio = determinants.orbitals.smooth.dot(spin, position, determinants.row_of(w, i, spin))
            spheres.amplitudes[w, slot, i, knot] = ratio


class Quadrature:
    """The launches that fill the amplitudes of placed spheres, and the memory that they work in."""

    def __init__(self, arrays: WalkerArrays, spheres: Spheres) -> None:
        self._spheres, device, points = spheres, arrays.device, spheres.amplitudes.size
        if arrays.crew.IS_TEAM:
            self.points = SortedPoints(
                positions=device.empty((3, points), spheres.offsets.dtype),
                buckets=device.empty(points, np.int32),
                ranks=device.empty(points, np.int64),
                sizes=device.empty(BUCKETS + 1, np.int64),
                starts=device.empty(BUCKETS, np.int64),
                order=device.empty(points, np.int64),
            )
        else:
            self._lists = device.zeros((2, 3, points // spheres.knots + 1), np.int64)

    def launches(self, particles: Particles, psi: WaveFunction, dice: Dice, energies: ob.Array) -> list[Launch]:
        spheres, table = self._spheres, psi.determinants.orbitals.smooth
        if not particles.crew.IS_TEAM:
            return [(integrate_by_lanes, (particles, psi, spheres, dice, self._lists, energies))]
        reading: list[Launch] = [
            (sort_points, (particles, table, spheres, dice, self.points)),
            (read_table, (particles, psi.determinants, spheres, self.points)),
        ]
        return [*reading * (table is not None), (integrate_by_teams, (particles, psi, spheres, dice, energies))]
