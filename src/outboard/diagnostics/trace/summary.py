"""`outboard trace`: from the records of all processes to one verdict, with the reasons."""

import os
import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from outboard.build import machine
from outboard.build.binary.faults import missing_library
from outboard.build.binary.images import CUDA_SECTIONS, llvm_entries
from outboard.build.binary.names import readable
from outboard.build.catalogue import Problem, problem
from outboard.build.process import describe_exit
from outboard.diagnostics.inspect.inspection import inspect
from outboard.diagnostics.trace.blind_spots import blind_spots, files_of, has_regions, untraced
from outboard.diagnostics.trace.records import Counts, TracedKernel, TracedProcess, open_elf
from outboard.errors import InputError

MOST = 0.9  # the share of launches that stands for "every"
COPY_PATTERN_LAUNCHES = 10
SWARM_LAUNCHES = 1000
_FILES_EXPLAINED = 4
_NOT_LOADED = 127  # the status with which the dynamic loader gives up


@dataclass(frozen=True)
class TracedDevice:
    name: str
    gpu: bool | None  # None when the runtime does not say


@dataclass
class Trace:
    status: int  # the command's, negative for a signal
    processes: Sequence[TracedProcess]
    verdict: str = "unknown"
    kernels: dict[TracedKernel, Counts] = field(default_factory=lambda: defaultdict(Counts))
    total: Counts = field(default_factory=Counts)  # of all kernels
    copies: Counts = field(default_factory=Counts)  # of all copies, whether or not a kernel owns them
    copies_complete: bool = True
    devices: list[TracedDevice] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return self.verdict == "device" and self.status == 0


def verdict(counts: Counts, blind: bool = False) -> str:
    if counts.skipped:
        return "skipped"  # the worst that can be seen: the results are wrong
    if counts.launches and counts.fallbacks:
        return "mixed"  # nothing unseen could change that
    if blind or counts.unfinished or counts.failed:
        return "unknown"
    return "device" if counts.launches else "host" if counts.fallbacks else "no-offload"


def total_of(process: TracedProcess) -> Counts:
    total = Counts()
    for _, counts in process.kernels:
        total.add(counts)
    return total


def summarise(processes: Sequence[TracedProcess], first: tuple[int, str], status: int) -> Trace:
    trace = Trace(status, processes)
    for process in processes:
        trace.copies.add(process.copies)
        trace.total.add(total_of(process))
        for kernel, counts in process.kernels:
            if counts.entered:
                trace.kernels[kernel].add(counts)
    trace.devices = list(dict.fromkeys(device for process in processes for device in _devices(process)))
    if any(process.notes["no-ompt"] for process in processes):
        trace.copies_complete = False
        trace.notes.append("Copies were not seen: the runtime has no OMPT for devices, or another tool holds it.")
    lacks = {name: _lacking(name) if status == _NOT_LOADED else [] for name in untraced(processes, first)}
    spots = blind_spots(processes, [name for name in lacks if not lacks[name]])
    spots += _idle_cuda(processes, trace.total)
    trace.verdict = verdict(trace.total, bool(spots or lacks))
    trace.problems = [
        *_failures(trace, first[1]),
        *(item for items in lacks.values() for item in items),
        *(problem("not-visible", spot) for spot in spots),
        *dict.fromkeys(_causes(trace)),
        *_habits(trace),
        *_shared_gpus(processes),
    ]
    if trace.verdict == "no-offload":
        trace.notes.append(_silence(processes))
    elif unused := _never_started(trace):
        trace.notes.append(
            f"Target regions that were never offered to a device: {len(unused)}, such as `{readable(unused[0])}`. "
            "They were not reached, or their `if` clause was false, which Clang's runtime is not told."
        )
    elif any(process.notes["llvm-device"] or process.notes["intel-device"] for process in processes):
        trace.notes.append("Clang does not tell its runtime when a region's `if` clause is false: that is not counted.")
    return trace


def _lacking(program: str) -> list[Problem]:
    """The libraries without which it cannot start."""
    try:
        found = inspect(shutil.which(program) or program, name_budget=0)
    except InputError:  # it is a script, or has been removed
        return []
    absent = (each for each in found.runtimes if each.path is None and not each.name.startswith("libgomp-plugin"))
    return [missing_library(each.name, each.needed_by, each.via) for each in absent]


def _devices(process: TracedProcess) -> Iterator[TracedDevice]:
    yield from (TracedDevice(name, True) for name in process.texts("cuda-device"))
    yield from (TracedDevice(f"a GPU behind {os.path.basename(path)}", True) for path in process.texts("gcc-device"))
    for number, kind in process.notes["llvm-device"]:
        if kind == "generic-64bit":
            yield TracedDevice("Clang's host plugin", False)
        else:
            yield TracedDevice(f"{kind or 'OpenMP'} device {number}", True if kind.startswith(("gfx", "sm_")) else None)
    for is_gpu, name in process.notes["intel-device"]:
        yield TracedDevice(f"{name}, behind Intel's runtime", None if is_gpu < 0 else bool(is_gpu))
    if process.notes["no-ompt"]:
        yield TracedDevice("an OpenMP device of unknown kind", None)


