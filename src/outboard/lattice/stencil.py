"""The one kernel behind every form of the Wilson-clover operator."""

from typing import Any

import outboard as ob
from outboard.lattice.algebra import Spinor, Weyl, weyl
from outboard.lattice.compression import Links
from outboard.lattice.layout import BACK_LINK, INDEX, LANES, MASK, NEIGHBOUR, PARITY, TWIST
from outboard.lattice.storage import Diagonal, Spinors, pair, prefetch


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
        if index >= 0 and twist == 0:
            return psi.projected(row, lane, mu, sign) * psi.scale(row, lane)
        weight: float = on.weights[twist // LANES * LANES + lane]
        if index >= 0:
            other = lane ^ (twist % LANES)
            return psi.projected(row, other, mu, sign) * (psi.scale(row, other) * weight)
        at = ((-1 - index) * on.columns + self.column) * (12 * LANES) + lane
        return weyl(tuple(pair(on.ghosts, at, 2 * k) for k in range(6))) * weight


@ob.func
def site_at(stop: Any, column: int, lane: int) -> Site:
    return Site(stop, int(stop[PARITY]), int(stop[INDEX]), column, lane)


@ob.func
def _prefetch_share(out: Spinors, psi: Spinors, on: Background, x: Site, mu: int) -> None:
    """A quarter of what site `x` will need from far away in memory."""
    prefetch(out.data, 4 * x.row(out) + mu, 6)
    for hop in (0, 2):
        prefetch(psi.data, 4 * psi.row(x.column, 1 - x.parity, int(x.stop[NEIGHBOUR + hop])) + mu, 6)
    prefetch(on.links.data, 2 * int(x.stop[BACK_LINK + mu // 2]) + mu % 2, len(on.links.offsets) // 2)


@ob.kernel
def wilson_clover(out: Spinors, psi: Spinors, chi: Spinors, form: Form, on: Background, route: Any) -> None:
    """`form` on the blocks of `route`, where

        Hψ(x) = Σ_μ (1 − γ_μ) U(x, μ) ψ(x + μ) + (1 + γ_μ) U(x − μ, μ)† ψ(x − μ)

    A block's links serve every column while they are in the cache.
    """
    directions = 4 if form.hop != 0 else 0  # a loop: unrolled, it would outgrow a CPU's instruction cache
    for visit, column, lane in ob.parallel(len(route), on.columns, LANES):
        x, diagonal = site_at(route[visit], column, lane), form.diagonal
        upcoming = site_at(route[min(visit + 1, len(route) - 1)], column, lane)
        hops = out.zero()
        for mu in range(directions):
            h = x.neighbour(psi, on, mu, -1)
            prefetch(on.links.data, upcoming.link(on, mu), len(on.links.offsets))
            ahead = on.links.load(x.link(on, mu), lane).times_both(h)
            h = x.neighbour(psi, on, mu, +1)
            _prefetch_share(out, psi, on, upcoming, mu)
            behind = on.links.load(int(x.stop[BACK_LINK + mu]), lane).dagger_times_both(h)
            hops = hops.plus_expanded(ahead, behind, mu)
        rows, twist = (
            tuple(y.parity * diagonal.odd + y.index * diagonal.stride for y in (x, upcoming)),
            form.twist[x.parity],
        )
        outer, inner = (0.0, form.hop) if form.is_nested else (form.hop, 1.0)
        factor = on.weights[int(x.stop[MASK]) * LANES + lane]
        v = hops.upper if form.is_nested else chi.chirality(x.row(chi), lane, 0)
        upper = diagonal.added(hops.upper * (outer * factor), rows, lane, 0, v, inner * factor, twist)
        factor *= form.lower_sign
        v = hops.lower if form.is_nested else chi.chirality(x.row(chi), lane, 1)
        lower = diagonal.added(hops.lower * (outer * factor), rows, lane, 1, v, inner * factor, -twist)
        out.store(x.row(out), lane, Spinor(upper, lower))
