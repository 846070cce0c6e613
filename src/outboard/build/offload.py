"""The C++ compiler and flags that build libraries for the `omp` device."""

import os
import re
import shlex
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from outboard.build import discovery, flags, machine, visibility
from outboard.build.architectures import Vendor
from outboard.build.catalogue import Problem, problem
from outboard.build.defects import known_defects
from outboard.build.flags import Flags, Model
from outboard.build.host import BuildFailure
from outboard.build.identity import Compiler, CompilerFailed, Family, Language, dotted, identify, language_of
from outboard.build.probe import BASIC_LEVEL, ProbeStage, ProbeTarget, build_problem, gives_right_answer, probe
from outboard.build.process import run
from outboard.errors import DeviceUnavailable, InputError
from outboard.plumbing import executables, store

VARIABLE = "OUTBOARD_OMP_CXX"
_PROBE_SECONDS, _BUILD_SECONDS = 120, 1800
_OPTIONS = ("-std=c++17", "-O2", "-w")
# Kernels' symbols are weak, so without -Bsymbolic one library can bind to another's.
_LIBRARY = ("-fPIC", "-shared", "-Wl,-Bsymbolic")
_INSTALL = "On Debian, `apt install clang-19 clang-tools-19 libomp-19-dev`"
_THROUGH_OPENCL = f"To offload to a CPU it needs Intel's OpenCL runtime, and {visibility.INTEL_CPU}."


@dataclass(frozen=True)
class OffloadCompiler:
    compiler: Compiler
    vendor: Vendor
    arch: str
    flags: Flags

    @property
    def name(self) -> str:
        return _name(self.compiler)

    @property
    def options(self) -> tuple[str, ...]:
        aliasing = () if self.compiler.family in (Family.NVHPC, Family.CRAY) else ("-fno-strict-aliasing",)
        return *_OPTIONS, *aliasing, *_exactness(self.compiler), *self.flags.compile, *_LIBRARY

    @property
    def identity(self) -> str:
        """Everything but the source that decides what a build produces. Cray's flags do not name the GPU."""
        return "\n".join((*self.compiler.command, self.compiler.banner, self.arch, *self.options, *self.flags.link))

    def build(self, source: str, library: Path) -> None:
        path = library.with_suffix(".cpp")
        path.write_text(f'#line 1 "<stdin>"\n{source}', encoding="utf-8")  # the name that marks an error as ours
        command = [*self.compiler.command, *self.options, path.name, "-o", library.name, *self.flags.link, "-lm"]
        outcome = run(command, timeout=_BUILD_SECONDS, cwd=path.parent, env={"TMPDIR": str(path.parent)})
        if not outcome.ok:
            found = build_problem(outcome, _BUILD_SECONDS)
            raise BuildFailure(f"{found.message} {found.fix}{_defects(self.compiler, self.vendor)}")


def _exactness(compiler: Compiler) -> tuple[str, ...]:
    """icpx reorders sums and flushes subnormals by default, and assumes that no array has 4 GiB."""
    if compiler.family is not Family.INTEL:
        return ()
    # -fp-model does not reach the driver's compiler, where OpenCL lets a float's quotient and root be 2.5 ulp off.
    rounding = ("-Xopenmp-target-backend", "-cl-fp32-correctly-rounded-divide-sqrt")
    large = () if visibility.intel_cpu_setting() else ("-fopenmp-target-buffers=4GB",)  # a CPU's runtime refuses it
    # `dynamic` keeps comparisons from being merged into a test of class, which is wrong for negative subnormals.
    return "-fp-model=precise", "-fdenormal-fp-math=dynamic", *rounding, *large


def _name(compiler: Compiler) -> str:
    return f"{compiler.family} {dotted(compiler.version)}".strip()


def _defects(compiler: Compiler, vendor: Vendor) -> str:
    own = [defect for defect in known_defects(compiler, vendor) if defect.vendor is vendor]
    return "".join(f" Known defect: {defect.reason}" for defect in own)


