"""A timeline in Chrome's trace event format, which Perfetto opens."""

import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from outboard.errors import InputError
from outboard.toolchain.tracing.records import EVENT_KINDS, Process

EVENT_LIMIT = 1_000_000  # per process
_START = '{"otherData": {"format": "outboard-trace", "version": 1}, "traceEvents": [\n'


def check_destination(path: Path) -> None:
    """Fail before the program runs, not after. Only an earlier timeline is ever replaced."""
    if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise InputError(f"cannot write {path}: {path.parent} is not a writable folder. Name another file.")
    if path.exists():
        if path.is_file() and os.access(path, os.R_OK | os.W_OK):
            with path.open("rb") as file:
                if file.read(len(_START)) in (b"", _START.encode()):
                    return
        raise InputError(f"{path} exists and is not an earlier trace. Name another file, or remove it.")


def _events(processes: Sequence[Process]) -> Iterator[dict[str, Any]]:
    active = [process for process in processes if process.events_kept]
    origin = min((process.epoch + event[0] for process in active for event in process.events()), default=0)
    for number, process in enumerate(active, 1):  # process IDs repeat between nodes
        rank = "" if process.rank is None else f"rank {process.rank}: "
        label = f"{rank}{os.path.basename(process.program)} ({process.host}, {process.pid})"
        yield {"ph": "M", "name": "process_name", "pid": number, "args": {"name": label}}
        for start, duration, value, index, thread in process.events():
            kind = EVENT_KINDS[index]
            event = {"ph": "X", "pid": number, "tid": thread, "ts": (process.epoch + start - origin) / 1000}
            if kind.endswith("_device"):
                event |= {"cat": "copy", "name": f"copy {kind.replace('_', ' ')}", "args": {"bytes": value}}
            else:
                event |= {"cat": kind, "name": process.kernels[value][0].name}
            yield event | {"dur": duration / 1000}


def write(path: Path, processes: Sequence[Process]) -> None:
    try:
        with path.open("w") as file:
            file.write(_START)
            file.writelines(("," if i else "") + json.dumps(event) + "\n" for i, event in enumerate(_events(processes)))
            file.write("]}\n")
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}. Name another file.") from None
