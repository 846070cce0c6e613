"""`outboard doctor`: the machine, its compilers, and how far each gets with each target."""

import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, TypeVar

from outboard.build import discovery, drivers, flags, machine, process, visibility
from outboard.build.architectures import Vendor, vendor_of
from outboard.build.catalogue import Problem, problem
from outboard.build.defects import Defect, known_defects
from outboard.build.flags import Model
from outboard.build.identity import Compiler, CompilerFailed, Family, Language, identify, language_of, version_in
from outboard.build.probe import ProbeResult, ProbeStage, ProbeTarget, basic_source, build_problem, probe
from outboard.diagnostics.doctor import features

T = TypeVar("T")
Watch = Callable[[Sequence[Future[Any]], str], Iterable[Future[Any]]]
# No other flags will get past these.
_HOPELESS = ("timeout", "offload-compiler-missing", "openmp-missing", "offload-disabled")


@dataclass
class Row:
    """One compiler with one target."""

    target: ProbeTarget
    attempts: list[ProbeResult]
    features: dict[str, dict[str, ProbeResult]] = field(default_factory=dict)  # by feature, then optimisation level

    @property
    def best(self) -> ProbeResult:
        return max(self.attempts, key=lambda result: (result.usable, result.stage))


@dataclass
class CompilerReport:
    compiler: Compiler
    problem: Problem | None = None  # why it was not probed
    defects: list[Defect] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)


@dataclass
class Survey:
    gpus: list[machine.Gpu]
    drivers: list[machine.Driver]
    toolkits: list[machine.Toolkit]
    mpi: machine.Mpi | None
    compilers: list[CompilerReport] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    absences: dict[Vendor, Problem | None] = field(default_factory=dict)  # why nothing can run on each maker's GPUs

    @property
    def cuda(self) -> machine.Toolkit | None:
        return next((toolkit for toolkit in self.toolkits if toolkit.name == "cuda"), None)


def survey(
    compilers: Sequence[str] = (),
    archs: Sequence[str] = (),
    with_features: bool = False,
    timeout: float = 30,
    watch: Watch = lambda jobs, _: jobs,
) -> Survey:
    """Probe the named compilers, or all that are found. `watch` wraps a list of jobs in a progress display."""
    wanted = [(vendor_of(arch), arch) for arch in dict.fromkeys(archs)]
    notes: list[str] = []
    candidates = discovery.named(compilers) if compilers else list(discovery.discover(notes))
    pool = ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), 16))

    def finish(jobs: Sequence[Future[T]], label: str) -> list[T]:
        for job in watch(jobs, label):
            job.result()
        return [job.result() for job in jobs]

    try:
        identities = [pool.submit(_identify, candidate, timeout) for candidate in candidates]
        found = Survey(machine.find_gpus(), machine.find_drivers(), machine.find_toolkits(), machine.find_mpi())
        found.notes, found.absences = notes, {vendor: _absence(vendor, found) for vendor in Vendor}
        reports = finish(identities, "Identifying compilers")
        found.compilers = reports if compilers else _distinct(reports)
        wanted = wanted or list(dict.fromkeys((gpu.vendor, gpu.arch) for gpu in found.gpus if gpu.arch))
        pairs = [(report, target) for report in found.compilers for target in _targets(report.compiler, wanted, found)]
        jobs = [pool.submit(_try_flags, report.compiler, target, found.cuda, timeout) for report, target in pairs]
        for (report, _), row in zip(pairs, finish(jobs, "Probing"), strict=True):
            report.rows.append(row)
        found.problems = _machine_problems(found)
        for report in found.compilers:
            report.defects = known_defects(report.compiler, cuda=version_in(found.cuda.version if found.cuda else ""))
            if not report.rows and not report.problem:
                report.problem = problem("no-offload-support", "No flags are known that make it offload to this GPU.")
        cells = [
            (
                row,
                level,
                pool.submit(features.check, report.compiler, row.target, row.best.flags, names, level, timeout),
            )
            for report in (found.compilers if with_features else ())
            for row in report.rows
            if _has_features(report.compiler, row)
            for names in features.GROUPS
            for level in features.LEVELS
        ]
        for (row, level, _), results in zip(cells, finish([cell[2] for cell in cells], "Features"), strict=True):
            for name, result in results.items():
                row.features.setdefault(name, {})[level] = result
        return found
    except KeyboardInterrupt:
        process.interrupted.set()
        raise
    finally:
        pool.shutdown(cancel_futures=True)
        process.interrupted.clear()


