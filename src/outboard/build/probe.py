"""Compile, link, read and run one small program, and say how far it got. Every step is a child process."""

import os
import re
import shlex
import signal
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from importlib.resources import files
from pathlib import Path

from outboard.build import drivers, machine
from outboard.build.architectures import Vendor
from outboard.build.binary.elf import Elf
from outboard.build.binary.faults import examine
from outboard.build.binary.linking import lost_image
from outboard.build.binary.loader import Loader
from outboard.build.catalogue import Problem, problem, recognise
from outboard.build.flags import Flags, Model
from outboard.build.identity import Compiler, Family, Language
from outboard.build.process import Outcome, describe_exit, run
from outboard.errors import InputError
from outboard.plumbing import scratch

BASIC_LEVEL = "-O2"
# The families whose images we can be sure to find, so that finding none means there is none.
_READABLE = (Family.GCC, Family.CLANG, Family.FLANG, Family.AOMP, Family.NVCC)
_ASK_THE_RUNTIME = (
    "No fault shows in the image, the libraries or the driver, so ask the runtime: repeat with --verbose, and with "
    "GOMP_DEBUG=1 (GCC) or OMP_TARGET_OFFLOAD=MANDATORY (others)."
)
_WARNINGS = ("harmless-warning", "unmappable-type", "copy-per-launch")
_FATAL = (
    "image-discarded",
    "jit-unsupported",
    "kernel-missing",
    "library-missing",
    "plugin-missing",
    "foreign-libgomp",
)


class ProbeStage(IntEnum):
    FAILS = 0
    COMPILES = 1
    LINKS = 2
    CARRIES_IMAGE = 3
    RUNS_ON_DEVICE = 4
    RIGHT_ANSWER = 5

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", "-")


@dataclass(frozen=True)
class ProbeTarget:
    model: Model
    vendor: Vendor
    arch: str
    absent: Problem | None = None  # why nothing of this kind can run on this machine

    @property
    def name(self) -> str:
        return f"{self.model}-{self.vendor}"


@dataclass
class ProbeResult:
    flags: Flags
    stage: ProbeStage = ProbeStage.FAILS
    problem: Problem | None = None  # what stopped it
    log: list[str] = field(default_factory=list)
    program: bytes = field(default=b"", repr=False)  # kept only if it gave the right answer

    @property
    def usable(self) -> bool:
        """It works, or went as far as anything can on a machine with no such GPU."""
        lacks_hardware = self.problem is not None and self.problem.code in ("no-gpu", "no-driver")
        return self.stage is ProbeStage.RIGHT_ANSWER or (self.stage is ProbeStage.CARRIES_IMAGE and lacks_hardware)


def basic_source(compiler: Compiler, model: Model) -> str:
    if compiler.language is Language.FORTRAN:
        return "directives.F90"
    return "cuda.cu" if model is Model.CUDA else f"{model}.c"


def probe(
    compiler: Compiler,
    target: ProbeTarget,
    flags: Flags,
    source: str,
    timeout: float,
    extra: Sequence[str] = (BASIC_LEVEL,),
    runs: Sequence[Sequence[str]] = ((),),
) -> list[ProbeResult]:
    """Build `source` from the probes folder once, and give one result for each argument list in `runs`."""
    with scratch.folder() as folder:
        name = "probe" + (".cu" if target.model is Model.CUDA else compiler.language.suffix)
        Path(folder, name).write_bytes(files(__package__).joinpath("probes", source).read_bytes())

        def step(result: ProbeResult, *command: str) -> Outcome:
            # What a crashing compiler leaves in the temporary folder goes away with ours.
            outcome = run(command, timeout=timeout, cwd=folder, env={"TMPDIR": str(folder)})
            result.log.append(f"$ {shlex.join(command)}\n{outcome.output}".rstrip())
            return outcome

        built = ProbeResult(flags)
        start = (*compiler.command, *extra, *flags.compile)
        for stage, words in (
            (ProbeStage.COMPILES, ("-c", name, "-o", "probe.o")),
            (ProbeStage.LINKS, ("probe.o", "-o", "probe", *flags.link, "-lm")),
        ):
            outcome = step(built, *start, *words)
            if not outcome.ok:
                built.problem = build_problem(outcome, timeout)
                return [built] * len(runs)
            built.stage = stage
        suspects = _read_image(compiler, target, built, f"{folder}/probe")
        results = [ProbeResult(flags, built.stage, log=[*built.log]) for _ in runs]
        for result, arguments in zip(results, runs, strict=True):
            _judge(result, step(result, "./probe", *arguments), target, suspects, timeout)
            if result.stage is ProbeStage.RIGHT_ANSWER:
                result.program = Path(folder, "probe").read_bytes()
            elif result.stage is ProbeStage.CARRIES_IMAGE and not (suspects or target.absent):
                result.problem = _driver_fault(f"{folder}/probe", target.vendor) or result.problem
        return results


