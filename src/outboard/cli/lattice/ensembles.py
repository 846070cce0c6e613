"""The command that measures a list of fields."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from outboard.cli.lattice import flags
from outboard.cli.lattice.quarks import solving
from outboard.cli.running import run_long
from outboard.errors import InputError

if TYPE_CHECKING:
    from outboard.lattice import Averages, Dirac, Estimate, Mesons


def _option(text: str, default: str = "", metavar: str | None = None) -> Any:
    return typer.Option(help=text, show_default=default or True, metavar=metavar, rich_help_panel="Measurement")


def _written(value: float, error: float, style: str = ".5f", errors_style: str = ".5f") -> str:
    return "" if math.isnan(value) else f"{value:{style}}" + f" ± {error:{errors_style}}" * (not math.isnan(error))


def _as_json(estimate: "Estimate | None") -> Any:
    return estimate and {"value": flags.plain(estimate.value), "error": flags.plain(estimate.error)}


def _describe(run: flags.Invocation, settings: dict[str, Any]) -> None:
    def smeared(smearing: dict[str, Any] | None) -> str:
        words = "smeared to a width of {width:g}, over links with {link_steps} stout steps of rho {rho:g}"
        return words.format(**smearing) if smearing else "not smeared"

    say, source = run.output.say, settings["source"]
    if second := settings["second"]:
        names = ["kappa", "mu"] + ["charge"] * (settings["group"] != "SU(3)")
        say(f"Antiquark: {', '.join(f'{name} {second[name]}' for name in names)}")
    say(
        f"Source: {source['kind']} at t,x,y,z = {','.join(map(str, source['site']))}"
        + f", {source['hits']} hits, seed {source['seed']}" * (source["seed"] is not None)
        + f", {smeared(source['smearing'])}"
    )
    say(f"Sink: {smeared(settings['sink'])}")
    if len(momenta := settings["momenta"]) > 1:
        say(f"Momenta: {' '.join(','.join(map(str, each)) for each in momenta)}; the table is at rest")
    say("PCAC mass: none, since the sink is smeared" if settings["sink"] else f"PCAC mass: with cA {settings['ca']:g}")


def _report(run: flags.Invocation, found: "Averages") -> None:
    say, count = run.output.say, len(found.files)
    say(
        f"\nAverages over {count} fields, with jackknife errors" if count > 1 else "\nOne field, so there are no errors"
    )
    say(f"{'t':>4}  {'pion C(t)':<23}  {'effective mass':<21}  {'PCAC mass' * (not found.settings['sink'])}".rstrip())
    pion, masses = (
        zip(each["g5"].value[0], each["g5"].error[0], strict=True)
        for each in (found.correlators, found.effective_masses)
    )
    for t, ((value, error), mass, pcac) in enumerate(
        zip(pion, masses, zip(*found.pcac_mass, strict=True), strict=True)
    ):
        say(f"{t:4}  {_written(value, error, '.6e', '.1e'):<23}  {_written(*mass):<21}  {_written(*pcac)}".rstrip())
    say(f"Plaquette: {_written(*found.plaquette)}")
    if found.t0 and found.charges is not None:
        say(f"t0 / a²: {_written(*found.t0) or 'not reached; it needs a longer --flow-time'}")
        say(f"Topological charges: {' '.join(f'{charge:.2f}' for charge in found.charges)}")


@solving
def measure(
    run: flags.Invocation,
    files: Annotated[list[Path], typer.Argument(metavar="FILES...", help="Gauge fields of one ensemble.")],
    output: Annotated[
        Path,
        typer.Option(
            "-o", "--output", metavar="FILE", help="An HDF5 file. The fields that it has are not measured again."
        ),
    ],
    source_kind: Annotated[
        str, _option("point, wall or stochastic. The last two fill the slice of --source.")
    ] = "point",
    hits: Annotated[int, _option("Of a stochastic source, each with four solves.")] = 1,
    seed: Annotated[int | None, _option("Of a stochastic source.", "the output's, or a fresh one")] = None,
    smear_source: Annotated[float, _option("The width of its Gaussian smearing, in sites.", metavar="WIDTH")] = 0.0,
    smear_sink: Annotated[float, _option("The same for the sink.", metavar="WIDTH")] = 0.0,
    link_steps: Annotated[int, _option("Stout steps, for the links of the smearing.")] = 10,
    rho: Annotated[float, _option("Of a stout step.")] = 0.1,
    momentum: Annotated[
        list[str] | None, _option("In units of 2π/L. Give it once for each.", "only rest", "X,Y,Z")
    ] = None,
    second_kappa: Annotated[float | None, _option("The antiquark's.", "the quark's")] = None,
    second_mu: Annotated[float | None, _option("The antiquark's.", "the quark's")] = None,
    second_charge: Annotated[int | None, _option("The antiquark's.", "the quark's")] = None,
    ca: Annotated[float | None, _option("Improves the axial current of the PCAC mass.", "the output's, or 0")] = None,
    flow_time: Annotated[float | None, _option("Also measure t0 and the topological charge.", "no flow")] = None,
    flow_step: Annotated[float, _option("The integrator's longest step.")] = 0.04,
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="Draw the averages, as .png, .pdf or .svg.")] = None,
) -> None:
    """Measure mesons on many fields into one file, resuming if it exists, and print the averages."""
    from outboard.lattice import Smearing, Source, measure_fields
    from outboard.lattice.measure import meson
    from outboard.lattice.settings import Quark

    quark, solver, say = run.couplings(), run.solver(), run.output.say
    second = {
        name.removeprefix("second_"): value
        for name, value in run.given("second_kappa", "second_mu", "second_charge").items()
    }
    try:
        Quark(**{"kappa": quark["kappa"]} | second)
    except InputError as error:  # which begins with the coupling's name
        raise InputError(f"--second-{error}") from None
    at_source, sink = (Smearing(width, link_steps, rho) if width else None for width in (smear_source, smear_sink))
    source = Source(run.flags["source_kind"], run.flags.get("source") or run.stored.source, hits, seed, at_source)
    momenta, measured = meson.checked_momenta(run.flags.get("momentum", [])), list[str]()
    solves = meson.solves_for(source, momenta, 1 + bool(second))

    def work(advance: Callable[[], None]) -> "Averages":
        def report(path: Path, dirac: "Dirac", found: "Mesons | None") -> None:
            if "size" not in run.facts:
                run.describe(dirac.gauge)
                run.describe_operator(dirac)
            if not found:
                say(f"{path}: {output} has this field already")
                for _ in range(solves):
                    advance()
                return
            measured.append(str(path))
            say(
                f"{path}: {found.method}, {found.iterations} iterations, {found.seconds:.3g} s, "
                f"residual {found.residual:.2e}"
            )

        return measure_fields(
            files, output, quark, second=second, source=source, sink=sink, momenta=momenta, solver=solver, ca=ca,
            flow_time=flow_time, flow_step=flow_step, field=run.field_options(), plot=plot,
            force=run.flags["force"], advance=advance, report=report,
        )  # fmt: skip

    found = run_long("Measuring", solves * len(files), work)
    _describe(run, found.settings)
    _report(run, found)
    say(f"Wrote {output}, with all {len(found.correlators)} channels" + f", and {plot}" * bool(plot))
    series = {
        name: {key: _as_json(each) for key, each in getattr(found, name).items()}
        for name in ("correlators", "effective_masses")
    }
    run.finish(
        settings=found.settings, files=found.files, measured=measured, **series, pcac_mass=_as_json(found.pcac_mass),
        plaquette=_as_json(found.plaquette), t0=_as_json(found.t0),
        charges=None if found.charges is None else flags.plain(found.charges),
    )  # fmt: skip
