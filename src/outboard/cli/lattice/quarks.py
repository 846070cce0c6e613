"""The commands that solve the Dirac equation."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from outboard.cli.lattice import flags
from outboard.cli.output import JsonFlag
from outboard.cli.running import DeviceOption, ProfileOption, ThreadsOption, profiled, run_long
from outboard.errors import InputError


def _shared_flags(
    file: flags.GaugeFile,
    source: Annotated[
        str | None,
        typer.Option(metavar="T,X,Y,Z", help="The site of a point source.", show_default="the first with quarks"),
    ] = None,
    kappa: flags.Kappa = None,
    csw: flags.Csw = None,
    cf: flags.Cf = None,
    cf_prime: flags.CfPrime = None,
    mu: flags.Mu = None,
    eoflg: flags.Eoflg = None,
    theta: flags.Theta = None,
    clover: flags.Clover = None,
    charge: flags.Charge = None,
    u1csw: flags.U1Csw = None,
    flavour: flags.Flavour = None,
    boundary: flags.Boundary = None,
    phi_prime: flags.PhiPrime = None,
    cstar: flags.Cstar = None,
    size: flags.FileSize = None,
    grid: flags.Grid = None,
    solver: flags.Method = None,
    solver_section: flags.Section = None,
    tolerance: flags.Tolerance = None,
    max_iterations: flags.MaxIterations = None,
    domain: flags.Domain = None,
    aggregate: flags.Aggregate = None,
    vectors: flags.Vectors = None,
    precision: flags.Precision = None,
    compression: flags.Compression = None,
    columns: flags.Columns = None,
    input_file: flags.InputFile = None,
    force: flags.Force = False,
    device: DeviceOption = None,
    threads: ThreadsOption = None,
    profile: ProfileOption = None,
    as_json: JsonFlag = False,
) -> None:
    pass


def solving(command: Callable[..., None]) -> Callable[..., None]:
    """A command with the shared flags and its own, which gets them all as an `Invocation` before its own.

    It takes one gauge field, unless it has required arguments of its own.
    """
    _, *own = inspect.signature(command).parameters.values()
    file, *shared = inspect.signature(_shared_flags).parameters.values()

    def with_flags(**given: Any) -> None:
        with profiled(given["profile"]):
            command(flags.Invocation(given), *(given[parameter.name] for parameter in own))

    required = [each for each in own if each.default is each.empty]
    parameters = [*(required or [file]), *shared, *(each for each in own if each not in required)]
    vars(with_flags)["__signature__"] = inspect.Signature(parameters)
    with_flags.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    with_flags.__name__, with_flags.__doc__ = command.__name__, command.__doc__
    return with_flags


@solving
def pion(
    run: flags.Invocation,
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="Draw it, as .png, .pdf or .svg.")] = None,
) -> None:
    """Compute the pion correlator from a point source, and its effective mass."""
    from outboard.lattice.measure import correlator
    from outboard.lattice.measure.sources import COMPONENTS

    couplings, solver = run.couplings(), run.solver()
    if plot:
        correlator.check_plot(plot, run.flags["force"])

    def work(advance: Callable[[], None]) -> correlator.Pion:
        gauge = run.read_gauge(solver)
        site, dirac = run.site(gauge), run.operator(gauge, couplings)
        result = correlator.pion(dirac, site, solver, advance=advance)
        run.report_solve(solver, result)
        return result

    result = run_long("Solving", COMPONENTS, work)
    masses = flags.plain(result.effective_mass)
    run.output.say(f"\n{'t':>4}  {'C(t)':<18}  effective mass")
    for t, (value, mass) in enumerate(zip(result.correlator, masses, strict=True)):
        run.output.say(f"{t:4}  {value:.12e}" + ("" if mass is None else f"  {mass:.6f}"))
    if plot:
        result.plot(plot)
    run.finish(correlator=result.correlator.tolist(), effective_mass=masses)


@solving
def solve(
    run: flags.Invocation,
    spin: Annotated[int, typer.Option(min=0, max=3, help="Of the point source.")] = 0,
    colour: Annotated[int, typer.Option(min=0, max=2, help="Of the point source.")] = 0,
    source_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A source as .npy [t, x, y, z, spin, colour], or openQCD's.")
    ] = None,
    output: Annotated[Path | None, typer.Option("-o", "--output", metavar="FILE", help="Write ψ.")] = None,
    file_format: Annotated[
        str | None,
        typer.Option(
            "--format", help="npy, or openqcd as ms4 writes.", show_default="openqcd for FILE.s0 and so on, else npy"
        ),
    ] = None,
) -> None:
    """Solve Dw ψ = η, for a point source or one from a file."""
    from outboard.lattice.io import spinors
    from outboard.lattice.measure.sources import point_sources

    couplings, solver = run.couplings(), run.solver()
    if source_file and "source" in run.flags:
        raise InputError("--source and --source-file exclude each other; give one")
    if output:
        file_format = spinors.format_for(output, run.flags.get("file_format"))
        run.check_output(output)

    def work(advance: Callable[[], None]) -> None:
        gauge = run.read_gauge(solver)
        if source_file:
            eta = spinors.read_spinor(source_file, gauge)
        else:
            eta = point_sources(gauge, run.site(gauge), [3 * spin + colour])[0]
        dirac = run.operator(gauge, couplings)
        solution = dirac.solve(eta, solver)
        run.report_solve(solver, solution)
        if output:
            spinors.write_spinor(output, gauge, solution.psi, format=file_format)
            run.output.say(f"Wrote {output}, in the format {file_format}")

    run_long("Solving", 1, work)
    run.finish()