def _idle_cuda(processes: Sequence[TracedProcess], total: Counts) -> Iterator[str]:
    """CUDA has no fallback to count: a launch that the runtime refuses never reaches the driver."""
    for process in filter(_has_cuda_code, processes):
        if not total.entered and _has_driver(process):
            yield f"{process.program} has CUDA code and loaded the driver, but no launch was seen."
        elif total.launches and process.rank is not None and not _has_driver(process):
            yield f"Rank {process.rank} has CUDA code but loaded no driver, while others launched kernels."


def _has_cuda_code(process: TracedProcess) -> bool:
    return any(elf.named(*CUDA_SECTIONS) for elf in files_of(process))


def _has_driver(process: TracedProcess) -> bool:
    return any(os.path.basename(path).startswith("libcuda.so") for path in process.texts("library"))


def _failures(trace: Trace, command: str) -> Iterator[Problem]:
    inside = ", ".join(f"`{kernel.name}`" for kernel, counts in trace.kernels.items() if counts.unfinished)
    if trace.status or inside:
        where = f" A process ended inside {inside}." if inside else ""
        yield problem("program-failed", f"{command} {describe_exit(trace.status)}.{where}")
    for kernel, counts in trace.kernels.items():
        if counts.failed:
            message = f"The driver refused {counts.failed:,} launches of `{kernel.name}`."
            yield problem("program-failed", message, "Check the status of each launch, and run `outboard inspect`.")


def _causes(trace: Trace) -> Iterator[Problem]:
    """Why work stayed on the host, as far as the environment and the binaries tell."""
    if trace.verdict != "device":
        yield from machine.environment_problems()
    if not trace.total.launches:
        if trace.copies.to_device:
            yield problem(
                "copies-without-launches", f"{trace.copies.to_device:,} copies reached a device, and no launch."
            )
        if program := next((p.program for p in trace.processes if _has_cuda_code(p) and not _has_driver(p)), None):
            yield problem("no-driver", f"{program} has CUDA code, and never loaded the driver.")
    files = dict.fromkeys(k.file for k, c in trace.kernels.items() if c.fallbacks or c.skipped or c.unfinished)
    if trace.total.fallbacks or trace.total.skipped:
        yield from machine.default_device_problem()
    if trace.total.skipped:
        first = next(kernel.name for kernel, counts in trace.kernels.items() if counts.skipped)
        share = f"{trace.total.skipped:,} of {trace.total.entered:,}"
        cause = "no device took them, and they have no host version"
        yield problem("region-skipped", f"{share} target regions did not run at all, such as `{first}`: {cause}.")
    if trace.total.fallbacks:
        share = f"{trace.total.fallbacks:,} of {trace.total.entered:,}"
        yield problem("host-fallback", f"{share} target regions ran on the host.")
    if not files:
        return
    gpus = machine.find_gpus()
    archs, vendors = list(dict.fromkeys(gpu.arch for gpu in gpus if gpu.arch)), {gpu.vendor for gpu in gpus}
    for file in list(filter(None, files))[:_FILES_EXPLAINED]:
        try:
            found = inspect(file, archs, name_budget=0, vendors=vendors)
        except InputError:  # the command has removed it
            continue
        yield from (item for item in found.problems if not item.code.startswith("library-"))
        wanted = {image.vendor for image in found.images if image.file == file}
        if wanted and not wanted & {"host", *vendors}:
            built = ", ".join(dict.fromkeys(i.arch or i.target for i in found.images if i.file == file))
            yield problem("no-gpu", f"{file} was built for {built}, and no such GPU is here.")


def _habits(trace: Trace) -> Iterator[Problem]:
    for kernel, counts in trace.kernels.items():
        if counts.launches >= COPY_PATTERN_LAUNCHES and counts.with_copy >= MOST * counts.launches:
            share = f"{min(counts.with_copy, counts.launches):,} of its {counts.launches:,}"
            yield problem("copy-per-launch", f"`{kernel.name}` moves data with {share} launches.")
    # A swarm may be spread over many kernels.
    swarm = {kernel: c.tiny for kernel, c in trace.kernels.items() if c.tiny and c.tiny >= c.launches / 2}
    if (tiny := sum(swarm.values())) >= SWARM_LAUNCHES:
        worst = max(swarm, key=swarm.__getitem__)
        yield problem("tiny-launches", f"{tiny:,} launches did almost no work, {swarm[worst]:,} of `{worst.name}`.")


def _shared_gpus(processes: Sequence[TracedProcess]) -> Iterator[Problem]:
    for host in dict.fromkeys(process.host for process in processes):
        users = [p for p in processes if p.host == host and p.rank is not None and p.notes["cuda-device"]]
        ranks = {process.rank for process in users}
        used = {device for process in users for device in process.notes["cuda-device"]}
        if len(ranks) > 1 and len(used) == 1:
            ((visible, name),) = used
            if visible > 1:
                yield problem("ranks-share-gpu", f"All {len(ranks)} ranks on {host} use {name}, one of {visible} GPUs.")


def _never_started(trace: Trace) -> list[str]:
    files = {kernel.file for kernel in trace.kernels if kernel.symbol.startswith("__omp_offloading_")}
    regions = {name for elf in map(open_elf, files) if elf for name in llvm_entries(elf)}
    return sorted(regions - {kernel.symbol for kernel in trace.kernels})


def _silence(processes: Sequence[TracedProcess]) -> str:
    if any(has_regions(elf) for process in processes for elf in files_of(process)):
        return "No launch was seen. The program has target regions, but reached none, or their `if` clauses were false."
    return "No launch was seen. If the source has target regions, it was built without offload: see `outboard doctor`."
