"""ILDG gauge fields in LIME files: big-endian [t, z, y, x, μ, row, column], with μ in the order x, y, z, t."""

import math
import struct
import zlib
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

import outboard as ob
from outboard.errors import InputError
from outboard.lattice.gauge.field import Gauge
from outboard.lattice.geometry.lattice import Host, Lattice, checked_extents, spelled
from outboard.lattice.io import disk
from outboard.lattice.settings import real_numbers

MAGIC = bytes.fromhex("456789ab")
_HEADER = struct.Struct(">4sHHQ128s")
_BEGINS, _ENDS = 0x8000, 0x4000  # a message
_BOUNDARIES, _VERSION = "outboard-boundaries", "1"  # a record of ours, for those that the links do not tell
MAX_RECORDS, MAX_XML_BYTES = 10_000, 1 << 20


def _records(path: Path, length: int) -> dict[str, list[tuple[int, int]]]:
    """The offset and the length of each payload, by type."""
    found: dict[str, list[tuple[int, int]]] = {}
    at = 0
    with path.open("rb") as file:
        for _ in range(MAX_RECORDS):
            if at >= length:
                return found
            file.seek(at)
            if len(header := file.read(_HEADER.size)) < _HEADER.size:
                raise InputError(f"it is truncated inside the LIME header at byte {at}; copy it again")
            magic, _, _, size, name = _HEADER.unpack(header)
            if magic != MAGIC:
                raise InputError(f"it is damaged: no LIME record begins at byte {at}")
            kind, at = name.partition(b"\0")[0].decode("ascii", "replace"), at + _HEADER.size
            if at + size > length:
                raise InputError(
                    f"it is truncated: the record {kind!r} has {length - at} of {size} bytes; copy it again"
                )
            found.setdefault(kind, []).append((at, size))
            at += size + -size % 8
    raise InputError(f"it has more than {MAX_RECORDS} LIME records")


class Ildg:
    """`size` is needed if the file has no record `ildg-format`."""

    group = "SU(3)"

    def __init__(self, path: Path, length: int, size: Sequence[int] | None) -> None:
        self.path, self.records = path, _records(path, length)
        if len(fields := self.records.get("ildg-binary-data", [])) != 1:
            raise InputError(f"it has {len(fields)} records ildg-binary-data, and an ILDG gauge field has one")
        self.offset, stored = fields[0]
        widths = [32, 64]
        if "ildg-format" in self.records:
            *size, bits = self._values("ildg-format", ("lt", "lx", "ly", "lz", "precision"), int)
            widths = [width for width in widths if width == bits]
        if size is None:
            raise InputError("it has no record ildg-format; give the lattice's size, as in --size 8x4x4x4")
        self.size = checked_extents(size)
        dtypes = {9 * bits * math.prod(self.size): f">c{bits // 4}" for bits in widths}
        if stored not in dtypes:
            needed = " or ".join(map(str, dtypes)) or "a precision of 32 or 64 bits"
            raise InputError(
                f"its links have {stored} bytes, and an SU(3) field on {spelled(self.size)} needs {needed}"
            )
        self.dtype = dtypes[stored]

    def _values(self, kind: str, tags: Sequence[str], convert: Callable[[str], Any]) -> list[Any]:
        offset, size = self.records[kind][-1]
        if not 0 < size <= MAX_XML_BYTES:
            raise InputError(f"its record {kind} has {size} bytes; the limit is 1 to {MAX_XML_BYTES}")
        try:
            root = ElementTree.fromstring(disk.mapped(self.path, "u1", offset, (size,)).tobytes().strip(b"\0 \t\r\n"))
            return [convert(root.findtext(f".//{{*}}{tag}", "")) for tag in tags]
        except (ElementTree.ParseError, ValueError, LookupError):
            raise InputError(f"its record {kind} is damaged: it must be XML with {', '.join(tags)}") from None

    def boundaries(
        self, boundary: str | None, phi_prime: Sequence[float] | None
    ) -> tuple[str | None, Sequence[float] | None]:
        """Those that the file records, which must be the ones given; or else the ones given."""
        if _BOUNDARIES not in self.records:
            return boundary, phi_prime
        version, kind = self._values(_BOUNDARIES, ("version", "type"), str)
        if version != _VERSION:
            raise InputError(f"its record {_BOUNDARIES} has version {version!r}; this outboard reads {_VERSION}")
        angles = tuple(self._values(_BOUNDARIES, ("phi1", "phi2"), float))
        if boundary not in (None, kind) or (
            phi_prime is not None and real_numbers(phi_prime, 2, "phi_prime") != angles
        ):
            raise InputError(
                f"it records --boundary {kind} --phi-prime {angles[0]},{angles[1]}; give those, or leave them out"
            )
        return kind, angles

    def read(self, lattice: Lattice, **options: Any) -> Gauge:
        numbers, is_mirrored = stored_sites(lattice)
        links = disk.mapped(self.path, self.dtype, self.offset, (math.prod(self.size), 4, 3, 3))[numbers]
        if "scidac-checksum" in self.records and not lattice.cstar:
            found, stored = (
                _checksum(links, numbers),
                self._values("scidac-checksum", ("suma", "sumb"), partial(int, base=16)),
            )
            if found != stored:
                words = "it is damaged: its checksum is {:x} {:x}, but its links give {:x} {:x}; copy it again"
                raise InputError(words.format(*stored, *found))
        return gauge_from(links, is_mirrored, lattice, options)


