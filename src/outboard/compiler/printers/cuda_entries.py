"""The entry points of CUDA text. Each is one build of a stage, and is written when a launch first needs it."""

from collections.abc import Mapping

from outboard.compiler.ir.gpu_program import Build, GpuProgram, Launchable


def with_entries(program: GpuProgram, builds: Mapping[int, Build]) -> GpuProgram:
    """A program of just those stages, which a device can load."""
    stages = [program.stages[number] for number in builds]
    return program._replace(text=program.text + "".join(map(_entry, stages, builds.values())), stages=stages)


def _entry(stage: Launchable, build: Build) -> str:
    name = stage.entry
    facts = "".join(f" static constexpr bool {fact} = {int(fact in build.facts)};" for fact in stage.facts)
    head = f'extern "C" __global__ void OB_BOUNDS({build.team_size}, {build.teams})'
    return (
        f"struct {name}_facts {{{facts} }};\n"
        f"{head} {name}(const {name}_arguments arguments) {{ {name}_body<{name}_facts>(arguments); }}\n"
    )
