"""Spinor fields in files: NumPy's .npy, or openQCD's export format, in which `ms4` writes its propagators.

That is little-endian: four int32 sizes, an int32 that is 1 if only the even sites follow, a float64 squared norm,
and then the sites in order.
"""

import io
import os
import re
import struct
from pathlib import Path
from typing import Any

import numpy as np

from outboard.collective import summed
from outboard.errors import InputError
from outboard.lattice.gauge.field import Gauge
from outboard.lattice.geometry.lattice import Host, Lattice, spelled
from outboard.lattice.io import disk
from outboard.lattice.settings import one_of

FORMATS = "npy", "openqcd"
_HEADER = struct.Struct("<5id")
_TOLERANCE = 1e-10  # of the squared norm: above the rounding of any order of summation


def _norm2(part: Host) -> float:
    return float(summed(np.vdot(part, part).real)[0])


def _read_npy(path: Path, lattice: Lattice) -> Host:
    try:
        whole = np.lib.format.open_memmap(path, "r")
    except (ValueError, SyntaxError, EOFError) as error:
        raise InputError(f"{path} is not a whole .npy file of numbers: {error}") from None
    if whole.shape != (*lattice.extents, 4, 3):
        raise InputError(f"{path} has the shape {whole.shape}, and this lattice needs {(*lattice.extents, 4, 3)}")
    return np.array(whole[lattice.region])


def read_spinor(path: str | os.PathLike[str], gauge: Gauge) -> Host:
    """This rank's part of a propagator [t, x, y, z, spin, colour], from a .npy file or one of openQCD's `ms4`."""
    path, lattice = Path(path), gauge.lattice
    start, length = disk.beginning(path, _HEADER.size)
    if start.startswith(np.lib.format.MAGIC_PREFIX):
        return _read_npy(path, lattice)
    *size, is_even, stored = _HEADER.unpack(start.ljust(_HEADER.size))
    if (
        tuple(size) != lattice.extents
        or is_even not in (0, 1)
        or length != _HEADER.size + (192 * lattice.volume >> is_even)
    ):
        raise InputError(
            f"{path} is not a whole .npy file, nor a whole spinor field of openQCD's on {spelled(lattice.extents)}, "
            f"which has {_HEADER.size + 192 * lattice.volume} bytes"
        )
    sites, part = lattice.sites(), np.zeros((lattice.local_volume, 4, 3), complex)
    chosen = sites.sum(0) % 2 * is_even == 0
    numbers = np.asarray(np.ravel_multi_index(sites[:, chosen], lattice.extents)) >> is_even
    part[chosen] = disk.mapped(path, "<c16", _HEADER.size, (lattice.volume >> is_even, 4, 3))[numbers]
    if not abs((found := _norm2(part)) - stored) <= _TOLERANCE * stored:
        raise InputError(
            f"{path} is damaged: its header has the squared norm {stored:.12g}, but its sites give {found:.12g}"
        )
    return part.reshape(*lattice.local, 4, 3)


def format_for(path: Path, given: str | None) -> str:
    """A name that ends as `ms4`'s do, in .s0, .s1 and so on, asks for its format."""
    return one_of(given or FORMATS[bool(re.fullmatch(r"\.s[0-9]+", path.suffix))], FORMATS, "the format")


def write_spinor(path: str | os.PathLike[str], gauge: Gauge, psi: Any, *, format: str | None = None) -> None:
    """A propagator, as .npy or in the format of openQCD's `ms4`.

    `psi` is the whole lattice, or this rank's part. An older file is replaced atomically.
    """
    path, lattice = Path(path), gauge.lattice
    part = lattice.part_of(psi, (4, 3), "the spinor field").astype("<c16", copy=False)
    if format_for(path, format) == "openqcd":
        header = _HEADER.pack(*lattice.extents, 0, _norm2(part))
    else:
        text = io.BytesIO()
        np.lib.format.write_array_header_1_0(
            text, {"descr": "<c16", "fortran_order": False, "shape": (*lattice.extents, 4, 3)}
        )
        header = text.getvalue()
    disk.check_target(path, overwrite=True)
    with disk.replacing(path) as draft:
        disk.write_once(draft, 0, header)
        disk.write_rows(
            draft, len(header), np.asarray(np.ravel_multi_index(lattice.sites(), lattice.extents)), part.reshape(-1, 12)
        )
