"""The order of the passes, for each kind of device."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir.verify import verify
from outboard.compiler.passes.common.hoist_invariants import hoist_invariants
from outboard.compiler.passes.common.promote_locals import promote_locals
from outboard.compiler.passes.common.simplify import eliminate_dead_code, simplify
from outboard.compiler.passes.cpu.distribute import distribute
from outboard.compiler.passes.cpu.group_gathers import group_gathers
from outboard.compiler.passes.cpu.merge_atomics import merge_atomics
from outboard.compiler.passes.cpu.pin_loads import pin_loads
from outboard.compiler.passes.cpu.refill import refill
from outboard.compiler.passes.cpu.schedule import schedule
from outboard.compiler.passes.cpu.sink_variables import sink_variables
from outboard.compiler.passes.cpu.split_vectors import split_vectors
from outboard.compiler.passes.cpu.vectorise import vectorise
from outboard.compiler.printers.cpu import CpuPrinter
from outboard.compiler.report import REFILLED, LoopReport

Pass = Callable[[ir.Kernel], ir.Kernel]


@dataclass
class Program:
    text: str
    loops: list[LoopReport]


def run_passes(kernel: ir.Kernel, *passes: Pass) -> ir.Kernel:
    verifying = os.environ.get("OUTBOARD_VERIFY_IR") == "1"
    for step in passes:
        kernel = step(kernel)
        if verifying:
            verify(kernel, getattr(step, "func", step).__name__)
    return kernel


def front_end(kernel: ir.Kernel) -> ir.Kernel:
    """Stands for the front end among the passes, so that its output is verified too."""
    return kernel


def optimise(kernel: ir.Kernel) -> ir.Kernel:
    """The passes that every device shares."""
    return run_passes(kernel, front_end, simplify, promote_locals, simplify)


def for_cpu(kernel: ir.Kernel, register_bytes: int) -> Program:
    kernel = optimise(kernel)
    loops = [node for node in ir.walk(kernel.body) if isinstance(node, ir.Parallel)]
    vectorised: list[LoopReport] = []
    kernel = run_passes(
        kernel,
        partial(distribute, register_bytes=register_bytes),
        sink_variables,
        partial(refill, register_bytes=register_bytes),
        partial(vectorise, register_bytes=register_bytes, reports=vectorised),
        simplify,
        merge_atomics,
        partial(split_vectors, register_bytes=register_bytes),
        eliminate_dead_code,
        group_gathers,
        schedule,
        hoist_invariants,
        pin_loads,
    )
    reports = [LoopReport(loop.place) if loop.kind == "teams" else vectorised.pop(0) for loop in loops]
    for report, loop in zip(reports, loops, strict=True):
        report.kind = loop.kind
    is_refilled = any(REFILLED in report.notes for report in reports)
    return Program(CpuPrinter(kernel).text(overlap_chains=is_refilled), reports)
