"""Semi-local pseudopotentials: a radial function for each ion and channel."""

import math

import numpy as np

import outboard as ob
from outboard.qmc.system.model import LOCAL, MAX_CHANNELS, Ion, System

_NEGLIGIBLE = 1e-8  # hartree, where a pseudopotential ends


@ob.struct
class Potentials:
    """Channel l of ion a has the terms from `starts[a, l + 1]` to `starts[a, l + 2]`. The local one is l = −1."""

    reaches: ob.Array
    translations: ob.Array  # [axis, image], for the images of an ion that may be within its reach
    starts: ob.Array
    powers: ob.Array
    exponents: ob.Array
    strengths: ob.Array
    STRONG = 0.1  # hartree: a sphere with this much potential is always kept

    def value(self, a: int, channel: int, r: float) -> float:
        total = 0.0
        for t in range(self.starts[a, channel + 1], self.starts[a, channel + 2]):
            term = self.strengths[t] * math.exp(-self.exponents[t] * r * r)
            for _ in range(self.powers[t]):
                term *= r
            total += term
        return total / (r * r)


def reach(ion: Ion) -> float:
    r = np.linspace(0.05, 20, 400)
    size = sum((abs(t.strength) * r ** (t.power - 2) * np.exp(-t.exponent * r * r) for t in ion.terms), 0 * r)
    return float(r[size > _NEGLIGIBLE].max(initial=0))


def make_potentials(device: ob.Device, system: System) -> Potentials:
    channels = [[t for t in ion.terms if t.channel == c] for ion in system.ions for c in range(LOCAL, MAX_CHANNELS + 1)]
    terms, reaches = [t for channel in channels for t in channel], [reach(ion) for ion in system.ions]
    return Potentials(
        reaches=device.array(reaches),
        translations=device.array(system.translations(max(reaches)).T),
        starts=device.array(np.cumsum([0, *map(len, channels[:-1])]).reshape(len(system.ions), -1)),
        powers=device.array([t.power for t in terms], np.int64),
        exponents=device.array([t.exponent for t in terms]),
        strengths=device.array([t.strength for t in terms]),
    )


def channel_count(system: System) -> int:
    return max((t.channel + 1 for ion in system.ions for t in ion.terms), default=0)


def slot_count(system: System) -> int:
    """The most spheres that an electron can have. Ions that both reach it overlap each other."""
    ions = [ion for ion in system.ions if any(t.channel != LOCAL for t in ion.terms)]
    positions, reaches, most = np.array([ion.position for ion in ions]), np.array([reach(ion) for ion in ions]), 0
    for position, own in zip(positions, reaches, strict=True):
        d = system.shortest(position - positions) + system.translations(2 * reaches.max())[:, None]
        most = max(most, int((np.linalg.norm(d, axis=-1) < own + reaches).sum()))
    return most
