"""The Wilson-clover operator of one flavour on one gauge field, for NumPy arrays."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from outboard.collective import largest
from outboard.errors import InputError
from outboard.lattice.dirac.operator import Operator
from outboard.lattice.dirac.precisions import Operators
from outboard.lattice.fields.field import Field
from outboard.lattice.gauge.field import Gauge, require_boundaries
from outboard.lattice.geometry.lattice import Host
from outboard.lattice.settings import COMPRESSIONS, PRECISIONS, Quark, Solver, one_of, whole_number
from outboard.lattice.solvers.strategy import Effort, Strategy

_SOURCE_EXPONENT = 20  # sources are scaled to 2 to this power: mid-range in single precision, even once squared


@dataclass(frozen=True)
class Solution(Effort):
    """The outcome of `Dirac.solve`.

    Attributes:
        psi: The solution, or a stack of them.
    """

    psi: Host


class Dirac:
    """The Wilson-clover operator on a field, for a quark with these `**couplings`.

    Attributes:
        gauge: The field.
        precision: That of `apply`, by default double, and of a solve's iterations, which by default it chooses. A solve
            always ends in double.
        columns: How many sources go at once.
    """

    def __init__(
        self, gauge: Gauge, *, precision: str | None = None, compression: int | None = None, columns: int | None = None,
        **couplings: Any,
    ) -> None:  # fmt: skip
        self.gauge, self.quark = gauge, Quark(**couplings)
        self._couplings = {name: getattr(self.quark, name) for name in couplings}
        self.precision = "double" if precision is None else one_of(precision, PRECISIONS, "precision")
        self.columns = None if columns is None else whole_number(columns, "columns", most=1024)
        wanted = None if compression is None else one_of(compression, COMPRESSIONS, "compression")
        self._storage: dict[str, Any] = {"precision": precision, "compression": compression, "columns": columns}
        if self.quark.charge and gauge.angles is None:
            raise InputError(f"the charge is {self.quark.charge}, but the gauge field has no U(1) part; set it to 0")
        if gauge.angles is not None and "charge" not in couplings:
            raise InputError(
                "the gauge field has a U(1) part, so the quark needs a charge: give --charge, or qhat in an input "
                "file. 0 is a neutral quark"
            )
        require_boundaries(gauge)
        if gauge.lattice.cstar and any(self.quark.theta):
            raise InputError("C* boundaries need theta = 0")
        gauge.lattice.require_memory(gauge.device, "the operator", 8 * 3 * 72)
        self._operators = Operators(gauge, self.quark, wanted)
        self._strategy = Strategy(self._operators, precision, self.columns)

    @property
    def operator(self) -> Operator:
        return self._operators.get(self.precision, self.columns or 1)

    @property
    def compression(self) -> int:
        """The count of numbers in a link, by default the fastest."""
        return self.operator.compression

    def changed(self, gauge: Gauge | None = None, **changes: Any) -> "Dirac":
        """The operator on another field, or with other arguments."""
        return Dirac(gauge or self.gauge, **(self._couplings | self._storage | changes))

    def batches(self, count: int, solver: Solver) -> list[range]:
        """How `count` sources are best taken."""
        size = self._strategy.batch(count, solver)
        return [range(count)[first : first + size] for first in range(0, count, size)]

    def _upload(self, field: Field, sources: list[Host], what: str) -> list[int]:
        """Drops the slices without quarks. Each column is divided by a power of 2, whose exponent is returned."""
        exponents = []
        for k, source in enumerate(sources):
            values = np.array(self.gauge.lattice.part_of(source, (4, 3), what), np.complex128, order="C")
            values[~self.gauge.alive()[self.gauge.lattice.region[0]]] = 0
            numbers = values.view(np.float64)
            if not math.isfinite(size := largest(max(numbers.max(), -numbers.min()))):
                raise InputError(f"{what} holds NaN or infinity")
            exponents.append(math.frexp(size)[1] - _SOURCE_EXPONENT)
            field.upload(k, np.ldexp(numbers, -exponents[-1], out=numbers).view(np.complex128))
        return exponents

    def _map(self, given: Any, what: str, solver: Solver, work: Callable[[Field, int], Field]) -> Host:
        """Run linear `work` on batches of the fields in `given`. It is told how many more will follow."""
        array, lattice = np.asarray(given), self.gauge.lattice
        stack = array if array.ndim == 7 else array[None]
        result = np.empty(stack.shape, np.complex128)
        for batch in self.batches(len(stack), solver):
            sources = [stack[k] for k in batch]
            field = Field.zeros(self.gauge.device, lattice, "double", len(sources), 2)
            exponents = self._upload(field, sources, what)
            field = work(field, len(stack) - batch.stop)
            for k, exponent in enumerate(exponents):
                part = np.ldexp(field.download(k).view(np.float64), exponent).view(np.complex128)
                result[batch[k]] = part if part.shape == stack.shape[1:] else lattice.assemble(part)
        return result.reshape(array.shape)

    def _apply(self, psi: Any, action: Callable[[Field, Field], None]) -> Host:
        def work(field: Field, later: int) -> Field:
            given, out = field.like(self.precision), field.like(self.precision)
            given[...] = field
            action(out, given)
            field[...] = out
            return field

        return self._map(psi, "the spinor field", Solver(), work)

    def apply(self, psi: Any) -> Host:
        """Dw ψ, for ψ[t, x, y, z, spin, colour] or a stack of them, in this operator's precision."""
        return self._apply(psi, self.operator.apply)

    def apply_even_odd(self, psi: Any) -> Host:
        """openQCD's Dwhat on the even sites of ψ, and 0 on the odd. Its twisted mass is on the even sites only."""

        def action(out: Field, given: Field) -> None:
            out.parity(0)[...] = self.operator.schur(given.parity(1), eoflg=True) @ given.parity(0)

        return self._apply(psi, action)

    def solve(self, source: Any, solver: Solver | None = None, *, to_follow: int = 0, **options: Any) -> Solution:
        """The `Solution` of Dw ψ = source. `options` are the fields of `Solver`. A miss raises `NotConverged`.

        `to_follow` says how many sources later calls will bring, which bears on the choice of a method.
        """
        chosen, efforts = replace(solver or Solver(), **options), list[Effort]()
        to_follow = whole_number(to_follow, "to_follow", 0)

        def work(eta: Field, later: int) -> Field:
            psi, effort = self._strategy.solve(eta, chosen, later + to_follow)
            efforts.append(effort)
            return psi

        return Solution(self._map(source, "the source", chosen, work), **Effort.total(efforts))
