"""Tells C* boundaries from a file's links, which is all that records them.

A plaquette across a face of the lattice takes links from both of its ends. Those from the far end enter as they are if
the direction is periodic, and conjugated if it is C*. The right reading gives the plaquette of the interior, and the
wrong one about zero, as for unrelated links. Links that were drawn independently of each other fit both.
"""

from dataclasses import dataclass

import numpy as np

from outboard.collective import summed
from outboard.errors import InputError
from outboard.lattice.gauge.field import Gauge
from outboard.lattice.geometry.lattice import AXES, Host, Lattice, step

_SIGNIFICANT = 5  # standard errors
_ROUNDING = 1e-5  # of a plaquette, with links that were stored in single precision


@dataclass(frozen=True)
class Face:
    """One field's mean plaquettes. `interior` is in the layer before the face; `noise` is one mean's error."""

    axis: int
    interior: float
    periodic: float
    conjugated: float
    noise: float
    is_telling: bool

    @property
    def is_cstar(self) -> bool:
        return abs(self.conjugated - self.interior) < abs(self.periodic - self.interior)

    def __str__(self) -> str:
        return (
            f"across the {AXES[self.axis]} face the plaquette is {self.periodic:.3f} if periodic and "
            f"{self.conjugated:.3f} if C*, against {self.interior:.3f} inside"
        )


def _face(lattice: Lattice, field: Host, axis: int, stores_at_odd_sites: bool) -> Face:
    """`field` is [site, μ] of matrices or of angles. Plaquettes that also cross another face are left out."""
    sites, sums = lattice.sites(), np.zeros((2, 5))
    last = sites[:, sites[axis] == lattice.extents[axis] - 1]

    def link(at: Host, mu: int) -> Host:
        found = lattice.fetch(field[:, mu], at)
        return found if found.ndim > 1 else np.exp(1j * found)[:, None, None]

    def plaquettes(a: Host, b: Host, c: Host, d: Host) -> Host:
        return np.asarray(np.einsum("sij,sij->s", a @ b, (d @ c).conj()).real / a.shape[-1])

    def sides(at: Host, nu: int) -> tuple[Host, Host, Host, Host]:
        return link(at, axis), link(at + step(axis), nu), link(at + step(nu), axis), link(at, nu)

    for nu in (nu for nu in range(4) if nu != axis):
        at = last[:, last[nu] < lattice.extents[nu] - 1]
        inside, (a, b, c, d) = plaquettes(*sides(at - step(axis), nu)), sides(at, nu)
        periodic = plaquettes(a, b, c, d)
        if stores_at_odd_sites:  # then a link that leaves an even site through the face is stored at the far end too
            is_even = (at.sum(0) % 2 == 0)[:, None, None]
            a, c = np.where(is_even, a.conj(), a), np.where(is_even, c, c.conj())
        conjugated = plaquettes(a, b.conj(), c, d)
        series = np.array([np.ones(len(inside)), inside, periodic, conjugated, conjugated - periodic])
        sums += series.sum(1), np.square(series).sum(1)
    sums = summed(sums)
    means, squares = sums / (count := sums[0, 0])
    errors = np.sqrt(np.maximum(squares - means**2, 0) / count)
    is_telling = abs(means[4]) > _SIGNIFICANT * errors[4] + _ROUNDING
    return Face(axis, means[1], means[2], means[3], errors[1], is_telling)


def tell_cstar(plain: Gauge, given: int | None, stores_at_odd_sites: bool) -> tuple[int, str | None]:
    """The count of C* directions of a file that was read as periodic, and why it is in doubt, if it is.

    A `given` count stands unless the links contradict it. Without one, a field that nothing shows to be C* is periodic.
    But a U(1) field marks a file of openQxD's, where C* is usual, so that one must be smooth enough to show a break.
    """
    fields = [plain.links.reshape(-1, 4, 3, 3)] + ([] if plain.angles is None else [plain.angles.reshape(-1, 4)])
    faces = [_face(plain.lattice, field, axis, stores_at_odd_sites) for field in fields for axis in (1, 2, 3)]
    telling = [face for face in faces if face.is_telling]
    fitting = [count for count in range(4) if all(face.is_cstar == (face.axis <= count) for face in telling)]
    if not fitting:
        raise InputError(
            f"its links fit no --cstar, which makes x, then y, then z C*: {'; '.join(map(str, telling))}. "
            "Its axes may be in another order"
        )
    options = " or ".join(map(str, fitting))
    if given is not None and given not in fitting:
        against = next(face for face in telling if face.is_cstar != (face.axis <= given))
        raise InputError(
            f"cstar is {given}, but its links have cstar {options}: {against}. Correct it, or leave it out"
        )
    if given is not None or len(fitting) == 1:
        return fitting[0] if given is None else given, None
    if fitting[0]:
        raise InputError(
            f"it has C* boundaries, but its links do not tell in how many directions; give --cstar {options}"
        )
    first = next((face for face in faces if face.periodic != face.conjugated), None)  # unit links read alike
    if plain.angles is not None and first and abs(first.interior) < _SIGNIFICANT * first.noise:
        return 0, f"the field is too rough for its plaquettes to tell C* from periodic boundaries: {first}"
    return 0, None
