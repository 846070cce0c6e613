"""A gauge field with its boundary conditions."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

import outboard as ob
from outboard.collective import summed
from outboard.errors import InputError
from outboard.lattice.gauge.loops import Connection, RimmedSites, defects, plaquette_sums
from outboard.lattice.geometry.lattice import Host, Lattice, step
from outboard.lattice.settings import BOUNDARIES, one_of, real_numbers

_WORST_DEFECT = 1e-5  # links that were stored in single precision pass


class Gauge:
    """A gauge field: SU(3) links [t, x, y, z, μ, row, column], and optionally U(1) angles [t, x, y, z, μ].

    It never changes. The arrays given cover the physical lattice. If `size` is given, they are this rank's part
    instead, which with C* boundaries is a part of the doubled lattice. Without `boundary`, it is open if the links say
    so, else periodic.

    Attributes:
        links, angles: This rank's part.
        boundary, phi_prime: The boundary in time, and the angles of its fixed links.
        device: Where its operators run.
    """

    doubt: str | None = None  # why a file's boundaries in space are not known; no operator can then be built

    def __init__(
        self,
        links: Any,
        angles: Any = None,
        *,
        boundary: str | None = None,
        phi_prime: Sequence[float] = (0.0, 0.0),
        cstar: int = 0,
        size: Sequence[int] | None = None,
        grid: Sequence[int] | None = None,
        device: ob.Device | str | None = None,
    ) -> None:
        self.device = device if isinstance(device, ob.Device) else ob.device(device)
        if np.ndim(links) != 7:
            raise InputError(f"links must have the shape (t, x, y, z, 4, 3, 3), not {np.shape(links)}")
        self.lattice = Lattice.of(np.shape(links)[:4] if size is None else size, grid, cstar)
        self.phi_prime = real_numbers(phi_prime, 2, "phi_prime")
        if cstar and any(self.phi_prime):
            raise InputError("C* boundaries need real links on the last slice; set phi_prime to 0, 0")
        if np.iscomplexobj(angles):
            raise InputError("the U(1) field must be real angles, not complex phases")
        is_part = size is not None
        self.links = self._own(links, (4, 3, 3), np.complex128, is_part, "links")
        self.angles = None if angles is None else self._own(angles, (4,), np.float64, is_part, "angles")
        self.boundary = self._checked_boundary(boundary)
        self.defect = self._checked_defect()
        if cstar and is_part:
            self._check_mirror()

    @staticmethod
    def unit(size: Sequence[int], **options: Any) -> "Gauge":
        """The free field: every link is 1, but for the zeros of open boundaries."""
        lattice = Lattice.of(size, options.get("grid"), options.get("cstar", 0))
        links = np.zeros((*lattice.local, 4, 3, 3), np.complex128)
        links[..., range(3), range(3)] = 1
        if options.get("boundary") == "open" and lattice.region[0].stop == lattice.extents[0]:
            links[-1, :, :, :, 0] = 0
        return Gauge(links, size=size, **options)

    def with_links(self, links: Host) -> "Gauge":
        """Other links for this rank's part, with the same U(1) field and boundaries."""
        place: dict[str, Any] = {"size": self.size, "grid": self.lattice.grid, "device": self.device}
        return Gauge(
            links, self.angles, boundary=self.boundary, phi_prime=self.phi_prime, cstar=self.lattice.cstar, **place
        )

    @property
    def size(self) -> tuple[int, ...]:
        """The lattice's extents, as t, x, y, z."""
        return self.lattice.size

    def _own(self, given: Any, tail: tuple[int, ...], dtype: type, is_part: bool, what: str) -> Host:
        if self.lattice.cstar and not is_part and np.ndim(given) > 1:
            given = np.concatenate([given, np.conj(given) if what == "links" else np.negative(given)], axis=1)
        part: Host = np.array(self.lattice.part_of(given, tail, what), dtype, order="C")
        part.flags.writeable = False
        return part

    def _checked_boundary(self, boundary: str | None) -> str:
        has_last = self.lattice.region[0].stop == self.lattice.extents[0]
        is_cut = not summed(has_last and bool(self.links[-1, :, :, :, 0].any()))[0]
        if boundary in ("antiperiodic", "anti-periodic"):
            raise InputError(
                f"boundary is {boundary!r}; choose periodic, which already makes quarks antiperiodic in time"
            )
        chosen = one_of(boundary or ("open" if is_cut else "periodic"), BOUNDARIES, "boundary")
        if is_cut and chosen != "open":
            raise InputError(f"the last slice's links in time are zero, so the boundary is open, not {chosen}")
        if chosen == "open" and not is_cut:
            raise InputError("open boundaries need zero links in time on the last slice; this field has another type")
        return chosen

    def _checked_defect(self) -> float:
        with np.errstate(all="ignore"):
            found = np.nan_to_num(defects(self.links.reshape(-1, 3, 3)), nan=np.inf).reshape(self.links.shape[:5])
        if self.boundary == "open" and self.lattice.region[0].stop == self.lattice.extents[0]:
            found[-1, :, :, :, 0] = 0
        if self.angles is not None:
            found[~np.isfinite(self.angles)] = np.inf
        worst, link = self._worst(found)
        if worst > _WORST_DEFECT:
            cause = f"is not in SU(3): it is off by {worst:.1e}" if worst < 1e300 else "is not finite"
            raise InputError(f"{link} {cause}; the field is damaged, or its numbers are in another order")
        return worst

    def _check_mirror(self) -> None:
        """A slice at a time, to spare memory."""
        lattice, found = self.lattice, np.empty(self.links.shape[:5])
        mirrors = (lattice.sites() + step(1, lattice.size[1])).reshape(4, len(found), -1)
        for t, sites in enumerate(mirrors.swapaxes(0, 1)):
            links = lattice.fetch(self.links.reshape(-1, 4, 3, 3), sites).reshape(self.links.shape[1:])
            found[t] = abs(self.links[t] - links.conj()).max((-2, -1))
            if self.angles is not None:
                angles = lattice.fetch(self.angles.reshape(-1, 4), sites).reshape(self.angles.shape[1:])
                found[t] = np.maximum(found[t], abs(np.exp(1j * (self.angles[t] + angles)) - 1))
        worst, link = self._worst(found)
        if worst > _WORST_DEFECT:
            raise InputError(
                f"{link} is not the conjugate of its mirror image, {lattice.size[1]} sites away in x: it is off by "
                f"{worst:.1e}. With C* boundaries the second half in x holds the conjugate links and the negated "
                "angles of the first. Check the order of the sites, and that ranks fill the grid with z fastest"
            )

    def _worst(self, found: Host) -> tuple[float, str]:
        """The largest of a number for each link, over all ranks, and which link has it."""
        *site, mu = map(int, np.unravel_index(found.argmax(), found.shape))
        worst, where, mu = max(ob.ranks().gather((float(found.max()), np.add(site, self.lattice.origin).tolist(), mu)))
        return worst, f"the link at t,x,y,z = {','.join(map(str, where))} in direction {mu}"

    @property
    def has_last_slice(self) -> bool:
        """Whether time ends on a slice of fixed links, at t = N0."""
        return self.boundary in ("sf", "open-sf")

    def alive(self) -> Host:
        """For each t, whether quarks live there."""
        slices = np.ones(self.lattice.extents[0], bool)
        slices[0], slices[-1] = self.boundary == "periodic", self.boundary != "open"
        return slices

    def with_rim(self) -> tuple[RimmedSites, Host, Host]:
        """A box around this rank's sites, with its links [site, μ, 3, 3] and angles. Every rank must call it."""
        box, lattice = RimmedSites(self.lattice, self.has_last_slice), self.lattice
        links = self.links.reshape(-1, 4, 3, 3)
        angles = np.zeros((0, 4)) if self.angles is None else self.angles.reshape(-1, 4)
        if any(box.rim):
            sites = box.sites()
            links, angles = lattice.fetch(links, sites), lattice.fetch(angles, sites) if len(angles) else angles
            if self.has_last_slice:
                last, phi = sites[0] == lattice.extents[0], np.array([*self.phi_prime, -sum(self.phi_prime)])
                links[last, 1:] = [np.diag(np.exp(1j * phi / n)) for n in lattice.extents[1:]]
                angles[last[: len(angles)]] = 0
        return box, links, angles

    def on_device(self, box: RimmedSites, links: Host, angles: Host) -> Connection:
        array = self.device.array
        return Connection(array(links.reshape(-1)), array(angles.reshape(-1)), array(box.neighbours()))

    @cached_property
    def _plaquettes(self) -> tuple[float, float]:
        box, links, angles = self.with_rim()
        sites = self.lattice.sites()
        field = self.on_device(box, links, angles)
        cut = int((sites[0] < self.lattice.extents[0] - (self.boundary == "open")).sum())
        colour, charge = summed(plaquette_sums(field, self.device.array(box.numbers(sites)), cut))
        faces = 3 * math.prod(self.lattice.extents[1:])
        if self.has_last_slice:
            colour, charge = colour + 3 * faces, charge + faces
        return float(colour) / (18 * self.lattice.volume), float(charge) / (6 * self.lattice.volume)

    def plaquette(self) -> float:
        """The mean of Re tr / 3, which is 1 on a periodic unit field."""
        return self._plaquettes[0]

    def u1_plaquette(self) -> float | None:
        """The mean cosine of the U(1) plaquettes."""
        return None if self.angles is None else self._plaquettes[1]


def require_boundaries(gauge: Gauge) -> None:
    if gauge.doubt:
        raise InputError(f"{gauge.doubt}. Give --cstar, which is 0 for periodic ones")
