"""Semi-local pseudopotentials: a local part, and a quadrature on the sphere through each electron near an ion.

A sphere on which the potential is weak is kept only now and then, with its weight raised to match. That and the
random turn of its points make the quadrature exact on average.
"""

import math

import numpy as np

import outboard as ob
from outboard.qmc.geometry import ICOSAHEDRON, Vec, put_vec, rotation, vec_at
from outboard.qmc.inputs.system import LOCAL, MAX_CHANNELS, Ion, System
from outboard.qmc.walk.particles import JUMP, ROTATION, ROULETTE, Dice, Particles, per_walker

MAX_KNOTS = len(ICOSAHEDRON)
_OCTAHEDRON = np.vstack([np.eye(3), -np.eye(3)])
_STRONG = 0.1  # hartree: a sphere with this much potential is always kept
_NEGLIGIBLE = 1e-8  # hartree, where a pseudopotential ends


@ob.struct
class Potentials:
    """Channel l of ion a has the terms from `starts[a, l + 1]` to `starts[a, l + 2]`. The local one is l = −1."""

    reaches: ob.Array
    translations: ob.Array  # [axis, image], for the images of an ion that may be within its reach
    starts: ob.Array
    powers: ob.Array
    exponents: ob.Array
    strengths: ob.Array

    def value(self, a: int, channel: int, r: float) -> float:
        total = 0.0
        for t in range(self.starts[a, channel + 1], self.starts[a, channel + 2]):
            term = self.strengths[t] * math.exp(-self.exponents[t] * r * r)
            for _ in range(self.powers[t]):
                term *= r
            total += term
        return total / (r * r)


@ob.struct
class Spheres:
    """A walker's spheres fill its first `counts[walker]` slots, by electron. Arrays end in [slot, walker]."""

    directions: ob.Array  # [axis, knot]
    counts: ob.Array
    electrons: ob.Array
    offsets: ob.Array  # [axis]: of the electron from the ion
    strengths: ob.Array  # [channel]: (2l + 1) v_l, over the number of knots and the chance of being kept
    amplitudes: ob.Array  # [knot]: each point's share of the energy
    totals: ob.Array  # [spin]: the length of each list
    lists: ob.Array  # [spin, slot or walker, n]: all walkers' spheres, in no order

    @property
    def knots(self) -> int:
        return self.directions.shape[1]

    def place(self, potentials: Potentials, particles: Particles, dice: Dice, w: int) -> float:
        """List a walker's spheres. Returns the energy of the local parts."""
        local, slot, strengths = 0.0, 0, ob.local(MAX_CHANNELS, np.float64)
        for i in range(particles.count):
            threshold = dice.uniform(w, i, ROULETTE) * _STRONG
            for a in range(len(potentials.reaches)):
                nearest = particles.from_ion(particles.at(w, i), a)[0]
                for image in range(potentials.translations.shape[1]):
                    d = nearest + vec_at(potentials.translations, image)
                    if d @ d < potentials.reaches[a] ** 2:
                        r, size = math.sqrt(d @ d), 0.0
                        local += potentials.value(a, LOCAL, r)
                        for channel in range(len(self.strengths)):
                            strengths[channel] = (2 * channel + 1) * potentials.value(a, channel, r)
                            size += abs(strengths[channel])
                        if size > threshold:
                            scale = max(1, _STRONG / size) / self.knots
                            for channel in range(len(self.strengths)):
                                self.strengths[channel, slot, w] = strengths[channel] * scale
                            self.electrons[slot, w] = i
                            put_vec(self.offsets[:, slot], w, d)
                            entry = ob.atomic_add(self.totals, particles.spin(i), 1)
                            self.lists[particles.spin(i), 0, entry], self.lists[particles.spin(i), 1, entry] = slot, w
                            slot += 1
        self.counts[w] = slot
        return local

    def sphere(self, particles: Particles, dice: Dice, w: int, slot: int) -> "Sphere":
        i, d = self.electrons[slot, w], vec_at(self.offsets[:, slot], w)
        return Sphere(particles.at(w, i) - d, d, rotation(*dice.normals(w, i, ROTATION)), self.directions)

    def weight(self, w: int, slot: int, cosine: float) -> float:
        """Σ_l strength_l P_l(cosine), with Legendre's polynomials."""
        total, before, legendre = 0.0, 0.0, 1.0
        for n in range(len(self.strengths)):
            total += self.strengths[n, slot, w] * legendre
            before, legendre = legendre, ((2 * n + 1) * cosine * legendre - n * before) * (1 / (n + 1))
        return total

    def energy(self, w: int) -> float:
        total = 0.0
        for slot in range(self.counts[w]):
            for knot in range(self.knots):
                total += self.amplitudes[knot, slot, w]
        return total


