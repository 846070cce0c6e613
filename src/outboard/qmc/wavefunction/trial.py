"""Puts a system's trial wave function on a device."""

import numpy as np

from outboard.qmc.system.crews import WalkerArrays
from outboard.qmc.system.geometry import Real
from outboard.qmc.system.model import System
from outboard.qmc.wavefunction import cusps, three_body
from outboard.qmc.wavefunction.determinant import make_determinants
from outboard.qmc.wavefunction.expansion import make_minors, write_program
from outboard.qmc.wavefunction.jastrow import OneBody, Radial, TwoBody, jastrow_state, spline_cubics
from outboard.qmc.wavefunction.jastrow_form import Jastrow
from outboard.qmc.wavefunction.orbitals import make_orbitals, orbital_type
from outboard.qmc.wavefunction.product import WaveFunction

MAX_DELAY = 32


def delay_for(electrons: int) -> int:
    return max(1, min(MAX_DELAY, electrons // 8))


class Trial:
    """`psi` is the wave function. Without a Jastrow its factors reach nowhere, so the same kernels serve."""

    def __init__(
        self, arrays: WalkerArrays, system: System, jastrow: Jastrow | None, real: Real, margin: float
    ) -> None:
        self._device, self._system, n = arrays.device, system, system.electrons
        self.program = write_program(system.expansion) if system.expansion else None
        minors = make_minors(arrays, system.widths, self.program) if self.program else None
        orbitals, delay = make_orbitals(arrays, system, real, margin), delay_for(n)
        counts = system.up, system.down
        self._determinants = make_determinants(arrays, orbitals, counts, orbital_type(system, real), delay, minors)
        self._states = [jastrow_state(arrays, n, np.float64, has_partners) for has_partners in (False, True, False)]
        self._cusps = cusps.cusp_table(system) if jastrow else (np.zeros(1), np.zeros(1))
        self.set_parameters(jastrow)

    def set_parameters(self, jastrow: Jastrow | None) -> None:
        """The wave function must then be rebuilt from the positions."""
        self.jastrow, device, (one, two, three) = jastrow, self._device, self._states
        if jastrow and self.program and self._determinants.minors:
            self._determinants.minors.factors[...] = self.program.factors_for(jastrow.ci_coefficients(self._system))
        cubics = np.split(spline_cubics(jastrow.coefficients()), [2]) if jastrow else [np.zeros(1)] * 2
        reaches = (jastrow.pair_cutoff, max(jastrow.ion_cutoff, float(self._cusps[0].max()))) if jastrow else (0.0, 0.0)
        pairs = Radial(device.array(cubics[0].ravel()), jastrow.pair_cutoff if jastrow else 1.0)
        ions = Radial(device.array(cubics[1].ravel()), jastrow.ion_cutoff if jastrow else 1.0)
        cutoffs, cusp_cubics = (device.array(part.ravel()) for part in self._cusps)
        factors = [OneBody(*one, reaches[1], ions, cusp_cubics, cutoffs), TwoBody(*two, reaches[0], pairs)]
        if jastrow and jastrow.triplets is not None:
            gamma = device.array(three_body.in_bohr(jastrow.triplets, jastrow.triplet_cutoff))
            factors.append(three_body.ThreeBody(*three, jastrow.triplet_cutoff, gamma))
        self.psi = WaveFunction(self._determinants, tuple(factors), reaches[0])