def _has_features(compiler: Compiler, row: Row) -> bool:
    return row.target.model is Model.OPENMP and compiler.language is not Language.FORTRAN and row.best.usable


def _identify(candidate: discovery.Candidate, timeout: float) -> CompilerReport:
    try:
        return CompilerReport(identify(candidate.command, candidate.language, timeout=timeout))
    except CompilerFailed as failure:
        unknown = Compiler(candidate.command, candidate.language or language_of(candidate.command[0]), Family.UNKNOWN)
        return CompilerReport(unknown, build_problem(failure.outcome, timeout))


def _distinct(reports: list[CompilerReport]) -> list[CompilerReport]:
    """One report for cc, gcc and gcc-12. A file is not enough to tell: ccache is one file for many compilers."""
    first: dict[object, CompilerReport] = {}
    for report in reports:
        c = report.compiler
        first.setdefault((os.path.realpath(c.command[0]), c.command[1:], c.language, c.family, c.version), report)
    return list(first.values())


def _targets(compiler: Compiler, wanted: list[tuple[Vendor, str]], found: Survey) -> list[ProbeTarget]:
    """The GPUs named or present; with neither, one architecture of each maker."""
    offered = flags.targets(compiler)
    is_mpi = os.path.basename(compiler.command[0]).startswith("mpi")
    if is_mpi and not wanted and (Model.OPENMP, Vendor.NVIDIA) in offered:
        # One maker is enough to show that a wrapper passes flags on, and links for AMD are slow.
        offered = [(model, vendor) for model, vendor in offered if vendor is not Vendor.AMD]
    cray = os.environ.get("CRAY_ACCEL_TARGET", "") if compiler.family in (Family.CRAY, Family.CRAY_CLANG) else ""
    targets = []
    for model, vendor in offered:
        if cray and not cray.startswith(vendor):
            continue
        archs = [arch for maker, arch in wanted if maker is vendor]
        if not wanted or vendor in (Vendor.HOST, Vendor.INTEL):
            archs = [flags.default_arch(compiler, vendor)]
        targets += [ProbeTarget(model, vendor, arch, found.absences[vendor]) for arch in archs]
    return targets


def _absence(vendor: Vendor, found: Survey) -> Problem | None:
    own = [gpu for gpu in found.gpus if gpu.vendor is vendor]
    maker = "Intel" if vendor is Vendor.INTEL else vendor.upper()
    if not own and not visibility.is_cpu(vendor):
        return problem("no-gpu", f"There is no {maker} GPU here to run it on.")
    has_module = any(gpu.arch for gpu in own) or any(driver.vendor is vendor for driver in found.drivers)
    if vendor is Vendor.NVIDIA and not has_module:
        return problem("no-driver", "There is an NVIDIA GPU but no driver.", "Install NVIDIA's driver.")
    return drivers.fault(vendor) if has_module else None


def _try_flags(compiler: Compiler, target: ProbeTarget, cuda: machine.Toolkit | None, timeout: float) -> Row:
    row = Row(target, [])
    libraries = f"{cuda.path}/lib64" if cuda else ""
    for candidate in flags.candidates(compiler, target.model, target.vendor, target.arch, libraries):
        (result,) = probe(compiler, target, candidate, basic_source(compiler, target.model), timeout)
        row.attempts.append(result)
        if (
            result.usable
            or result.stage is ProbeStage.RUNS_ON_DEVICE
            or (result.problem and result.problem.code in _HOPELESS)
        ):
            break
    return row


def _machine_problems(found: Survey) -> list[Problem]:
    problems = machine.environment_problems()
    # A compiler may bring a library of its own, as AMD's do.
    rows = (row for report in found.compilers for row in report.rows)
    working = {row.target.vendor for row in rows if row.best.stage >= ProbeStage.RUNS_ON_DEVICE}
    for vendor in dict.fromkeys(gpu.vendor for gpu in found.gpus):
        if (absence := found.absences[vendor]) and vendor not in working and absence not in problems:
            problems.append(absence)
    for driver in found.drivers:
        if driver.cuda and found.cuda and version_in(driver.cuda)[0] < version_in(found.cuda.version)[0]:
            message = f"The driver supports CUDA up to {driver.cuda}, and the toolkit is {found.cuda.version}."
            problems.append(problem("driver-too-old", message))
    if found.mpi and found.mpi.gpu_aware is False and any(gpu.arch for gpu in found.gpus):
        problems.append(problem("mpi-not-gpu-aware", f"{found.mpi.version} does not accept device pointers."))
    return problems
