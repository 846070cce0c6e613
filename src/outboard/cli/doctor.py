"""`outboard doctor`: which compilers on this machine can offload, and with which flags."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from outboard.cli.diagnostics import ArchFlag, say_problems, say_table
from outboard.cli.output import JsonFlag, Output
from outboard.errors import DeviceUnavailable, InputError

if TYPE_CHECKING:
    from outboard.diagnostics.doctor.survey import Survey

LOG_LIMIT = 64 << 20


def doctor(
    compiler: Annotated[
        list[str] | None, typer.Option(metavar="COMMAND", help="Probe only this compiler; may be repeated.")
    ] = None,
    arch: ArchFlag = None,
    flags: Annotated[bool, typer.Option("--flags", help="Print how to build: directly, by make and by CMake.")] = False,
    features: Annotated[bool, typer.Option("--features", help="Also probe what miscompiles in practice.")] = False,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print a report for a bug tracker.")] = False,
    verbose: Annotated[bool, typer.Option("--verbose", help="Show every command and its output.")] = False,
    timeout: Annotated[float, typer.Option(metavar="SECONDS", help="The limit for each compile, link and run.")] = 30,
    explain: Annotated[
        typer.FileBinaryRead | None,
        typer.Option(metavar="LOG", help="Probe nothing: name the known failures in this log (- for standard input)."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Find the compilers, GPUs, toolkits and MPI, and prove by running a probe what can offload."""
    from outboard.diagnostics.doctor import report, survey

    output = Output(as_json)
    if explain:
        raise typer.Exit(_explain(output, explain.read(LOG_LIMIT + 1)))
    if not 0 < timeout <= 86400:
        raise InputError(f"--timeout is {timeout:g}. Give a number of seconds above 0, and at most 86400.")
    found = survey.survey(compiler or (), arch or (), features, timeout, _watch)
    if not found.compilers:
        raise DeviceUnavailable(
            "no compiler is on PATH or in CC and CXX. Install one, or name it with --compiler. "
            "That of `outboard[compiler]` builds only for the CPU, and is not examined."
        )
    if markdown:
        output.say(report.markdown(found))
    elif not flags or features or verbose:
        _say_survey(output, found, verbose)
    working = _say_recipes(output, found) if flags else True
    output.result(report.fields(found))
    raise typer.Exit(0 if working else DeviceUnavailable.exit_status)


def _watch(jobs: Sequence[Any], label: str) -> Iterable[Any]:
    from rich.console import Console
    from rich.progress import track

    return track(jobs, label, console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty())


def _explain(output: Output, log: bytes) -> int:
    from outboard.build.catalogue import FAILURES, recognise

    if len(log) > LOG_LIMIT:
        raise InputError(f"the log is over {LOG_LIMIT >> 20} MiB. Pass its end: tail -c 10M LOG | outboard doctor ...")
    problems = recognise(log.decode(errors="replace"))
    for item in problems:
        output.say(f"[{item.code}] {item.message}\n  Cause: {FAILURES[item.code].cause}\n  Fix: {item.fix}")
    if not problems:
        output.say("No known failure is in this log.")
    output.result({"problems": [asdict(item) | {"cause": FAILURES[item.code].cause} for item in problems]})
    return int(any(item.code != "harmless-warning" for item in problems))


def _say_survey(output: Output, found: "Survey", verbose: bool) -> None:
    import shlex

    from outboard.diagnostics.doctor import report

    for label, text in report.machine_lines(found).items():
        output.say(f"{label + ':':<10}{text}")
    for note in found.notes:
        output.say(f"Note: {note}")
    for entry in found.compilers:
        output.say(f"\n{report.title(entry.compiler)}")
        if entry.problem:
            output.say(f"  [{entry.problem.code}] {entry.problem.message}\n  Fix: {entry.problem.fix}")
        for row in entry.rows:
            best = row.best
            code = f"[{best.problem.code}] " if best.problem else ""
            output.say(f"  {row.target.name:<15}{row.target.arch:<8}{best.stage.label:<15}{code}{report.reason(row)}")
            if best.usable:
                output.say(f"      {shlex.join(best.flags.compile + best.flags.link)}")
            lacks_driver = best.problem and best.problem.code == "no-driver" and best.problem not in found.problems
            if best.problem and (lacks_driver or not best.usable):
                output.say(f"      Fix: {best.problem.fix}")
            for step in (step for attempt in row.attempts for step in attempt.log) if verbose else ():
                output.say(step)
        if matrix := report.feature_table(entry):
            say_table(output, matrix[0], matrix[1:])
        for label, result in report.feature_failures(entry).items():
            output.say("\n".join([f"  {label}", *(result.log if verbose else ())]))
    defects = dict.fromkeys(defect for entry in found.compilers for defect in entry.defects)
    if defects:
        output.say("\nKnown defects of these releases")
    for defect in defects:
        output.say(f"  {defect.family}{'' if defect.ran else ' (reported)'}: {defect.reason}")
    say_problems(output, found.problems)


def _say_recipes(output: Output, found: "Survey") -> bool:
    """Print how to build for each target that works. False if none does."""
    from outboard.diagnostics.doctor import report

    working = [(entry.compiler, row) for entry in found.compilers for row in entry.rows if row.best.usable]
    for compiler, row in working:
        target = f"{row.target.name} {row.target.arch}".strip()
        output.say(f"\n# {report.title(compiler)}, {target}: {row.best.stage.label}. {report.reason(row)}".rstrip())
        output.say("\n".join(report.recipes(compiler, row.target.model, row.best.flags).values()))
    if not working:
        print("error: no compiler here offloads. Run `outboard doctor` without --flags to see why.", file=sys.stderr)
    return bool(working)
