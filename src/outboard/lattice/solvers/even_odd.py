"""Solves D ψ = η through the even sites.

    (D_ee − D_eo D_oo⁻¹ D_oe) ψ_e = η_e − D_eo D_oo⁻¹ η_o,    ψ_o = D_oo⁻¹ (η_o − D_oe ψ_e)

The residual of the whole system is that of the even one, up to rounding.
"""

import numpy as np

from outboard.collective import largest, summed
from outboard.lattice.dirac.kernel import Form
from outboard.lattice.dirac.operator import Operator
from outboard.lattice.fields.accessors import SPINOR_BYTES
from outboard.lattice.fields.field import Field
from outboard.lattice.geometry.lattice import Host
from outboard.lattice.geometry.layout import EVEN, ODD
from outboard.lattice.settings import Solver
from outboard.lattice.solvers import krylov, schwarz

_MARGIN = 0.98  # of the tolerance, for that rounding


def method_for(solver: Solver, twisted_mass: float) -> str:
    return solver.method or ("cg" if twisted_mass else "bicgstab")


def bytes_for_a_column(precision: str, solver: Solver) -> int:
    """At each site of the whole lattice."""
    sloppy_halves = 5 + 2 * solver.restart if solver.method == "gcr" else 7
    return (5 * SPINOR_BYTES["double"] + sloppy_halves * SPINOR_BYTES[precision]) // 2


def _squared_norms(eta: Field, norm: str) -> Host:
    """Of each source. A residual is always taken in the square norm, which bounds its uniform norm."""
    if norm == "square":
        return eta.dot(eta)[1]
    return np.array([largest(np.square(abs(eta.download(k))).sum((4, 5)).max()) for k in range(eta.columns)])


def solve(exact: Operator, sloppy: Operator, eta: Field, solver: Solver) -> tuple[Field, Host, Host]:
    """ψ, and for each column the iterations and the relative residual, recomputed with `exact`."""
    psi, scales = eta.like(), _squared_norms(eta, solver.norm)
    iterations = _solve_even(exact, sloppy, psi, eta, scales, solver)
    odd = psi.parity(1)
    exact.run(odd, psi.parity(0), eta.parity(1), Form(exact.identity, 0.5), ODD)
    exact.divide_odd(odd, odd)
    image, residuals = eta.part(0).like(), np.zeros(eta.columns)
    for k in np.flatnonzero(scales).tolist():
        exact.apply(image, psi.part(k))
        residuals[k] = np.sqrt(summed(image.assign((1, eta.part(k)), (-1, image)))[0] / scales[k])
    if not residuals.max() <= solver.tolerance:
        raise krylov.NotConverged(
            f"no convergence: rounding leaves the residual at {residuals.max():.2e}; ask for a looser tolerance"
        )
    return psi, iterations, residuals


def _solve_even(exact: Operator, sloppy: Operator, psi: Field, eta: Field, scales: Host, solver: Solver) -> Host:
    method = method_for(solver, exact.quark.mu)
    gamma5 = method == "cg"  # it solves the system times γ₅, whose adjoint is the same with −μ
    rhs, spare = exact.field(eta.columns), psi.parity(1)
    exact.divide_odd(spare, eta.parity(1))
    exact.run(rhs, spare, eta.parity(0), Form(exact.identity, 0.5, lower_sign=-1.0 if gamma5 else 1.0), EVEN)
    precisely, tolerance = exact.schur(spare.part(0), gamma5=gamma5), _MARGIN * solver.tolerance
    state = krylov.Progress(psi.parity(0), rhs, precisely, sloppy.precision, scales, tolerance, solver.max_iterations)
    odd = sloppy.field(eta.columns)
    apply = sloppy.schur(odd, gamma5=gamma5)
    if method == "cg":
        krylov.cg(state, apply, sloppy.schur(odd, sign=-1, gamma5=True))
    elif method == "bicgstab":
        krylov.bicgstab(state, apply)
    else:
        krylov.gcr(state, apply, schwarz.preconditioner(sloppy, apply, odd, solver), solver.restart)
    return np.asarray(state.iterations)
