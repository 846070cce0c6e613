"""Why a program with target regions has no image, as far as the marks of its compiler and its linker tell."""

import os
import re
import shlex
from collections.abc import Sequence

from outboard.build.binary.elf import Elf
from outboard.build.catalogue import FAILURES, Problem, problem

_FLAGS = FAILURES["no-image"].fix
_SPOILERS = re.compile(r"-fno-lto|-foffload=disable|-fno-openmp|-fno-openacc|--offload-host-only")


def no_image(elf: Elf, models: str) -> Problem:
    """For a file whose flags we do not know."""
    message = f"{elf.path} has {models} target regions but no device image, so none can offload."
    if elf.is_object:
        return problem("no-image", message)
    if linker := _hostile_linker(elf):
        return problem("no-image", f"{message} {linker[0]}", f"{linker[1]} If that is not enough: {_FLAGS}")
    wrapper = "an MPI wrapper (`mpicc -show` prints what it runs)" if _uses_mpi(elf) else "a compiler wrapper"
    if _is_from_clang(elf):  # which calls the offload runtime only if it was given a target
        cause = "The compile's flags were right, but the link did not go through clang-linker-wrapper."
        fix = f"Link with the same clang and the same offload flags, not with ld, gcc or {wrapper} that runs those."
        return problem("no-image", f"{message} {cause}", fix)
    others = f"If you did, {wrapper} dropped them, or the link had -fno-lto."
    return problem("no-image", message, f"{_FLAGS} {others}")


def lost_image(elf: Elf, command: Sequence[str]) -> Problem:
    """For a probe, which `command` built with the right flags."""
    message, name = "It links, but the program holds no image for this target.", os.path.basename(command[0])
    if linker := _hostile_linker(elf):
        return problem("no-image", f"{message} {linker[0]}", linker[1])
    if spoilers := shlex.join(filter(_SPOILERS.fullmatch, command)):
        return problem("no-image", f"{message} {spoilers} undoes the offload flags.", f"Drop {spoilers}.")
    cause = f"The flags were right, so `{shlex.join(command)}` or its linker, {_linker(elf)}, lost them."
    fix = f"If {name} is a wrapper, see which flags it adds or drops (MPI's take -show), or call its compiler directly."
    return problem("no-image", f"{message} {cause}", fix)


def _linker(elf: Elf) -> str:
    """GNU ld alone leaves no mark."""
    for comment in elf.comments:
        if found := re.match(r"mold [\d.]+|(?:Linker: )(.+)", comment):
            return found[1] or found[0]
    return "gold" if elf.named(".note.gnu.gold-version") else "GNU ld"


def _hostile_linker(elf: Elf) -> tuple[str, str] | None:
    """The cause and the fix. GCC builds device code in its linker plugin, which LLD never runs, nor mold 1 for this."""
    if (linker := _linker(elf)) in ("gold", "GNU ld") or _is_from_clang(elf) or not _is_from_gcc(elf):
        return None
    cause = f"It was linked by {linker}, which can leave out GCC's device code though the flags are right."
    return cause, f"Link with GNU ld (-fuse-ld=bfd) in place of {linker}."


def _is_from_clang(elf: Elf) -> bool:
    return any(name.startswith("__tgt_target") for name in elf.imports)


def _is_from_gcc(elf: Elf) -> bool:
    return bool(elf.named(".gnu.offload_funcs")) or any(n.startswith(("GOMP_target", "GOACC_")) for n in elf.imports)


def _uses_mpi(elf: Elf) -> bool:
    return any(name.startswith("libmpi") for name in elf.needed)
