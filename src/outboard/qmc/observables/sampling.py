"""Kernels that add each walker's positions, by its weight, to the sums of an observable."""

import math

import outboard as ob
from outboard import Vec
from outboard.qmc.system.geometry import PeriodicCell, fractions, vec_at
from outboard.qmc.system.particles import Particles


@ob.kernel(checked=False, wraparound=False, fuse=True)
def add_density(
    particles: Particles, weights: ob.Array, box: PeriodicCell, corner: Vec, is_periodic: bool, counts: ob.Array
) -> None:
    """`counts[x, y, z]` divides a box."""
    for i, w in ob.parallel(particles.count, particles.walkers):
        d = particles.at(w, i) - corner
        u = fractions(box, d) if is_periodic else box.coordinates(d)
        if min(u.x, u.y, u.z) >= 0 and max(u.x, u.y, u.z) < 1:
            x, y, z = tuple(min(int(a * n), n - 1) for a, n in zip((u.x, u.y, u.z), counts.shape, strict=True))
            counts[x, y, z] += weights[w]


@ob.kernel(checked=False, wraparound=False, fuse=True)
def add_pairs(particles: Particles, weights: ob.Array, reach: float, counts: ob.Array) -> None:
    """`counts[like or unlike, bin]` divides the distances up to `reach`."""
    for i, w in ob.parallel(particles.count, particles.walkers):
        for j in range(i):
            place = particles.from_electron(particles.at(w, i), w, j)[1] * (counts.shape[1] / reach)
            if place < counts.shape[1]:
                counts[particles.pair_kind(i, j), int(place)] += weights[w]


@ob.kernel(checked=False, wraparound=False, fuse=True)
def add_waves(particles: Particles, weights: ob.Array, waves: ob.Array, sums: ob.Array) -> None:
    """`sums[real part, imaginary part or squared size, k]`, of ρ(k) = Σ_i exp(i k·r_i)."""
    for k in ob.teams(waves.shape[1]):
        real = imaginary = square = 0.0
        for w in ob.lanes(particles.walkers):
            x = y = 0.0
            for i in range(particles.count):
                angle = vec_at(waves, k) @ particles.at(w, i)
                x, y = x + math.cos(angle), y + math.sin(angle)
            real += weights[w] * x
            imaginary += weights[w] * y
            square += weights[w] * (x * x + y * y)
        for row, total in enumerate((real, imaginary, square)):
            sums[row, k] += total


@ob.kernel(checked=False, wraparound=False, fuse=True)
def add_positions(particles: Particles, weights: ob.Array, sums: ob.Array) -> None:
    for axis in ob.teams(len(sums)):
        total = 0.0
        for i, w in ob.lanes(particles.count, particles.walkers):
            total += weights[w] * particles.electrons[w, axis, i]
        sums[axis] += total
