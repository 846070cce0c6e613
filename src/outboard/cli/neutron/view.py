"""`outboard neutron view`."""

import contextlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import outboard as ob
from outboard.cli.neutron import flags
from outboard.cli.output import JsonFlag, Output
from outboard.cli.running import DeviceOption, ThreadsOption, open_device, run_long

if TYPE_CHECKING:
    from outboard.neutron.view import View


def view(
    context: typer.Context,
    words: flags.Words = None,
    target: Annotated[
        Path | None, typer.Option("-o", "--output", help="A page, .html, or a still, .png.", show_default="FILE.html")
    ] = None,
    ncount: Annotated[
        str | None,
        typer.Option("-n", "--ncount", metavar="COUNT", help="Rays to trace.", show_default="a few seconds' worth"),
    ] = None,
    shown: Annotated[int, typer.Option("--rays", help="Rays to draw.")] = 200,
    seed: flags.Seed = None,
    gravity: flags.Gravity = False,
    parameter_file: flags.ParameterFile = None,
    folders: flags.Folders = None,
    allow_shell: flags.AllowShell = False,
    device: DeviceOption = None,
    threads: ThreadsOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Draw an instrument and some of its rays, as a page that needs no network or as a picture."""
    from outboard.collective import on_first_rank
    from outboard.neutron.output import report
    from outboard.neutron.plan import values
    from outboard.neutron.runner import shared_seed
    from outboard.neutron.simulation import Simulation
    from outboard.neutron.view import require_writable, watch

    output = Output(as_json, quiet=ob.ranks().rank > 0)
    path, given = flags.split_words(words or [], context, parameter_file)
    file, search = target or Path(f"{path.stem}.html"), flags.require_folders(folders)
    require_writable(file)
    rays, number = None if ncount is None else values.ray_count(ncount), shared_seed(seed)
    chosen = open_device(device, threads)

    def work(advance: Callable[[], None]) -> "View":
        simulation = Simulation(path, device=chosen, folders=search, allow_shell=allow_shell, purpose="follow")
        advance()
        made = watch(simulation, values.checked(simulation.instrument, given), rays, shown, number, gravity)
        advance()
        on_first_rank(lambda: made.save(file))
        return made

    with contextlib.redirect_stdout(sys.stderr if as_json else sys.stdout):
        scene = run_long("Drawing", 3, work)._scene
    output.say(f"{scene.result.instrument}: {scene.caption}\nWrote {file}.")
    output.result(report.summary(scene.result) | {"file": str(file), "rays_drawn": len(scene.flights)})
