"""P, from the coarse lattice to the fine one, and P†. Component `chirality × vectors + v` of an aggregate is that
chirality of the vector v there."""

import math
from typing import Any

import numpy as np

import outboard as ob
from outboard.lattice.fields.accessors import Spinors
from outboard.lattice.fields.algebra import add_conjugate_product, add_product, weyl
from outboard.lattice.fields.field import Field
from outboard.lattice.solvers.multigrid.aggregates import Aggregates, Members
from outboard.lattice.solvers.multigrid.coarse_field import CoarseField, load, store

AT_ONCE = 4  # vectors, whose sums fill half of the registers
_RUN = 4
_RIDGE = 2e-6  # of a Gram matrix's trace: above its rounding, so that it stays positive


@ob.func
def _prefetch_half(field: Spinors, row: int, chirality: int) -> None:
    for k in range(2):
        field.prefetch_quarter(row, 2 * chirality + k)


@ob.kernel(checked=False, wraparound=False, fuse=True)
def restrict(out: Any, psi: Spinors, basis: Spinors, members: Members, rows: Any) -> None:
    """out = P† ψ, from the blocks of `members` alone. A run of blocks stays in the first cache for all its products."""
    columns, vectors, lanes = len(out), out.shape[3] // 2, psi.lanes
    for bundle, chirality in ob.teams(len(rows) // lanes, 2):
        kept, end = ob.scratch((columns * vectors, 2, lanes), np.float32), int(members.starts[bundle + 1])
        for k, part, lane in ob.lanes(columns * vectors, 2, lanes):
            kept[k, part, lane] = 0
        for start in range(int(members.starts[bundle]), end, _RUN):
            for group, column, lane in ob.lanes(vectors // AT_ONCE, columns, lanes):
                first = column * vectors + AT_ONCE * group
                sums = tuple(complex(kept[first + v, 0, lane], kept[first + v, 1, lane]) for v in range(AT_ONCE))
                for n in range(start, min(start + _RUN, end)):
                    at, later = members.block(n), members.block(min(n + _RUN, end - 1))
                    if group == 0:
                        _prefetch_half(psi, psi.row(column, *later), chirality)
                    for v in range(column, AT_ONCE, columns):
                        _prefetch_half(basis, basis.row(AT_ONCE * group + v, *later), chirality)
                    pieces = tuple(
                        basis.half_row(basis.row(AT_ONCE * group + v, *at), lane, chirality) for v in range(AT_ONCE)
                    )
                    for k, z in enumerate(psi.half(psi.row(column, *at), lane, chirality).entries()):
                        sums = tuple(
                            add_conjugate_product(total, piece.pair(2 * k), z)
                            for total, piece in zip(sums, pieces, strict=True)
                        )
                for v, total in enumerate(sums):
                    kept[first + v, 0, lane], kept[first + v, 1, lane] = total.real, total.imag
        for column, v, lane in ob.lanes(columns, vectors, lanes):
            total = complex(kept[column * vectors + v, 0, lane], kept[column * vectors + v, 1, lane])
            store(out, column, int(rows[bundle * lanes + lane]), chirality * vectors + v, total)


@ob.kernel(checked=False, wraparound=False, fuse=True)
def prolong(out: Spinors, given: Any, spread: Any, basis: Spinors, rows: Any, bundles: Any, half: int) -> None:
    """out = P given, on the first blocks, whose `bundles` are listed. `spread` takes `given` by bundle and lane."""
    (columns, _, _, components), lanes = given.shape, out.lanes
    for bundle, column, i, lane in ob.parallel(len(rows) // lanes, columns, components, lanes):
        z, at = load(given, column, int(rows[bundle * lanes + lane]), i), (bundle * columns + column) * components + i
        spread[2 * at * lanes + lane], spread[(2 * at + 1) * lanes + lane] = z.real, z.imag
    for block, chirality, column, lane in ob.parallel(len(bundles), 2, columns, lanes):
        sums, (parity, index) = out.zero().upper.entries(), divmod(block, half)
        first = (int(bundles[block]) * columns + column) * components + chirality * (components // 2)
        for v in range(column, components // 2, columns):
            _prefetch_half(basis, basis.row(v, parity, index + 1), chirality)
        for v in range(components // 2):
            z = complex(spread[2 * (first + v) * lanes + lane], spread[(2 * (first + v) + 1) * lanes + lane])
            piece = basis.half(basis.row(v, parity, index), lane, chirality).entries()
            sums = tuple(add_product(total, entry, z) for total, entry in zip(sums, piece, strict=True))
        out.store_half(out.row(column, parity, index), lane, chirality, weyl(sums))


@ob.kernel(checked=False, wraparound=False, fuse=True)
def invert_gram_roots(grams: Any, roots: Any) -> None:
    """Replaces each Gram matrix L L† by L†⁻¹, and keeps L† in `roots`.

    Where vectors are dependent, the later ones come out near 0.
    """
    vectors = len(grams)
    for row, chirality in ob.teams(grams.shape[1], 2):
        gram, trace, first = ob.scratch((vectors, vectors), np.complex64), 1e-20, chirality * vectors
        for v in ob.lanes(vectors):
            trace += grams[v, row, 0, first + v]
        for v, w in ob.lanes(vectors, vectors):
            gram[v, w] = load(grams, w, row, first + v) / trace + (_RIDGE if v == w else 0.0)
        root = ob.linalg.cholesky(gram)
        inverse = ob.linalg.inv(root)
        for w, v in ob.lanes(vectors, vectors):
            store(roots, w, row, first + v, root[w, v].conjugate() * math.sqrt(trace))
            store(grams, w, row, first + v, inverse[w, v].conjugate() / math.sqrt(trace))


class Transfer:
    """From smooth `vectors` on both parities, which are made orthonormal in each aggregate.

    `modes` are those vectors on the coarse lattice.
    """

    def __init__(self, aggregates: Aggregates, vectors: Field) -> None:
        self.aggregates, self.basis, self.components = aggregates, vectors, 2 * vectors.columns
        grams, self.modes = (self.field(vectors.columns) for _ in range(2))
        self.restrict(grams, vectors)
        invert_gram_roots(grams.data, self.modes.data)
        self.prolong(orthonormal := vectors.like(), grams)
        self.basis = orthonormal

    def field(self, columns: int) -> CoarseField:
        return CoarseField.zeros(self.basis.device, columns, 2 * self.aggregates.half, self.components)

    def restrict(self, out: CoarseField, psi: Field, members: Members | None = None) -> None:
        """A field of one parity is taken as even."""
        whole = self.aggregates.whole if psi.spinors.odd else self.aggregates.even
        restrict(out.data, psi.spinors, self.basis.spinors, members or whole, self.aggregates.rows)

    def prolong(self, out: Field, given: CoarseField) -> None:
        rows, bundles = self.aggregates.rows, self.aggregates.bundles[: out.rows]
        spread = out.device.empty(given.data.size, np.float32)
        prolong(out.spinors, given.data, spread, self.basis.spinors, rows, bundles, out.layout.half)
