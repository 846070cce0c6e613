"""Reads and writes gauge fields. Under MPI every rank makes the same call, and touches only its part of the file."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import outboard as ob
from outboard.errors import InputError
from outboard.lattice.gauge.cstar import tell_cstar
from outboard.lattice.gauge.field import Gauge
from outboard.lattice.geometry.lattice import Extents, Lattice, spelled
from outboard.lattice.io import cnfg, disk, ildg, nersc
from outboard.lattice.settings import GROUPS, Solver, one_of

FORMATS = "openqcd", "ildg"  # that can be written
_UNWRITTEN = ".nersc", ".milc", ".scidac", ".h5", ".hdf5", ".npy", ".npz", ".gz"  # suffixes that promise another
_OTHER_FILES = {
    b'{"format": "outboard-lattice-chain"': "the record that `generate` writes beside a field",
    b"\x93NUMPY": "a NumPy array", b"\x89HDF": "an HDF5 file", b"\x89PNG": "a picture", b"%PDF": "a PDF file",
    b"\x1f\x8b\x08": "compressed with gzip",
}  # fmt: skip
_START_BYTES = 64


def _other_kind(path: Path, start: bytes) -> str | None:
    """What a file is that cannot be in the export format, whose sizes have bytes of 0."""
    if path.suffix == ".checkpoint":
        return "an unfinished run of `generate`"
    if known := next((kind for magic, kind in _OTHER_FILES.items() if start.startswith(magic)), None):
        return known
    return "text, or in an unknown format" if len(start) > 1 and b"\0" not in start else None


def _opened(path: Path, start: bytes, length: int, size: Sequence[int] | None) -> ildg.Ildg | nersc.Nersc | cnfg.Export:
    file: ildg.Ildg | nersc.Nersc | cnfg.Export
    if start.startswith(ildg.MAGIC):
        file = ildg.Ildg(path, length, size)
    elif start.startswith(nersc.MAGIC):
        file = nersc.Nersc(path, length)
    else:
        try:
            file = cnfg.Export(path, start, length)
        except InputError:
            if kind := _other_kind(path, start):
                raise InputError(
                    f"it is {kind}; give a gauge field in openQCD's export format, ILDG or NERSC's"
                ) from None
            raise
    if size is not None and tuple(size) != file.size:
        raise InputError(f"its lattice is {spelled(file.size)}, not {spelled(size)}")
    return file


def size_of(path: Path, size: Sequence[int] | None) -> Extents:
    """From a gauge field's header, which is checked against the file's length."""
    start, length = disk.beginning(path, _START_BYTES)
    try:
        return _opened(path, start, length, size).size
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def read_gauge(
    path: str | os.PathLike[str],
    *,
    boundary: str | None = None,
    phi_prime: Sequence[float] | None = None,
    cstar: int | None = None,
    group: str | None = None,
    size: Sequence[int] | None = None,
    grid: Sequence[int] | None = None,
    solver: Solver | None = None,
    device: ob.Device | str | None = None,
) -> Gauge:
    """A `Gauge` from openQCD's export format, ILDG or NERSC's, whichever the file has.

    Its plaquette or checksum is checked. Without `cstar`, the links tell it. `group` takes only the "SU(3)" or the
    "U(1)" field of a file that has both. Under MPI, the default `grid` fits the blocks of `solver`.
    """
    path, device = Path(path), device if isinstance(device, ob.Device) else ob.device(device)
    start, length = disk.beginning(path, _START_BYTES)
    try:
        file = _opened(path, start, length, size)
        stored = file.group
        if group is not None and one_of(group, GROUPS, "the gauge group") not in stored:
            raise InputError(f"the gauge group is {group}, but it holds a field of {stored} alone")
        lattice = _undoubled(file.size, grid, cstar, solver)
        lattice.require_memory(ob.device("cpu"), "the gauge field", 2 * 576)
        if isinstance(file, ildg.Ildg):
            boundary, phi_prime = file.boundaries(boundary, phi_prime)
        options = {"boundary": boundary, "phi_prime": (0.0, 0.0) if phi_prime is None else phi_prime, "device": device}
        gauge = file.read(lattice, **options)
        if isinstance(file, cnfg.Export):
            file.verify(gauge)
        cstar, doubt = tell_cstar(gauge, cstar, stores_at_odd_sites=isinstance(file, cnfg.Export))
        if (final := Lattice.of(file.size, grid, cstar, solver)) != lattice:
            final.require_memory(ob.device("cpu"), "the gauge field", 2 * 576)
            gauge = file.read(final, **options)
        gauge = gauge if group in (None, stored) else _only(gauge, group)
        gauge.doubt = doubt and f"{path}: {doubt}"
        return gauge
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _undoubled(size: Sequence[int], grid: Sequence[int] | None, cstar: int | None, solver: Solver | None) -> Lattice:
    """The file as it is stored, on `grid` unless that fits only the lattice that C* boundaries double."""
    if cstar is not None:
        Lattice.of(size, grid, cstar)  # so that a bad grid is refused before the file is read
    try:
        return Lattice.of(size, grid, solver=solver)
    except InputError as misfit:
        try:
            Lattice.of(size, grid, cstar=1)
        except InputError:
            raise misfit from None
        return Lattice.of(size)


def _only(gauge: Gauge, group: str | None) -> Gauge:
    options: dict[str, Any] = {"size": gauge.size, "grid": gauge.lattice.grid, "cstar": gauge.lattice.cstar}
    options |= {"boundary": gauge.boundary, "device": gauge.device}
    if group == "SU(3)":
        return Gauge(gauge.links, phi_prime=gauge.phi_prime, **options)
    return Gauge(Gauge.unit(**options).links, gauge.angles, **options)


def format_for(path: Path, given: str | None) -> str:
    if not given and path.suffix.lower() in _UNWRITTEN:
        raise InputError(
            f"cannot write {path}: {path.suffix} names a format that is not written. End the name in .ildg or .lime "
            "for ILDG; other names get openQCD's format"
        )
    return one_of(given or FORMATS[path.suffix.lower() in (".ildg", ".lime")], FORMATS, "the format")


def write_gauge(path: str | os.PathLike[str], gauge: Gauge, *, format: str | None = None) -> None:
    """In openQCD's export format, or openQxD's if there is a U(1) field; as ILDG if the name ends in .ildg or .lime.

    An older file is replaced atomically.
    """
    write = ildg.write if format_for(Path(path), format) == "ildg" else cnfg.write
    disk.check_target(Path(path), overwrite=True)
    write(Path(path), gauge)
