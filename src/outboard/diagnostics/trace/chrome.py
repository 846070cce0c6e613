"""A traced program's launches and copies, as the events of a timeline."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

from outboard.diagnostics.trace.records import EVENT_KINDS, TracedProcess


def events(processes: Sequence[TracedProcess]) -> Iterator[dict[str, Any]]:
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
                kernel, counts = process.kernels[value]
                event |= {"cat": "skipped" if kind == "fallback" and counts.skipped else kind, "name": kernel.name}
            yield event | {"dur": duration / 1000}
