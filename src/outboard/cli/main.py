"""The entry point: gathers the subcommands and turns errors into messages and exit statuses."""

import json
import sys
import time
import warnings

import typer

from outboard.cli import devices, doctor, inspect, lattice, neutron, qmc, show, trace
from outboard.cli.output import warn
from outboard.errors import OutboardError
from outboard.runtime import ranks
from outboard.toolchain import job

_TURN_SECONDS = 3

app = typer.Typer(
    help="Write a kernel once in Python; run it on any device.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


@app.callback()
def root() -> None:
    pass


app.command()(devices.devices)
app.add_typer(qmc.app, name="qmc")
app.add_typer(neutron.app, name="neutron")
app.add_typer(lattice.app, name="lattice")
app.command()(show.show)
app.command()(doctor.doctor)
app.command()(inspect.inspect)
app.command(context_settings={"allow_interspersed_args": False})(trace.trace)


def main() -> None:
    warnings.showwarning = lambda message, *place, **more: warn(str(message))
    try:
        app(prog_name="outboard")
    except OutboardError as error:
        _fail(error)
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
