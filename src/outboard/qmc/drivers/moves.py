"""Moves each electron of each walker once, by drift and diffusion with a Metropolis test."""

import math
from typing import Any

import outboard as ob
from outboard import Vec
from outboard.qmc.system.geometry import vec_at
from outboard.qmc.system.particles import CUSP, MOVE, TOSS, Dice, Particles
from outboard.qmc.wavefunction.product import WaveFunction

ACCEPTED, TRIED_SQUARES, ACCEPTED_SQUARES = range(3)  # the rows of `counts`; the squares are of the diffusion
_FAR = 2.0  # bohr from every ion, beyond which VMC's step grows no more


@ob.struct
class Gaussian:
    """Where a move may end: about `mean`, with the variance `tau` on each axis."""

    mean: Vec
    tau: float

    def draw(self, dice: Dice, w: int, i: int) -> Vec:
        x, y, z, _unused = dice.normals(w, i, MOVE)
        return self.mean + Vec(x, y, z) * math.sqrt(self.tau)

    def spread_to(self, point: Vec) -> float:
        return (point - self.mean) @ (point - self.mean) / self.tau

    def density(self, point: Vec) -> float:
        return math.exp(-self.spread_to(point) / 2) / (math.tau * self.tau * math.sqrt(math.tau * self.tau))


@ob.struct
class Mixture(Gaussian):
    """The same, but with some `chance` as exp(−2 ζ r) about a nucleus."""

    nucleus: Vec
    zeta: float
    chance: float

    def draw(self, dice: Dice, w: int, i: int) -> Vec:
        x, y, z, _unused = dice.normals(w, i, MOVE)
        noise, u = Vec(x, y, z), dice.uniforms(w, i, CUSP)
        r = -math.log(u[1] * u[2] * u[3]) / (2 * self.zeta)
        if u[0] < self.chance:
            return self.nucleus + noise * (r / math.sqrt(noise @ noise))
        return self.mean + noise * math.sqrt(self.tau)

    def density(self, point: Vec) -> float:
        d = point - self.nucleus
        near = self.zeta**3 / math.pi * math.exp(-2 * self.zeta * math.sqrt(d @ d))
        return (1 - self.chance) * Gaussian(self.mean, self.tau).density(point) + self.chance * near


@ob.func
def _drift(gradient: Vec, tau: float, a: float = 0.5) -> Vec:
    """τ ∇ log ψ, shortened where that diverges at a node, as Umrigar, Nightingale and Runge do."""
    return gradient * (2 * tau / (1 + math.sqrt(1 + 2 * a * tau * (gradient @ gradient))))


@ob.struct
class Walk:
    """How to move. DMC keeps to one time step and to one side of the nodes, and starts with the T-moves in `jumps`.

    VMC scales its steps with the distance to the nearest ion, down to that ion's `cores`, so that electrons in all
    shells move about equally often.
    """

    time_step: float
    is_dmc: bool
    has_jumps: bool
    cores: ob.Array
    jumps: ob.Array

    def proposal(self, particles: Particles, position: Vec, gradient: Vec) -> Any:
        scale = 1.0
        if not self.is_dmc:
            scale = _FAR**2
            for a in ob.spread(len(self.cores)):
                d = particles.from_ion(position, a)[0]
                scale = min(scale, d @ d + self.cores[a] ** 2)
        return Gaussian(position + _drift(gradient, self.time_step * scale), self.time_step * scale)


@ob.struct
class WalkNearNuclei(Walk):
    """DMC with the `bare` nuclei, of these `charges`, as Umrigar, Nightingale and Runge do it.

    The drift stops at the nearest of them. The share of the Gaussian that would have passed it becomes a 1s density.
    """

    bare: ob.Array
    charges: ob.Array

    def proposal(self, particles: Particles, position: Vec, gradient: Vec) -> Any:
        tau, z, charge, d = self.time_step, math.inf, 0.0, position
        for k in range(len(self.bare)):
            offset, r = particles.from_ion(position, self.bare[k])
            if r < z:
                z, charge, d = r, self.charges[k], offset
        outward, speed = d * (1 / z), math.sqrt(gradient @ gradient) + 1e-100
        a = (1 + gradient @ outward / speed) / 2 + (charge * z) ** 2 / (10 * (4 + (charge * z) ** 2))
        drift = _drift(gradient, tau, a)
        reached = z + drift @ outward
        height, x = max(reached, 0.0), min(reached / math.sqrt(tau), 10.0)
        mean = position - d + outward * height + (drift - outward * (drift @ outward)) * (2 * height / (z + height))
        chance = 1 / (1 + math.exp(x * (1.5976 + 0.070566 * x * x)))  # the normal tail beyond x, within 2e-4
        return Mixture(mean, tau, position - d, math.sqrt(charge * charge + 1 / tau), chance)


@ob.kernel(checked=False, wraparound=False, fuse=True)
def sweep(particles: Particles, psi: WaveFunction, walk: Walk, dice: Dice, counts: ob.Array) -> None:
    particles.crew.each(particles.walkers, _sweep, particles, psi, walk, dice, counts)


@ob.func
def _sweep(w: int, particles: Particles, psi: WaveFunction, walk: Walk, dice: Dice, counts: ob.Array) -> None:
    n = particles.count
    for turn in range(0 if walk.has_jumps else n, 2 * n):
        is_jump = turn < n
        i = turn if is_jump else turn - n
        if is_jump and walk.jumps[w, 3, i] == 0:
            continue
        old, work = particles.at(w, i), psi.prepare(particles, w, i)
        forth = walk.proposal(particles, old, psi.gradient(particles, w, i, work))
        new = vec_at(walk.jumps[w], i) if is_jump else forth.draw(dice, w, i)
        site = psi.locate(particles, w, i, new)
        ratio, gradient = psi.propose(particles, w, i, site, work)
        odds = ratio * ratio * walk.proposal(particles, new, gradient).density(old)
        accepted = dice.uniform(w, i, TOSS) * forth.density(new) < odds and (ratio > 0 or not walk.is_dmc)
        if is_jump:
            accepted = ratio != 0
        else:
            counts[ACCEPTED, w] += accepted
            counts[TRIED_SQUARES, w] += forth.spread_to(new)
            counts[ACCEPTED_SQUARES, w] += accepted * forth.spread_to(new)
        psi.settle(particles, w, i, site, work, accepted)
        psi.complete(particles, w, turn == 2 * n - 1)
