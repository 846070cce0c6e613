"""Meson correlators of two flavours, for O = ψ̄₂ Γ ψ₁ at the sink and Γ' at the source:

C(t, p) = Σ_x exp(−i p (x − y)) ⟨O(x) O'(y)†⟩ = −Σ_x exp(−i p (x − y)) tr [Γ S₁ Γ̄' γ₅ S₂† γ₅],    Γ̄ = γ₀ Γ† γ₀
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import combinations
from typing import Any

import numpy as np

import outboard as ob
from outboard.collective import fresh_seed, summed
from outboard.errors import InputError
from outboard.lattice.dirac.clover import GAMMA
from outboard.lattice.fields.algebra import add_conjugate_product
from outboard.lattice.gauge.field import Gauge
from outboard.lattice.geometry.lattice import Host, column
from outboard.lattice.measure.correlator import effective_mass, pcac_mass
from outboard.lattice.measure.smearing import Smearer, Smearing, check_smearing
from outboard.lattice.measure.sources import Source, checked_site
from outboard.lattice.settings import Solver, whole_number
from outboard.lattice.solvers.equation import Dirac
from outboard.lattice.solvers.strategy import Effort

_FACTORS = {f"g{mu}": GAMMA[mu] for mu in range(4)} | {"g5": np.diag([1, 1, -1, -1])}
_PRODUCTS = [("g5",), *combinations(list(_FACTORS)[:4], 1), *combinations(_FACTORS, 2)]
STRUCTURES = {"".join(names): reduce(np.matmul, map(_FACTORS.__getitem__, names)) for names in _PRODUCTS} | {
    "1": np.eye(4)
}
AXIAL_PSEUDOSCALAR = "g0g5-g5"
# Each channel's Γ at the sink and at the source.
CHANNELS = {name: (name, name) for name in STRUCTURES} | {AXIAL_PSEUDOSCALAR: ("g0g5", "g5")}
MAX_MOMENTA = 256
_GROUPS_AT_ONCE = 3
Momentum = tuple[int, ...]


def _tables() -> tuple[Host, Host]:
    """C = Σ weight × S₁[a, b] S₂[c, d]*: for each channel its 16 weights, and their spins a, b, c, d."""
    g0, g5, weights, spins = GAMMA[0], STRUCTURES["g5"], [], []
    for sink, source in CHANNELS.values():
        tensor = -np.einsum("ca,bd->abcd", g5 @ STRUCTURES[sink], g0 @ STRUCTURES[source].conj().T @ g0 @ g5)
        weights.append(tensor[tensor != 0])
        spins.append(np.argwhere(tensor))
    return np.array(weights, complex), np.array(spins)


@ob.kernel(checked=False, wraparound=False, fuse=True)
def contract(out: Any, one: Any, two: Any, weights: Any, spins: Any) -> None:
    """out[site, channel], from propagators [group, source's spin, site, spin, colour]."""
    for site, channel in ob.parallel(*out.shape):
        total = 0j
        for term in range(weights.shape[1]):
            a, b, c, d = tuple(int(spins[channel, term, k]) for k in range(4))
            product = 0j
            for group in range(len(one)):
                for colour in (0, 1, 2):
                    product = add_conjugate_product(
                        product, two[group, d, site, c, colour], one[group, b, site, a, colour]
                    )
            total += weights[channel, term] * product
        out[site, channel] = total


@dataclass(frozen=True)
class Mesons(Effort):
    """The two-point functions of mesons on one field.

    Attributes:
        correlators: For each channel, complex numbers [momentum, t], with absolute time.
        momenta: With rest first.
        source: With its site, and the seed of any noise.
        sink: Its `Smearing`, or None.
    """

    correlators: dict[str, Host]
    momenta: tuple[Momentum, ...]
    source: Source
    sink: Smearing | None
    is_periodic: bool

    def effective_mass(self, channel: str = "g5", momentum: Sequence[int] = (0, 0, 0)) -> Host:
        """For each t, from the real parts at t and t + 1."""
        assert self.source.site
        is_odd = channel == AXIAL_PSEUDOSCALAR
        return effective_mass(self._real(channel, momentum), self.source.site[0], self.is_periodic, is_odd)

    def pcac_mass(self, ca: float = 0.0) -> Host:
        """For each t, the mean of the two flavours' masses. `ca` improves the axial current.

        It is NaN with a smeared sink, whose current obeys no Ward identity.
        """
        assert self.source.site
        axial, pseudoscalar = (self._real(channel, (0, 0, 0)) for channel in (AXIAL_PSEUDOSCALAR, "g5"))
        return np.full(len(axial), np.nan) if self.sink else pcac_mass(axial, pseudoscalar, self.source.site[0], ca)

    def _real(self, channel: str, momentum: Sequence[int]) -> Host:
        if channel not in self.correlators or tuple(momentum) not in self.momenta:
            raise InputError(
                f"there is no channel {channel!r} at the momentum {tuple(momentum)}; the channels are "
                f"{', '.join(self.correlators)}, and the momenta {', '.join(map(str, self.momenta))}"
            )
        return np.asarray(self.correlators[channel][self.momenta.index(tuple(momentum))].real)


def checked_momenta(momenta: Any) -> tuple[Momentum, ...]:
    """Rest comes first, whether or not it was asked for."""
    if not all(hasattr(each, "__len__") and len(each) == 3 for each in momenta) or len(momenta) > MAX_MOMENTA:
        raise InputError(f"momenta must be a list of up to {MAX_MOMENTA} triples, such as [(1, 0, 0)], not {momenta!r}")
    given = (tuple(whole_number(n, "a momentum", -4096, 4096) for n in each) for each in momenta)
    return tuple(dict.fromkeys([(0, 0, 0), *given]))


def _slice_sums(gauge: Gauge, one: Host, two: Host, momenta: Sequence[Momentum], site: Sequence[int]) -> Host:
    """This rank's share of [channel, momentum, t]."""
    lattice, device = gauge.lattice, gauge.device
    first, out = (
        device.array(one.reshape(-1, 4, lattice.local_volume, 4, 3)),
        device.empty((lattice.local_volume, len(CHANNELS)), complex),
    )
    contract(out, first, first if two is one else device.array(two.reshape(first.shape)), *map(device.array, _tables()))
    space = (lattice.sites() - column(site))[1:, : lattice.local_volume // lattice.local[0]]
    waves = np.exp(-2j * np.pi * np.divide(momenta, lattice.extents[1:]) @ space)
    sums = np.zeros((len(CHANNELS), len(momenta), lattice.extents[0]), complex)
    sums[..., lattice.region[0]] = (waves @ out.numpy().reshape(lattice.local[0], -1, len(CHANNELS))).T
    return sums


class _Flavour:
    """Solves for the groups of a source, `count` sources in all."""

    def __init__(self, dirac: Dirac, solver: Solver, count: int, smooth: dict[Smearing, Gauge]) -> None:
        self.dirac, self.solver, self.count, self.efforts = dirac, solver, count, list[Effort]()
        self.smearers = {smearing: Smearer(smearing, field, dirac.quark) for smearing, field in smooth.items()}

    def propagator(self, source: Source, groups: Sequence[int], momentum: Momentum, sink: Smearing | None) -> Host:
        assert source.site
        eta = source.vectors(self.dirac.gauge, groups, momentum)
        if source.smearing:
            eta = self.smearers[source.smearing](eta, source.site[0])
        self.count -= len(eta)
        solution = self.dirac.solve(eta, self.solver, to_follow=self.count)
        self.efforts.append(Effort(**Effort.total([solution])))
        return self.smearers[sink](solution.psi) if sink else solution.psi


def solves_for(source: Source, momenta: Sequence[Momentum], flavours: int) -> int:
    """A source that fills a slice must carry the momentum itself, so each takes solves of its own."""
    return 4 * source.groups * (flavours + (len(momenta) - 1) * (source.kind != "point"))


def mesons(
    dirac: Dirac, second: Dirac | None = None, *, source: Source | None = None, sink: Smearing | None = None,
    momenta: Sequence[Sequence[int]] = (), solver: Solver | None = None, advance: Callable[[], None] = lambda: None,
) -> Mesons:  # fmt: skip
    """The `Mesons` whose quark is `dirac`'s and whose antiquark is `second`'s, by default the same.

    `sink` is a `Smearing`, and `momenta` count 2π / L. `advance` follows each solve.
    """
    gauge, wanted, source = dirac.gauge, checked_momenta(momenta), source or Source()
    check_smearing(sink, "sink")
    if second and second.gauge is not gauge:
        raise InputError("the two flavours must be on one Gauge; make the second with `dirac.changed(kappa=...)`")
    if gauge.lattice.cstar and len(wanted) > 1:
        raise InputError("C* boundaries do not have the momenta 2π n / L; leave them out")
    site = checked_site(gauge, source.site)
    source = replace(
        source, site=site, seed=fresh_seed() if source.kind == "stochastic" and source.seed is None else source.seed
    )
    gauge.lattice.require_memory(gauge.device, "the propagators", (2 + bool(second)) * _GROUPS_AT_ONCE * 4 * 192)
    smooth = {smearing: smearing.smooth(gauge) for smearing in dict.fromkeys((source.smearing, sink)) if smearing}
    flavours = [_Flavour(dirac, solver or Solver(), solves_for(source, wanted, 1), smooth)]
    flavours += [_Flavour(second, solver or Solver(), 4 * source.groups, smooth)] if second else []

    def solved(flavour: _Flavour, groups: range, momentum: Momentum) -> Host:
        psi = flavour.propagator(source, groups, momentum, sink)
        for _ in psi:
            advance()
        return psi

    sums = np.zeros((len(CHANNELS), len(wanted), gauge.lattice.extents[0]), complex)
    for first in range(0, source.groups, _GROUPS_AT_ONCE):
        groups = range(source.groups)[first : first + _GROUPS_AT_ONCE]
        at_rest = [solved(flavour, groups, wanted[0]) for flavour in flavours]
        shared = len(wanted) if source.kind == "point" else 1
        sums[:, :shared] += _slice_sums(gauge, at_rest[0], at_rest[-1], wanted[:shared], site)
        for k in range(shared, len(wanted)):
            sums[:, k : k + 1] += _slice_sums(
                gauge, solved(flavours[0], groups, wanted[k]), at_rest[-1], wanted[k : k + 1], site
            )
    efforts = Effort.total([effort for flavour in flavours for effort in flavour.efforts])
    return Mesons(
        dict(zip(CHANNELS, summed(sums), strict=True)), wanted, source, sink, gauge.boundary == "periodic", **efforts
    )
