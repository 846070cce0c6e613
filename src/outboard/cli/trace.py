"""`outboard trace`: run a program, and say whether its kernels ran on a device."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from outboard.cli.diagnostics import say_problems, say_table
from outboard.cli.output import JsonFlag, Output, warn
from outboard.errors import InputError
from outboard.plumbing.scratch import folder as scratch_folder

if TYPE_CHECKING:
    from outboard.diagnostics.trace.records import Counts
    from outboard.diagnostics.trace.summary import Trace

KERNELS_SHOWN = 20
_MEANINGS = {
    "device": "every target region and kernel seen ran on a device",
    "host": "every target region fell back to the host",
    "mixed": "some regions ran on a device, and some fell back to the host",
    "skipped": "some regions ran nowhere, so the results are wrong",
    "no-offload": "nothing was offloaded",
    "unknown": "not everything could be seen",
}


def trace(
    command: Annotated[list[str], typer.Argument(metavar="COMMAND", help="After `--`, the program and its arguments.")],
    chrome: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a timeline that Perfetto opens.")] = None,
    scratch: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", exists=True, file_okay=False, writable=True, help="Put temporary files here."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Run a program and count its launches, fallbacks and copies. Exits 1 unless all ran on a device."""
    from outboard.diagnostics.trace import launch, records, summary
    from outboard.diagnostics.trace.chrome import events
    from outboard.runtime import job, timeline

    rank = ours.rank if (ours := job.current()) else None
    chrome = chrome and timeline.destination(chrome)
    if not command[0]:
        raise InputError("the command is empty. Name a program after `--`.")
    with scratch_folder(scratch) as folder:
        pid, status = launch.run_traced(command, folder, timeline.EVENT_LIMIT if chrome else 0, as_json)
        seen = summary.summarise(records.read_processes(folder), (pid, command[0]), status)
        if any(process.events_dropped for process in seen.processes):
            seen.notes.append(
                f"The timeline keeps each process's first {timeline.EVENT_LIMIT:,} events; counts are whole."
            )
        if not rank:
            _say(Output(as_json=True), seen)  # standard output is the program's
        if chrome:
            timeline.write(chrome, events(seen.processes))
    if not rank:
        Output(as_json).result(_fields(seen))
    elif not seen.passed:
        warn(" ".join([f"rank {rank}: verdict {seen.verdict}.", *(item.message for item in seen.problems)]))
    raise typer.Exit(0 if seen.passed else 1)


def _numbers(counts: "Counts", copies: "Counts") -> dict[str, Any]:
    return {
        "launches": counts.launches,
        "fallbacks": counts.fallbacks,
        "skipped": counts.skipped,
        "seconds": counts.nanoseconds / 1e9,
        "copies": {"to_device": copies.to_device, "from_device": copies.from_device},
        "bytes": {"to_device": copies.bytes_to_device, "from_device": copies.bytes_from_device},
    }


def _fields(seen: "Trace") -> dict[str, Any]:
    from outboard.diagnostics.trace.summary import total_of, verdict

    return {
        "verdict": seen.verdict,
        **_numbers(seen.total, seen.copies),
        "copies_complete": seen.copies_complete,
        "exit_status": seen.status,
        "devices": [asdict(device) for device in seen.devices],
        "kernels": [asdict(kernel) | {"verdict": verdict(c)} | _numbers(c, c) for kernel, c in seen.kernels.items()],
        "processes": [
            {"program": p.program, "host": p.host, "pid": p.pid, "rank": p.rank} | _numbers(total_of(p), p.copies)
            for p in seen.processes
            if p.kernels
        ],
        "problems": [asdict(item) for item in seen.problems],
        "notes": seen.notes,
    }


def _say(output: Output, seen: "Trace") -> None:
    from rich.filesize import decimal

    from outboard.diagnostics.trace.summary import total_of

    outcomes = {"launches": "on device", "fallbacks": "on host"} | (
        {"skipped": "skipped"} if seen.total.skipped else {}
    )

    def row(name: str, counts: "Counts", copies: "Counts") -> list[str]:
        moved = [(copies.to_device, copies.bytes_to_device), (copies.from_device, copies.bytes_from_device)]
        transfers = [f"{n:,} ({decimal(size)})" if n else "0" if seen.copies_complete else "?" for n, size in moved]
        label = name if len(name) <= 60 else name[:57] + "..."
        return [
            label,
            *(f"{getattr(counts, outcome):,}" for outcome in outcomes),
            f"{counts.nanoseconds / 1e6:,.3f}",
            *transfers,
        ]

    output.say(f"\nVerdict: {seen.verdict} ({_MEANINGS[seen.verdict]})")
    for device in seen.devices:
        output.say(f"Device: {device.name}{', which is no GPU' if device.gpu is False else ''}")
    ranked = sorted(
        seen.kernels.items(), key=lambda item: (not item[1].skipped, not item[1].fallbacks, -item[1].nanoseconds)
    )
    rows = [row(kernel.name, counts, counts) for kernel, counts in ranked[:KERNELS_SHOWN]]
    active = [process for process in seen.processes if process.kernels]
    for process in active if 1 < len(active) <= KERNELS_SHOWN else ():
        who = f"process {process.pid}" if process.rank is None else f"rank {process.rank}"
        rows.append(row(f"all of {who}", total_of(process), process.copies))
    if active:
        heading = ("kernel", *outcomes.values(), "ms", "copies to device", "copies back")
        say_table(output, heading, [*rows, row("total", seen.total, seen.copies)])
    if len(ranked) > KERNELS_SHOWN:
        output.say(f"  ({len(ranked) - KERNELS_SHOWN:,} more kernels are in the total; --json lists them)")
    if any(kernel.model == "cuda" for kernel in seen.kernels):
        output.say("Note: a CUDA launch does not wait, so its time is that of the call and not of the kernel.")
    for note in seen.notes:
        output.say(f"Note: {note}")
    say_problems(output, seen.problems)
