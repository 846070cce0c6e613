"""`outboard neutron`: ray tracing of McStas instruments."""

import typer

from outboard.cli.neutron import example, plot, run, test

app = typer.Typer(help="Neutron ray tracing of McStas instruments.", no_args_is_help=True)
app.command(context_settings={"ignore_unknown_options": True})(run.run)
app.command()(plot.plot)
app.command()(test.test)
app.command()(example.example)
