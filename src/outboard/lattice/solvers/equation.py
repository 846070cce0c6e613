"""The Wilson-clover operator of one flavour on one gauge field, for NumPy arrays."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np

import outboard as ob
from outboard.collective import largest
from outboard.errors import InputError
from outboard.lattice.dirac import clover
from outboard.lattice.dirac.kernel import Form
from outboard.lattice.dirac.operator import Operator, Stencil, has_phases, pack_links
from outboard.lattice.fields.compression import WITH_PHASE
from outboard.lattice.fields.field import Field
from outboard.lattice.gauge.field import Gauge
from outboard.lattice.gauge.loops import Box
from outboard.lattice.geometry.lattice import Host, spelled
from outboard.lattice.geometry.layout import EVEN, ODD, layout_of
from outboard.lattice.settings import COMPRESSIONS, PRECISIONS, Quark, Solver, one_of, whole_number
from outboard.lattice.solvers.even_odd import bytes_for_a_column, solve

_WORTH_TUNING = 8**4  # sites on a rank; fewer stay in the cache, where compression only adds arithmetic
_COMPRESSIBLE = {"double": 1e-13, "single": 1e-6, "half": 1e-4}  # the distance from SU(3) that rounding hides
_BATCH_BYTES = 2 << 30
_MOST_COLUMNS = 12
_SOURCE_EXPONENT = 20  # sources are scaled to 2 to this power: mid-range in single precision, even once squared


@dataclass(frozen=True)
class Solution:
    """For several sources, `iterations` is their sum and `residual` their largest."""

    psi: Host
    iterations: int
    residual: float
    seconds: float  # in the solver, without copies


def _seconds_in_turns(operators: dict[str, Operator], columns: int) -> dict[str, float]:
    """One parity at a time, as in a solve. Without messages, so that a rank can tune by itself.

    They take turns, so that other work on the machine slows all alike.
    """
    first = next(iter(operators.values()))
    stencil, (out, psi, chi) = first.stencil, (first.field(columns) for _ in range(3))
    form, lattice = Form(first.diagonal, -0.5), stencil.layout.lattice
    domains = lattice.local if stencil.ghosts else None

    def seconds(operator: Operator) -> float:
        for _ in range(2):  # the first fills the caches
            start = time.perf_counter()
            operator.run(psi, out, chi, form, ODD, domains)
            operator.run(out, psi, chi, form, EVEN, domains)
            stencil.device.synchronize()
        return time.perf_counter() - start

    turns = [list(map(seconds, operators.values())) for _ in range(3 + 2**18 // (lattice.local_volume * columns))]
    return dict(zip(operators, np.median(turns, 0).tolist(), strict=True))


class Dirac:
    """`couplings` are the fields of `Quark`. A solve iterates in `precision`, and always ends in double.

    `compression` is the count of numbers in a link, by default the fastest. `columns` is how many sources go at once.
    """

    def __init__(
        self, gauge: Gauge, *, precision: str = "double", compression: int | None = None, columns: int | None = None,
        **couplings: Any,
    ) -> None:  # fmt: skip
        self.gauge, self.quark = gauge, Quark(**couplings)
        self._couplings = {name: getattr(self.quark, name) for name in couplings}
        self.precision = one_of(precision, PRECISIONS, "precision")
        self.columns = None if columns is None else whole_number(columns, "columns", most=1024)
        self._wanted = None if compression is None else one_of(compression, COMPRESSIONS, "compression")
        if self.quark.charge and gauge.angles is None:
            raise InputError(f"the charge is {self.quark.charge}, but the gauge field has no U(1) part; set it to 0")
        if gauge.angles is not None and "charge" not in couplings:
            raise InputError(
                "the gauge field has a U(1) part, so the quark needs a charge: give --charge, or qhat in an input "
                "file. 0 is a neutral quark"
            )
        if gauge.doubt:
            raise InputError(f"{gauge.doubt}. Give --cstar, which is 0 for periodic ones")
        if gauge.lattice.cstar and any(self.quark.theta):
            raise InputError("C* boundaries need theta = 0")
        gauge.lattice.require_memory(gauge.device, "the operator", 8 * 3 * 72)
        rimmed = gauge.with_rim()
        self._stencils = cache(partial(Stencil, gauge))
        self._diagonal = clover.build(gauge, self.quark, rimmed)
        self._inverse = cache(partial(clover.odd_inverse, self._diagonal, mass=self.quark.mass))
        self.operator = self._build(rimmed, precision, self._choose_compression(rimmed))

    @property
    def compression(self) -> int:
        return self.operator.compression

    def changed(self, gauge: Gauge | None = None, **changes: Any) -> "Dirac":
        """The operator on another field, or with other arguments."""
        options: dict[str, Any] = {"precision": self.precision, "compression": self._wanted, "columns": self.columns}
        return Dirac(gauge or self.gauge, **(self._couplings | options | changes))

    def _stencil(self, precision: str) -> Stencil:
        return self._stencils(layout_of(self.gauge.device, self.gauge.lattice, precision))

    def _build(self, rimmed: tuple[Box, Host, Host], precision: str, count: int) -> Operator:
        links = pack_links(self.gauge, self.quark, rimmed, precision, count)
        return Operator(self._stencil(precision), self.quark, precision, links, self._diagonal, self._inverse)

    def _choose_compression(self, rimmed: tuple[Box, Host, Host]) -> int:
        formats = WITH_PHASE if has_phases(self.quark) else {n: n for n in WITH_PHASE}
        if self._wanted:
            return formats.get(self._wanted, self._wanted)
        lattice = self.gauge.lattice
        self._stencil(self.precision)  # by all ranks together, though only some may tune
        if lattice.local_volume < _WORTH_TUNING or self.gauge.defect > _COMPRESSIBLE[self.precision]:
            return 18
        columns = min(self.columns or 1, _MOST_COLUMNS)

        options = list(map(str, formats.values()))

        @cache
        def seconds() -> dict[str, float]:
            return _seconds_in_turns(
                {each: self._build(rimmed, self.precision, int(each)) for each in options}, columns
            )

        subject = f"lattice links in turns, {spelled(lattice.local)}, {self.precision}, {columns} columns"
        return int(ob.ranks().gather(self.gauge.device.fastest(subject, options, lambda each: seconds()[each]))[0])

    @cached_property
    def _exact(self) -> Operator:
        if self.precision == "double" and (self.compression == 18 or self.gauge.defect <= _COMPRESSIBLE["double"]):
            return self.operator
        return self._build(self.gauge.with_rim(), "double", 18)

    def batch(self, count: int, solver: Solver) -> int:
        """How many of `count` sources to take at once."""
        each = bytes_for_a_column(self.precision, solver) * self.gauge.lattice.local_volume
        most = self.columns or max(1, min(_MOST_COLUMNS, _BATCH_BYTES // each))
        return math.ceil(count / math.ceil(count / most))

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

    def _map(self, given: Any, what: str, solver: Solver, work: Callable[[Field], Field]) -> Host:
        """Run linear `work` on batches of the fields in `given`."""
        array, lattice = np.asarray(given), self.gauge.lattice
        stack = array if array.ndim == 7 else array[None]
        result = np.empty(stack.shape, np.complex128)
        batch = self.batch(max(len(stack), 1), solver)
        for first in range(0, len(stack), batch):
            sources = list(stack[first : first + batch])
            field = Field.zeros(self.gauge.device, lattice, "double", len(sources), 2)
            exponents = self._upload(field, sources, what)
            field = work(field)
            for k, exponent in enumerate(exponents):
                part = np.ldexp(field.download(k).view(np.float64), exponent).view(np.complex128)
                result[first + k] = part if part.shape == stack.shape[1:] else lattice.assemble(part)
        return result.reshape(array.shape)

    def _apply(self, psi: Any, action: Callable[[Field, Field], None]) -> Host:
        def work(field: Field) -> Field:
            given, out = field.like(self.precision), field.like(self.precision)
            given.assign((1, field))
            action(out, given)
            field.assign((1, out), (0, field))
            return field

        return self._map(psi, "the spinor field", Solver(), work)

    def apply(self, psi: Any) -> Host:
        """Dw ψ, for ψ[t, x, y, z, spin, colour] or a stack of them, in this operator's precision."""
        return self._apply(psi, self.operator.apply)

    def apply_even_odd(self, psi: Any) -> Host:
        """openQCD's Dwhat on the even sites of ψ, and 0 on the odd. Its twisted mass is on the even sites only."""

        def action(out: Field, given: Field) -> None:
            self.operator.schur(given.parity(1), eoflg=True)(out.parity(0), given.parity(0))

        return self._apply(psi, action)

    def solve(self, source: Any, solver: Solver | None = None, **options: Any) -> Solution:
        """ψ with Dw ψ = source. `options` are the fields of `Solver`. A miss raises `NotConverged`."""
        chosen = replace(solver or Solver(), **options)
        reports: list[tuple[int, float, float]] = []

        def work(field: Field) -> Field:
            exact = self._exact
            needed = bytes_for_a_column(self.precision, chosen) * field.columns
            self.gauge.lattice.require_memory(self.gauge.device, "the solver", needed)
            for operator in (exact, self.operator):
                operator.inverse(operator.odd_twist)
            start = time.perf_counter()
            psi, iterations, residuals = solve(exact, self.operator, field, chosen)
            reports.append((int(iterations.sum()), float(residuals.max()), time.perf_counter() - start))
            return psi

        psi = self._map(source, "the source", chosen, work)
        iterations, residuals, seconds = zip((0, 0.0, 0.0), *reports, strict=True)
        return Solution(psi, sum(iterations), max(residuals), sum(seconds))
