"""Writes MCPL files with MCPL's library. That ends its process at any error, so it runs in one of its own."""

import contextlib
import json
import re
import subprocess
import sys
import zlib
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from importlib import metadata
from pathlib import Path

import numpy as np

from outboard.errors import InputError
from outboard.plumbing import files

NEUTRON, RAY_COUNT = 2112, "initial_ray_count"
_VECTORS = [(name, float, 3) for name in ("polarisation", "position", "direction")]
PARTICLE = np.dtype(  # mcpl_particle_t
    [("ekin", float), *_VECTORS, ("time", float), ("weight", float), ("pdgcode", np.int32), ("userflags", np.uint32)]
)
_PIECE = 2**20  # bytes


@dataclass(frozen=True)
class Header:
    """`source` is the instrument's file, which is embedded. `rays`, unless 0, is what readers divide weights by."""

    source: str
    command: str
    writer: str
    comments: tuple[str, ...]
    has_spin: bool
    has_flags: bool
    is_double: bool
    rays: int = 0


def stem_of(name: str) -> str:
    return re.sub(r"\.mcpl(\.gz)?$", "", name)


def write(path: Path, header: Header, neutrons: Iterable[np.ndarray]) -> None:
    """Compressed, and whole or not at all. `neutrons` are arrays of `PARTICLE`."""
    with files.explained("write", path), files.replacing(path) as draft:
        plain = draft.with_suffix(".mcpl")
        try:
            if complaint := _through_library(plain, header, neutrons):
                raise InputError(f"cannot write {path}: {complaint}")
            # Numbers that are nearly random seldom repeat, and the search for repeats is most of gzip's time.
            packer = zlib.compressobj(wbits=31, strategy=zlib.Z_RLE)
            with plain.open("rb") as whole, draft.open("wb") as packed:
                while piece := whole.read(_PIECE):
                    packed.write(packer.compress(piece))
                packed.write(packer.flush())
        finally:
            plain.unlink(missing_ok=True)


def _through_library(path: Path, header: Header, neutrons: Iterable[np.ndarray]) -> str:
    """Returns what it said, if it failed. A signal that stops the run does not reach it."""
    library = next(file.locate() for file in metadata.files("mcpl-core") or () if file.name.startswith("libmcpl."))
    job = asdict(header) | {"library": str(library), "path": str(path), "size": PARTICLE.itemsize}
    job |= {"code": NEUTRON, "count_key": RAY_COUNT}
    command = [sys.executable, "-IS", str(Path(__file__).with_name("mcpl_process.py")), json.dumps(job)]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, start_new_session=True) as child:
        assert child.stdin is not None
        with contextlib.suppress(BrokenPipeError):
            for piece in neutrons:
                child.stdin.write(piece.view(np.uint8).data)
        said = " ".join(child.communicate()[0].decode(errors="replace").split())
    return (said or f"MCPL's library ended with status {child.returncode}.") if child.returncode else ""
