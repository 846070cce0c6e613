"""The preconditioner: a correction from the coarse lattice, and then the smoother."""

from outboard.lattice.fields.field import Field
from outboard.lattice.fields.vectors import Map
from outboard.lattice.solvers.multigrid.coarse_operator import CoarseOperator, CoarseSolver
from outboard.lattice.solvers.schwarz import Smoother


def preconditioner(coarse: CoarseOperator, smoother: Smoother) -> Map:
    """S⁻¹ is the block of D⁻¹ between even sites, so only those pass to and from the coarse lattice."""
    transfer, columns = coarse.transfer, smoother.odd.columns
    solver, amplitudes = CoarseSolver(coarse, columns), transfer.field(columns)

    def precondition(z: Field, r: Field) -> None:
        transfer.restrict(amplitudes, r)
        solver.solve(amplitudes)
        transfer.prolong(z, amplitudes)
        smoother.improve(z, r)

    return Map(precondition)
