"""`outboard qmc vmc`, `optimize`, `dmc` and their helpers: real energies from a PySCF or TREXIO file."""

import dataclasses
import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

import outboard as ob
from outboard.cli.output import JsonFlag, Output, warn
from outboard.cli.running import DeviceOption, ProfileOption, ThreadsOption, open_device, profiled, run_long
from outboard.errors import InputError

_TICKS = 200  # of the progress bar


def _option(*names: str, help: str, default: str | bool = False) -> Any:
    return typer.Option(*names, help=help, show_default=default)


Checkpoint = Annotated[Path, typer.Argument(metavar="FILE.chk", help="From PySCF, or TREXIO.", show_default=False)]
Walkers = Annotated[int | None, _option("-w", "--walkers", help="On all ranks together.", default="to fit the device")]
Steps = Annotated[int | None, _option(help="In a block; each moves every electron once.")]
TargetError = Annotated[float | None, _option(help="Run until the error bar is this small, in hartree.")]
Equilibration = Annotated[int | None, _option(help="Blocks to drop first.", default="detected")]
Seed = Annotated[int | None, _option("-s", "--seed", help="Of the random numbers.", default="a fresh one")]
Blocks = Annotated[int | None, _option("-n", "--blocks", help="To average; the most, with a target.")]
Determinants = Annotated[
    str | None, _option(help="The most to keep of a CI result, all or scf.", default="all, to 100,000")
]
Weight = Annotated[float | None, _option(help="Keep the fewest determinants with this share of the weight.")]
Supercell = Annotated[str | None, _option(help='Primitive cells, as in "2 2 2".', default="the mesh of k-points")]
Twist = Annotated[int | None, _option(help="Which of the supercell's, from 0.")]
Precision = Annotated[str | None, _option(help="Of a cell's orbitals: mixed or double.", default="mixed")]
Observables = Annotated[str | None, _option(help="all, or some of density,gr,sk,dipole.")]
GridSpacing = Annotated[float | None, _option(help="Of the density, in bohr.", default="0.25 or more")]


def _number(word: str) -> int | str:
    """What is no number is left for the function to refuse, or to understand."""
    return int(word) if word.isdecimal() and len(word) < 10 else word.lower()


