"""Runs the `%Example` lines in instruments' header comments, and judges them by McStas's own rule."""

import contextlib
import io
import os
import re
import shlex
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from outboard.errors import InputError, OutboardError
from outboard.neutron.api import DEFAULT_RAYS, Instrument
from outboard.neutron.parse.model import FileLine
from outboard.neutron.parse.shell import ShellRefused
from outboard.neutron.parse.sources import read_text
from outboard.neutron.plan import values
from outboard.neutron.results import Result
from outboard.plumbing import scratch
from outboard.plumbing.spelling import suggestion

TOLERANCE = 0.2
_MAX_COPIED_BYTES = 100_000_000
_LINE = re.compile(r"%Example:(.*?)(?:Detector:\s*)+(\w+)_I\s*=\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)")
_VALUED_FLAG = re.compile(r"(-n|--ncount|-s|--seed)=?(.*)")

Verdict = Literal["pass", "fail", "error", "skipped", "unjudged"]


@dataclass(frozen=True)
class Example:
    place: FileLine
    arguments: str
    monitor: str
    expected: float


@dataclass(frozen=True)
class ExampleOutcome:
    """`error` is the standard error of `intensity`."""

    example: Example
    verdict: Verdict
    intensity: float | None = None
    error: float | None = None
    native: bool | None = None
    message: str = ""


def instruments_in(target: Path) -> list[Path]:
    if not os.path.exists(target):
        raise InputError(f"{target} does not exist. Name an .instr file, or a folder that holds some.")
    return sorted(target.rglob("*.instr")) if target.is_dir() else [target]


def examples_in(path: Path) -> list[Example]:
    lines = enumerate(read_text(path).split("\n"), 1)
    found = ((number, match) for number, line in lines if (match := _LINE.search(line)))
    return [Example(FileLine(path, number), match[1].strip(), match[2], float(match[3])) for number, match in found]


def check(
    examples: list[Example], compile: Callable[[Path], Instrument], rays: int | None, seed: int
) -> Iterator[ExampleOutcome]:
    """Checks one instrument's examples. `rays`, if given, replaces the count that an example asks for."""
    path = examples[0].place.file.absolute()
    with _scratch_folder(path.parent) as folder:
        try:
            with contextlib.redirect_stdout(io.StringIO()):
                instrument = compile(path)
        except OutboardError as error:
            verdict: Verdict = "skipped" if isinstance(error, ShellRefused) else "error"
            yield from (ExampleOutcome(example, verdict, message=str(error)) for example in examples)
            return
        results: dict[str, Result] = {}
        for example in examples:
            try:
                if example.arguments not in results:
                    results[example.arguments] = _run(
                        instrument, example, rays, seed, folder / f"run{example.place.line}"
                    )
                yield _judge(example, results[example.arguments])
            except OutboardError as error:
                yield ExampleOutcome(example, "error", message=str(error))


@contextlib.contextmanager
def _scratch_folder(beside: Path) -> Iterator[Path]:
    """Works in a copy of the instrument's data files, since its C may open them by name or write others."""
    with scratch.folder() as folder, contextlib.chdir(folder):
        for file in beside.iterdir():
            is_source = file.suffix in (".instr", ".comp", ".c", ".h")
            if not is_source and file.is_file() and file.stat().st_size <= _MAX_COPIED_BYTES:
                with contextlib.suppress(PermissionError):
                    shutil.copyfile(file, file.name)
        yield folder


def _run(instrument: Instrument, example: Example, rays: int | None, seed: int, folder: Path) -> Result:
    """Words that name the program, and flags that only concern files or prompts, are passed over."""
    try:
        words = iter(shlex.split(example.arguments))
    except ValueError as error:
        raise InputError(f"{example.place}: cannot read this %Example line: {error}.") from None
    parameters, count, gravity = {}, DEFAULT_RAYS, False
    for word in words:
        if flag := _VALUED_FLAG.fullmatch(word):
            value = flag[2] or next(words, "")
            if flag[1] in ("-n", "--ncount"):
                count = values.ray_count(value)
            else:
                seed = values.seed_number(value)
        elif word in ("-g", "--gravity", "--gravitation"):
            gravity = True
        elif "=" in word and not word.startswith("-"):
            name, _, value = word.partition("=")
            parameters[name] = value
    with contextlib.redirect_stdout(io.StringIO()):
        return instrument.run(parameters, rays=rays or count, seed=seed, gravity=gravity, directory=folder)


def _judge(example: Example, result: Result) -> ExampleOutcome:
    monitors = {monitor.filename.partition(".")[0]: monitor for monitor in result.data} | result.monitors
    if example.monitor not in monitors:
        near = suggestion(example.monitor, monitors)
        raise InputError(f"{example.place}: the instrument has no monitor `{example.monitor}`.{near}")
    monitor = monitors[example.monitor]
    verdict: Verdict = "unjudged"
    if example.expected:
        verdict = "pass" if abs(monitor.I / example.expected - 1) <= TOLERANCE else "fail"
    return ExampleOutcome(example, verdict, monitor.I, monitor.ERR, all(station.native for station in result.stations))
