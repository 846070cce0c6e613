"""`outboard qmc bench`: miniQMC's workload."""

from enum import StrEnum
from typing import Annotated

import typer

import outboard as ob
from outboard.cli.output import JsonFlag, Output, warn
from outboard.cli.running import DeviceOption, ProfileOption, ThreadsOption, open_device, profiled, run_long
from outboard.errors import InputError

_MAX_COPIES = 1000


class Precision(StrEnum):
    double = "double"
    mixed = "mixed"


class TimerLevel(StrEnum):
    fine = "fine"
    coarse = "coarse"


def _tiling(text: str) -> tuple[int, int, int]:
    copies = [int(word) if word.isdecimal() and len(word) < 10 else 0 for word in text.replace(",", " ").split()]
    if len(copies) != 3 or not all(1 <= n <= _MAX_COPIES for n in copies):
        raise InputError(f'-g {text!r} must be three numbers from 1 to {_MAX_COPIES} in one argument, as in -g "2 1 1"')
    return copies[0], copies[1], copies[2]


def bench(
    tiling: Annotated[str, typer.Option("-g", "--tiling", help="Copies of the cell along each vector.")] = "1 1 1",
    steps: Annotated[int, typer.Option("-n", "--steps", help="Monte Carlo steps.")] = 5,
    substeps: Annotated[int, typer.Option("-N", "--substeps", help="Sweeps over the electrons in a step.")] = 1,
    walkers: Annotated[
        int | None, typer.Option("-w", "--walkers", help="On each rank.", show_default="threads")
    ] = None,
    acceptance: Annotated[float, typer.Option("-r", "--acceptance", help="Probability of accepting a move.")] = 0.5,
    radius: Annotated[float, typer.Option("-x", "--radius", help="Of the non-local pseudopotential, in bohr.")] = 1.7,
    delay: Annotated[int, typer.Option("-k", "--delay", help="Rank of the delayed determinant update.")] = 32,
    mesh: Annotated[float, typer.Option("-m", "--mesh", help="The orbitals have 37 times this many intervals.")] = 1.0,
    tile: Annotated[int | None, typer.Option("-a", "--tile", help="Orbitals to a tile.", show_default="all")] = None,
    three_body: Annotated[bool, typer.Option("-j", "--three-body", help="Add the three-body Jastrow.")] = False,
    plain: Annotated[bool, typer.Option("-b", "--plain", help="Use the plain reference kernels for orbitals.")] = False,
    timers: Annotated[TimerLevel, typer.Option("-t", "--timers", help="fine times inside kernels.")] = TimerLevel.fine,
    seed: Annotated[int, typer.Option("-s", "--seed", help="Of the orbitals and the walkers.")] = 11,
    team_size: Annotated[int, typer.Option("-c", min=1, help="Has no effect, as in miniQMC.")] = 1,
    verbose: Annotated[bool, typer.Option("-v", "--verbose", help="Also print the version and the memory.")] = False,
    version: Annotated[bool, typer.Option("-V", "--version", help="Print the version and stop.")] = False,
    precision: Annotated[Precision, typer.Option(help="mixed keeps the table in float32.")] = Precision.double,
    check: Annotated[bool, typer.Option("--check", help="Compare with NumPy; exit 1 on a mismatch.")] = False,
    device: DeviceOption = None,
    threads: ThreadsOption = None,
    profile: ProfileOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Run miniQMC's workload, with its flags, timers and throughput figures."""
    ranks = ob.ranks()
    output = Output(as_json, quiet=ranks.rank > 0)
    if version or verbose:
        output.say(f"outboard {ob.__version__}")
    if version:
        output.result({"version": ob.__version__})
        return
    from outboard.plumbing import checks
    from outboard.qmc.bench import check as checking
    from outboard.qmc.bench import report, workload
    from outboard.qmc.bench.nio import Crystal
    from outboard.qmc.bench.settings import BenchSettings
    from outboard.qmc.bench.timers import timer_tree

    chosen = open_device(device, threads)
    settings = BenchSettings(
        Crystal(_tiling(tiling)), chosen.threads if walkers is None else walkers, steps, substeps, acceptance, radius,
        delay, mesh, tile, three_body, plain, timers is TimerLevel.fine, seed, precision is Precision.mixed,
    )  # fmt: skip
    is_reduced = check and chosen.slow
    if is_reduced:
        settings = checking.reduced(settings)
        output.say(f"The {chosen.name} device is slow, so --check uses a reduced system.")
    elif chosen.interpreted:
        warn(f"the {chosen.name} device runs plain Python, and will take hours; --check uses a reduced system")
    workload.require_memory(settings, chosen, extra=checking.host_bytes(settings) * check)
    settings.require_independent_orbitals()
    output.say(report.header(settings, chosen))
    if verbose:
        output.say(f"Memory needed = {settings.bytes_needed(chosen.threads)} bytes")
    with profiled(profile):
        run = workload.Workload(settings, chosen, first_walker=sum(ranks.gather(settings.walkers)[: ranks.rank]))
        results = run_long("Compiling and stepping", settings.steps, run.run)
    figures = {
        "device": chosen.name,
        "threads": chosen.threads,
        "ranks": ranks.size,
        **report.summary(settings, results),
    }
    tree = timer_tree(settings, results)
    output.say(report.text(settings, figures, tree))
    comparisons = run_long("Checking", 1, lambda advance: checking.compare(run)) if check else []
    comparisons = checking.worst(ranks.gather(comparisons))
    passed = all(comparison.passed for comparison in comparisons)
    if check:
        output.say("\n" + checks.text(comparisons))
        figures["check"] = checks.summary(comparisons)
    if not is_reduced and ranks.rank == 0:
        report.write_info(settings, tree)
    output.result(figures)
    raise typer.Exit(0 if passed else 1)
