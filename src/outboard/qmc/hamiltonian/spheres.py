"""The spheres of a non-local pseudopotential: one about an ion through each electron that is near it.

A sphere on which the potential is weak is kept only now and then, with its weight raised to match. That and the
random turn of its points make the quadrature exact on average.
"""

import math
from typing import Any

import numpy as np

import outboard as ob
from outboard import Vec
from outboard.qmc.system.crews import WalkerArrays
from outboard.qmc.system.geometry import ICOSAHEDRON, Real, put_vec, rotation, rounded_vec, vec_at
from outboard.qmc.system.model import LOCAL, MAX_CHANNELS
from outboard.qmc.system.particles import JUMP, ROTATION, ROULETTE, Dice, Particles

_OCTAHEDRON = np.vstack([np.eye(3), -np.eye(3)])


@ob.struct
class Sphere:
    centre: Vec
    offset: Vec  # of its electron
    radius: float
    turn: tuple[Vec, Vec, Vec]
    directions: ob.Array

    def direction(self, knot: int) -> Vec:
        original = vec_at(self.directions, knot)
        return Vec(self.turn[0] @ original, self.turn[1] @ original, self.turn[2] @ original)

    def point(self, knot: int) -> Vec:
        return self.centre + self.direction(knot) * self.radius


@ob.struct
class Spheres:
    """An electron's spheres fill its first `counts[walker, i]` slots. Later arrays start with [walker, slot]."""

    directions: ob.Array  # [axis, knot]
    counts: ob.Array
    offsets: ob.Array  # [axis, i]: of the electron from the ion
    strengths: ob.Array  # [channel, i]: (2l + 1) v_l, over the number of knots and the chance of being kept
    amplitudes: ob.Array  # [i, knot]: each point's share of the energy

    @property
    def knots(self) -> int:
        return self.directions.shape[1]

    def turn_of(self, i: int) -> int:
        """Which of a walker's random turns an electron's spheres have."""
        return i

    def place(self, potentials: Any, particles: Particles, dice: Dice, w: int, i: int) -> float:
        """List an electron's spheres. Returns the energy of the local parts."""
        local, slot, strengths = 0.0, 0, ob.local(MAX_CHANNELS, np.float64)
        threshold = dice.uniform(w, i, ROULETTE) * potentials.STRONG
        for a in range(len(potentials.reaches)):
            nearest = particles.from_ion(particles.at(w, i), a)[0]
            for image in range(potentials.translations.shape[1]):
                d = nearest + vec_at(potentials.translations, image)
                if d @ d < potentials.reaches[a] ** 2:
                    r, size = math.sqrt(d @ d), 0.0
                    local += potentials.value(a, LOCAL, r)
                    for channel in range(self.strengths.shape[2]):
                        strengths[channel] = (2 * channel + 1) * potentials.value(a, channel, r)
                        size += abs(strengths[channel])
                    if size > threshold:
                        scale = max(1, potentials.STRONG / size) / self.knots
                        for channel in range(self.strengths.shape[2]):
                            self.strengths[w, slot, channel, i] = strengths[channel] * scale
                        put_vec(self.offsets[w, slot], i, d)
                        slot += 1
        self.counts[w, i] = slot
        return local

    def sphere(self, particles: Particles, dice: Dice, w: int, i: int, slot: int) -> Sphere:
        d, turn = vec_at(self.offsets[w, slot], i), rotation(*dice.normals(w, self.turn_of(i), ROTATION))
        rows = tuple(rounded_vec(row, self.directions) for row in turn)
        return Sphere(particles.at(w, i) - d, d, math.sqrt(d @ d), (rows[0], rows[1], rows[2]), self.directions)

    def weight(self, w: int, i: int, slot: int, sphere: Sphere, knot: int) -> float:
        """Σ_l strength_l P_l(cosine of the point's angle from the electron), with Legendre's polynomials."""
        cosine, total, before, legendre = sphere.direction(knot) @ sphere.offset / sphere.radius, 0.0, 0.0, 1.0
        for n in range(self.strengths.shape[2]):
            total += self.strengths[w, slot, n, i] * legendre
            before, legendre = legendre, ((2 * n + 1) * cosine * legendre - n * before) * (1 / (n + 1))
        return total

    def energy(self, w: int) -> float:
        total = 0.0
        for i in ob.spread(self.counts.shape[1]):
            for slot in range(self.amplitudes.shape[1]):
                if slot >= self.counts[w, i]:
                    break
                for knot in range(self.knots):
                    total += self.amplitudes[w, slot, i, knot]
        return total


@ob.kernel(checked=False, wraparound=False, fuse=True)
def choose_jumps(spheres: Spheres, particles: Particles, dice: Dice, time_step: float, jumps: ob.Array) -> None:
    """T-moves, one chance for each electron: a point of amplitude v < 0 has the weight −τ v, and staying has 1.

    `jumps[walker, :, i]` gets the position, and then 1 if electron i is to go there.
    """
    particles.crew.each(particles.walkers, _choose_jumps, spheres, particles, dice, time_step, jumps)


@ob.func
def _choose_jumps(w: int, spheres: Spheres, particles: Particles, dice: Dice, tau: float, jumps: ob.Array) -> None:
    for i in ob.spread(particles.count):
        total, u, chosen_slot, chosen_knot = 1.0, dice.uniform(w, i, JUMP), -1, 0
        for slot in range(spheres.amplitudes.shape[1]):
            if slot >= spheres.counts[w, i]:
                break
            for knot in range(spheres.knots):
                # Each point replaces the choice so far with its share of the total. What is left of u stays uniform.
                weight = tau * max(0, -spheres.amplitudes[w, slot, i, knot])
                rest = u * (total + weight) - total
                if rest > 0:
                    chosen_slot, chosen_knot = slot, knot
                u = rest / weight if rest > 0 else (rest + total) / total
                total += weight
        jumps[w, 3, i] = chosen_slot >= 0
        if chosen_slot >= 0:
            put_vec(jumps[w], i, spheres.sphere(particles, dice, w, i, chosen_slot).point(chosen_knot))


def make_spheres(arrays: WalkerArrays, electrons: int, slots: int, channels: int, real: Real = np.float64) -> Spheres:
    """Six points serve if only s waves are projected out."""
    directions = ICOSAHEDRON if channels > 1 else _OCTAHEDRON
    return Spheres(
        directions=arrays.device.array(directions.T, real),
        counts=arrays.zeros(electrons, dtype=np.int64),
        offsets=arrays.zeros(slots, 3, electrons, dtype=real),
        strengths=arrays.zeros(slots, channels, electrons, dtype=real),
        amplitudes=arrays.zeros(slots, electrons, len(directions), dtype=real),
    )
