"""The coarse operator P† D P = X (1 + Y), where X acts within an aggregate and Y leads to its eight neighbours.

`links[row, hop]` holds the matrices of Y, and last X⁻¹, each as [column, real or imaginary, row].
"""

from typing import Any

import numpy as np

import outboard as ob
from outboard.lattice.dirac.operator import Operator
from outboard.lattice.fields.accessors import Spinors
from outboard.lattice.fields.algebra import add_product
from outboard.lattice.fields.vectors import Map
from outboard.lattice.geometry.layout import HOPS
from outboard.lattice.solvers.krylov import Gcr
from outboard.lattice.solvers.multigrid.coarse_field import LANES, ZERO, CoarseField, load, store
from outboard.lattice.solvers.multigrid.coarse_halo import CoarseHalo
from outboard.lattice.solvers.multigrid.deflation import Deflation
from outboard.lattice.solvers.multigrid.transfer import Transfer

_OWN = len(HOPS)
_TILE = 4  # columns that share each load of a matrix
_RIDGE = 1e-5  # added to X, which is 0 where quarks vanish or vectors are dependent
_FALL, _RESTART, _CYCLES, _GAP = 0.1, 32, 3, 4  # of a solve; the host looks every `_GAP` steps


@ob.func
def _plus_product(
    sums: tuple[Any, ...], matrix: Any, later: Any, chunk: int, i: int, psi: Any, row: int, columns: tuple[int, ...]
) -> Any:
    """Each chunk of lanes asks for its share of the `later` matrix."""
    for j in range(len(matrix)):
        ob.prefetch(later, (j, 0, 2 * LANES * chunk))
        entry = complex(matrix[j, 0, i], matrix[j, 1, i])
        sums = tuple(add_product(total, entry, load(psi, k, row, j)) for total, k in zip(sums, columns, strict=True))
    return sums


