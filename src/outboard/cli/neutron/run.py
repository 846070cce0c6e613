"""`outboard neutron run`: its flags, which are mcrun's."""

import contextlib
import os
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import outboard as ob
from outboard.cli.neutron import flags, signals
from outboard.cli.neutron.flags import AllowShell, Folders, HostOnly, StrictDevice
from outboard.cli.output import JsonFlag, Output
from outboard.cli.running import DeviceOption, ProfileOption, ThreadsOption, open_device, profiled
from outboard.collective import on_first_rank
from outboard.errors import InputError
from outboard.runtime import job as launcher


def _panel(title: str) -> Any:
    return lambda *names, **more: typer.Option(*names, rich_help_panel=title, **more)


_files, _scans, _search, _asks = map(_panel, ("Output", "Scans", "Optimisation", "Questions that run nothing"))
_IDLE = ("-c", "--force-compile", "-y", "--yes", "--funnel", "--no-cflags", "--no-trace", "--embed", "--verbose")


def run(
    context: typer.Context,
    words: flags.Words = None,
    ncount: Annotated[str, typer.Option("-n", "--ncount", metavar="COUNT", help="Rays to trace.")] = "1e6",
    seed: flags.Seed = None,
    gravity: flags.Gravity = False,
    parameter_file: flags.ParameterFile = None,
    folders: Folders = None,
    allow_shell: AllowShell = False,
    strict_device: StrictDevice = False,
    host_only: HostOnly = False,
    device: DeviceOption = None,
    threads: ThreadsOption = None,
    mpi: Annotated[str | None, typer.Option("--mpi", metavar="N", help="Start N ranks with mpirun.")] = None,
    openacc: Annotated[bool, typer.Option("--openacc", help="The same as --device cuda.")] = False,
    idle: Annotated[bool, typer.Option(*_IDLE, hidden=True)] = False,
    profile: ProfileOption = None,
    as_json: JsonFlag = False,
    directory: Annotated[
        Path | None, _files("-d", "--dir", help="A new folder, or a stopped scan's.", show_default="FILE_date_time")
    ] = None,
    prefix: Annotated[str | None, _files("--dirprefix", help="Replaces FILE in the default folder.")] = None,
    suffix: Annotated[str | None, _files("--dirsuffix", help="Replaces date_time in the default folder.")] = None,
    no_files: Annotated[bool, _files("--no-output-files", help="Write nothing.")] = False,
    form: Annotated[str | None, _files("--format", help="McCode, the default, or NeXus, for mccode.h5.")] = None,
    idf: Annotated[bool, _files("--IDF", help="Add the geometry that Mantid needs to mccode.h5.")] = False,
    append: Annotated[bool, _files("-a", "--append", help="Add this run to those in the folder.")] = False,
    buffer_size: Annotated[str, _files("--bufsiz", metavar="COUNT", help="Events that a Monitor_nD holds.")] = "1e7",
    trace: Annotated[int, _files("-t", "--trace", min=0, max=2, help="Print what McStas's mcdisplay reads.")] = 0,
    autoplot: Annotated[bool, _files("--autoplot", help="Draw the monitors to PNG afterwards.")] = False,
    steps: Annotated[int | None, _scans("-N", "--numpoints", help="Even steps through each name=LOW,HIGH.")] = None,
    listed: Annotated[bool, _scans("-L", "--list", help="Take the values as listed: name=1,2,5.")] = False,
    grid: Annotated[bool, _scans("-M", "--multi", help="Scan every combination.")] = False,
    seeds: Annotated[str | None, _scans("--seeds", metavar="FIRST,LAST", help="Scan the seed.")] = None,
    table: Annotated[str, _scans("--optimise-file", help="The name of the table in the folder.")] = "mccode.dat",
    optimize: Annotated[bool, _search("--optimize", help="Maximise intensity over name=LOW,[GUESS,]HIGH.")] = False,
    monitor: Annotated[str | None, _search("--optimize-monitor", show_default="the sum of all")] = None,
    merit: Annotated[str, _search("--optimize-eval", help="The figure, such as d.intensity/d.dX.")] = "d.intensity",
    minimise: Annotated[bool, _search("--optimize-minimize", help="Seek the least figure.")] = False,
    method: Annotated[str, _search("--optimize-method", help="One of SciPy's bounded methods.")] = "powell",
    iterations: Annotated[int, _search("--optimize-maxiter", min=1)] = 1000,
    tolerance: Annotated[float | None, _search("--optimize-tol", min=0.0)] = None,
    info: Annotated[bool, _asks("-i", "--info", help="Parameters and instances.")] = False,
    list_parameters: Annotated[bool, _asks("--list-parameters")] = False,
    source: Annotated[bool, _asks("--source", help="The instrument's text.")] = False,
    meta_list: Annotated[bool, _asks("--meta-list", help="The instances that have METADATA.")] = False,
    meta_defined: Annotated[str | None, _asks("--meta-defined", metavar="INSTANCE[:NAME]")] = None,
    meta_type: Annotated[str | None, _asks("--meta-type", metavar="INSTANCE:NAME")] = None,
    meta_data: Annotated[str | None, _asks("--meta-data", metavar="INSTANCE:NAME")] = None,
    version: Annotated[bool, _asks("--version")] = False,
) -> None:
    """Run a McStas instrument, with mcrun's flags. Parameters that are left out take their defaults."""
    if mpi is not None and launcher.current() is None:
        flags.relaunch_under_mpi(mpi)
    context.with_resource(signals.ignoring_requests())
    output = Output(as_json, quiet=ob.ranks().rank > 0)
    if version:
        output.say(f"outboard {ob.__version__}")
        output.result({"version": ob.__version__})
        return
    path, given = flags.split_words(words or [], context, parameter_file)
    search = flags.require_folders(folders)
    from outboard.cli.neutron import answers, jobs, stepping

    questions = {"list": "" if meta_list else None, "defined": meta_defined, "type": meta_type, "data": meta_data}
    asked = {question: subject for question, subject in questions.items() if subject is not None}
    if info or list_parameters or source or asked:
        answers.answer(output, path, search, info, list_parameters, source, asked)
        return
    if strict_device and host_only:
        raise InputError("--strict-device forbids what --host-only asks for. Remove one.")
    if Path(table).name != table or table in ("", "..", "mccode.sim", "mccode.h5") or table.isdecimal():
        raise InputError(f"--optimise-file={table} must be a new file's name, such as scan.dat, without a folder.")
    from outboard.neutron.merit import Merit
    from outboard.neutron.optimisation import Goal
    from outboard.neutron.output.folders import Dated, require_free
    from outboard.neutron.output.saving import Format
    from outboard.neutron.plan import values
    from outboard.neutron.simulation import Simulation

    named = directory or (None if suffix is None else Path(f"{prefix or path.stem}_{suffix}"))
    chosen_format = Format.named(form, idf, named if append else None)
    if named and not no_files:
        on_first_rank(lambda: require_free(named, append))
        if append:
            chosen_format.require_alike(named)
    wanted = None if no_files else named or Dated(prefix or path.stem)
    given_seed = None if seed is None else values.seed_number(seed)
    has_rays = not (trace and ncount.strip("0.") == "" and ncount)  # the viewers ask for none to get only the geometry
    rays, events = values.ray_count(ncount) if has_rays else 1, values.buffer_size(buffer_size)
    job = jobs.Errand(output, rays, given_seed, gravity, wanted, table, chosen_format, append, events)
    figure = Merit(merit)
    goal = Goal(monitor, minimise, method.lower(), iterations, tolerance, figure) if optimize else None
    chosen = open_device(device or ("cuda" if openacc else None), threads)
    lasting = signals.outliving_readers() if wanted else contextlib.nullcontext()
    with lasting, _instrument_prints(as_json), profiled(profile):
        simulation = Simulation(
            path,
            device=chosen,
            folders=search,
            allow_shell=allow_shell,
            strict_device=strict_device,
            host_only=host_only,
            purpose="follow" if trace else "describe" if chosen_format.is_nexus else "run",
        )
        if trace:
            job.print_trace(simulation, has_rays)
        figures = job.run(simulation, given, stepping.Stepping(steps, listed, grid, seeds), goal)
    if autoplot and (folder := figures["directory"]) and ob.ranks().rank == 0:
        from outboard.neutron.output.plots import plot_folder

        output.say(f"Drew {len(plot_folder(folder))} pictures in {folder}.")
    with signals.outliving_readers() if job.exit_status else contextlib.nullcontext():
        output.result(figures)
    raise typer.Exit(job.exit_status)


def _instrument_prints(as_json: bool) -> contextlib.AbstractContextManager[object]:
    """Where an instrument's own printing goes."""
    if ob.ranks().rank > 0:
        return contextlib.redirect_stdout(open(os.devnull, "w"))
    return contextlib.redirect_stdout(sys.stderr if as_json else sys.stdout)
