"""The flags that the lattice commands share, and how they become arguments. A flag overrides the input file."""

import math
import re
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import outboard as ob
from outboard.cli.output import Output
from outboard.cli.running import open_device
from outboard.errors import InputError

if TYPE_CHECKING:
    from outboard.lattice import Dirac, Gauge, Solver
    from outboard.lattice.solvers.strategy import Effort


def _option(panel: str, text: str, default: str = "", metavar: str | None = None) -> Any:
    return typer.Option(help=text, show_default=default or False, metavar=metavar, rich_help_panel=panel)


GaugeFile = Annotated[
    Path, typer.Argument(metavar="FILE", help="A gauge field: openQCD's export format, ILDG or NERSC's.")
]
InputFile = Annotated[Path | None, typer.Option("--input", metavar="FILE", help="An input file of openQCD or openQxD.")]
Force = Annotated[bool, typer.Option("--force", help="Replace an existing file.")]
Grid = Annotated[str | None, _option("Field", "Ranks along each axis.", "one that fits the solver's blocks", "TxXxYxZ")]
Size = Annotated[str, typer.Option(metavar="TxXxYxZ", help="The lattice.")]
FileSize = Annotated[str | None, _option("Field", "For an ILDG file that does not state it.", metavar="TxXxYxZ")]
Boundary = Annotated[str | None, _option("Field", "In time: periodic, open, sf or open-sf.", "open or periodic")]
PhiPrime = Annotated[str | None, _option("Field", "The last slice's angles, for sf and open-sf.", "0,0", "A,B")]
Cstar = Annotated[int | None, _option("Field", "C* boundaries in x (1), x and y (2), or all three (3).", "inferred")]
Kappa = Annotated[float | None, _option("Operator", "The hopping parameter.")]
Csw = Annotated[float | None, _option("Operator", "The clover coefficient.", "0")]
Cf = Annotated[float | None, _option("Operator", "The boundary coefficient cF.", "1")]
CfPrime = Annotated[float | None, _option("Operator", "cF', for open-sf.", "cF")]
Mu = Annotated[float | None, _option("Operator", "The twisted mass.", "0")]
Eoflg = Annotated[int | None, _option("Operator", "1 puts the twisted mass on even sites only.", "0")]
Theta = Annotated[str | None, _option("Operator", "The quarks' phases in space.", "0,0,0", "X,Y,Z")]
Clover = Annotated[str | None, _option("Operator", "standard or exponential.", "standard")]
Charge = Annotated[int | None, _option("Operator", "In elementary charges. Required with a U(1) field.")]
U1Csw = Annotated[float | None, _option("Operator", "The U(1) clover coefficient.", "0")]
Flavour = Annotated[int | None, _option("Operator", "Which flavour, or kappa, of the input file.", "the first")]
Method = Annotated[str | None, _option("Solver", "multigrid, bicgstab, cg or gcr.", "the quickest")]
Section = Annotated[int | None, _option("Solver", "Which solver of the input file.", "the first")]
Tolerance = Annotated[float | None, _option("Solver", "Of the relative residual.", "1e-10")]
MaxIterations = Annotated[int | None, _option("Solver", "For each source.", "10000")]
Domain = Annotated[
    str | None,
    _option("Solver", "A block of the Schwarz smoother, as nearly as fits.", "about 4 each in gcr", "TxXxYxZ"),
]
Aggregate = Annotated[
    str | None, _option("Solver", "Sites that multigrid joins, as nearly as fits.", "4x4x4x4", "TxXxYxZ")
]
Vectors = Annotated[int | None, _option("Solver", "That span multigrid's subspace.", "20")]
Precision = Annotated[
    str | None, _option("Solver", "Storage: double, single or half.", "single in a solve, else double")
]
Compression = Annotated[int | None, _option("Solver", "Numbers in a link: 18, 12 or 8, or 13 or 9.", "the fastest")]
Columns = Annotated[int | None, _option("Solver", "Sources at a time.", "up to 12, as memory allows")]