def _run(
    name: str,
    checkpoint: Path | list[Path],
    device: str | None,
    threads: int | None,
    profile: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    from outboard import qmc
    from outboard.qmc.drivers.plan import Listener

    output, chosen = Output(as_json, quiet=ob.ranks().rank > 0), open_device(device, threads)
    if chosen.interpreted and options["blocks"] is None and ob.ranks().rank == 0:
        warn(f"the {chosen.name} device runs plain Python; ask for few --blocks, --steps and --equilibration")

    if options.get("determinants") is not None:
        options["determinants"] = _number(options["determinants"])

    def work(tick: Callable[[], None]) -> Any:
        shown = 0

        def progress(fraction: float) -> None:
            nonlocal shown
            while shown < fraction * _TICKS:
                shown += 1
                tick()

        return getattr(qmc, name)(checkpoint, device=chosen, listener=Listener(output.say, progress), **options)

    with profiled(profile):
        result = run_long("Compiling and sampling", _TICKS, work)
    output.say(str(result))
    output.result(result.figures())


def _sampling_command(name: str, summary: str, usual_jastrow: str, usual_time_step: str) -> Callable[..., None]:
    def command(
        checkpoint: Checkpoint,
        jastrow: Annotated[str, _option(help="none, default, optimize, or a file.", default=usual_jastrow)] = "auto",
        target_error: TargetError = None,
        blocks: Blocks = None,
        walkers: Walkers = None,
        steps: Steps = None,
        time_step: Annotated[float | None, _option(help="Per hartree.", default=usual_time_step)] = None,
        equilibration: Equilibration = None,
        seed: Seed = None,
        determinants: Determinants = None,
        determinant_weight: Weight = None,
        supercell: Supercell = None,
        twist: Twist = None,
        precision: Precision = None,
        observables: Observables = None,
        grid_spacing: GridSpacing = None,
        output: Annotated[Path | None, _option("-o", "--output", help="Prefix of the files.", default="FILE")] = None,
        restart: Annotated[Path | None, _option(help="Continue the run of this .h5 checkpoint.")] = None,
        checkpoint_seconds: Annotated[float, typer.Option(help="Between checkpoints.")] = 30.0,
        device: DeviceOption = None,
        threads: ThreadsOption = None,
        profile: ProfileOption = None,
        as_json: JsonFlag = False,
    ) -> None:
        _run(
            name, checkpoint, device, threads, profile, as_json, jastrow=jastrow, target_error=target_error,
            blocks=blocks, walkers=walkers, steps=steps, time_step=time_step, equilibration=equilibration, seed=seed,
            output=output or Path(), restart=restart, checkpoint_seconds=checkpoint_seconds, determinants=determinants,
            determinant_weight=determinant_weight, supercell=supercell, twist=twist, precision=precision,
            observables=observables, grid_spacing=grid_spacing,
        )  # fmt: skip

    command.__name__, command.__doc__ = name, summary
    return command


vmc = _sampling_command("vmc", "Compute an energy by variational Monte Carlo.", "default", "tuned")
dmc = _sampling_command("dmc", "Compute an energy by fixed-node diffusion Monte Carlo.", "optimize", "0.01 or less")


def twists(
    checkpoints: Annotated[list[Path], typer.Argument(help="PySCF checkpoints of one cell.", show_default=False)],
    method: Annotated[str, typer.Option(help="vmc or dmc.")] = "vmc",
    supercell: Supercell = None,
    jastrow: Annotated[str, _option(help="none, default, optimize, or a file.", default="the method's")] = "auto",
    target_error: TargetError = None,
    blocks: Blocks = None,
    walkers: Walkers = None,
    steps: Steps = None,
    time_step: Annotated[float | None, _option(help="Per hartree.", default="the method's")] = None,
    equilibration: Equilibration = None,
    seed: Seed = None,
    precision: Precision = None,
    observables: Observables = None,
    grid_spacing: GridSpacing = None,
    output: Annotated[Path | None, _option("-o", "--output", help="Prefix of the files.", default="FILE")] = None,
    restart: Annotated[bool, typer.Option("--restart", help="Finish or extend the last series.")] = False,
    checkpoint_seconds: Annotated[float, typer.Option(help="Between checkpoints.")] = 30.0,
    device: DeviceOption = None,
    threads: ThreadsOption = None,
    profile: ProfileOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Average a cell's energy over twists, and estimate its correction for finite size."""
    _run(
        "twists", checkpoints, device, threads, profile, as_json, method=method, supercell=supercell, jastrow=jastrow,
        target_error=target_error, blocks=blocks, walkers=walkers, steps=steps, time_step=time_step,
        equilibration=equilibration, seed=seed, precision=precision, observables=observables, grid_spacing=grid_spacing,
        output=output or Path(), restart=restart, checkpoint_seconds=checkpoint_seconds,
    )  # fmt: skip


def optimize(
    checkpoint: Checkpoint,
    jastrow: Annotated[str, typer.Option(help="Where to start: default, or a file.")] = "default",
    iterations: Annotated[int, typer.Option(help="Of the linear method.")] = 10,
    three_body: Annotated[bool, typer.Option("--three-body", help="Add an electron-electron-ion term.")] = False,
    target_error: Annotated[float | None, _option(help="For the VMC run at the end, in hartree.")] = None,
    blocks: Annotated[int | None, _option("-n", "--blocks", help="In an iteration; a sample ends each.")] = None,
    walkers: Walkers = None,
    steps: Steps = None,
    equilibration: Equilibration = None,
    seed: Seed = None,
    determinants: Determinants = None,
    determinant_weight: Weight = None,
    supercell: Supercell = None,
    twist: Twist = None,
    precision: Precision = None,
    output: Annotated[Path | None, _option("-o", "--output", help="To write.", default="FILE.jastrow.json")] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the output if it exists.")] = False,
    device: DeviceOption = None,
    threads: ThreadsOption = None,
    profile: ProfileOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Optimise a Jastrow factor and any CI coefficients, and save them for vmc and dmc."""
    if output is None:
        names = (Path(f"{checkpoint.stem}.jastrow{f'.{n}' * (n > 1)}.json") for n in itertools.count(1))
        output = next(name for name in names if force or not name.exists())
    elif output.is_file() and not force:
        raise InputError(f"--output {output} exists. Name another file, or add --force to replace it.")
    _run(
        "optimize", checkpoint, device, threads, profile, as_json, jastrow=jastrow, iterations=iterations,
        target_error=target_error, blocks=blocks, walkers=walkers, steps=steps, equilibration=equilibration, seed=seed,
        output=output, three_body=three_body, determinants=determinants, determinant_weight=determinant_weight,
        supercell=supercell, twist=twist, precision=precision,
    )  # fmt: skip


def plot(
    run: Annotated[Path, typer.Argument(help="A run's .h5 checkpoint, or a scalar.dat.", show_default=False)],
    output: Annotated[Path | None, _option("-o", "--output", help="A .png, .pdf or .svg.", default="RUN.png")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Draw a run's trace and its reblocking."""
    from outboard import qmc

    drawn, out = qmc.plot(run, output), Output(as_json)
    out.say(f"{drawn.energy:.6f} +/- {drawn.error:.6f} hartree, from {drawn.blocks} blocks")
    out.say(f"Dropped {drawn.equilibration_blocks} blocks of equilibration\nWrote {drawn.file}")
    out.result(dataclasses.asdict(drawn))


def extrapolate(
    runs: Annotated[list[Path], typer.Argument(help="The .h5 checkpoints of DMC runs.", show_default=False)],
    as_json: JsonFlag = False,
) -> None:
    """Extrapolate DMC energies to a time step of zero."""
    from outboard import qmc

    line, out = qmc.extrapolate(runs), Output(as_json)
    out.say("Time step         Energy")
    for time_step, energy, error in [*reversed(line.points), (0, line.energy, line.error)]:
        out.say(f"{time_step:9.4g} {energy:14.6f} +/- {error:.6f}")
    out.say(f"Slope {line.slope:.4g}; chi squared {line.chi_squared:.2f} for {len(runs) - 2} degrees of freedom")
    out.result(dataclasses.asdict(line))


def example(as_json: JsonFlag = False) -> None:
    """Write water.chk, a checkpoint to try the other commands on."""
    from outboard import qmc
    from outboard.cli.examples import copy_here

    (path,), out = copy_here([qmc.EXAMPLE]), Output(as_json)
    out.say(f"Wrote {path}: water, by RHF with ccECP and cc-pVTZ. Next: outboard qmc vmc {path}")
    out.result({"file": path})
