"""The matrix of OpenMP constructs that miscompile in practice."""

from collections.abc import Sequence

from outboard.build.flags import Flags
from outboard.build.identity import Compiler
from outboard.build.probe import ProbeResult, ProbeStage, ProbeTarget, probe

LEVELS = ("-O0", "-O2")
# A group is built as one program. Those that often fail to build stand alone, which saves searching for them.
GROUPS = (
    ("atomic-8", "atomic-16", "atomic-32", "atomic-64", "atomic-float", "atomic-double"),
    ("cas-8", "cas-16", "cas-32", "cas-64"),
    ("cas-128",),
    ("team-reduction", "nested-reduction", "team-loops-3d", "device-pointers", "mapped-struct"),
    ("scan",),
    ("math", "complex-math"),
)


def check(
    compiler: Compiler, target: ProbeTarget, flags: Flags, names: Sequence[str], level: str, timeout: float
) -> dict[str, ProbeResult]:
    """Each feature runs in a process of its own. A build that fails is halved until the culprits stand alone.

    So is one in which every feature crashes: a driver that compiles the image on loading refuses all of it.
    """
    functions = [name.replace("-", "_") for name in names]
    chosen = [*(f"-DWITH_{name}" for name in functions), "-DFEATURES=" + "".join(f"RUN({f})" for f in functions)]
    if "cas-128" in names:  # the host version of the region needs it
        flags = Flags(flags.compile, (*flags.link, "-latomic"))
    results = probe(compiler, target, flags, "features.c", timeout, [level, *chosen], [[name] for name in functions])
    all_crash = all(result.problem and result.problem.code == "program-failed" for result in results)
    if (results[0].stage >= ProbeStage.LINKS and not all_crash) or len(names) == 1:
        return dict(zip(names, results, strict=True))
    half = len(names) // 2
    first, second = (check(compiler, target, flags, part, level, timeout) for part in (names[:half], names[half:]))
    return first | second
