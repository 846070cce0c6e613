"""`outboard show`: the source generated for a kernel, and how each of its loops was mapped."""

import contextlib
import importlib
import runpy
import sys
import traceback
from pathlib import Path
from typing import Annotated, Any

import typer

import outboard as ob
from outboard.cli.output import JsonFlag, Output
from outboard.errors import InputError, OutboardError
from outboard.runtime.kernels import Kernel

_ARG_HELP = 'An argument\'s type, such as "float32[:,:]" or "int": in order, or as NAME=TYPE.'
_SHARED_IR = "drop_proved_checks"  # the last pass whose result every device has


def show(
    target: Annotated[str, typer.Argument(metavar="MODULE:KERNEL", help="Such as pkg.module:dot, or file.py:dot.")],
    arg: Annotated[list[str] | None, typer.Option(metavar="TYPE", help=_ARG_HELP)] = None,
    device: Annotated[str | None, typer.Option(help="The device to generate code for.")] = None,
    ir: Annotated[
        bool, typer.Option("--ir", help="Print the compiler's IR, with its arrays, in place of source.")
    ] = False,
    after: Annotated[str | None, typer.Option(metavar="PASS", help="Print the IR after each run of this pass.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Print the source generated for a kernel, and where its loops need gathers or masks. Never runs the kernel."""
    from outboard.compiler.ir.text import as_text
    from outboard.compiler.pipeline import observing
    from outboard.runtime.samples import sample_arguments

    chosen = ob.device(device)
    kernel = _find(target)
    arguments, guessed = sample_arguments(kernel._definition, chosen, arg or [])
    note = f"Guessed: {', '.join(f'{name}={t}' for name, t in guessed.items())}. Use --arg to give other types."
    wanted, texts = after or (_SHARED_IR if ir else None), dict[str, str]()

    def observe(name: str, kernel: Any) -> None:
        texts[name] = texts.get(name, "") + (as_text(kernel) if name == wanted else "")

    try:
        with observing(observe):
            source, loops = kernel._explain(arguments, chosen)
    except ob.CompileError as error:
        raise ob.CompileError(f"{error}\n{note}" if guessed else str(error), error.filename, error.lineno) from None
    if wanted and wanted not in texts:
        raise InputError(f"no pass `{wanted}` runs for this kernel on {chosen.name}. These do: {', '.join(texts)}.")
    output, shown = Output(as_json), {"ir": texts[wanted]} if wanted else {}
    if not as_json:
        output.say(shown.get("ir", source))
    output.say("\n".join([f"Device: {chosen.description}", *[note] * bool(guessed), *loops]))
    output.result(
        {"device": chosen.name, "kernel": target, "guessed": guessed, "source": source, "loops": loops} | shown
    )


def _find(target: str) -> Kernel[..., Any]:
    place, _, name = target.rpartition(":")
    if not place or not name:
        raise InputError(f"`{target}` names no kernel. Write MODULE:KERNEL or FILE.py:KERNEL.")
    names = _load(place)
    if not isinstance(found := names.get(name), Kernel):
        kernels = ", ".join(key for key, value in names.items() if isinstance(value, Kernel))
        raise InputError(f"{place} has no kernel `{name}`. Its kernels are: {kernels or 'none'}.")
    return found


def _load(place: str) -> dict[str, Any]:
    is_file = place.endswith(".py")
    if is_file and not Path(place).is_file():
        raise InputError(f"there is no file {place}")
    sys.path.insert(0, str(Path(place).parent.absolute() if is_file else Path.cwd()))
    try:
        with contextlib.redirect_stdout(sys.stderr):
            return runpy.run_path(place) if is_file else vars(importlib.import_module(place))
    except OutboardError:
        raise
    except (Exception, SystemExit) as error:
        last = traceback.extract_tb(error.__traceback__)[-1]
        where = f" at {last.filename}:{last.lineno}" * last.filename.endswith(".py")
        raise InputError(f"cannot load {place}: {type(error).__name__}{where}: {error}") from None
