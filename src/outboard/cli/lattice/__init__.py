"""`outboard lattice`: lattice QCD."""

import typer

from outboard.cli.lattice import ensembles, fields, quarks, testing

app = typer.Typer(help="Lattice QCD with Wilson-clover quarks.", no_args_is_help=True)
for command in (
    fields.plaquette, quarks.pion, quarks.solve, ensembles.measure, fields.flow, fields.generate, fields.convert,
    testing.bench, testing.check,
):  # fmt: skip
    app.command()(command)
app.command("c-flags")(testing.c_flags)
