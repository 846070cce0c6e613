"""The order of the passes for `cuda`, `cuda-emulator` and `omp`."""

from dataclasses import dataclass
from functools import partial

from outboard.compiler.analysis import scopes
from outboard.compiler.ir import gpu as gpu_ir
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir.builder import ZERO
from outboard.compiler.ir.nodes import Const
from outboard.compiler.passes.common.simplify import eliminate_dead_code, simplify
from outboard.compiler.passes.gpu.barriers import place_barriers
from outboard.compiler.passes.gpu.placement import State, prepare
from outboard.compiler.passes.gpu.single_thread import guard_team_writes
from outboard.compiler.passes.gpu.stages import cut_into_stages
from outboard.compiler.passes.gpu.team_memory import place_team_memory
from outboard.compiler.passes.gpu.threads import map_to_threads
from outboard.compiler.pipeline import optimise, run_passes
from outboard.compiler.printers.cuda import CudaPrinter
from outboard.compiler.printers.gpu import GpuPrinter
from outboard.compiler.printers.omp import OmpPrinter


@dataclass
class GpuProgram:
    """`text` defines one function for each of the plan's stages, with the name in `entries`."""

    plan: gpu_ir.Plan
    text: str
    entries: list[str]


def for_cuda(kernel: ir.Kernel) -> GpuProgram:
    return _print(_plan(kernel, is_cuda=True), CudaPrinter)


def for_omp(kernel: ir.Kernel) -> GpuProgram:
    return _print(_plan(kernel, is_cuda=False), OmpPrinter)


def _print(plan: gpu_ir.Plan, language: type[GpuPrinter]) -> GpuProgram:
    printers = [language(stage, number) for number, stage in enumerate(plan.stages)]
    functions = "\n".join(printer.text() for printer in printers)
    uses_math = any(printer.uses_math for printer in printers)
    return GpuProgram(plan, language.module(functions, uses_math), [printer.entry for printer in printers])


def _plan(kernel: ir.Kernel, is_cuda: bool) -> gpu_ir.Plan:
    results = len(kernel.body[-1].args)
    state = State(results)
    plan = cut_into_stages(run_passes(optimise(kernel), partial(prepare, state=state)), state, results)
    run_passes(plan.host, _cutting)
    for stage in plan.stages:
        _lower(stage, is_cuda)
    return plan


def _cutting(kernel: ir.Kernel) -> ir.Kernel:
    """Stands for `cut_into_stages` among the passes, so that its output is verified too."""
    return kernel


def _lower(stage: gpu_ir.Stage, is_cuda: bool) -> None:
    loop = stage.kernel.body[-1]
    assert isinstance(loop, ir.Parallel)
    # A team with no lanes and no memory of its own is just an item.
    has_lanes_or_memory = scopes.holds(loop.bodies[0], ir.Parallel, ir.Allocate) or loop.args[-1] != ZERO
    stage.shares_items = loop.kind == "teams" and has_lanes_or_memory
    lanes = [node for node in ir.walk(loop.bodies[0]) if isinstance(node, ir.Parallel)]
    stage.widest = max(map(_most_items, lanes), default=1) if stage.shares_items else gpu_ir.MAX_TEAM_SIZE
    stage.kernel = run_passes(
        stage.kernel,
        _cutting,
        *[guard_team_writes] * stage.shares_items,
        partial(map_to_threads, stage=stage, has_shuffles=is_cuda),
        simplify,
        partial(place_barriers, loop=loop),
        partial(place_team_memory, stage=stage, loop=loop, has_room_on_chip=is_cuda),
        eliminate_dead_code,
    )


def _most_items(lanes: ir.Parallel) -> int:
    items = 1
    for extent in lanes.extents:
        items *= int(extent.value) if isinstance(extent, Const) else gpu_ir.MAX_TEAM_SIZE
    return min(items, gpu_ir.MAX_TEAM_SIZE)
