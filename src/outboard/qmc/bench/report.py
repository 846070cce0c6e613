"""What the benchmark prints and writes, in miniQMC's formats."""

import xml.etree.ElementTree as xml
from pathlib import Path
from typing import Any

import outboard as ob
from outboard.plumbing import files
from outboard.qmc.bench import diffusion
from outboard.qmc.bench.settings import BenchSettings
from outboard.qmc.bench.timers import Timer, counts
from outboard.qmc.bench.workload import BenchResults

FORMAT_VERSION = 1
_PHASES = {"total": 3, "diffusion": 3, "pseudopotential": 2}  # with the power of N that their throughput counts


def header(settings: BenchSettings, device: ob.Device) -> str:
    tiles, *_, tile = settings.table_shape
    return "\n".join([
        f"Device = {device.description}",
        f"Precision = {'mixed' if settings.mixed else 'double'}",
        f"Number of orbitals/splines = {settings.orbital_count}",
        f"Tile size = {tile}",
        f"Number of tiles = {tiles}",
        f"Number of electrons = {settings.crystal.electron_count}",
        f"Rmax = {settings.radius:g}",
        f"AcceptanceRatio = {settings.acceptance:g}",
        f"Iterations = {settings.steps}",
        f"MPI processes = {ob.ranks().size}",
        f"Threads = {device.threads}",
        f"Number of walkers per rank = {settings.walkers}",
        "",
        f"SPO coefficients size = {settings.table_bytes} bytes ({settings.table_bytes / 2**20:g} MB)",
        f"delayed update rank = {settings.delay}",
    ])  # fmt: skip


def summary(settings: BenchSettings, results: BenchResults) -> dict[str, Any]:
    walkers, electrons, totals = len(results.tallies), settings.crystal.electron_count, results.tallies.sum(axis=0)
    return {
        "precision": "mixed" if settings.mixed else "double",
        "electrons": electrons,
        "walkers": walkers,
        "steps": settings.steps,
        "substeps": settings.substeps,
        "counts": counts(results),
        "seconds": {name: results.seconds[name] for name in (*_PHASES, "initialization", "setup", "compilation")},
        "throughput": {name: walkers * electrons**power / results.seconds[name] for name, power in _PHASES.items()},
        "means": {
            "log_psi": totals[diffusion.LOG_PSI] / walkers,
            "kinetic_energy": totals[diffusion.KINETIC_ENERGY] / (walkers * settings.steps),
            "nonlocal_energy": totals[diffusion.NONLOCAL_ENERGY] / (walkers * settings.steps),
            "metropolis_probability": totals[diffusion.PROBABILITY] / totals[diffusion.MOVES],
        },
    }


def text(settings: BenchSettings, figures: dict[str, Any], timers: list[Timer]) -> str:
    rows = [("  " * depth + timer.name, timer) for root in timers for depth, timer in root.rows()]
    width, means = max(len(name) for name, _ in rows), figures["means"]
    return "\n".join([
        f"Compilation = {figures['seconds']['compilation']:.2f} s, counted apart",
        "",
        f"Mean log |psi| = {means['log_psi']:.6g}",
        f"Mean kinetic energy = {means['kinetic_energy']:.6g} Ha",
        f"Mean non-local energy = {means['nonlocal_energy']:.6g} Ha",
        f"Mean Metropolis probability = {means['metropolis_probability']:.6g}",
        "==================================",
        "Stack timer profile in seconds",
        f"{'Timer':{width}}  Inclusive_time  Exclusive_time  Calls       Time_per_call",
        *(
            f"{name:{width}}  {t.seconds:9.4f}  {t.exclusive:9.4f}  {t.calls:13d}  {t.seconds / t.calls:16.9f}"
            for name, t in rows
        ),
        *["Rows inside a phase are counted but not timed; -t fine times them."] * (not settings.fine_timers),
        "",
        "========== Throughput ============",
        "",
        *(
            f"{name.title()} throughput ( N_walkers * N_elec^{power} / {name.title()} time ) = "
            f"{figures['throughput'][name]:g}"
            for name, power in _PHASES.items()
        ),
    ])  # fmt: skip


def _element(tag: str, *children: xml.Element, **leaves: object) -> xml.Element:
    made = xml.Element(tag)
    for name, value in leaves.items():
        xml.SubElement(made, name).text = str(value)
    made.extend(children)
    return made


def _timer(timer: Timer) -> xml.Element:
    includes = [_element("includes", *map(_timer, timer.children))] if timer.children else []
    times = {"time_incl": f"{timer.seconds:.6f}", "time_excl": f"{timer.exclusive:.6f}"}
    return _element("timer", *includes, name=timer.name, **times, calls=timer.calls)


def write_info(settings: BenchSettings, timers: list[Timer]) -> Path:
    """Writes `info_a_b_c.xml` in the working directory, whole or not at all."""
    root = _element(
        "resources",
        _element("hardware"),
        _element("timing", *map(_timer, timers), max_stack_level_exceeded="no", max_timers_exceeded="no"),
        _element("particles", _element("particle", name="e", size=settings.crystal.electron_count)),
        _element("run", _element("driver", name="miniqmc", steps=settings.steps, substeps=settings.substeps)),
    )
    root.insert(0, xml.Comment(f" written by outboard {ob.__version__}, format {FORMAT_VERSION} "))
    xml.indent(root, "    ")
    path = Path(f"info_{'_'.join(map(str, settings.crystal.tiling))}.xml")
    files.write(path.absolute(), xml.tostring(root) + b"\n", "Run from a folder that you can write.")
    return path
