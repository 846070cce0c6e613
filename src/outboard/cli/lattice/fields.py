"""The commands on gauge fields alone."""

from pathlib import Path
from typing import Annotated, Any

import typer

from outboard.cli.lattice import flags
from outboard.cli.output import JsonFlag
from outboard.cli.running import DeviceOption, ProfileOption, ThreadsOption, profiled, run_long

_MOST_ROWS = 20


def plaquette(
    file: flags.GaugeFile,
    boundary: flags.Boundary = None,
    phi_prime: flags.PhiPrime = None,
    cstar: flags.Cstar = None,
    size: flags.FileSize = None,
    grid: flags.Grid = None,
    input_file: flags.InputFile = None,
    device: DeviceOption = None,
    threads: ThreadsOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Check a gauge field's file, and print its mean plaquette."""
    run = flags.Invocation(locals())
    gauge = run_long("Reading", 1, lambda advance: run.read_gauge())
    run.output.say(f"Plaquette: {gauge.plaquette():.15g}")
    if gauge.angles is not None:
        run.output.say(f"U(1) plaquette: {gauge.u1_plaquette():.15g}")
    run.finish(plaquette=gauge.plaquette(), u1_plaquette=gauge.u1_plaquette())


def convert(
    file: flags.GaugeFile,
    output: Annotated[Path, typer.Argument(metavar="OUTPUT", help="The new file.")],
    file_format: Annotated[
        str | None,
        typer.Option("--format", help="openqcd or ildg.", show_default="ildg for .ildg and .lime, else openqcd"),
    ] = None,
    boundary: flags.Boundary = None,
    phi_prime: flags.PhiPrime = None,
    cstar: flags.Cstar = None,
    size: flags.FileSize = None,
    grid: flags.Grid = None,
    input_file: flags.InputFile = None,
    force: flags.Force = False,
    device: DeviceOption = None,
    threads: ThreadsOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Write a gauge field in openQCD's format or as ILDG."""
    run = flags.Invocation(locals())
    from outboard.lattice.io import formats

    chosen = formats.format_for(output, run.flags.get("file_format"))
    run.check_output(output, is_gauge_field=True)
    run_long("Converting", 1, lambda advance: formats.write_gauge(output, run.read_gauge(), format=chosen))
    run.output.say(f"Wrote {output}, in the format {chosen}")
    run.finish(file=str(output), format=chosen)


def flow(
    file: flags.GaugeFile,
    time: Annotated[float | None, typer.Option(help="The flow time, t / a².", show_default="just past t0")] = None,
    step: Annotated[float, typer.Option(help="The integrator's longest step.")] = 0.04,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="FILE", help="Write the flowed field.")
    ] = None,
    boundary: flags.Boundary = None,
    phi_prime: flags.PhiPrime = None,
    cstar: flags.Cstar = None,
    size: flags.FileSize = None,
    grid: flags.Grid = None,
    input_file: flags.InputFile = None,
    force: flags.Force = False,
    device: DeviceOption = None,
    threads: ThreadsOption = None,
    profile: ProfileOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Integrate the Wilson flow, and print t0 and the topological charge."""
    run = flags.Invocation(locals())
    from outboard.lattice.io import formats
    from outboard.lattice.measure import scale

    scale.flow_times(time or 0, step)
    if output:
        formats.format_for(output, None)
        run.check_output(output, is_gauge_field=True)
    gauge = run_long("Reading", 1, lambda advance: run.read_gauge())
    steps = len(scale.planned_times(gauge, time, step)) - 1
    with profiled(profile):
        found = run_long("Flowing", steps, lambda advance: scale.wilson_flow(gauge, time, step=step, advance=advance))
    run.output.say(f"\n{'t':>8}  {'t² E':>10}  {'Q':>10}")
    last = len(found.times) - 1
    for k in sorted({*range(0, last, 1 + last // _MOST_ROWS), last}):
        run.output.say(f"{found.times[k]:8.3f}  {found.times[k] ** 2 * found.energy[k]:10.6f}  {found.charge[k]:10.5f}")
    t0 = flags.plain(found.t0)
    missed = "give a longer --time" if time is not None else "the lattice is too small for a longer flow"
    run.output.say(f"t0 / a² = {t0:.5f}" if t0 else f"No t0: t² E stays below {scale.REFERENCE}; {missed}")
    run.output.say(f"Topological charge: {found.charge[-1]:.5f}")
    if output:
        formats.write_gauge(output, found.gauge)
        run.output.say(f"Wrote {output}")
    series = ("times", "energy", "charge", "energy_slices", "charge_slices")
    run.finish(t0=t0, **{name: flags.plain(getattr(found, name)) for name in series})


def generate(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The last field: openQCD's format, or ILDG as .lime.")],
    size: Annotated[
        str | None, typer.Option(metavar="TxXxYxZ", help="The lattice.", show_default="8x8x8x8, or that of --start")
    ] = None,
    beta: Annotated[
        float | None, typer.Option(help="The coupling of Wilson's action.", show_default="6.0, or that of --start")
    ] = None,
    sweeps: Annotated[int, typer.Option(help="The plaquette is averaged over the second half.")] = 100,
    overrelaxations: Annotated[int, typer.Option(help="After each heat bath.")] = 3,
    seed: Annotated[int | None, typer.Option(help="Of the random numbers.", show_default="a fresh one")] = None,
    start: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Continue from this field.", show_default="the unit field")
    ] = None,
    checkpoint_seconds: Annotated[float, typer.Option(help="The same command resumes from a checkpoint.")] = 30.0,
    force: flags.Force = False,
    grid: flags.Grid = None,
    device: DeviceOption = None,
    threads: ThreadsOption = None,
    profile: ProfileOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Make a quenched, periodic gauge field by heat bath."""
    run = flags.Invocation(locals())
    from outboard.lattice.chain import Generation
    from outboard.lattice.io.chain_records import record_path

    shape: dict[str, Any] = run.flags if start else {"size": (8, 8, 8, 8), "beta": 6.0} | run.flags
    generation = Generation(
        shape.get("size"), shape.get("beta"), sweeps=sweeps, overrelaxations=overrelaxations, seed=seed, start=start,
        output=file, force=force, checkpoint_seconds=checkpoint_seconds, grid=run.flags.get("grid"), device=run.device,
    )  # fmt: skip
    run.describe(generation.gauge)
    record, done = generation.record, len(generation.record.history)
    run.output.say(f"Heat bath from {start or 'the unit field'}; seed {record.seed}")
    if done:
        run.output.say(f"Resuming after sweep {done}")
    with profiled(profile):
        chain = run_long("Sweeping", sweeps - done, generation.run)
    generation.save()
    error = "" if chain.error is None else f" ± {chain.error:.5f}"
    run.output.say(
        f"Plaquette at beta {record.beta:g}: {chain.plaquette:.5f}{error}, over sweeps {sweeps // 2 + 1} to {sweeps}"
    )
    run.output.say(f"Wrote {file} and {record_path(file)}")
    run.finish(
        plaquette=chain.plaquette, error=chain.error, history=record.history, file=str(file), seed=record.seed,
        beta=record.beta, overrelaxations=overrelaxations, start=start and str(start), resumed_sweeps=done,
    )  # fmt: skip
