"""NERSC's archive format: a header of text, then [t, z, y, x, μ, row, column], with μ in the order x, y, z, t."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from outboard.collective import summed
from outboard.errors import InputError
from outboard.lattice.gauge.field import Gauge
from outboard.lattice.geometry.lattice import Lattice, checked_extents, spelled
from outboard.lattice.io import disk
from outboard.lattice.io.ildg import gauge_from, stored_sites

MAGIC, MAX_HEADER_BYTES = b"BEGIN_HEADER", 1 << 16
_ROWS = {"4D_SU3_GAUGE": 2, "4D_SU3_GAUGE_3X3": 3}
_ORDERS = {"BIG": ">", "LITTLE": "<", "": "><"}  # Grid takes a bare name as little-endian, and older codes as big
_NUMBERS = {
    f"IEEE{bits}{name}": [np.dtype(f"{order}c{bits // 4}") for order in orders]
    for bits in (32, 64)
    for name, orders in _ORDERS.items()
}
_TOLERANCE = 1e-5  # of a row's length; and of the plaquette, which headers give with few digits


class Nersc:
    group = "SU(3)"

    def __init__(self, path: Path, length: int) -> None:
        text, end, rest = disk.beginning(path, MAX_HEADER_BYTES)[0].partition(b"END_HEADER")
        if not end:
            raise InputError(f"its NERSC header has no END_HEADER within {MAX_HEADER_BYTES} bytes")
        pairs = (line.partition("=") for line in text.decode("ascii", "replace").upper().splitlines())
        self.path = path
        self.header = {"FLOATING_POINT": "IEEE32"} | {key.strip(): value.strip() for key, _, value in pairs}
        self.offset = len(text + end) + rest.find(b"\n") + 1
        self.size = checked_extents([self._value(f"DIMENSION_{n}", int) for n in (4, 1, 2, 3)])
        self.rows, dtypes = (
            self._value("DATATYPE", _ROWS.__getitem__),
            self._value("FLOATING_POINT", _NUMBERS.__getitem__),
        )
        if length != (needed := self.offset + math.prod(self.size) * 12 * self.rows * dtypes[0].itemsize):
            raise InputError(
                f"it is {'truncated' if length < needed else 'of the wrong size'}: it has {length} bytes, and its "
                f"header and a {spelled(self.size)} lattice need {needed}; copy it again"
            )
        self.dtype = next(filter(self._starts_with_a_unit_vector, dtypes), dtypes[0])

    def _starts_with_a_unit_vector(self, dtype: Any) -> bool:
        with np.errstate(all="ignore"):
            return bool(abs(np.linalg.norm(disk.mapped(self.path, dtype, self.offset, (3,))) - 1) < _TOLERANCE)

    def _value(self, key: str, convert: Any) -> Any:
        if key not in self.header:
            raise InputError(f"its NERSC header has no {key}")
        try:
            return convert(self.header[key])
        except (ValueError, KeyError):
            known: Any = {"DATATYPE": _ROWS, "FLOATING_POINT": _NUMBERS}.get(key, ["a number"])
            raise InputError(
                f"its header's {key} is {self.header[key][:40]!r}; it must be {' or '.join(known)}"
            ) from None

    def read(self, lattice: Lattice, **options: Any) -> Gauge:
        numbers, is_mirrored = stored_sites(lattice)
        stored = disk.mapped(self.path, self.dtype, self.offset, (math.prod(self.size), 4, self.rows, 3))[numbers]
        if "CHECKSUM" in self.header and not lattice.cstar:
            words = stored.view(self.dtype.str[0] + "u4")
            found, expected = (
                int(summed(words.sum(dtype=np.uint64))[0]) % 2**32,
                self._value("CHECKSUM", lambda text: int(text, 16)),
            )
            if found != expected:
                raise InputError(
                    f"it is damaged: its checksum is {expected:x}, but its links give {found:x}; copy it again"
                )
        links = stored.astype(complex)
        if self.rows == 2:
            links = np.concatenate([links, np.cross(links[:, :, :1], links[:, :, 1:]).conj()], axis=2)
        gauge = gauge_from(links, is_mirrored, lattice, options)
        if "PLAQUETTE" in self.header and not lattice.cstar and gauge.boundary == "periodic":
            if not abs((plaquette := self._value("PLAQUETTE", float)) - gauge.plaquette()) <= _TOLERANCE:
                raise InputError(
                    f"its header has the plaquette {plaquette}, but its links give {gauge.plaquette():.10f}"
                )
        return gauge
