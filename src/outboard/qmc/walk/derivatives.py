"""Derivatives of log ψ and of the local energy with respect to the Jastrow's B-spline coefficients.

U is linear in them. One that multiplies the B-spline B adds −B to log ψ for each pair, ½ ∇²B + ∇B·∇ log ψ to the
kinetic energy of each electron, and −(B(new) − B(old)) times its amplitude to each point of a pseudopotential.
"""

import outboard as ob
from outboard.qmc.geometry import Vec, vec_at
from outboard.qmc.jastrow import Radial
from outboard.qmc.orbitals import spline_axis
from outboard.qmc.walk.correlation import Correlation
from outboard.qmc.walk.energy import Measured
from outboard.qmc.walk.particles import Dice, Particles
from outboard.qmc.walk.semilocal import Spheres

LOG_PSI, LOCAL_ENERGY = range(2)


@ob.func
def _partner(
    particles: Particles, jastrow: Correlation, w: int, i: int, position: Vec, k: int
) -> tuple[int, float, Vec, float]:
    """The row of parameters, cut-off, displacement and distance for particle k. The ions follow the electrons."""
    if k < particles.count:
        d, r = particles.from_electron(position, w, k)
        return particles.spin(i) ^ particles.spin(k), jastrow.pairs.cutoff, d, r
    d, r = particles.from_ion(position, k - particles.count)
    return 2 + jastrow.species[k - particles.count], jastrow.ions.cutoff, d, r


@ob.kernel(checked=False, wraparound=False, fuse=True)
def differentiate(
    particles: Particles, jastrow: Correlation, spheres: Spheres, dice: Dice, measured: Measured, out: ob.Array
) -> None:
    """Fills `out[log ψ or energy, row, B-spline, walker]`, for the last measurement."""
    everyone = particles.count + len(jastrow.species)
    for _which, _row, _spline, w in ob.parallel(*out.shape):
        out[_which, _row, _spline, w] = 0
    for w in ob.parallel(particles.walkers):
        for i in range(particles.count):
            for k in range(everyone):
                row, cutoff, d, r = _partner(particles, jastrow, w, i, particles.at(w, i), k)
                if k != i and r < cutoff:
                    b, along = (
                        spline_axis(r / cutoff, Radial.INTERVALS, 1 / cutoff),
                        d @ vec_at(measured.gradients[i], w),
                    )
                    for m in range(4):
                        out[LOG_PSI, row, b.first + m, w] -= b.value[m] * (0.5 if k < particles.count else 1.0)
                        out[LOCAL_ENERGY, row, b.first + m, w] += b.curve[m] / 2 + b.slope[m] * (1 + along) / r
        for slot in range(spheres.counts[w]):
            electron, sphere, total = spheres.electrons[slot, w], spheres.sphere(particles, dice, w, slot), 0.0
            for knot in range(spheres.knots + 1):
                position, amplitude = particles.at(w, electron), -total  # the electron's own place comes last
                if knot < spheres.knots:
                    position, amplitude = sphere.point(knot)[0], spheres.amplitudes[knot, slot, w]
                total += amplitude
                for k in range(everyone):
                    row, cutoff, d, r = _partner(particles, jastrow, w, electron, position, k)
                    if k != electron and r < cutoff:
                        b = spline_axis(r / cutoff, Radial.INTERVALS, 1 / cutoff)
                        for m in range(4):
                            out[LOCAL_ENERGY, row, b.first + m, w] -= amplitude * b.value[m]
