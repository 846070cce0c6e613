"""The commands on gauge fields alone."""

from pathlib import Path
from typing import Annotated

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
    size: flags.Size = "8x8x8x8",
    beta: Annotated[float, typer.Option(help="The coupling of Wilson's action.")] = 6.0,
    sweeps: Annotated[int, typer.Option(help="The plaquette is averaged over the second half.")] = 100,
    overrelaxations: Annotated[int, typer.Option(help="After each heat bath.")] = 3,
    seed: Annotated[int, typer.Option(help="Of the random numbers.")] = 0,
    force: flags.Force = False,
    grid: flags.Grid = None,
    device: DeviceOption = None,
    threads: ThreadsOption = None,
    profile: ProfileOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Make a quenched, periodic gauge field by heat bath."""
    run = flags.Run(locals())
    from outboard import lattice
    from outboard.lattice.disk import check_target

    check_target(file, force)
    options = run.given("size", "beta", "sweeps", "overrelaxations", "seed") | run.place()
    with profiled(profile):
        chain = run_long("Sweeping", sweeps, lambda advance: lattice.generate(advance=advance, **options))
    lattice.write_gauge(file, run.describe(chain.gauge))
    error = "" if chain.error is None else f" ± {chain.error:.5f}"
    run.output.say(
        f"Plaquette at beta {beta:g}: {chain.plaquette:.5f}{error}, over sweeps {sweeps // 2 + 1} to {sweeps}"
    )
    run.output.say(f"Wrote {file}")
    run.finish(plaquette=chain.plaquette, error=chain.error, history=chain.history.tolist(), file=str(file))
