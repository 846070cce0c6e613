"""Moves each electron of each walker once, by drift and diffusion with a Metropolis test."""

import math

import outboard as ob
from outboard.qmc.geometry import Vec, put_vec, vec_at
from outboard.qmc.walk.correlation import Correlation
from outboard.qmc.walk.particles import MOVE, TOSS, Dice, Particles
from outboard.qmc.walk.slater import Slater

ACCEPTED, TRIED_SQUARES, ACCEPTED_SQUARES = range(3)  # the rows of `counts`; the squares are of the diffusion
_FAR = 2.0  # bohr from every ion, beyond which VMC's step grows no more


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

    def time_step_at(self, particles: Particles, position: Vec) -> float:
        scale = 1.0
        if not self.is_dmc:
            scale = _FAR**2
            for a in range(len(self.cores)):
                d = particles.from_ion(position, a)[0]
                scale = min(scale, d @ d + self.cores[a] ** 2)
        return self.time_step * scale


@ob.func
def _drift(gradient: Vec, tau: float) -> Vec:
    """τ ∇ log ψ, shortened where that diverges at a node, as Umrigar, Nightingale and Runge do."""
    return gradient * (2 * tau / (1 + math.sqrt(1 + tau * (gradient @ gradient))))


@ob.kernel(checked=False, wraparound=False, fuse=True)
def sweep(particles: Particles, slater: Slater, jastrow: Correlation, walk: Walk, dice: Dice, counts: ob.Array) -> None:
    n = particles.count
    for w in ob.parallel(particles.walkers):
        for turn in range(0 if walk.has_jumps else n, 2 * n):
            is_jump = turn < n
            i = turn if is_jump else turn - n
            if is_jump and walk.jumps[4 * i + 3, w] == 0:
                continue
            old = particles.at(w, i)
            before, tau = jastrow.share(particles, w, i, old), walk.time_step_at(particles, old)
            x, y, z, _unused = dice.normals(w, i, MOVE)
            noise, gradient = Vec(x, y, z), slater.derivatives(particles, w, i)[0] - before.gradient
            new = old + _drift(gradient, tau) + noise * math.sqrt(tau)
            if is_jump:
                new = vec_at(walk.jumps[4 * i :], w)
            ratio, gradient = slater.propose(particles, w, i, new)
            after, tau_back = jastrow.share(particles, w, i, new), walk.time_step_at(particles, new)
            back = old - new - _drift(gradient - after.gradient, tau_back)
            exponent = 2 * (before.value - after.value) + (noise @ noise - back @ back / tau_back) / 2
            odds = ratio * ratio * math.exp(exponent) * (tau / tau_back) * math.sqrt(tau / tau_back)
            accepted = dice.uniform(w, i, TOSS) < odds and (ratio > 0 or not walk.is_dmc)
            if is_jump:
                accepted = ratio != 0
            else:
                counts[ACCEPTED, w] += accepted
                counts[TRIED_SQUARES, w] += noise @ noise
                counts[ACCEPTED_SQUARES, w] += accepted * (noise @ noise)
            slater.settle(particles, w, i, ratio, accepted)
            put_vec(particles.electrons[3 * i :], w, new if accepted else old)
