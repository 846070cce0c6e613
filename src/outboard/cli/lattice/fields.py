"""The commands on gauge fields alone."""

from pathlib import Path
from typing import Annotated, Any

import typer

from outboard.cli.lattice import flags
from outboard.cli.output import JsonFlag
from outboard.cli.running import DeviceOption, ProfileOption, ThreadsOption, profiled, run_long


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
    run = flags.Run(locals())
    gauge = run_long("Reading", 1, lambda advance: run.read_gauge())
    run.output.say(f"Plaquette: {gauge.plaquette():.15g}")
    if gauge.angles is not None:
        run.output.say(f"U(1) plaquette: {gauge.u1_plaquette():.15g}")
    run.finish(plaquette=gauge.plaquette(), u1_plaquette=gauge.u1_plaquette())


def generate(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Where to write the last field, in openQCD's format.")],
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
    run = flags.Run(locals())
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
