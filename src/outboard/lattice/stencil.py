"""The one kernel behind every form of the Wilson-clover operator."""

from typing import Any

import outboard as ob
from outboard.lattice.algebra import Spinor, Weyl, weyl
from outboard.lattice.compression import Links
from outboard.lattice.layout import BACK_LINK, COLD_NEIGHBOUR, INDEX, LATER_LINK, MASK, NEIGHBOUR, PARITY, TWIST
from outboard.lattice.storage import CLOVER_REALS, Diagonal, Spinors, pair, prefetch

_CACHED_BLOCKS = 1024  # of a parity; the links of so few stay in a cache, and asking early only crowds the first


@ob.struct
class Form:
    """With H the hopping sum and B = diagonal + i twist γ₅: out = hop Hψ + Bχ, or B (hop Hψ) if `is_nested`."""

    diagonal: Diagonal
    hop: float
    is_nested: bool = False
    twist: tuple[float, float] = (0.0, 0.0)  # on even and on odd sites
    lower_sign: float = 1.0  # −1 multiplies the result by γ₅


@ob.struct
class Background:
    """What a hop needs besides the field."""

    links: Links
    ghosts: Any  # [ghost, column, 12, lane], already projected
    weights: Any
    half: int
    columns: int


@ob.struct
class Site:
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
        at = ((-1 - index) * on.columns + self.column) * (12 * psi.lanes) + lane
        return weyl(tuple(pair(on.ghosts, at, 2 * k) for k in range(6))) * weight

    def prefetch_forward(self, on: Background, diagonal: Diagonal, mu: int) -> None:
        """A quarter of the next block's links and of this one's clover term."""
        if on.half > _CACHED_BLOCKS:
            prefetch(on.links.data, self.link(on, mu) + 4, len(on.links.offsets))
        prefetch(diagonal.data, 4 * diagonal.row(self.parity, self.index) + mu, CLOVER_REALS // 4)

    def prefetch_cold(self, out: Spinors, psi: Spinors, on: Background, mu: int) -> None:
        """A quarter of the result's row, and of what a later block needs from far away in memory."""
        prefetch(out.data, 4 * self.row(out) + mu, 6)
        for k in range(2):
            prefetch(psi.data, 4 * psi.row(self.column, 1 - self.parity, int(self.stop[COLD_NEIGHBOUR + k])) + mu, 6)
        self.prefetch_half_link(on, mu)

    def prefetch_half_link(self, on: Background, k: int) -> None:
        prefetch(on.links.data, 2 * int(self.stop[LATER_LINK + (k >> 1)]) + (k & 1), len(on.links.offsets) // 2)

    def finished(self, form: Form, hop: float, hops: Weyl, chi: Spinors, chirality: int, factor: float) -> Weyl:
        """factor (outer Hψ + B (inner Hψ + own χ)). Column by column, so that twelve sums run side by side."""
        outer, inner, own = (0.0, hop, 0.0) if form.is_nested else (hop, 0.0, 1.0)
        b, row, lane = form.diagonal, self.row(chi), self.lane
        twist = form.twist[self.parity] * ((1 - 2 * chirality) / b.scale)
        of_hops, of_chi = factor * (inner * b.scale), factor * (own * b.scale) * chi.scale(row, lane)
        total, given = hops * (outer * factor), chi.unscaled(row, lane).entries()[6 * chirality :]
        for j, z in enumerate(hops.entries()):
            v = z * of_hops + given[j] * of_chi
            total = b.plus_column(total, b.row(self.parity, self.index), lane, chirality, j, v, twist)
        return total


@ob.kernel
def wilson_clover(out: Spinors, psi: Spinors, chi: Spinors, form: Form, on: Background, route: Any) -> None:
    """`form` on the blocks of `route`, where

        Hψ(x) = Σ_μ (1 − γ_μ) U(x, μ) ψ(x + μ) + (1 + γ_μ) U(x − μ, μ)† ψ(x − μ)

    A block's links serve every column while they are in the cache.
    """
    directions = 4 if form.hop != 0 else 0  # a loop: unrolled, it would outgrow a CPU's instruction cache
    hop = form.hop * on.links.scale
    for visit, column, lane in ob.parallel(len(route), on.columns, psi.lanes):
        x = Site(route[visit], int(route[visit, PARITY]), int(route[visit, INDEX]), column, lane)
        for entry in (0, 16):
            ob.prefetch(route, (visit + 4, entry))
        hops = out.zero()
        for mu in range(directions):
            if chi.odd == 0:  # with one parity, no recent block has read χ or any link behind
                prefetch(chi.data, 4 * x.row(chi) + mu, 6)
                x.prefetch_half_link(on, 4 + mu)
            h = x.neighbour(psi, on, mu, -1)
            x.prefetch_forward(on, form.diagonal, mu)
            ahead = on.links.unscaled(x.link(on, mu), lane).times_both(h)
            h = x.neighbour(psi, on, mu, +1)
            x.prefetch_cold(out, psi, on, mu)
            behind = on.links.unscaled(int(x.stop[BACK_LINK + mu]), lane).dagger_times_both(h)
            hops = hops.plus_expanded(ahead, behind, mu)
        factor = on.weights[int(x.stop[MASK]) * psi.lanes + lane]
        upper = x.finished(form, hop, hops.upper, chi, 0, factor)
        if out.scales is None:  # at once, which frees its registers
            out.store_half(x.row(out), lane, 0, upper)
        lower = x.finished(form, hop, hops.lower, chi, 1, factor * form.lower_sign)
        if out.scales is None:
            out.store_half(x.row(out), lane, 1, lower)
        else:
            out.store(x.row(out), lane, Spinor(upper, lower))
