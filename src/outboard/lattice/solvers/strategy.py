"""Chooses how to solve, and goes on by a safer way after a stall.

A solve starts with the method that needs no set-up, on one source. Multigrid takes over once the iterations that are
foreseen, with those that earlier solves have wasted, cost more than its set-up. Costs are counted, never timed, so the
choice is the same at every run and on every rank.
"""

import math
import socket
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import outboard as ob
from outboard.lattice.dirac.operator import Operator
from outboard.lattice.dirac.precisions import Operators
from outboard.lattice.fields.field import Field
from outboard.lattice.geometry.lattice import spelled
from outboard.lattice.settings import Solver
from outboard.lattice.solvers.even_odd import LinearSystem
from outboard.lattice.solvers.multigrid.coarse_operator import CoarseOperator
from outboard.lattice.solvers.multigrid.subspace import SubspaceSettings, has_subspace, subspace_of
from outboard.lattice.solvers.progress import NotConverged, Progress, Stalled
from outboard.lattice.solvers.schwarz import fitted_domain
from outboard.lattice.solvers.ways import Way, iterate

_MOST_COLUMNS = 12  # more share the loads of links no better
_MEMORY_SHARE = 0.7  # of what is free, that a batch may take
_SMALLEST_FOR_MULTIGRID = 8**4  # sites; on fewer, no solve takes as long as compiling its kernels
# In iterations of BiCGStab or CG, for one source of a batch:
_SUBSPACE_COST, _COARSENING_COST, _COST_OF_A_DIGIT = 580, 80, 8
_EARLIEST_VERDICT = 24  # iterations
_HORIZON = 2  # times the iterations so far: a forecast from a plateau is endless
_LEAST_SPAN = 16  # iterations in which multigrid must gain a digit
_ROUNDING = 4e-15  # a relative residual that no way is likely to better


@dataclass(frozen=True, kw_only=True)
class Effort:
    """What solves took.

    Attributes:
        iterations, residual: For several sources, the sum and the largest.
        seconds, setup_seconds: In the solver, without copies; the part that made multigrid's subspace and operator.
        method, precision, compression: The last way that was tried.
    """

    iterations: int
    residual: float
    seconds: float
    setup_seconds: float
    method: str
    precision: str
    compression: int

    @staticmethod
    def total(efforts: "Sequence[Effort]") -> dict[str, Any]:
        """As keywords."""
        sums = {
            name: sum(getattr(each, name) for each in efforts) for name in ("iterations", "seconds", "setup_seconds")
        }
        last = {
            name: getattr(efforts[-1], name) if efforts else None for name in ("method", "precision", "compression")
        }
        return sums | last | {"residual": max((each.residual for each in efforts), default=0.0)}


class _Outpaced(Stalled):
    """Multigrid will be quicker."""


def _check_pace(state: Progress) -> None:
    """Multigrid gains a digit in a few iterations. CG slows as the lattice grows, so a larger one can wait longer."""
    span = max(_LEAST_SPAN, 2 * state.r.layout.lattice.volume**0.25)
    since, earlier = next((entry for entry in reversed(state.history) if entry[0] <= state.steps - span), (0, math.inf))
    if (state.is_open & (state.lowest > earlier / 100) & (state.lowest > 100 * state.targets)).any():
        raise Stalled(f"the residual did not fall tenfold in {state.steps - since} iterations")


