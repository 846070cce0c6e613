"""Reading what each traced process wrote. The layouts are those of shim/notes.c and shim/counts.c."""

import os
import struct
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from functools import cache
from pathlib import Path

from outboard.build.binary.elf import Elf
from outboard.build.binary.names import readable
from outboard.diagnostics.trace import host_versions
from outboard.errors import InputError

FORMAT = 1
EVENT_KINDS = ("launch", "fallback", "failed", "deferred", "to_device", "from_device")
_HEADER, _KERNEL, _EVENT = struct.Struct("9Q"), struct.Struct("12Q"), struct.Struct("3Q2I")
_EVENTS_START = _HEADER.size + 8192 * _KERNEL.size


@dataclass
class Counts:
    entered: int = 0
    launches: int = 0
    fallbacks: int = 0
    failed: int = 0
    deferred: int = 0
    nanoseconds: int = 0
    tiny: int = 0
    with_copy: int = 0
    to_device: int = 0
    from_device: int = 0
    bytes_to_device: int = 0
    bytes_from_device: int = 0
    skipped: int = 0  # declined like a fallback, with no host version to run

    def add(self, other: "Counts") -> None:
        for name in (item.name for item in fields(self)):
            setattr(self, name, getattr(self, name) + getattr(other, name))

    @property
    def unfinished(self) -> int:
        return self.entered - self.launches - self.fallbacks - self.failed - self.deferred - self.skipped


@dataclass(frozen=True)
class TracedKernel:
    name: str
    model: str = ""
    symbol: str = ""
    file: str = ""


@dataclass
class TracedProcess:
    """One program image: a process that calls exec leaves two."""

    stem: Path
    notes: dict[str, list[tuple[int, str]]]
    kernels: list[tuple[TracedKernel, Counts]] = field(default_factory=list)  # by the index that events use
    copies: Counts = field(default_factory=Counts)
    epoch: int = 0  # what to add to an event's time for nanoseconds since 1970
    events_kept: int = 0
    events_dropped: int = 0

    def __post_init__(self) -> None:
        self.host = self.notes["format"][0][1]
        self.pid, self.program = (self.notes["start"] + self.notes["fork"])[0]
        self.rank = next((number for number, _ in self.notes["rank"]), None)

    def texts(self, kind: str) -> list[str]:
        return [text for _, text in self.notes[kind]]

    def events(self) -> Iterator[tuple[int, ...]]:
        """Start, duration, kernel index or bytes, kind and thread. A crash may leave the last one unwritten."""
        if self.events_kept:
            with open(f"{self.stem}.counts", "rb") as file:
                file.seek(_EVENTS_START)
                yield from (
                    event for event in _EVENT.iter_unpack(file.read(self.events_kept * _EVENT.size)) if event[4]
                )


@cache
def open_elf(path: str) -> Elf | None:
    """None for a file that is gone, or is a script."""
    try:
        return Elf(path)
    except InputError:
        return None


def _kernel(model: str, symbol: str, file: str, offset: int) -> TracedKernel:
    """GCC knows a region only by the address of its host version, which the symbol table names."""
    if not symbol and (elf := open_elf(file)):
        symbol = elf.functions.get(elf.base + offset, "")
    unnamed = f"{os.path.basename(file)}+{offset:#x}" if file else "(unnamed)"
    return TracedKernel(readable(symbol) or unnamed, model, symbol, file)


def _read_counts(process: TracedProcess) -> None:
    with open(f"{process.stem}.counts", "rb") as file:
        data = file.read(_EVENTS_START).ljust(_EVENTS_START, b"\0")
    process.epoch, used, events, limit, late, *copies = _HEADER.unpack_from(data)
    process.events_kept, process.events_dropped = min(events, limit), max(0, events - limit)
    counts = process.copies
    counts.to_device, counts.from_device, counts.bytes_to_device, counts.bytes_from_device = copies
    model, name, path, offset = (dict(process.notes[kind]) for kind in ("model", "name", "file", "offset"))
    for index in range(used):
        kernel = TracedKernel("(other kernels)")
        if index in offset:
            kernel = _kernel(model[index], name[index], path[index] or process.program, int(offset[index]))
            if model[index] == "cuda":
                kernel = TracedKernel(readable(name[index]) or "(unnamed)", "cuda", name[index])
        process.kernels.append((kernel, Counts(*_KERNEL.unpack_from(data, _HEADER.size + index * _KERNEL.size))))
    _settle_deferred(process, late)
    _settle_skipped(process)


def _settle_skipped(process: TracedProcess) -> None:
    declined = {}
    for index, text in process.notes["caller"]:
        offset, _, path = text.partition(" ")
        if index and (elf := open_elf(path or process.program)):
            declined[index] = process.kernels[index][0].symbol, host_versions.CallSite(elf.path, elf.base + int(offset))
    for index in host_versions.skipped(declined):
        counts = process.kernels[index][1]
        counts.skipped, counts.fallbacks = counts.fallbacks, 0


def _settle_deferred(process: TracedProcess, late: int) -> None:
    """libgomp may run a `nowait` region later, on another thread. Launches outside any region tell how many did."""
    waiting = sum(counts.deferred for _, counts in process.kernels)
    for _, counts in process.kernels:
        if late == 0:
            counts.fallbacks += counts.deferred
        elif late == waiting:
            counts.launches += counts.deferred
        else:
            counts.entered -= counts.deferred
        counts.deferred = 0
    if late not in (0, waiting):
        shared = Counts(entered=max(late, waiting), launches=late, fallbacks=max(0, waiting - late))
        process.kernels.append((TracedKernel("(nowait regions)", "openmp"), shared))


def read_processes(folder: Path) -> list[TracedProcess]:
    processes = []
    for path in sorted(folder.glob("*.notes"), key=lambda path: int(path.stem.rpartition(".")[2])):
        words = path.read_bytes().decode(errors="replace").split("\0")[:-1]
        notes: dict[str, list[tuple[int, str]]] = defaultdict(list)
        for kind, number, text in zip(words[::3], words[1::3], words[2::3], strict=False):
            notes[kind].append((int(number), text))
        # A process that was killed as it started may have left less than its introduction.
        if (notes["start"] or notes["fork"]) and notes["format"][0][0] == FORMAT:
            processes.append(TracedProcess(path.with_suffix(""), notes))
            if path.with_suffix(".counts").exists():
                _read_counts(processes[-1])
    return processes
