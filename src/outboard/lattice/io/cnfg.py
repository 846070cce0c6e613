"""The export format of openQCD and openQxD, which is little-endian.

Four int32 sizes come first. Then, for SU(3), for U(1), or for both in that order: a float64 plaquette, and for each odd
site the links U(x, μ), U(x − μ, μ) of μ = 0 to 3. Only the length tells which fields a file holds.
"""

import math
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from outboard.errors import InputError
from outboard.lattice.gauge.field import Gauge
from outboard.lattice.geometry.lattice import Extents, Host, Lattice, checked_extents, spelled, step
from outboard.lattice.io import disk

_SIZES, _SPINOR_HEADER_BYTES = struct.Struct("<4i"), 28
_TOLERANCE = 1e-12  # of the plaquette: above the rounding of any order of summation


@dataclass(frozen=True)
class StoredField:
    """One field of a file."""

    name: str
    dtype: str
    tail: tuple[int, ...]
    norm: int  # the header's plaquette on a unit field

    def length(self, volume: int) -> int:
        return 8 + 4 * volume * math.prod(self.tail) * np.dtype(self.dtype).itemsize

    def plaquette(self, gauge: Gauge) -> float:
        return self.norm * (gauge.plaquette() if self.tail else gauge.u1_plaquette() or 0.0)


SU3, U1 = StoredField("SU(3)", "<c16", (3, 3), 3), StoredField("U(1)", "<f8", (), 1)


def _offsets(parts: tuple[StoredField, ...], size: Extents) -> list[int]:
    """Where each part begins, and then the file's length."""
    return np.cumsum([_SIZES.size, *(part.length(math.prod(size)) for part in parts)]).tolist()  # type: ignore[no-any-return]


class Export:
    def __init__(self, path: Path, start: bytes, length: int) -> None:
        if length < _SIZES.size + 8:
            raise InputError(f"it is truncated: its {length} bytes are less than a header")
        try:
            self.path, self.size = path, checked_extents(_SIZES.unpack_from(start))
        except InputError as error:
            raise InputError(f"it is not a LIME file, and read as openQCD's export format, {error}") from None
        lengths = {_offsets(parts, self.size)[-1]: parts for parts in ((SU3,), (U1,), (SU3, U1))}
        if length in (_SPINOR_HEADER_BYTES + site * math.prod(self.size) for site in (96, 192)):
            raise InputError("it is a spinor field of openQCD's, such as a propagator; give a gauge field")
        if length not in lengths:
            alone, u1, both = lengths
            raise InputError(
                f"it is {'truncated' if length < alone else 'of the wrong size'}: it has {length} bytes, and a "
                f"{spelled(self.size)} lattice needs {alone} (or {u1} for U(1), {both} for both); copy it again"
            )
        self.offsets = dict(zip(lengths[length], _offsets(lengths[length], self.size), strict=False))
        self.group = "x".join(part.name for part in self.offsets)

    def _field(self, part: StoredField, lattice: Lattice) -> Host | None:
        if part not in self.offsets:
            return None
        records = disk.mapped(self.path, part.dtype, self.offsets[part] + 8, (math.prod(self.size) // 2, 8, *part.tail))
        sites = lattice.sites()
        is_even, field = 1 - sites.sum(0, np.int32) % 2, np.empty((lattice.local_volume, 4, *part.tail), part.dtype)
        for mu in range(4):
            numbers, is_mirrored = lattice.physical(sites + step(mu) * is_even)
            field[:, mu] = records[np.ravel_multi_index(numbers, self.size) // 2, 2 * mu + is_even]
            field[is_mirrored, mu] = field[is_mirrored, mu].conj() if part.tail else -field[is_mirrored, mu]
        return field.reshape(*lattice.local, 4, *part.tail)

    def read(self, lattice: Lattice, **options: Any) -> Gauge:
        links = self._field(SU3, lattice)
        options |= {"size": self.size, "grid": lattice.grid, "cstar": lattice.cstar}
        return Gauge(Gauge.unit(**options).links if links is None else links, self._field(U1, lattice), **options)

    def verify(self, gauge: Gauge) -> None:
        """`gauge` is the file's content without C* boundaries."""
        for part, offset in self.offsets.items():
            stored, found = float(disk.mapped(self.path, "<f8", offset, (1,))[0]), part.plaquette(gauge)
            if not abs(stored - found) <= _TOLERANCE * part.norm:
                raise InputError(
                    f"its header has the {part.name} plaquette {stored / part.norm:.13g}, but with {gauge.boundary} "
                    f"boundaries its links give {found / part.norm:.13g}. It is damaged, or has other boundaries: "
                    "sf and open-sf must be named, with their phi'"
                )


def write(path: Path, gauge: Gauge, trailer: bytes = b"") -> None:
    """A `trailer` follows the field, in a file that is then no longer openQCD's."""
    lattice, (box, *fields) = gauge.lattice, gauge.with_rim()
    parts = (SU3,) if gauge.angles is None else (SU3, U1)
    offsets, sites = _offsets(parts, gauge.size), lattice.sites()
    sites = sites[:, (sites.sum(0) % 2 == 1) & (sites[1] < gauge.size[1])]
    numbers = np.asarray(np.ravel_multi_index(sites, gauge.size)) // 2
    starts = np.stack([box.numbers(sites - step(hop // 2, hop % 2)) for hop in range(8)], axis=1)
    with disk.replacing(path) as draft:
        disk.write_once(draft, 0, _SIZES.pack(*gauge.size))
        for part, offset, field in zip(parts, offsets, fields, strict=False):
            disk.write_rows(draft, offset + 8, numbers, field[starts, np.arange(8) // 2].astype(part.dtype, copy=False))
        plain = gauge
        if lattice.cstar:  # the header describes the file taken as a periodic field
            export = Export(draft, *disk.beginning(draft, _SIZES.size))
            plain = export.read(Lattice.of(gauge.size), boundary=gauge.boundary, device=gauge.device)
        for part, offset in zip(parts, offsets, strict=False):
            disk.write_once(draft, offset, struct.pack("<d", part.plaquette(plain)))
        if trailer:
            disk.write_once(draft, offsets[-1], trailer)
