"""The Jastrow factor exp(−U), from the benchmark's radial B-splines. It keeps no state between moves."""

import numpy as np

import outboard as ob
from outboard.qmc.geometry import Vec
from outboard.qmc.inputs import cusps
from outboard.qmc.inputs.jastrow_form import Jastrow
from outboard.qmc.inputs.system import System
from outboard.qmc.jastrow import Radial, Terms, spline_cubics
from outboard.qmc.walk.particles import Particles


@ob.struct
class CuspRadial(Radial):
    INTERVALS = cusps.INTERVALS


@ob.struct
class Share:
    """All of U that involves one electron, with its gradient and Laplacian there. `pairs` is the two-body part."""

    value: float = 0.0
    pairs: float = 0.0
    gradient: Vec = Vec(0.0, 0.0, 0.0)
    laplacian: float = 0.0

    def plus(self, t: Terms) -> "Share":
        return Share(self.value + t[0], self.pairs, self.gradient + Vec(t[1], t[2], t[3]), self.laplacian + t[4])


@ob.struct
class Correlation:
    """A pair's kind is 0 for like spins and 1 for unlike. An ion's is `species[a]`, and for its cusp a itself."""

    is_on: bool
    pairs: Radial
    ions: Radial
    species: ob.Array
    cusp_cubics: ob.Array
    cusp_cutoffs: ob.Array

    def share(self, particles: Particles, w: int, i: int, position: Vec) -> Share:
        """Of electron i, were it at `position`. The compiler drops the parts that the caller does not use."""
        share = Share()
        if self.is_on:
            for j in range(particles.count):
                if j != i:
                    d, r = particles.from_electron(position, w, j)
                    share = share.plus(self.pairs.terms_at(particles.spin(i) ^ particles.spin(j), d, r))
            share = ob.replace(share, pairs=share.value)
            for a in range(len(self.species)):
                d, r = particles.from_ion(position, a)
                share = share.plus(self.ions.terms_at(self.species[a], d, r))
                if r < self.cusp_cutoffs[a]:
                    share = share.plus(CuspRadial(self.cusp_cubics, self.cusp_cutoffs[a]).terms_at(a, d, r))
        return share


def make_correlation(device: ob.Device, system: System, jastrow: Jastrow | None) -> Correlation:
    species = device.array([system.elements.index(ion.element) for ion in system.ions])
    if jastrow is None:
        unused = device.zeros(1)
        return Correlation(False, Radial(unused, 1.0), Radial(unused, 1.0), species, unused, unused)
    cutoffs, cubics = cusps.cusp_table(system)
    pairs, ions = radials(device, jastrow)
    return Correlation(True, pairs, ions, species, device.array(cubics.ravel()), device.array(cutoffs))


def radials(device: ob.Device, jastrow: Jastrow) -> tuple[Radial, Radial]:
    pairs, ions = (device.array(part.ravel()) for part in np.split(spline_cubics(jastrow.coefficients()), [2]))
    return Radial(pairs, jastrow.pair_cutoff), Radial(ions, jastrow.ion_cutoff)
