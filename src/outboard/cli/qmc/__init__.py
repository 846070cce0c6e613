"""`outboard qmc`: quantum Monte Carlo."""

import typer

from outboard.cli.qmc import bench, runs

app = typer.Typer(help="Quantum Monte Carlo.", no_args_is_help=True)
for command in (runs.vmc, runs.optimize, runs.dmc, runs.twists, runs.extrapolate, runs.plot, runs.example, bench.bench):
    app.command()(command)