@ob.struct
class Sphere:
    centre: Vec
    offset: Vec  # of its electron
    turn: tuple[Vec, Vec, Vec]
    directions: ob.Array

    def point(self, knot: int) -> tuple[Vec, float]:
        """A point, and the cosine of its angle from the electron."""
        original, r = vec_at(self.directions, knot), math.sqrt(self.offset @ self.offset)
        direction = Vec(self.turn[0] @ original, self.turn[1] @ original, self.turn[2] @ original)
        return self.centre + direction * r, direction @ self.offset / r


@ob.kernel(checked=False, wraparound=False, fuse=True)
def choose_jumps(spheres: Spheres, particles: Particles, dice: Dice, time_step: float, jumps: ob.Array) -> None:
    """T-moves, one chance for each electron: a point of amplitude v < 0 has the weight −τ v, and staying has 1.

    `jumps[4 i:, walker]` gets the position, and then 1 if electron i is to go there.
    """
    for w in ob.parallel(particles.walkers):
        for i in range(particles.count):
            jumps[4 * i + 3, w] = 0
        electron, total, u = -1, 1.0, 0.0
        for slot in range(spheres.counts[w]):
            if spheres.electrons[slot, w] != electron:
                electron = spheres.electrons[slot, w]
                total, u = 1.0, dice.uniform(w, electron, JUMP)
            chosen = -1
            for knot in range(spheres.knots):
                # Each point replaces the choice so far with its share of the total. What is left of u stays uniform.
                weight = time_step * max(0, -spheres.amplitudes[knot, slot, w])
                rest = u * (total + weight) - total
                chosen, u = (knot, rest / weight) if rest > 0 else (chosen, (rest + total) / total)
                total += weight
            if chosen >= 0:
                put_vec(jumps[4 * electron :], w, spheres.sphere(particles, dice, w, slot).point(chosen)[0])
                jumps[4 * electron + 3, w] = 1


def _reach(ion: Ion) -> float:
    r = np.linspace(0.05, 20, 400)
    size = sum((abs(t.strength) * r ** (t.power - 2) * np.exp(-t.exponent * r * r) for t in ion.terms), 0 * r)
    return float(r[size > _NEGLIGIBLE].max(initial=0))


def make_potentials(device: ob.Device, system: System) -> Potentials:
    channels = [[t for t in ion.terms if t.channel == c] for ion in system.ions for c in range(LOCAL, MAX_CHANNELS + 1)]
    terms, reaches = [t for channel in channels for t in channel], [_reach(ion) for ion in system.ions]
    return Potentials(
        reaches=device.array(reaches),
        translations=device.array(system.translations(max(reaches)).T),
        starts=device.array(np.cumsum([0, *map(len, channels[:-1])]).reshape(len(system.ions), -1)),
        powers=device.array([t.power for t in terms], np.int64),
        exponents=device.array([t.exponent for t in terms]),
        strengths=device.array([t.strength for t in terms]),
    )


def channel_count(system: System) -> int:
    return max((t.channel + 1 for ion in system.ions for t in ion.terms), default=0)


def slot_count(system: System) -> int:
    """The most spheres that a walker can have. Ions that both reach an electron overlap each other."""
    ions = [ion for ion in system.ions if any(t.channel != LOCAL for t in ion.terms)]
    positions, reaches, most = np.array([ion.position for ion in ions]), np.array([_reach(ion) for ion in ions]), 0
    for position, reach in zip(positions, reaches, strict=True):
        d = system.shortest(position - positions) + system.translations(2 * reaches.max())[:, None]
        most = max(most, int((np.linalg.norm(d, axis=-1) < reach + reaches).sum()))
    return most * system.electrons


def make_spheres(device: ob.Device, system: System, walkers: int) -> Spheres:
    """Six points serve if only s waves are projected out."""
    channels, slots = channel_count(system), slot_count(system)
    directions = ICOSAHEDRON if channels > 1 else _OCTAHEDRON
    return Spheres(
        directions=device.array(directions.T),
        counts=device.zeros(walkers, np.int64),
        electrons=per_walker(device, walkers, slots, dtype=np.int64),
        offsets=per_walker(device, walkers, 3, slots),
        strengths=per_walker(device, walkers, channels, slots),
        amplitudes=per_walker(device, walkers, len(directions), slots),
        totals=device.zeros(2, np.int64),
        lists=device.zeros((2, 2, max(1, slots) * walkers), np.int64),
    )