def stored_sites(lattice: Lattice) -> tuple[Host, Host]:
    """The number in the file of each of this rank's sites, and which are mirrored."""
    (t, x, y, z), is_mirrored = lattice.physical(lattice.sites())
    return np.asarray(np.ravel_multi_index((t, z, y, x), (lattice.size[0], *lattice.size[:0:-1]))), is_mirrored


def gauge_from(links: Host, is_mirrored: Host, lattice: Lattice, options: dict[str, Any]) -> Gauge:
    """From this rank's sites as the file has them."""
    links[is_mirrored] = links[is_mirrored].conj()
    links = np.roll(links, 1, axis=1).reshape(*lattice.local, 4, 3, 3)
    return Gauge(links, size=lattice.size, grid=lattice.grid, cstar=lattice.cstar, **options)


def _checksum(links: Host, numbers: Host) -> list[int]:
    crc = np.array([zlib.crc32(site.tobytes()) for site in links], np.int64)
    turned = [(crc << numbers % n | crc >> 32 - numbers % n) & 0xFFFFFFFF for n in (29, 31)]
    return list(np.bitwise_xor.reduce(ob.ranks().gather(np.bitwise_xor.reduce(turned, axis=1))).tolist())


def _header(kind: str, size: int, flags: int = 0) -> bytes:
    return _HEADER.pack(MAGIC, 1, flags, size, kind.encode())


def _xml_record(kind: str, root: str, values: dict[str, Any], flags: int, attributes: str = "") -> bytes:
    items = "".join(f"<{tag}>{value}</{tag}>" for tag, value in values.items())
    text = f'<?xml version="1.0" encoding="UTF-8"?><{root}{attributes}>{items}</{root}>'.encode()
    return _header(kind, len(text), flags) + text + bytes(-len(text) % 8)


def write(path: Path, gauge: Gauge) -> None:
    """In 64 bits, as one message with a SciDAC checksum. Boundaries with a fixed last slice follow in another."""
    if gauge.angles is not None:
        raise InputError(f"ILDG has no room for a U(1) field; write {path} in openQxD's format")
    numbers, is_mirrored = stored_sites(gauge.lattice)
    order = np.flatnonzero(~is_mirrored)[np.argsort(numbers[~is_mirrored])]
    links, numbers = np.roll(gauge.links.reshape(-1, 4, 9)[order], -1, axis=1).astype(">c16"), numbers[order]
    (t, x, y, z), size, (a, b) = gauge.size, 576 * math.prod(gauge.size), _checksum(links, numbers)
    shape = {"version": "1.0", "field": "su3gauge", "precision": 64, "lx": x, "ly": y, "lz": z, "lt": t}
    before = _xml_record("ildg-format", "ildgFormat", shape, _BEGINS, ' xmlns="http://www.lqcd.org/ildg"')
    before += _header("ildg-binary-data", size)
    after = _xml_record(
        "scidac-checksum", "scidacChecksum", {"version": "1.0", "suma": f"{a:x}", "sumb": f"{b:x}"}, _ENDS
    )
    if gauge.has_last_slice:
        values = {"version": _VERSION, "type": gauge.boundary, "phi1": gauge.phi_prime[0], "phi2": gauge.phi_prime[1]}
        after += _xml_record(_BOUNDARIES, "boundaries", values, _BEGINS | _ENDS)
    with disk.replacing(path) as draft:
        disk.write_once(draft, 0, before)
        disk.write_rows(draft, len(before), numbers, links)
        disk.write_once(draft, len(before) + size, after)