@ob.kernel(checked=False, wraparound=False, fuse=True)
def multiply(out: Any, a: float, chi: Any, b: float, links: Any, psi: Any, ghosts: Any, table: Any) -> None:
    """out(x) = a χ(x) + b Σ_n links(x, n) ψ(table(x, n)). The lanes run down a matrix's columns."""
    count, rows, _, components = out.shape
    for row, chunk, tile, lane in ob.parallel(rows, components // LANES, -(-count // _TILE), LANES):
        i, columns = chunk * LANES + lane, tuple(min(tile * _TILE + k, count - 1) for k in range(_TILE))
        sums = tuple(ZERO for _ in columns)
        for n in range(table.shape[1]):
            there, later = int(table[row, n]), links[min(row + 1, rows - 1), n]
            if there >= 0:
                sums = _plus_product(sums, links[row, n], later, chunk, i, psi, there, columns)
            else:
                sums = _plus_product(sums, links[row, n], later, chunk, i, ghosts, -1 - there, columns)
        results = tuple(a * load(chi, k, row, i) + b * total for total, k in zip(sums, columns, strict=True))
        for value, k in zip(results, columns, strict=True):
            store(out, k, row, i, value)


@ob.kernel(checked=False, wraparound=False, fuse=True)
def keep_chirality(out: Spinors, psi: Spinors, columns: int, rows: int, kept: int) -> None:
    for column, index, lane in ob.parallel(columns, rows, out.lanes):
        for chirality in (0, 1):
            value = psi.half(psi.row(column, 0, index), lane, chirality) * float(chirality == kept)
            out.store_half(out.row(column, 0, index), lane, chirality, value)


@ob.kernel(checked=False, wraparound=False)
def reverse_hop(out: Any, ahead: Any, ghosts: Any, table: Any, hop: int) -> None:
    """The matrix from x − μ to x is γ₅ M† γ₅, where M leads from x to x − μ."""
    components, rows, _, _ = out.shape
    for row, j, i in ob.parallel(rows, components, components):
        there = int(table[row, hop])
        entry = load(ahead, i, there, j) if there >= 0 else load(ghosts, i, -1 - there, j)
        store(out, j, row, i, entry.conjugate() * (1.0 if (2 * i < components) == (2 * j < components) else -1.0))


@ob.kernel(checked=False, wraparound=False, fuse=True)
def invert_own(links: Any) -> None:
    """The last matrix of a row is the sum of all nine, and becomes X⁻¹."""
    components = links.shape[2]
    for row in ob.teams(len(links)):
        own = ob.scratch((components, components), np.complex64)
        for j, i in ob.lanes(components, components):
            entry = load(links[row], _OWN, j, i) - sum(load(links[row], hop, j, i) for hop in range(_OWN))
            own[j, i] = entry + (_RIDGE if i == j else 0.0)
        inverse = ob.linalg.inv(own)
        for j, i in ob.lanes(components, components):
            store(links[row], _OWN, j, i, inverse[j, i])


class CoarseOperator:
    """Of an operator in single precision. `batch` columns of P are worked on at once."""

    def __init__(self, operator: Operator, transfer: Transfer, batch: int) -> None:
        aggregates, device, size = transfer.aggregates, transfer.basis.device, transfer.components
        self.fine, self.transfer, half = operator, transfer, aggregates.half
        ranks, rows = (each.reshape(2, half, -1) for each in aggregates.neighbours())
        self.halos = [CoarseHalo(device, ranks[parity], rows[parity] % half) for parity in range(2)]
        self.itself = device.array(np.arange(2 * half)[:, None], np.int32)
        self.links = device.empty((2 * half, _OWN + 1, size, 2, size), np.float32)
        self._project(operator, batch)
        self._reverse_hops()
        invert_own(self.links)
        spare = transfer.field(size)
        for hop in range(_OWN):
            spare[...] = self._matrices(hop)
            self.divide(self._matrices(hop), spare)
        modes = transfer.modes.parity(0)
        images = modes.like()
        images[...] = self.schur(modes.like()) @ modes
        self.deflation = Deflation(modes, images)

    def _matrices(self, hop: int) -> CoarseField:
        return CoarseField(self.links[:, hop].transpose(1, 0, 2, 3))

    def _project(self, operator: Operator, batch: int) -> None:
        """One column of P on all aggregates at once. A hop into an aggregate ends on one of its faces."""
        aggregates, basis = self.transfer.aggregates, self.transfer.basis
        routes, fields = operator.stencil.routes_through(aggregates.is_on_face), basis.like(columns=2 * batch)
        for chirality in range(2):
            for first in range(0, basis.columns, batch):
                count = min(batch, basis.columns - first)
                psi, image, span = (
                    fields.part(0, count),
                    fields.part(batch, count),
                    (chirality * basis.columns + first, count),
                )
                keep_chirality(psi.spinors, basis.part(first, count).spinors, count, psi.rows, chirality)
                operator.apply(image, psi)
                self.transfer.restrict(self._matrices(_OWN).part(*span), image)
                for mu, route in enumerate(routes):
                    operator.repeat_hop(image, psi, mu, route)
                    self.transfer.restrict(self._matrices(2 * mu).part(*span), image, aggregates.faces[mu])

    def _reverse_hops(self) -> None:
        """Those from behind follow from those from ahead."""
        for parity, halo in enumerate(self.halos):
            for mu in range(4):
                ahead, behind = self._matrices(2 * mu).parity(1 - parity), self._matrices(2 * mu + 1).parity(parity)
                reverse_hop(behind.data, ahead.data, halo.ghosts(ahead), halo.table, 2 * mu + 1)

    def divide(self, out: CoarseField, psi: CoarseField) -> None:
        """out = X⁻¹ ψ"""
        multiply(out.data, 0.0, psi.data, 1.0, self.links[:, _OWN:], psi.data, psi.data, self.itself)

    def hop(self, out: CoarseField, parity: int, a: float, chi: CoarseField, b: float, psi: CoarseField) -> None:
        """out = a χ + b Y ψ, on the aggregates of one parity."""
        halo, half = self.halos[parity], self.transfer.aggregates.half
        links = self.links[parity * half : (parity + 1) * half]
        multiply(out.data, a, chi.data, b, links, psi.data, halo.ghosts(psi), halo.table)

    def schur(self, odd: CoarseField) -> Map:
        """1 − Y_eo Y_oe. It overwrites `odd`."""

        def apply(out: CoarseField, psi: CoarseField) -> None:
            self.hop(odd, 1, 0.0, psi, 1.0, psi)
            self.hop(out, 0, 1.0, psi, -1.0, odd)

        return Map(apply)


class CoarseSolver:
    """Lowers the residual of so many columns tenfold, by deflated GCR on the even aggregates."""

    def __init__(self, operator: CoarseOperator, columns: int) -> None:
        self.operator, self.b = operator, operator.transfer.field(columns)
        self.source, self.r, odd = (self.b.parity(0).like() for _ in range(3))
        self.schur = operator.schur(odd)
        self.cycle = Gcr(self.r, _RESTART, Map(self._projected))

    def _projected(self, out: CoarseField, psi: CoarseField) -> None:
        out[...] = self.schur @ psi
        self.operator.deflation.project(out)

    def solve(self, field: CoarseField) -> None:
        """The source becomes the solution."""
        operator, cycle, b, r, x = self.operator, self.cycle, self.b, self.r, field.parity(0)
        operator.divide(b, field)
        operator.hop(self.source, 0, 1.0, b.parity(0), -1.0, b.parity(1))
        x[...], r[...], start = 0, self.source, self.source.norm2()
        operator.deflation.project(r)
        for steps in range(1, _CYCLES * _RESTART + 1):
            line, alpha = cycle.step(r)
            if steps % _GAP == 0 and not (line.remainder(alpha) / start).numpy().real.mean() > _FALL**2:
                break
            if cycle.size == _RESTART:
                cycle.finish(x)
        cycle.finish(x)
        r[...] = self.schur @ x
        r[...] = self.source - r
        operator.deflation.correct(x, r)
        operator.hop(field.parity(1), 1, 1.0, b.parity(1), -1.0, x)
