"""The operator on device fields, in one precision and one compression, with its halo exchange."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from outboard.lattice.dirac import clover
from outboard.lattice.dirac.kernel import Background, Form, single_hop, wilson_clover
from outboard.lattice.fields.accessors import COMPUTED, FULL_SCALE, STORED, Diagonal, row_order
from outboard.lattice.fields.compression import Links, encode
from outboard.lattice.fields.field import Field
from outboard.lattice.fields.halo import GHOST_NUMBERS, Exchange
from outboard.lattice.fields.vectors import Map
from outboard.lattice.gauge.field import Gauge
from outboard.lattice.gauge.loops import RimmedSites
from outboard.lattice.geometry.lattice import Extents, Host
from outboard.lattice.geometry.layout import BOTH, EVEN, HOPS, NEIGHBOUR, ODD, TWIST, Layout, layout_of
from outboard.lattice.settings import Quark

_SLOTS_AT_ONCE = 4096


class Stencil:
    """Routes on the device, and the exchanges that go with them. Operators with as many lanes can share it."""

    def __init__(self, gauge: Gauge, layout: Layout) -> None:
        self.device, self.layout, self.alive = gauge.device, layout, gauge.alive()
        self.ghost_numbers = np.zeros((2 * self.layout.half, len(HOPS)), np.int32)
        self.exchanges: list[Exchange] = []
        self.ghosts = 0
        if any(gauge.lattice.has_ghosts):
            for parity in BOTH:
                self.exchanges.append(Exchange(self.device, self.layout, parity, self.ghost_numbers, self.ghosts))
                self.ghosts += self.exchanges[-1].count
        self._routes: dict[object, tuple[Any, Any, Any]] = {}

    def routes(self, parities: tuple[int, ...], domains: Extents | None = None) -> tuple[Any, Any, Any]:
        """Through the blocks that need no ghost, through the others, and their weights, on the host."""
        if (parities, domains) not in self._routes:
            whole, weights = self.layout.routes(self.ghost_numbers, self.alive, domains)
            for each in (EVEN, ODD, BOTH):
                # An even block and the odd one beside it share most of what they read.
                route = whole[np.arange(len(whole)).reshape(2, -1)[list(each)].T.ravel()]
                waits = (route[:, NEIGHBOUR:TWIST] < 0).any(1)
                self.layout.plan_prefetches(route := route[np.argsort(waits, kind="stable")])
                ordered, inner = self.device.array(route), int((~waits).sum())
                self._routes[each, domains] = ordered[:inner], ordered[inner:], weights.ravel()
        return self._routes[parities, domains]

    def routes_through(self, choices: Host) -> list[Any]:
        """For each row of [choice, block], a route through the blocks that it marks."""
        whole, _ = self.layout.routes(self.ghost_numbers, self.alive, None)
        return [self.device.array(whole[chosen]) for chosen in choices]


def has_phases(quark: Quark) -> bool:
    return bool(quark.charge or any(quark.theta))


def pack_links(gauge: Gauge, quark: Quark, rimmed: tuple[RimmedSites, Host, Host], precision: str, count: int) -> Links:
    """The links that quarks see: with the U(1) and theta phases, but without the sign of the boundary in time."""
    box, links, angles = rimmed
    layout = layout_of(gauge.device, gauge.lattice, precision)
    lanes, (starts, directions) = layout.lanes, layout.link_slots()
    data = gauge.device.empty((len(directions), count * lanes), STORED[precision])
    theta = np.array([0.0, *quark.theta]) / gauge.lattice.extents
    for first in range(0, len(directions), _SLOTS_AT_ONCE):
        slots = slice(first, first + _SLOTS_AT_ONCE)
        sites, mu = box.numbers(starts[:, slots]).reshape(-1, lanes), directions[slots, None]
        chosen = links[sites, mu]
        if gauge.boundary == "open":  # the zero links join two slices without quarks, so any matrix will do
            chosen[~chosen[..., 0, :].any(-1)] = np.eye(3)
        if has_phases(quark):
            phase = theta[mu] + (quark.charge * angles[sites, mu] if quark.charge else 0)
            chosen *= np.exp(1j * phase)[..., None, None]
        numbers = encode(chosen, count).reshape(len(chosen), -1).take(row_order(data, lanes, count), 1)
        data[slots] = np.rint(numbers.clip(-1, 1) * FULL_SCALE) if precision == "half" else numbers
    return Links(data.reshape(-1), layout.width, (None,) * count)


class Operator:
    """D = A + iμγ₅ − H/2. `inverse` gives `clover.inverse_on` in double precision, for a parity and a twist."""

    def __init__(
        self, stencil: Stencil, quark: Quark, precision: str, links: Links, diagonal: Diagonal,
        inverse: Callable[[int, float], Diagonal],
    ) -> None:  # fmt: skip
        self.stencil, self.quark, self.precision, self.links = stencil, quark, precision, links
        self.diagonal = clover.in_precision(diagonal, precision, stencil.layout)
        self.odd_twist = 0.0 if quark.eoflg else quark.mu
        self._exact_inverse = inverse
        self._inverses: dict[tuple[int, float], Diagonal] = {}
        self._backgrounds: dict[object, Background] = {}

    @property
    def compression(self) -> int:
        return len(self.links.offsets)

    @cached_property
    def identity(self) -> Diagonal:
        return clover.uniform(self.stencil.device, self.stencil.layout.width, 1.0, self.precision)

    def field(self, columns: int, parities: int = 1) -> Field:
        return Field.zeros(self.stencil.device, self.stencil.layout.lattice, self.precision, columns, parities)

    def inverse(self, twist: float, parity: int = 1) -> Diagonal:
        if (key := (parity, twist)) not in self._inverses:
            self._inverses[key] = clover.in_precision(self._exact_inverse(*key), self.precision, self.stencil.layout)
        return self._inverses[key]

    def run(
        self, out: Field, psi: Field, chi: Field, form: Form, parities: tuple[int, ...], domains: Extents | None = None
    ) -> None:
        """The interior is computed while the ghosts travel. Hops between `domains` are dropped, and need none."""
        stencil = self.stencil
        interior, surface, weights = stencil.routes(parities, domains)
        streams = out.is_streamed and form.relaxation is None  # which reads `out`, and so brings it into the caches
        if (key := (domains, out.columns, streams)) not in self._backgrounds:
            count = max(stencil.ghosts, 1) * out.columns * GHOST_NUMBERS * stencil.layout.lanes
            ghosts = stencil.device.zeros(count, COMPUTED[self.precision])
            weights = stencil.device.array(weights, ghosts.dtype)
            sizes = stencil.layout.half, out.columns, stencil.layout.outgrows_cache, streams
            self._backgrounds[key] = Background(self.links, ghosts, weights, *sizes)
        on, arguments = self._backgrounds[key], (out.spinors, psi.spinors, chi.spinors, form)
        needed = parities if stencil.ghosts and form.hop and not domains else ()
        pending = [stencil.exchanges[parity].start(psi, on.ghosts) for parity in needed]
        if len(interior):
            wilson_clover(*arguments, on, interior)
        for finish in pending:
            finish()
        if len(surface):
            wilson_clover(*arguments, on, surface)

    def apply(self, out: Field, psi: Field) -> None:
        """D ψ on the whole lattice."""
        self.run(out, psi, psi, self._whole, BOTH)

    def repeat_hop(self, out: Field, psi: Field, mu: int, route: Any) -> None:
        """The term of D ψ from x + μ, on the blocks of `route`. It follows `apply(out, psi)`, whose ghosts it uses."""
        on = self._backgrounds[None, out.columns, out.is_streamed]
        single_hop(out.spinors, psi.spinors, on, route, mu)

    @cached_property
    def _whole(self) -> Form:
        return Form(self.diagonal, -0.5, twist=(self.quark.mu, self.odd_twist))

    def divide_odd(self, out: Field, chi: Field) -> None:
        """out = D_oo⁻¹ χ, where (A + iμγ₅)⁻¹ = (A − iμγ₅) (A² + μ²)⁻¹."""
        self.run(out, chi, chi, Form(self.inverse(self.odd_twist), 0.0), ODD)
        if self.odd_twist:
            self.run(out, out, out, Form(self.diagonal, 0.0, twist=(0.0, -self.odd_twist)), ODD)

    def schur(self, odd: Field, *, sign: int = 1, gamma5: bool = False, eoflg: bool = False) -> Map:
        """D_ee − D_eo D_oo⁻¹ D_oe at the twisted mass `sign` μ. It overwrites `odd`."""
        twist = 0.0 if eoflg else self.odd_twist
        to_odd = Form(self.inverse(twist), -0.5, is_nested=True)
        untwist = Form(self.diagonal, 0.0, twist=(0.0, -sign * twist))
        to_even = Form(self.diagonal, 0.5, twist=(sign * self.quark.mu, 0.0), lower_sign=-1.0 if gamma5 else 1.0)

        def apply(out: Field, psi: Field) -> None:
            self.run(odd, psi, psi, to_odd, ODD)
            if twist:
                self.run(odd, odd, odd, untwist, ODD)
            self.run(out, odd, psi, to_even, EVEN)

        return Map(apply)
