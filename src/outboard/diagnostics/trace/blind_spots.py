"""Where a trace could not see. Any of these keeps the verdict from being a claim about the whole program."""

import os
import re
import socket
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from outboard.build.binary.elf import Elf
from outboard.build.binary.images import CUDA_SECTIONS, INTEL_SECTION, LLVM_ENTRIES
from outboard.diagnostics.trace.records import TracedProcess, open_elf

_HOOKED = re.compile(r"GOMP_target_ext|GOACC_parallel_keyed|__tgt_target_(kernel|(teams_)?(nowait_)?mapper)")
_OTHER_RUNTIMES = {
    r"lib(acchost|nvomp)\.so": "NVHPC's runtime, which hides its fallbacks (NVCOMPILER_ACC_NOTIFY=3 lists launches)",
    r"libcrayacc": "Cray's runtime (CRAY_ACC_DEBUG=1 lists launches)",
    r"libxlsmp": "IBM's runtime",
    r"libsycl": "SYCL",
}
# These count only if the program itself links them: MPI opens them just to list the hardware.
_OTHER_INTERFACES = {r"libamdhip64": "HIP", r"libOpenCL": "OpenCL", r"libze_loader": "Level Zero"}
_HARMLESS_STATIC = ("ldconfig", "ldconfig.real")  # Python's ctypes runs it to find libraries


def files_of(process: TracedProcess) -> list[Elf]:
    return [elf for path in (process.program, *process.texts("library")) if (elf := open_elf(path))]


def has_regions(elf: Elf) -> bool:
    return bool(elf.named(".gnu.offload_funcs", *LLVM_ENTRIES))


def untraced(processes: Sequence[TracedProcess], first: tuple[int, str]) -> Iterator[str]:
    """The programs that were started and left no record. `first` is the process ID and name of the command."""
    expected: Counter[tuple[str, int]] = Counter({(socket.gethostname(), first[0]): 1})
    names = dict.fromkeys(expected, first[1])
    for process in processes:
        expected.update((process.host, pid) for pid, _ in process.notes["exec"])
        expected.subtract((process.host, pid) for pid, _ in process.notes["exec-failed"] + process.notes["start"])
        names |= {(process.host, pid): name for pid, name in process.notes["exec"]}
    for key, missing in expected.items():
        if missing > 0 and os.path.basename(names[key]) not in _HARMLESS_STATIC:
            yield names[key]


def _missing_ranks(processes: Sequence[TracedProcess]) -> Iterator[str]:
    """Ranks of a job that the command started. If we are a rank ourselves, the others have their own traces."""
    seen = {process.rank for process in processes}
    sizes = [size for process in processes for size, variable in process.notes["ranks"] if variable not in os.environ]
    if absent := [rank for rank in range(max(sizes, default=0)) if rank not in seen]:
        yield (
            f"{len(absent)} of {max(sizes)} ranks left no record. On several nodes, put trace inside the launcher: "
            "mpirun outboard trace -- PROGRAM."
        )


def _still_running(process: TracedProcess) -> bool:
    try:
        state = Path(f"/proc/{process.pid}/stat").read_text(errors="replace").rpartition(")")[2].split()[0]
    except OSError:
        return False
    return process.host == socket.gethostname() and state not in "ZX"


def _hidden_code(process: TracedProcess) -> Iterator[str]:
    deep = {os.path.basename(name) for name in process.texts("deepbind")}
    for elf in files_of(process):
        name = os.path.basename(elf.path)
        if has_regions(elf) and not any(map(_HOOKED.match, elf.imports)) and _starts_regions(elf):
            yield f"{elf.path} has target regions, and a runtime that is linked statically or is too old."
        if name in deep and (has_regions(elf) or elf.named(*CUDA_SECTIONS)):
            yield f"{elf.path} was opened with RTLD_DEEPBIND, which goes past the trace."
        if elf.named(".hip_fatbin"):
            yield f"{elf.path} has HIP kernels, which are not traced (rocprofv3 lists launches)."
        uses = [what for pattern, what in _OTHER_RUNTIMES.items() if re.match(pattern, name)]
        for needed in elf.needed if elf.path == process.program else ():
            uses += [what for pattern, what in _OTHER_INTERFACES.items() if re.match(pattern, needed)]
        yield from (f"{process.program} uses {what}. That is not traced." for what in uses)


def _starts_regions(elf: Elf) -> bool:
    """Clang's entries are also in the host plugin's images, and may all be `declare target` variables."""
    from_clang = elf.named(".llvm.offloading", INTEL_SECTION) and elf.data.find(b"__omp_offloading_") >= 0
    return bool(from_clang or elf.named(".gnu.offload_funcs"))


def blind_spots(processes: Sequence[TracedProcess], hidden: Sequence[str]) -> list[str]:
    spots = [f"{name} was not traced: it is static or set-user-ID, or its environment was cleared." for name in hidden]
    spots += _missing_ranks(processes)
    for process in processes:
        spots += _hidden_code(process)
        spots += [f"{process.program}: {why}." for why in process.texts("lost")]
        may_offload = process.kernels or any(has_regions(e) or e.named(*CUDA_SECTIONS) for e in files_of(process))
        if may_offload and _still_running(process):
            spots.append(f"{process.program} was still running when the command ended. Make the command wait for it.")
    return list(dict.fromkeys(spots))