_GAUGE = "boundary", "phi_prime", "cstar", "size", "grid"
_DIRAC = "kappa csw cf cf_prime mu eoflg theta clover charge u1csw precision compression columns".split()
_SOLVER = "solver", "tolerance", "max_iterations", "domain", "aggregate", "vectors"
_LISTS: dict[str, tuple[Callable[[str], Any], str]] = {
    "size": (int, "16x8x8x8"), "grid": (int, "2x1x1x1"), "domain": (int, "4x4x4x4"), "source": (int, "2,0,0,0"),
    "theta": (float, "0.5,0,0"), "phi_prime": (float, "0.9,0.1"), "aggregate": (int, "4x4x4x4"),
    "momentum": (int, "1,0,0"),
}  # fmt: skip


def _parsed(name: str, value: Any) -> Any:
    if name not in _LISTS:
        return value.strip().lower() if isinstance(value, str) else value
    if isinstance(value, list):
        return [_parsed(name, each) for each in value]
    convert, example = _LISTS[name]
    words, count = re.split(r"\s*[,xX×]\s*|\s+", value.strip()), len(re.split("[,x]", example))
    try:
        if len(words) == count:
            return tuple(map(convert, words))
    except ValueError:
        pass
    kind = "whole numbers" if convert is int else "numbers"
    raise InputError(f"--{name.replace('_', '-')} {value!r} must be {count} {kind}, as in {example}")


def _written(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, tuple) else str(value)


def plain(values: Any) -> Any:
    """Numbers or an array as JSON takes them, with None for NaN."""
    values = values.tolist() if hasattr(values, "tolist") else values
    return list(map(plain, values)) if isinstance(values, list) else values if math.isfinite(values) else None


