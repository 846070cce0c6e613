"""A survey as JSON, as Markdown, and as command lines to build with."""

import platform
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

from outboard.build import visibility
from outboard.build.architectures import Vendor
from outboard.build.flags import Flags, Model
from outboard.build.identity import Compiler, Language, dotted
from outboard.build.probe import BASIC_LEVEL, ProbeResult, ProbeStage
from outboard.diagnostics.doctor.features import LEVELS
from outboard.diagnostics.doctor.survey import CompilerReport, Row, Survey

# A language's compiler and flags variables for make, and its name in CMake.
_VARIABLES = {
    Language.C: ("CC", "CFLAGS", "C"),
    Language.CXX: ("CXX", "CXXFLAGS", "CXX"),
    Language.FORTRAN: ("FC", "FFLAGS", "Fortran"),
    Language.CUDA: ("NVCC", "NVCCFLAGS", "CUDA"),
}


def machine_lines(found: Survey) -> dict[str, str]:
    awareness = {True: ", GPU-aware", False: ", not GPU-aware", None: ""}
    lists = {
        "GPUs": [f"{gpu.name} ({gpu.arch or gpu.vendor})" for gpu in found.gpus],
        "Drivers": [f"{d.vendor} {d.version}" + (f" (CUDA {d.cuda})" if d.cuda else "") for d in found.drivers],
        "Toolkits": [f"{toolkit.name} {toolkit.version} in {toolkit.path}" for toolkit in found.toolkits],
        "MPI": [found.mpi.version + awareness[found.mpi.gpu_aware]] if found.mpi else [],
    }
    return {label: "; ".join(items) or "none" for label, items in lists.items()}


def title(compiler: Compiler) -> str:
    host = f", over {compiler.host}" if compiler.host else ""
    identity = f"{compiler.family} {dotted(compiler.version)}".strip()
    return f"{shlex.join(compiler.command)} ({identity}, {compiler.language}{host})"


def reason(row: Row) -> str:
    """What stopped the best attempt, and what plainer flags ran into unseen."""
    best = row.best
    text = best.problem.message if best.problem else ""
    if row.target.vendor is Vendor.HOST and not text:
        return "Clang's host plugin: a device, but no GPU."
    if visibility.is_cpu(row.target.vendor) and not text:
        return f"The CPU, as {visibility.intel_cpu_setting()} asks: a device, but no GPU."
    if best.usable and any(other.problem and other.problem.code == "image-discarded" for other in row.attempts):
        text += " The image is bitcode, since the runtime would discard a cubin (image-discarded)."
    return text.strip()


def cell(result: ProbeResult) -> str:
    """One entry of the feature matrix."""
    if result.usable or not result.problem:
        return "ok" if result.stage is ProbeStage.RIGHT_ANSWER else "builds"
    return result.problem.code


def recipes(compiler: Compiler, model: Model, flags: Flags) -> dict[str, str]:
    """Shell commands that build with these flags: directly, through make, and through CMake."""
    language = Language.CUDA if model is Model.CUDA else compiler.language
    program, variable, cmake = _VARIABLES[language]
    both, link = shlex.join((BASIC_LEVEL, *flags.compile)), shlex.join((*flags.link, "-lm"))
    make = {program: shlex.join(compiler.command), variable: both, "LDFLAGS": both, "LDLIBS": link}
    settings = {"COMPILER": ";".join(compiler.command), "FLAGS": both, "STANDARD_LIBRARIES": link}
    return {
        "shell": f"{shlex.join(compiler.command)} {both} main{language.suffix} {link}",
        "make": shlex.join(["make", *(f"{name}={value.replace('$', '$$')}" for name, value in make.items())]),
        "cmake": shlex.join(["cmake", "-B", "build", *(f"-DCMAKE_{cmake}_{k}={v}" for k, v in settings.items())]),
    }


def _outcome(result: ProbeResult) -> dict[str, Any]:
    found = result.problem
    return {
        "status": result.stage.label,
        "code": found.code if found else None,
        "reason": found.message if found else "",
        "fix": found.fix if found else "",
    }


