"""The program that `mcpl_files` starts. It hands the particles on its standard input to MCPL's library."""

import contextlib
import ctypes
import json
import os
import sys
from ctypes import c_char_p, c_double, c_int32, c_uint32, c_void_p
from pathlib import Path
from typing import Any

_AT_ONCE = 4096  # particles


def _create(library: ctypes.CDLL, job: dict[str, Any]) -> c_void_p:
    """A handle is a struct of one pointer, which is passed as the pointer is."""
    library.mcpl_create_outfile.restype = c_void_p
    file = c_void_p(library.mcpl_create_outfile(os.fsencode(job["path"])))
    library.mcpl_enable_universal_pdgcode(file, c_int32(job["code"]))
    library.mcpl_hdr_set_srcname(file, os.fsencode(job["writer"]))
    for comment in job["comments"]:
        library.mcpl_hdr_add_comment(file, os.fsencode(comment))
    blobs = {}
    with contextlib.suppress(OSError):  # the particles are whole without it
        blobs[b"mccode_instr_file"] = Path(job["source"]).read_bytes()
    for key, blob in (blobs | {b"mccode_cmd_line": os.fsencode(job["command"])}).items():
        library.mcpl_hdr_add_data(file, key, c_uint32(len(blob)), c_char_p(blob))
    if job["rays"]:
        library.mcpl_hdr_add_stat_sum(file, job["count_key"].encode(), c_double(job["rays"]))
    for asked, feature in ("has_spin", "polarisation"), ("has_flags", "userflags"), ("is_double", "doubleprec"):
        if job[asked]:
            getattr(library, f"mcpl_enable_{feature}")(file)
    return file


def _main(job: dict[str, Any]) -> None:
    library, size = ctypes.PyDLL(job["library"]), job["size"]
    file, add, buffer = _create(library, job), library.mcpl_add_particle, ctypes.create_string_buffer(_AT_ONCE * size)
    add.restype, places = None, [ctypes.byref(buffer, k * size) for k in range(_AT_ONCE)]
    with open(sys.stdin.fileno(), "rb") as particles:
        while length := particles.readinto(buffer):
            for place in places[: length // size]:
                add(file, place)
    library.mcpl_close_outfile(file)


if __name__ == "__main__":
    _main(json.loads(sys.argv[1]))
