"""Solves D ψ = η through the even sites.

    (D_ee − D_eo D_oo⁻¹ D_oe) ψ_e = η_e − D_eo D_oo⁻¹ η_o,    ψ_o = D_oo⁻¹ (η_o − D_oe ψ_e)

The residual of the whole system is that of the even one, up to rounding.
"""

from dataclasses import dataclass

import numpy as np

from outboard.collective import largest
from outboard.lattice.dirac.kernel import Form
from outboard.lattice.dirac.operator import Operator
from outboard.lattice.fields.field import Field
from outboard.lattice.fields.vectors import Map
from outboard.lattice.geometry.lattice import Host
from outboard.lattice.geometry.layout import EVEN, ODD


def _squared_norms(eta: Field, norm: str) -> Host:
    """Of each source. A residual is always taken in the square norm, which bounds its uniform norm."""
    if norm == "square":
        return eta.norm2().numpy().real
    return np.array([largest(np.square(abs(eta.download(k))).sum((4, 5)).max()) for k in range(eta.columns)])


@dataclass(frozen=True)
class LinearSystem:
    """Some sources, the squared norms that their residuals are measured by, and their solutions so far."""

    exact: Operator
    eta: Field
    psi: Field
    scales: Host
    iterations: Host

    @staticmethod
    def of(exact: Operator, eta: Field, norm: str) -> "LinearSystem":
        return LinearSystem(exact, eta, eta.like(), _squared_norms(eta, norm), np.zeros(eta.columns, int))

    def part(self, first: int, count: int) -> "LinearSystem":
        """A view of some columns."""
        eta, psi, which = self.eta.part(first, count), self.psi.part(first, count), slice(first, first + count)
        return LinearSystem(self.exact, eta, psi, self.scales[which], self.iterations[which])

    def even_source(self, gamma5: bool) -> Field:
        rhs, spare = self.exact.field(self.eta.columns), self.psi.parity(1)
        self.exact.divide_odd(spare, self.eta.parity(1))
        form = Form(self.exact.identity, 0.5, lower_sign=-1.0 if gamma5 else 1.0)
        self.exact.run(rhs, spare, self.eta.parity(0), form, EVEN)
        return rhs

    def even_operator(self, columns: int, gamma5: bool) -> Map:
        return self.exact.schur(self.psi.parity(1).part(0, columns), gamma5=gamma5)

    def complete(self) -> Host:
        """Fills in the odd sites. Returns each column's relative residual, on the whole lattice."""
        odd, image, norms = self.psi.parity(1), self.eta.like(columns=1), []
        self.exact.run(odd, self.psi.parity(0), self.eta.parity(1), Form(self.exact.identity, 0.5), ODD)
        self.exact.divide_odd(odd, odd)
        for k in range(self.eta.columns):
            self.exact.apply(image, self.psi.part(k))
            image[...] = self.eta.part(k) - image
            norms.append(image.norm2())
        found = np.concatenate([each.numpy().real for each in norms])
        return np.asarray(np.sqrt(found / np.where(self.scales > 0, self.scales, 1)))