def _target(compiler: Compiler, row: Row) -> dict[str, Any]:
    best, target = row.best, row.target
    return {
        "name": target.name,
        "arch": target.arch,
        "gpu": not visibility.is_cpu(target.vendor),
        **_outcome(best),
        "reason": reason(row),
        "usable": best.usable,
        "flags": [*best.flags.compile, *best.flags.link],
        "compile_flags": list(best.flags.compile),
        "build": recipes(compiler, target.model, best.flags) if best.usable else None,
        "attempts": [_outcome(result) | {"log": "\n".join(result.log)} for result in row.attempts],
        "features": [
            {"name": name, "level": level, **_outcome(result)}
            for name, levels in row.features.items()
            for level, result in levels.items()
        ],
    }


def fields(found: Survey) -> dict[str, Any]:
    return {
        "gpus": [asdict(gpu) for gpu in found.gpus],
        "drivers": [asdict(driver) for driver in found.drivers],
        "toolkits": [asdict(toolkit) for toolkit in found.toolkits],
        "mpi": asdict(found.mpi) if found.mpi else None,
        "compilers": [
            {
                "path": report.compiler.command[0],
                "command": list(report.compiler.command),
                "language": report.compiler.language,
                "family": report.compiler.family,
                "version": dotted(report.compiler.version),
                "host": report.compiler.host,
                "problem": asdict(report.problem) if report.problem else None,
                "defects": [{"name": d.name, "reason": d.reason, "ran": d.ran} for d in report.defects],
                "targets": [_target(report.compiler, row) for row in report.rows],
            }
            for report in found.compilers
        ],
        "problems": [asdict(item) for item in found.problems],
        "notes": found.notes,
    }


def feature_table(report: CompilerReport) -> list[list[str]]:
    """The matrix for one compiler, its heading first; empty if no features were probed."""
    rows = [row for row in report.rows if row.features]
    heading = ["feature", *(f"{row.target.arch or row.target.vendor} {level}" for row in rows for level in LEVELS)]
    names = rows[0].features if rows else ()
    body = [[name, *(cell(row.features[name][level]) for row in rows for level in LEVELS)] for name in names]
    return [heading, *body] if body else []


def feature_failures(report: CompilerReport) -> dict[str, ProbeResult]:
    """One example of each way in which features failed, under a line that says which did."""
    groups: dict[tuple[str, str], dict[str, ProbeResult]] = {}
    for row in report.rows:
        for name, levels in row.features.items():
            for level, result in levels.items():
                if result.problem and not result.usable:
                    where = f"{row.target.arch or row.target.vendor} {level}"
                    groups.setdefault((where, result.problem.message), {})[name] = result
    return {
        f"{where}, {', '.join(results) if len(results) < 4 else f'{len(results)} features'}: {message}": first
        for (where, message), results in groups.items()
        for first in list(results.values())[:1]
    }


def _text(text: str) -> str:
    """Text that Markdown shows as it is, on one line."""
    return re.sub(r"([\\`*_\[\]<>|#&~@$!])", r"\\\1", " ".join(text.split()))


def _table(heading: Sequence[str], *rows: Sequence[str]) -> Iterator[str]:
    for cells in (heading, ["---"] * len(heading), *rows):
        yield "| " + " | ".join(map(_text, cells)) + " |"
    yield ""


def markdown(found: Survey) -> str:
    system = f"{platform.platform()}, outboard {version('outboard')}"
    lines = ["## Offload report", "", *_table(("Machine", system), *machine_lines(found).items())]
    remarks = [*(f"{item.code}: {item.message}" for item in found.problems), *found.notes]
    lines += [f"{_text(remark)}\n" for remark in remarks]
    for report in found.compilers:
        lines += [f"### {_text(title(report.compiler))}", "", _text(report.compiler.banner), ""]
        if report.problem:
            lines += [_text(f"{report.problem.code}: {report.problem.message}"), ""]
            continue
        rows = [
            (f"{row.target.name} {row.target.arch}", row.best.stage.label, shlex.join(flags.compile + flags.link), why)
            for row in report.rows
            for flags, why in [(row.best.flags, reason(row))]
        ]
        lines += _table(("target", "got as far as", "flags", "reason"), *rows)
        if matrix := feature_table(report):
            lines += _table(*matrix)
        failures = {row.target.name: row.best for row in report.rows if not row.best.usable}
        for label, result in (failures | feature_failures(report)).items():
            log = "\n".join("\n".join(result.log).splitlines()[:40])
            fence = "`" * (3 + max(map(len, re.findall("`+", log)), default=0))
            lines += [_text(label), "", f"{fence}text", log, fence, ""]
    return "\n".join(lines)
