"""The entry point: gathers the subcommands and turns errors into messages and exit statuses."""

import json
import sys

import typer

from outboard.cli import devices, doctor, inspect, qmc, show, trace
from outboard.errors import OutboardError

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
app.command()(show.show)
app.command()(doctor.doctor)
app.command()(inspect.inspect)
app.command(context_settings={"allow_interspersed_args": False})(trace.trace)


def main() -> None:
    try:
        app(prog_name="outboard")
    except OutboardError as error:
        print(f"error: {error}", file=sys.stderr)
        ours = sys.argv[: sys.argv.index("--")] if "--" in sys.argv else sys.argv
        if "--json" in ours:
            print(json.dumps({"error": str(error)}))
        sys.exit(error.exit_status)
