"""The one kernel behind every form of the Wilson-clover operator."""

from typing import Any

import outboard as ob
from outboard.lattice.fields.accessors import Diagonal, Numbers, Spinors
from outboard.lattice.fields.algebra import Spinor, Weyl, weyl
from outboard.lattice.fields.compression import Links
from outboard.lattice.geometry.layout import (
    BACK_LINK,
    COLD_NEIGHBOUR,
    INDEX,
    LATER_LINK,
    MASK,
    NEIGHBOUR,
    PARITY,
    TWIST,
)


@ob.struct
class Form:
    """With H the hopping sum and B = diagonal + i twist γ₅: out = hop Hψ + Bχ, or B (hop Hψ) if `is_nested`.

    A nested form with a `relaxation` (a, b) is out = B (hop Hψ + a χ) + b out.
    """

    diagonal: Diagonal
    hop: float
    is_nested: bool = False
    twist: tuple[float, float] = (0.0, 0.0)  # on even and on odd sites
    lower_sign: float = 1.0  # −1 multiplies the result by γ₅
    relaxation: Any = None


@ob.struct
class Background:
    """What a hop needs besides the field."""

    links: Links
    ghosts: Any  # a row of 12 `Numbers` for each ghost and column, already projected
    weights: Any
    half: int
    columns: int
    outgrows_cache: bool  # the links and the clover term; else asking early for the latter only crowds the first cache
    streams: bool  # the result is stored past the caches


@ob.struct
class BlockLane:
    """One lane of a block, in one column."""

    stop: Any  # the block's row of the route
    parity: int
    index: int
    column: int
    lane: int

    def row(self, field: Spinors) -> int:
        return field.row(self.column, self.parity, self.index)

    def link(self, on: Background, mu: int) -> int:
        return 4 * (self.parity * on.half + self.index) + mu

    def neighbour(self, psi: Spinors, on: Background, mu: int, sign: int) -> Weyl:
        """The upper half of (1 + sign γ_μ) ψ(x − sign μ), with the sign of the boundary in time."""
        hop, lane = 2 * mu + (sign > 0), self.lane
        index, twist = int(self.stop[NEIGHBOUR + hop]), int(self.stop[TWIST + hop])
        row = psi.row(self.column, 1 - self.parity, index)
        if twist == 0:
            return psi.projected(row, lane, mu, sign) * psi.scale(row, lane)
        weight: float = on.weights[twist // psi.lanes * psi.lanes + lane]
        if index >= 0:
            other = lane ^ (twist % psi.lanes)
            return psi.projected(row, other, mu, sign) * (psi.scale(row, other) * weight)
        ghost = Numbers(on.ghosts, psi.lanes, 12, (-1 - index) * on.columns + self.column, lane)
        return weyl(tuple(ghost.pair(2 * k) for k in range(6))) * weight

    def prefetch_spinors(self, out: Spinors, psi: Spinors, on: Background, mu: int) -> None:
        """A quarter of the result's row, and of what a later block needs from far away in memory."""
        if not on.streams:
            out.prefetch_quarter(self.row(out), mu)
        for k in range(2):
            psi.prefetch_quarter(psi.row(self.column, 1 - self.parity, int(self.stop[COLD_NEIGHBOUR + k])), mu)

    def finished(
        self, form: Form, hop: float, hops: Weyl, chi: Spinors, out: Spinors, chirality: int, factor: float
    ) -> Weyl:
        """`form`, times `factor`. Column by column, so that twelve sums run side by side."""
        b, row, lane = form.diagonal, self.row(chi), self.lane
        twist = form.twist[self.parity] * ((1 - 2 * chirality) / b.scale)
        weight = factor * b.scale * hop if form.is_nested else factor * b.scale * chi.scale(row, lane)
        total = hops * (factor * (0.0 if form.is_nested else hop))
        if form.relaxation is not None:
            total = out.half(self.row(out), lane, chirality) * (factor * form.relaxation[1])
        for j, z in enumerate(hops.entries()):
            if form.relaxation is None:
                v = z * weight if form.is_nested else chi.entry(row, lane, 6 * chirality + j) * weight
            else:
                v = z * weight + chi.entry(row, lane, 6 * chirality + j) * (
                    factor * b.scale * form.relaxation[0] * chi.scale(row, lane)
                )
            total = b.plus_column(total, b.row(self.parity, self.index), lane, chirality, j, v, twist)
        return total


@ob.kernel(checked=False, wraparound=False, fuse=True)
def wilson_clover(out: Spinors, psi: Spinors, chi: Spinors, form: Form, on: Background, route: Any) -> None:
    """`form` on the blocks of `route`, where

        Hψ(x) = Σ_μ (1 − γ_μ) U(x, μ) ψ(x + μ) + (1 + γ_μ) U(x − μ, μ)† ψ(x − μ)

    A block's links serve every column while they are in the cache.
    """
    directions = 4 if form.hop != 0 else 0  # a loop: unrolled, it would outgrow a CPU's instruction cache
    hop = form.hop * on.links.scale
    for visit, column, lane in ob.parallel(len(route), on.columns, psi.lanes):
        x = BlockLane(route[visit], int(route[visit, PARITY]), int(route[visit, INDEX]), column, lane)
        for entry in (0, 16):
            ob.prefetch(route, (visit + 4, entry))
        hops = out.zero()
        for mu in range(directions):
            if on.outgrows_cache:
                if chi.odd == 0:
                    chi.prefetch_quarter(x.row(chi), mu)
                form.diagonal.prefetch_quarter(form.diagonal.row(x.parity, x.index), mu)
            h = x.neighbour(psi, on, mu, -1)
            on.links.prefetch(int(x.stop[LATER_LINK + 2 * mu]))
            ahead = on.links.unscaled(x.link(on, mu), lane).times_both(h)
            h = x.neighbour(psi, on, mu, +1)
            x.prefetch_spinors(out, psi, on, mu)
            on.links.prefetch(int(x.stop[LATER_LINK + 2 * mu + 1]))
            behind = on.links.unscaled(int(x.stop[BACK_LINK + mu]), lane).dagger_times_both(h)
            hops = hops.plus_expanded(ahead, behind, mu)
        factor = on.weights[int(x.stop[MASK]) * psi.lanes + lane]
        upper = x.finished(form, hop, hops.upper, chi, out, 0, factor)
        if out.scales is None:  # at once, which frees its registers
            out.store_half(x.row(out), lane, 0, upper, on.streams)
        lower = x.finished(form, hop, hops.lower, chi, out, 1, factor * form.lower_sign)
        if out.scales is None:
            out.store_half(x.row(out), lane, 1, lower, on.streams)
        else:
            out.store(x.row(out), lane, Spinor(upper, lower))


@ob.kernel(checked=False, wraparound=False, fuse=True)
def single_hop(out: Spinors, psi: Spinors, on: Background, route: Any, mu: int) -> None:
    """The term of −Hψ/2 that comes from x + μ, on the blocks of `route`."""
    for visit, column, lane in ob.parallel(len(route), on.columns, psi.lanes):
        x = BlockLane(route[visit], int(route[visit, PARITY]), int(route[visit, INDEX]), column, lane)
        ahead = on.links.unscaled(x.link(on, mu), lane).times_both(x.neighbour(psi, on, mu, -1))
        out.store(x.row(out), lane, out.zero().plus_expanded(ahead, out.zero().upper, mu) * (-0.5 * on.links.scale))
