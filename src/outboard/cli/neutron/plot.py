"""`outboard neutron plot`."""

from pathlib import Path
from typing import Annotated

import typer

from outboard.cli.output import JsonFlag, Output, warn


def plot(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The output of a run or a scan, ours or McStas's.")],
    into: Annotated[Path | None, typer.Option("-o", "--output", help="Where to put them.", show_default="DIR")] = None,
    log: Annotated[bool, typer.Option("--log", help="Draw intensity on a logarithmic scale.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Draw every monitor to a PNG file."""
    from outboard.neutron.output.plots import plot_folder

    output = Output(as_json)
    pictures = [str(path) for path in plot_folder(folder.parent if folder.is_file() else folder, into, log=log)]
    if not pictures:
        warn(f"{folder} holds no monitors")
    for picture in pictures:
        output.say(picture)
    output.result({"pictures": pictures})
