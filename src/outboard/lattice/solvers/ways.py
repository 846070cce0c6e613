"""The ways to solve: a method, and the precision that it iterates in."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from outboard.lattice.dirac.operator import Operator
from outboard.lattice.fields.accessors import SPINOR_BYTES
from outboard.lattice.fields.field import Field
from outboard.lattice.fields.vectors import Map
from outboard.lattice.settings import GCR_DOMAIN, Solver
from outboard.lattice.solvers import krylov
from outboard.lattice.solvers.even_odd import LinearSystem
from outboard.lattice.solvers.multigrid.coarse_operator import CoarseOperator
from outboard.lattice.solvers.multigrid.cycle import preconditioner
from outboard.lattice.solvers.progress import Progress, Stalled
from outboard.lattice.solvers.schwarz import Smoother, fitted_domain

_MARGIN = 0.98  # of the tolerance, for the rounding between the even system and the whole
# Iterations without headway that make a stall. CG has none: its residual cannot rise, and no way is safer.
_PATIENCE = {"cg": float("inf"), "bicgstab": 80, "gcr": 40, "multigrid": 20}


class Way(NamedTuple):
    method: str
    precision: str

    def __str__(self) -> str:
        return f"{self.method} in {self.precision} precision"

    def most_iterations(self, solver: Solver) -> int:
        """A limit that is meant for gcr or multigrid gives CG an iteration for each sweep of their smoother."""
        stands_in = self.method == "cg" and solver.method in ("gcr", "multigrid")
        return solver.max_iterations * (solver.cycles * solver.steps if stands_in else 1)

    def bytes_for_a_column(self, solver: Solver) -> int:
        """At each site of the whole lattice."""
        sloppy_halves = 5 + 2 * solver.restart if self.method in ("gcr", "multigrid") else 6
        return (6 * SPINOR_BYTES["double"] + sloppy_halves * SPINOR_BYTES[self.precision]) // 2


def _preconditioner(sloppy: Operator, odd: Field, coarse: CoarseOperator | None, solver: Solver) -> Map:
    local = odd.layout.lattice.local
    domain = None if solver.domain is None else fitted_domain(local, solver.domain)
    if coarse is None:
        return Map(Smoother(sloppy, odd, domain or fitted_domain(local, GCR_DOMAIN), solver.cycles, solver.steps).solve)
    scratch = odd if odd.precision == "single" else odd.like("single")
    cycle = preconditioner(coarse, Smoother(coarse.fine, scratch, domain, solver.cycles, solver.steps))
    if scratch is odd:
        return cycle
    given, image = scratch.like(), scratch.like()

    def in_single(z: Field, r: Field) -> None:
        given[...] = r
        image[...] = cycle @ given
        z[...] = image

    return Map(in_single)


def iterate(
    system: LinearSystem, method: str, sloppy: Operator, coarse: CoarseOperator | None, solver: Solver,
    review: Callable[[Progress], None],
) -> None:  # fmt: skip
    """Solves for the even sites, from what they hold. After `Stalled`, they hold what was reached."""
    gamma5 = method == "cg"  # it solves the system times γ₅, whose adjoint is the same with −μ
    x, targets = system.psi.parity(0), (_MARGIN * solver.tolerance) ** 2 * system.scales
    state = Progress(
        x, system.even_source(gamma5), partial(system.even_operator, gamma5=gamma5), sloppy.precision, targets,
        system.iterations, Way(method, sloppy.precision).most_iterations(solver), _PATIENCE[method], review,
    )  # fmt: skip
    odd = sloppy.field(x.columns)
    dirac = sloppy.schur(odd, gamma5=gamma5)
    try:
        if method == "cg":
            krylov.cg(state, dirac, sloppy.schur(odd, sign=-1, gamma5=True))
        elif method == "bicgstab":
            krylov.bicgstab(state, dirac)
        else:
            krylov.gcr(state, dirac, _preconditioner(sloppy, odd, coarse, solver), solver.restart)
    except Stalled:
        x += state.dx
        raise