def _commands() -> Iterator[tuple[str, ...]]:
    if chosen := os.environ.get(VARIABLE, "").strip():
        try:
            yield discovery.command_from(chosen, VARIABLE)
        except InputError as error:
            raise DeviceUnavailable(str(error)) from None
        return
    for candidate in discovery.discover([]):
        if (candidate.language or language_of(candidate.command[0])) is Language.CXX:
            yield candidate.command


def _probe_key(offload: OffloadCompiler) -> str:
    program = os.stat(shutil.which(offload.compiler.command[0]) or offload.compiler.command[0])
    return f"{offload.identity}\0{program.st_size}\0{program.st_mtime_ns}"


def _still_offloads(key: str) -> bool:
    """The cache saves a probe's build and never its run: the driver and the environment change from day to day."""
    if (program := store.get("probes", key)) is None:
        return False
    with executables.lent("probes", key, program) as path:
        return gives_right_answer(path, _PROBE_SECONDS)


def _try(compiler: Compiler, vendor: Vendor, arch: str) -> Flags | Problem:
    """Flags with which a child process has just run a region on the device, or what stopped the best attempt."""
    candidates = flags.candidates(compiler, Model.OPENMP, vendor, arch)
    keys = {candidate: _probe_key(OffloadCompiler(compiler, vendor, arch, candidate)) for candidate in candidates}
    if proven := next((candidate for candidate in candidates if _still_offloads(keys[candidate])), None):
        return proven
    attempts, extra = [], (BASIC_LEVEL, *_exactness(compiler))
    for candidate in candidates:
        (result,) = probe(
            compiler, ProbeTarget(Model.OPENMP, vendor, arch), candidate, "openmp.c", _PROBE_SECONDS, extra
        )
        if result.stage is ProbeStage.RIGHT_ANSWER:
            store.put("probes", keys[candidate], result.program, executable=True)
            return candidate
        if stranger := re.search(
            r"(/\S+/libomp\S*): (no version information|version .* not found)", "\n".join(result.log)
        ):
            message = f"Its programs load {stranger[1]}, which is another compiler's runtime."
            return problem("library-path-only", message, "Take that folder off LD_LIBRARY_PATH.")
        attempts.append(result)
    best = max(attempts, key=lambda result: result.stage, default=None)
    return (best and best.problem) or problem("no-offload-support", "It cannot offload to this target.")


def offload_compiler(vendor: Vendor, arch: str) -> OffloadCompiler:
    """OUTBOARD_OMP_CXX if set, else the first C++ compiler in CXX or on PATH that is proved to offload.

    For Vendor.HOST that may be icpx, with Intel's OpenCL runtime for CPUs.
    """
    for switch in machine.environment_problems([Model.OPENMP, vendor]):
        raise DeviceUnavailable(f"the omp device cannot run: {switch.message} {switch.fix}")
    reasons: dict[object, str] = {}
    for command in _commands():
        try:
            compiler = identify(command, Language.CXX)
        except CompilerFailed as failure:
            reasons[command] = str(failure)
            continue
        if (key := (compiler.family, compiler.version)) not in reasons:
            through_opencl = vendor is Vendor.HOST and compiler.family is Family.INTEL
            maker = Vendor.INTEL if through_opencl and visibility.intel_cpu_setting() else vendor
            found = _try(compiler, maker, arch)
            if isinstance(found, Flags):
                return OffloadCompiler(compiler, maker, arch, found)
            fix = _THROUGH_OPENCL if through_opencl else found.fix
            said = f"[{found.code}] {found.message} {fix}{_defects(compiler, vendor)}"
            reasons[key] = f"{shlex.join(command)} ({_name(compiler)}): {said}"
    target = "the CPU" if vendor is Vendor.HOST else arch or vendor
    lines = [f"the omp device needs a C++ compiler that can offload to {target}, and none was found."]
    lines += [f"  {reason}" for reason in reasons.values()]
    raise DeviceUnavailable("\n".join([*lines, f"{_INSTALL}; or name a compiler in {VARIABLE}."]))
