"""The commands that need no file: timing, self-checks, and the flags for C programs."""

import shlex
import time
from typing import Annotated, Any

import typer

from outboard.cli.lattice import flags
from outboard.cli.output import JsonFlag, Output
from outboard.cli.running import DeviceOption, ProfileOption, ThreadsOption, profiled, run_long


def bench(
    size: flags.Size = "16x16x16x16",
    precision: flags.Precision = None,
    compression: flags.Compression = None,
    columns: Annotated[int, typer.Option(help="Right-hand sides at a time.")] = 1,
    seconds: Annotated[float, typer.Option(min=0, max=3600, help="How long to measure, at least.")] = 1.0,
    grid: flags.Grid = None,
    device: DeviceOption = None,
    threads: ThreadsOption = None,
    profile: ProfileOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Time the whole Wilson-clover operator on a random periodic field."""
    run = flags.Invocation(locals())
    from outboard.lattice import Dirac
    from outboard.lattice.measure import timing

    def work(advance: object) -> dict[str, Any]:
        start, storage = time.perf_counter(), run.given("precision", "compression", "columns")
        dirac = Dirac(
            run.describe(timing.random_gauge(run.flags["size"], **run.place())), **timing.COUPLINGS, **storage
        )
        watch = timing.Stopwatch(dirac, columns)
        run.facts |= {"precision": dirac.precision, "compression": dirac.compression, "columns": columns}
        return {"setup_seconds": time.perf_counter() - start} | timing.measure(dirac, watch, seconds)

    with profiled(profile):
        figures = run_long("Timing", 1, work)
    run.output.say(
        "Operator: {precision} precision, links of {compression} numbers, {columns} at a time\n"
        "ns per site   {ns_per_site:.4g} ({fastest:.4g} to {slowest:.4g}, {rounds} rounds); {gflops:.3g} Gflop/s; "
        "compilation and set-up {setup_seconds:.2g} s, counted apart\n"
        "bandwidth     {gigabytes:.3g} GB/s at {bytes_per_site:.0f} bytes per site; {bandwidth_share:.0%} of this "
        "device's measured read rate".format(**run.facts, **figures, gigabytes=figures["bandwidth"] / 1e9)
    )
    run.finish(**figures)


def check(
    size: Annotated[
        str | None, typer.Option(metavar="TxXxYxZ", show_default="8x4x4x6, or 4x4x4x4 on debug", help="The lattice.")
    ] = None,
    precision: flags.Precision = None,
    compression: flags.Compression = None,
    solver: flags.Method = None,
    grid: flags.Grid = None,
    device: DeviceOption = None,
    threads: ThreadsOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Compare the operator and a solve with NumPy and with exact symmetries; exit 1 on a mismatch."""
    run = flags.Invocation(locals())
    from outboard.lattice.measure.check import compare
    from outboard.plumbing import checks

    is_reduced = run.device.interpreted
    run.output.say(f"Device: {run.device.description}" + "; this takes minutes, and skips the solve" * is_reduced)
    extents = run.flags.get("size", (4, 4, 4, 4) if is_reduced else (8, 4, 4, 6))
    comparisons = compare(
        extents, None if is_reduced else run.solver(), run.place(), **run.given("precision", "compression")
    )
    found = run_long("Checking", 1, lambda advance: list(comparisons))
    run.output.say(checks.text(found))
    run.finish(size=extents, **(summary := checks.summary(found)))
    raise typer.Exit(0 if summary["passed"] else 1)


def c_flags(as_json: JsonFlag = False) -> None:
    """Print the flags that compile and link a C program with outboard_lattice.h."""
    from outboard.lattice.capi.session import compiler_flags

    compiling, linking = compiler_flags()
    output = Output(as_json)
    output.say(shlex.join(compiling + linking))
    output.result({"compile": compiling, "link": linking})