class Strategy:
    """For one flavour on one field. It learns from solve to solve."""

    def __init__(self, operators: Operators, precision: str | None, columns: int | None) -> None:
        self.operators, self.gauge, self.columns = operators, operators.gauge, columns
        self.precision = precision or "single"
        self._coarse: tuple[SubspaceSettings, CoarseOperator] | None = None
        self._given_up: list[tuple[Way, Solver]] = []
        self._mentioned: list[Sequence[int]] = []  # Schwarz blocks
        self._wasted: float | None = None  # the cost over multigrid's, of the solves so far
        self._setup_seconds = 0.0

    def _clock(self) -> float:
        """Seconds, which stand still while kernels compile."""
        return time.perf_counter() - self.gauge.device.compilation_seconds

    def _plan(self, solver: Solver) -> SubspaceSettings:
        return SubspaceSettings.of(self.gauge, self.operators.quark, solver)

    def _room(self) -> float:
        """Free bytes for a site, on the rank with the fewest. Ranks may share their memory."""
        device = self.gauge.device
        ranks = ob.ranks().gather(((socket.gethostname(), device.description), device.free_memory()))
        places = [place for place, _ in ranks]
        least: float = min(free / places.count(place) for place, free in dict(ranks).items())
        return least / self.gauge.lattice.local_volume

    def _subspace_bytes(self, solver: Solver) -> int:
        plan = self._plan(solver)
        return 0 if has_subspace(self.gauge, plan) else plan.bytes_for_a_site(self.gauge.lattice.local_volume)

    def _fitting(self, way: Way, solver: Solver, room: float) -> int:
        """How many columns."""
        taken = self._subspace_bytes(solver) * (way.method == "multigrid")
        return int((_MEMORY_SHARE * room - taken) // way.bytes_for_a_column(solver))

    def _ways(self, solver: Solver, columns: int, room: float) -> list[Way]:
        """From the first to the safest."""
        method = solver.method or ("cg" if self.operators.quark.mu else "bicgstab")
        safe = "single" if self.precision == "half" else self.precision
        ways, multigrid = [Way(method, self.precision), Way(method, safe)], Way("multigrid", safe)
        is_large = self.gauge.lattice.volume >= _SMALLEST_FOR_MULTIGRID
        if is_large and solver.method != "cg" and self._fitting(multigrid, solver, room) >= columns:
            ways.append(multigrid)
        ways += [Way("cg", safe), Way("cg", "double")]
        return list(dict.fromkeys(ways))

    def batch(self, count: int, solver: Solver) -> int:
        """How many of `count` sources to take at once, so that every way fits."""
        room = self._room()
        fitting = min(self._fitting(way, solver, room) for way in self._ways(solver, 1, room))
        most = self.columns or max(1, min(_MOST_COLUMNS, fitting))
        return math.ceil(max(count, 1) / math.ceil(max(count, 1) / most))

    def solve(self, eta: Field, solver: Solver, later: int) -> tuple[Field, Effort]:
        """`later` sources will follow."""
        ways = self._ways(solver, eta.columns, self._room() / _MEMORY_SHARE)
        ways = [way for way in ways[:-1] if (way, solver) not in self._given_up] + ways[-1:]
        needed = ways[0].bytes_for_a_column(solver) * eta.columns
        needed += self._subspace_bytes(solver) * (ways[0].method == "multigrid")
        self.gauge.lattice.require_memory(self.gauge.device, "the solver", needed)
        for operator in (self._operator(ways[0], eta.columns), self.operators.exact):
            operator.inverse(operator.odd_twist)
        start, self._setup_seconds = self._clock(), 0.0
        system = LinearSystem.of(self.operators.exact, eta, solver.norm)
        way = self._solve_even(system, solver, ways, eta.columns + later)
        if not (residual := float(system.complete().max())) <= solver.tolerance:
            raise NotConverged(f"no convergence: rounding leaves {residual:.2e} of the source; try a looser tolerance")
        return system.psi, Effort(
            iterations=int(system.iterations.sum()), residual=residual, seconds=self._clock() - start,
            setup_seconds=self._setup_seconds, compression=self._operator(way, eta.columns).compression,
            **way._asdict(),
        )  # fmt: skip

    def _operator(self, way: Way, columns: int) -> Operator:
        return self.operators.get(way.precision, columns)

    def _solve_even(self, system: LinearSystem, solver: Solver, ways: list[Way], sources: int) -> Way:
        multigrid = next((way for way in ways if way.method == "multigrid"), None)
        while True:
            way, *safer = ways
            try:
                if solver.method is None and multigrid in safer:
                    self._race(system, way, solver, sources)
                elif way.method == "multigrid":
                    self._iterate(system, way, solver, _check_pace)
                else:
                    self._iterate(system, way, solver)
                return way
            except _Outpaced:
                assert multigrid
                ways = ways[ways.index(multigrid) :]
            except Stalled as stall:
                ways = self._after(stall, system, way, safer, solver)
            self._given_up.append((way, solver))

    def _after(self, stall: Stalled, system: LinearSystem, way: Way, safer: list[Way], solver: Solver) -> list[Way]:
        """Says what comes next, or raises."""
        residual, done = system.complete().max(), system.iterations.max()
        is_spent = done >= way.most_iterations(solver)
        if safer and not is_spent and not residual < _ROUNDING:
            warnings.warn(f"{way} stalled: {stall}. The solve goes on with {safer[0]}", stacklevel=2)
            return safer
        fix = "try more iterations" if is_spent else "try a looser tolerance"
        count = f"{done} iteration" + "s" * int(done != 1)
        raise NotConverged(
            f"no convergence: after {count}, the last by {way}, {stall}, at {residual:.2e}; "
            + (fix if math.isfinite(residual) else "check kappa and csw")
        ) from None

    def _race(self, system: LinearSystem, way: Way, solver: Solver, sources: int) -> None:
        """Iterates for as long as multigrid would not be quicker."""
        each = _COST_OF_A_DIGIT * -math.log10(solver.tolerance)
        set_up = _COARSENING_COST + _SUBSPACE_COST * (not has_subspace(self.gauge, self._plan(solver)))

        def review(state: Progress) -> None:
            rest = min(state.forecast(state.targets).max(), _HORIZON * state.steps)
            loss = sources * (state.steps + rest - each) - state.steps * state.r.columns
            if state.steps >= _EARLIEST_VERDICT and loss > 0 and (self._wasted or 0) + loss > set_up:
                raise _Outpaced

        if self._wasted is None and system.eta.columns > 1:
            self._iterate(system.part(0, 1), way, solver, review)
            self._iterate(system.part(1, system.eta.columns - 1), way, solver, review)
        else:
            self._iterate(system, way, solver, review)
        self._wasted = (self._wasted or 0) + (system.iterations - each).clip(0).sum()

    def _iterate(
        self, system: LinearSystem, way: Way, solver: Solver, review: Callable[[Progress], None] = lambda state: None
    ) -> None:
        columns = system.eta.columns
        if way.method in ("gcr", "multigrid"):
            self._mention_domain(solver)
        coarse = self._coarsened(solver, columns) if way.method == "multigrid" else None
        iterate(system, way.method, self._operator(way, columns), coarse, solver, review)

    def _mention_domain(self, solver: Solver) -> None:
        local = self.gauge.lattice.local
        if solver.domain and solver.domain not in self._mentioned:
            self._mentioned.append(solver.domain)
            if (fitted := fitted_domain(local, solver.domain)) != solver.domain:
                warnings.warn(
                    f"the Schwarz block {spelled(solver.domain)}, of --domain or `[SAP] bs`, is not an even divisor of "
                    f"a rank's {spelled(local)}, so the smoother takes {spelled(fitted)}"
                    + ". Another --grid may fit it"
                    * (ob.ranks().size > 1),
                    stacklevel=2,
                )

    def _coarsened(self, solver: Solver, columns: int) -> CoarseOperator:
        plan = self._plan(solver)
        if self._coarse is None or self._coarse[0] != plan:
            self._coarse, fine = None, self.operators.get("single", columns)
            batch, start = self.batch(plan.vectors, solver), self._clock()
            self._coarse = plan, subspace_of(self.gauge, plan, fine, batch).coarsen(fine, batch)
            self.gauge.device.synchronize()
            self._setup_seconds += self._clock() - start
        return self._coarse[1]