def gives_right_answer(program: Path, timeout: float) -> bool:
    """Run a probe that was built earlier."""
    outcome = run([str(program)], timeout=timeout, cwd=program.parent)
    return outcome.ok and "outboard-probe device=1 right=1" in outcome.output


def build_problem(outcome: Outcome, timeout: float) -> Problem:
    """Why a compiler failed. Only its exit status says that it did: working builds print warnings too."""
    if outcome.timed_out:
        return problem("timeout", f"The compiler did not finish in {timeout:g} s.")
    lines = [line.strip() for line in outcome.output.splitlines() if line.strip() and "warning:" not in line]
    if known := [found for found in recognise("\n".join(lines)) if found.code not in _WARNINGS]:
        return known[0]
    if outcome.status < 0 or outcome.status - 128 in (signal.SIGSEGV, signal.SIGABRT, signal.SIGILL, signal.SIGKILL):
        return problem("compiler-crash", f"The compiler {describe_exit(outcome.status)}.")
    telling = [line for line in lines if re.search(r"error|fatal|undefined|Cannot select", line, re.IGNORECASE)]
    return problem("build-failed", next(iter(telling or lines), f"The compiler {describe_exit(outcome.status)}.")[:300])


def _read_image(compiler: Compiler, target: ProbeTarget, built: ProbeResult, path: str) -> list[Problem]:
    """Advance `built` if the program carries an image, and return what would keep it off the device."""
    try:
        images, problems = examine(Loader(elf := Elf(path), os.environ))
    except InputError:
        return [problem("build-failed", "The compiler reported success, but wrote no ELF program.")]
    if any(image.vendor is target.vendor and image.file == path for image in images):
        built.stage = ProbeStage.CARRIES_IMAGE
    elif compiler.family in _READABLE:
        return [lost_image(elf, compiler.command)]
    fatal = (item for item in problems if item.code in _FATAL)
    return [Problem(item.code, item.message.replace(path, "the probe"), item.fix) for item in fatal]


def _driver_fault(path: str, vendor: Vendor) -> Problem | None:
    loader = Loader(Elf(path), os.environ)
    return next(drivers.faults_for(loader, examine(loader)[0], [vendor]), None)


def _judge(result: ProbeResult, outcome: Outcome, target: ProbeTarget, suspects: list[Problem], timeout: float) -> None:
    said = re.search(r"outboard-probe device=(\d) right=(\d)", outcome.output)
    if said and said[1] == "1" and outcome.ok:
        result.stage = ProbeStage.RIGHT_ANSWER if said[2] == "1" else ProbeStage.RUNS_ON_DEVICE
        if result.stage is ProbeStage.RUNS_ON_DEVICE:
            result.problem = problem("wrong-answer", "It ran on the device and computed a wrong answer.")
        return
    if outcome.timed_out:
        result.problem = problem("timeout", f"The probe did not finish in {timeout:g} s.")
        return
    if outcome.ok:
        declined = problem("host-fallback", "The region did not run on the device.", _ASK_THE_RUNTIME)
        last = [*machine.default_device_problem(), declined]
    else:
        last = [problem("program-failed", f"The probe {describe_exit(outcome.status)}.")]
    switched_off = machine.environment_problems([target.model, target.vendor])
    absent = [target.absent] if target.absent else []
    result.problem = [*suspects, *absent, *switched_off, *recognise(outcome.output), *last][0]
