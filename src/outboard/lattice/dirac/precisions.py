"""One flavour's operator on one gauge field, in each precision that is asked for, with the fastest links."""

import time
from functools import cache, cached_property, partial

import numpy as np

import outboard as ob
from outboard.lattice.dirac import clover
from outboard.lattice.dirac.kernel import Form
from outboard.lattice.dirac.operator import Operator, Stencil, has_phases, pack_links
from outboard.lattice.fields.compression import WITH_PHASE
from outboard.lattice.gauge.field import Gauge
from outboard.lattice.gauge.loops import RimmedSites
from outboard.lattice.geometry.lattice import Host, spelled
from outboard.lattice.geometry.layout import EVEN, ODD, layout_of
from outboard.lattice.settings import Quark

_WORTH_TUNING = 8**4  # sites on a rank; fewer stay in the cache, where compression only adds arithmetic
_COMPRESSIBLE = {"double": 1e-13, "single": 1e-6, "half": 1e-4}  # the distance from SU(3) that rounding hides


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


class Operators:
    """Each is built at its first use, by all ranks together.

    Without a `compression`, the links are those that are fastest for the `columns` of that use.
    """

    def __init__(self, gauge: Gauge, quark: Quark, compression: int | None) -> None:
        self.gauge, self.quark, self.compression = gauge, quark, compression
        self._stencils = cache(partial(Stencil, gauge))
        self._diagonal = clover.build(gauge, quark, gauge.with_rim())
        self._inverse = cache(partial(clover.inverse_on, self._diagonal, mass=quark.mass))
        self._built: dict[str, Operator] = {}

    def get(self, precision: str, columns: int) -> Operator:
        if precision not in self._built:
            rimmed = self.gauge.with_rim()
            count = self._choose_compression(rimmed, precision, columns)
            self._built[precision] = self._build(rimmed, precision, count)
        return self._built[precision]

    @cached_property
    def exact(self) -> Operator:
        """In double precision, with links that compression has not changed."""
        double = self._built.get("double")
        if double and (double.compression == 18 or self.gauge.defect <= _COMPRESSIBLE["double"]):
            return double
        return self._build(self.gauge.with_rim(), "double", 18)

    def _stencil(self, precision: str) -> Stencil:
        return self._stencils(layout_of(self.gauge.device, self.gauge.lattice, precision))

    def _build(self, rimmed: tuple[RimmedSites, Host, Host], precision: str, count: int) -> Operator:
        links = pack_links(self.gauge, self.quark, rimmed, precision, count)
        return Operator(self._stencil(precision), self.quark, precision, links, self._diagonal, self._inverse)

    def _choose_compression(self, rimmed: tuple[RimmedSites, Host, Host], precision: str, columns: int) -> int:
        formats = WITH_PHASE if has_phases(self.quark) else {n: n for n in WITH_PHASE}
        if self.compression:
            return formats.get(self.compression, self.compression)
        lattice, options = self.gauge.lattice, list(map(str, formats.values()))
        self._stencil(precision)  # by all ranks together, though only some may tune
        if lattice.local_volume < _WORTH_TUNING or self.gauge.defect > _COMPRESSIBLE[precision]:
            return 18

        @cache
        def seconds() -> dict[str, float]:
            return _seconds_in_turns({each: self._build(rimmed, precision, int(each)) for each in options}, columns)

        subject = f"lattice links in turns, {spelled(lattice.local)}, {precision}, {columns} columns"
        return int(ob.ranks().gather(self.gauge.device.fastest(subject, options, lambda each: seconds()[each]))[0])
