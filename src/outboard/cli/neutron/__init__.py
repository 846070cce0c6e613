"""`outboard neutron`: ray tracing of McStas instruments."""

import typer

from outboard.cli.neutron import example, flags, plot, run, test, view

app = typer.Typer(help="Neutron ray tracing of McStas instruments.", no_args_is_help=True)
app.command(cls=flags.McrunCommand, context_settings={"ignore_unknown_options": True})(run.run)
app.command(context_settings={"ignore_unknown_options": True})(view.view)
app.command()(plot.plot)
app.command()(test.test)
app.command()(example.example)