class Invocation:
    """One command's flags, given as its `locals()`."""

    def __init__(self, flags: dict[str, Any]) -> None:
        from outboard.lattice import Input, read_input

        self.flags = {name: _parsed(name, value) for name, value in flags.items() if value is not None}
        self.ranks = ob.ranks()
        self.output = Output(flags["as_json"], quiet=self.ranks.rank > 0)
        if self.ranks.rank > 0:  # the first rank gives the same warnings
            warnings.filterwarnings("ignore", category=UserWarning, module=r"outboard\.(cli\.)?lattice")
        self.device = open_device(flags["device"], flags["threads"])
        self.facts: dict[str, Any] = {
            "device": self.device.name,
            "threads": self.device.threads,
            "ranks": self.ranks.size,
        }
        self.stored = Input({}, {}, {})
        if path := flags.get("input_file"):
            self.stored = read_input(path, solver=flags.get("solver_section"), flavour=flags.get("flavour"))
        elif self.given("flavour", "solver_section"):
            raise InputError("--flavour and --solver-section pick from an input file; give --input, or leave them out")

    def given(self, *names: str) -> dict[str, Any]:
        return {name: self.flags[name] for name in names if name in self.flags}

    def place(self) -> dict[str, Any]:
        return self.given("grid") | {"device": self.device}

    def couplings(self) -> dict[str, Any]:
        """Checked now, since the field may take long to read."""
        from outboard.lattice.settings import Quark

        couplings = self.stored.dirac | self.given(*_DIRAC)
        if "kappa" not in couplings:
            raise InputError("the operator needs --kappa, or an --input file that sets it")
        Quark(**{name: value for name, value in couplings.items() if name not in _DIRAC[-3:]})
        return couplings

    def solver(self) -> "Solver":
        from outboard.lattice import Solver

        given = {"method" if name == "solver" else name: value for name, value in self.given(*_SOLVER).items()}
        stored = dict(self.stored.solver)
        if "method" in given and stored.get("method", given["method"]) != given["method"]:
            stored.pop("max_iterations", None)  # it counts the other method's
        if self.stored.remark and "method" not in given:
            warnings.warn(self.stored.remark, stacklevel=2)
        return Solver(**(stored | given))

    def check_output(self, path: Path, is_gauge_field: bool = False) -> None:
        """Before any work. Only a gauge field may take the place of the one that is read, and only under --force."""
        from outboard.lattice.io import disk

        read = {"file": "a gauge field", "input_file": "the input file"}
        if is_gauge_field and self.flags["force"]:
            del read["file"]
        for name, source in self.given(*read).items():
            disk.check_distinct(path, source, read[name])
        disk.check_target(path, self.flags["force"])

    def read_gauge(self, solver: "Solver | None" = None) -> "Gauge":
        from outboard.lattice import read_gauge

        return self.describe(read_gauge(self.flags["file"], solver=solver, **self.field_options()))

    def field_options(self) -> dict[str, Any]:
        return self.stored.gauge | self.given(*_GAUGE) | {"device": self.device}

    def describe(self, gauge: "Gauge") -> "Gauge":
        from outboard.lattice.geometry.lattice import spelled

        lattice = gauge.lattice
        self.output.say(
            f"Device: {self.device.description}" + f", ranks {spelled(lattice.grid)}" * (self.ranks.size > 1)
        )
        extras = ["phi' {:g},{:g}".format(*gauge.phi_prime)] * gauge.has_last_slice
        extras += [f"C* in {', '.join('xyz'[: lattice.cstar])}"] * bool(lattice.cstar)
        extras += ["taken as periodic in space, which its links do not tell"] * bool(gauge.doubt)
        extras += ["with a U(1) field"] * (gauge.angles is not None)
        extras += [f"gauge group {group}"] if (group := self.stored.gauge.get("group")) else []
        self.output.say(", ".join([f"Lattice: {spelled(gauge.size)}", gauge.boundary, *extras]))
        self.facts |= {"size": gauge.size, "grid": lattice.grid, "boundary": gauge.boundary, "cstar": lattice.cstar}
        self.facts |= {"phi_prime": gauge.phi_prime if gauge.has_last_slice else None, "gauge_group": group}
        self.facts["has_u1"] = gauge.angles is not None
        return gauge

    def operator(self, gauge: "Gauge", couplings: dict[str, Any]) -> "Dirac":
        from outboard.lattice import Dirac

        return self.describe_operator(Dirac(gauge, **couplings))

    def describe_operator(self, dirac: "Dirac") -> "Dirac":
        """States the couplings, with None for those that this field gives no part."""
        gauge = dirac.gauge
        used = vars(dirac.quark) | {"eoflg": int(dirac.quark.eoflg)}
        if used["cf_prime"] is None or gauge.boundary != "open-sf":
            used["cf_prime"] = used["cf"]
        used |= dict.fromkeys(("cf", "cf_prime") * (gauge.boundary == "periodic"))
        used |= dict.fromkeys(("charge", "u1csw") * (gauge.angles is None))
        words = (f"{name.replace('_', '-')} {_written(value)}" for name, value in used.items() if value is not None)
        self.output.say(f"Operator: {', '.join(words)}")
        self.facts |= used
        return dirac

    def site(self, gauge: "Gauge") -> tuple[int, ...]:
        """Of a point source."""
        from outboard.lattice.measure.sources import checked_site

        self.facts["source"] = site = checked_site(gauge, self.flags.get("source") or self.stored.source)
        self.output.say(f"Source: the point t,x,y,z = {_written(site)}")
        return site

    def report_solve(self, solver: "Solver", effort: "Effort") -> None:
        set_up = f" ({effort.setup_seconds:.3g} s of them to set multigrid up)" * bool(effort.setup_seconds)
        self.output.say(
            f"Solver: {effort.method} in {effort.precision} precision, links of {effort.compression} numbers; "
            f"{effort.iterations} iterations, {effort.seconds:.3g} s{set_up}, residual {effort.residual:.2e}"
            + " of the source's uniform norm" * (solver.norm == "uniform")
        )  # fmt: skip
        found = effort.total([effort])
        self.facts |= {"solver": found.pop("method"), "tolerance": solver.tolerance, "norm": solver.norm} | found
        self.facts["compilation_seconds"] = self.device.compilation_seconds

    def finish(self, **more: Any) -> None:
        self.output.result(self.facts | more)
