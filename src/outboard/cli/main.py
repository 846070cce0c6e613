"""The entry point: gathers the subcommands and turns errors into messages and exit statuses."""

import atexit
import gc
import importlib
import io
import json
import os
import sys
import time
import warnings
from typing import Annotated

import typer

from outboard import __version__
from outboard.cli.output import warn
from outboard.errors import OutboardError
from outboard.plumbing import files
from outboard.runtime import job, ranks

_TURN_SECONDS = 3
_COMMANDS = ("devices", "qmc", "neutron", "lattice", "show", "doctor", "inspect", "trace", "cache")


def _version(is_asked: bool) -> None:
    if is_asked:
        print(f"outboard {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[bool, typer.Option("--version", callback=_version, help="Print the version.")] = False,
) -> None:
    pass


def application(first_argument: str = "") -> typer.Typer:
    """With only the command that is named, if any is: importing and building them all slows every start."""
    app = typer.Typer(
        help="Write a kernel once in Python; run it on any device.",
        callback=_root,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name in [first_argument] if first_argument in _COMMANDS else _COMMANDS:
        module = importlib.import_module(f"outboard.cli.{name}")
        if hasattr(module, "app"):
            app.add_typer(module.app, name=name)
        else:
            app.command(context_settings={"allow_interspersed_args": name != "trace"})(getattr(module, name))
    return app


def main() -> None:
    # Python's cycle collector would search every module's objects, now and at exit, for a sixth of a short run.
    gc.freeze()
    atexit.register(gc.freeze)
    warnings.showwarning = lambda message, *place, **more: warn(str(message))
    if isinstance(sys.stdout, io.TextIOWrapper):  # names and symbols need not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        application(*sys.argv[1:2])(prog_name="outboard")
    except OutboardError as error:
        _fail(error)
    except OSError as error:
        if error.errno in files.NO_ROOM:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or what is buffered fails again at exit
            _fail(files.failure("write", error.filename or "the output", error))
        if error.filename is None:
            raise
        _fail(files.failure("use", error.filename, error, "Check its name and its permissions."))
    except SystemExit as ending:
        if isinstance(cause := ending.__context__, Exception) and hasattr(cause, "format_message"):
            _as_json(cause.format_message())  # a usage error, which Typer has already shown
        raise


def _as_json(message: str) -> None:
    if "--json" in (sys.argv[: sys.argv.index("--")] if "--" in sys.argv else sys.argv):
        print(json.dumps({"error": message}))


def _fail(error: OutboardError) -> None:
    rank = ours.rank if (ours := job.current()) else 0
    if rank:
        time.sleep(_TURN_SECONDS)  # if rank 0 has the same error, it reports it and ends the job meanwhile
    print(f"error{f' on rank {rank}' * bool(rank)}: {error}", file=sys.stderr)
    _as_json(str(error))
    ranks.abort(error.exit_status)
    sys.exit(error.exit_status)
