"""The Schwarz smoother for the even-odd operator S: red-black sweeps, in every block of the lattice on its own.

    z_o = A⁻¹ H z_e / 2,    z_e ← z_e + ω [A⁻¹ (r + H z_o / 2) − z_e]

The spectrum of A⁻¹ S nearly fills a disc, where a Krylov method gains little over a fixed ω. So a sweep is two passes
of the operator's kernel and nothing else: no sums, and no algebra. Blocks drop the hops that leave them, and so need no
messages. Without blocks it is the alternating method, whose domains are the single sites.
"""

from collections.abc import Sequence

import outboard as ob
from outboard.lattice.dirac.kernel import Form
from outboard.lattice.dirac.operator import Operator
from outboard.lattice.fields.accessors import Diagonal
from outboard.lattice.fields.field import Field
from outboard.lattice.geometry.lattice import Extents
from outboard.lattice.geometry.layout import EVEN, ODD

_OMEGA = 1.2


def fitted_domain(local: Extents, wanted: Sequence[int]) -> Extents:
    """The least even extents from `wanted` up that divide a rank's, or else those."""
    return tuple(
        next((n for n in range(least + least % 2, extent, 2) if extent % n == 0), extent)
        for extent, least in zip(local, wanted, strict=True)
    )


def _nearly_inverse(operator: Operator, parity: int, mu: float) -> tuple[Diagonal, tuple[float, float]]:
    """(A + iμγ₅)⁻¹ as a diagonal and its twist, which is exact where A is a number."""
    inverse, mass = operator.inverse(0.0, parity), operator.quark.mass
    twist = -mu / (mass**2 + mu**2)
    return ob.replace(inverse, scale=inverse.scale * mass**2 / (mass**2 + mu**2)), (twist, twist)


class Smoother:
    """`cycles` of `steps` sweeps each, in blocks of the extents `domain`. It overwrites `odd`."""

    def __init__(self, operator: Operator, odd: Field, domain: Extents | None, cycles: int, steps: int) -> None:
        self.operator, self.odd, self.domain, self.cycles, self.steps = operator, odd, domain, cycles, steps
        inverse, twist = _nearly_inverse(operator, 1, operator.odd_twist)
        self.to_odd = Form(inverse, 0.5, True, twist)
        inverse, twist = _nearly_inverse(operator, 0, operator.quark.mu)
        weighted = ob.replace(inverse, scale=_OMEGA * inverse.scale)
        self.first = Form(weighted, 0.0, twist=(_OMEGA * twist[0], 0.0))
        self.to_even = Form(inverse, _OMEGA / 2, True, twist, relaxation=(_OMEGA, 1 - _OMEGA))
        self.sourceless = Form(inverse, 0.5, True, twist)
        if domain:
            self.dirac, self.rho, self.dz = operator.schur(odd), odd.like(), odd.like()

    def _sweep(self, z: Field, r: Field, to_even: Form, count: int, domain: Extents | None = None) -> None:
        for _ in range(count):
            self.operator.run(self.odd, z, z, self.to_odd, ODD, domain)
            self.operator.run(z, self.odd, r, to_even, EVEN, domain)

    def _solve_blocks(self, z: Field, r: Field) -> None:
        self.operator.run(z, r, r, self.first, EVEN, self.domain)
        self._sweep(z, r, self.to_even, self.steps, self.domain)

    def improve(self, z: Field, r: Field, cycles: int | None = None) -> None:
        """Brings z nearer to S⁻¹ r."""
        cycles = self.cycles if cycles is None else cycles
        if not self.domain:
            self._sweep(z, r, self.to_even, cycles * self.steps)
            return
        for _ in range(cycles):
            self.rho[...] = self.dirac @ z
            self.rho[...] = r - self.rho
            self._solve_blocks(self.dz, self.rho)
            z += self.dz

    def solve(self, z: Field, r: Field) -> None:
        """The same from z = 0."""
        self._solve_blocks(z, r)
        self.improve(z, r, self.cycles - 1)

    def damp(self, z: Field, sweeps: int) -> None:
        """Relaxes S z = 0 on the whole lattice, which leaves the low modes of z."""
        self._sweep(z, z, self.sourceless, sweeps)
