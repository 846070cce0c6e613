"""The order of the passes for `cuda`, `hip`, `cuda-emulator` and `omp`."""

from functools import partial

from outboard.compiler.analysis import scopes
from outboard.compiler.ir import gpu as gpu_ir
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir.builder import ZERO
from outboard.compiler.ir.gpu_program import MAX_TEAM_SIZE, GpuProgram
from outboard.compiler.ir.nodes import Const
from outboard.compiler.passes.common.expand_checks import expand_checks
from outboard.compiler.passes.common.simplify import eliminate_dead_code, simplify
from outboard.compiler.passes.gpu.barriers import place_barriers
from outboard.compiler.passes.gpu.placement import State, prepare
from outboard.compiler.passes.gpu.single_thread import guard_team_writes
from outboard.compiler.passes.gpu.stages import cut_into_stages
from outboard.compiler.passes.gpu.team_memory import place_team_memory
from outboard.compiler.passes.gpu.threads import map_to_threads
from outboard.compiler.passes.gpu.widen_accesses import widen_accesses
from outboard.compiler.pipeline import passed, run_passes, to_pointers
from outboard.compiler.printers.cuda import CudaPrinter
from outboard.compiler.printers.host import host_program
from outboard.compiler.printers.omp import OmpPrinter
from outboard.compiler.report import short_place


def generate(kernel: ir.Kernel, language: str) -> tuple[GpuProgram, gpu_ir.Staged]:
    """`language` is "omp", or "cuda", which HIP reads too."""
    plan, printer = _plan(kernel, language == "cuda"), {"cuda": CudaPrinter, "omp": OmpPrinter}[language]
    printers = [printer(stage, number) for number, stage in enumerate(plan.stages)]
    functions = "\n".join(each.text() for each in printers)
    text = printer.module(functions, any(each.uses_math for each in printers))
    stages = [each.stage.launchable(each.entry, sorted(each.facts)) for each in printers]
    return GpuProgram(text, stages, host_program(plan), plan.state_bytes, plan.results, plan.printed), plan


def _plan(kernel: ir.Kernel, is_cuda: bool) -> gpu_ir.Staged:
    results = len(kernel.body[-1].args)
    state = State(results)
    plan = cut_into_stages(
        run_passes(to_pointers(kernel), expand_checks, partial(prepare, state=state)), state, results
    )
    passed("cut_into_stages", plan.host)
    for stage in plan.stages:
        _lower(stage, is_cuda)
    return plan


def _lower(stage: gpu_ir.Stage, is_cuda: bool) -> None:
    loop = stage.kernel.body[-1]
    assert isinstance(loop, ir.Parallel)
    # A team with no lanes and no memory of its own is just an item.
    has_lanes_or_memory = scopes.holds(loop.bodies[0], ir.Parallel, ir.Allocate) or loop.args[-1] != ZERO
    stage.shares_items = loop.kind == "teams" and has_lanes_or_memory
    lanes = [node for node in ir.walk(loop.bodies[0]) if isinstance(node, ir.Parallel)]
    stage.widest = max(map(_most_items, lanes), default=1) if stage.shares_items else MAX_TEAM_SIZE
    stage.kernel = run_passes(
        passed("cut_into_stages", stage.kernel),
        *[guard_team_writes] * stage.shares_items,
        partial(map_to_threads, stage=stage, is_cuda=is_cuda),
        simplify,
        partial(place_barriers, loop=loop),
        *[partial(widen_accesses, stage=stage)] * is_cuda,
        partial(place_team_memory, stage=stage, loop=loop, has_room_on_chip=is_cuda),
        eliminate_dead_code,
    )


def _most_items(lanes: ir.Parallel) -> int:
    items = 1
    for extent in lanes.extents:
        items *= int(extent.value) if isinstance(extent, Const) else MAX_TEAM_SIZE
    return min(items, MAX_TEAM_SIZE)


def describe(stage: gpu_ir.Stage) -> str:
    """How a stage was mapped, for `outboard show`."""
    barriers = sum(isinstance(node, gpu_ir.Barrier) for node in ir.walk(stage.kernel.body))
    what = "serial code" if stage.kind == "serial" else f"ob.{stage.kind}"
    mapping = "a block of threads to each team" if stage.shares_items else "a thread to each item"
    detail = "one team" if stage.kind == "serial" else mapping
    return (
        f"{short_place(stage.place)}: {what} is a launch with {detail}, and {barriers} barrier{'s' * (barriers != 1)}"
    )
