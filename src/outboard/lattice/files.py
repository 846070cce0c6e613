"""Reads and writes gauge fields. Under MPI every rank makes the same call, and touches only its part of the file."""

import os
from collections.abc import Sequence
from pathlib import Path

import outboard as ob
from outboard.errors import InputError
from outboard.lattice import cnfg, disk, ildg
from outboard.lattice.gauge import Gauge
from outboard.lattice.geometry import Lattice, spelled


def read_gauge(
    path: str | os.PathLike[str],
    *,
    boundary: str | None = None,
    phi_prime: Sequence[float] = (0.0, 0.0),
    cstar: int = 0,
    size: Sequence[int] | None = None,
    grid: Sequence[int] | None = None,
    device: ob.Device | str | None = None,
) -> Gauge:
    """From openQCD's export format or ILDG, whichever the file has. Its stored plaquette or checksum is checked."""
    path, device = Path(path), device if isinstance(device, ob.Device) else ob.device(device)
    start, length = disk.beginning(path, 16)
    try:
        file = ildg.Ildg(path, length, size) if start.startswith(ildg.MAGIC) else cnfg.Export(path, start, length)
        if size is not None and tuple(size) != file.size:
            raise InputError(f"its lattice is {spelled(file.size)}, not {spelled(size)}")
        lattice = Lattice.of(file.size, grid, cstar)
        lattice.require_memory(ob.device("cpu"), "the gauge field", 2 * 576)
        options = {"boundary": boundary, "phi_prime": phi_prime, "device": device}
        plain = file.read(Lattice.of(file.size) if cstar else lattice, **options)
        if isinstance(file, cnfg.Export):
            file.verify(plain)
        return file.read(lattice, **options) if cstar else plain
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def write_gauge(path: str | os.PathLike[str], gauge: Gauge) -> None:
    """In openQCD's export format, or openQxD's if there is a U(1) field. An older file is replaced atomically."""
    disk.check_target(Path(path), overwrite=True)
    cnfg.write(Path(path), gauge)
