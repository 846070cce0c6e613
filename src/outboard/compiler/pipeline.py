"""The order of the passes, for each kind of device."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from outboard.compiler import ir
from outboard.compiler.passes.confine import confine
from outboard.compiler.passes.distribute import distribute
from outboard.compiler.passes.group_gathers import group_gathers
from outboard.compiler.passes.hoist_keys import hoist_keys
from outboard.compiler.passes.hold import hold
from outboard.compiler.passes.lane_atomics import lane_atomics
from outboard.compiler.passes.promote_locals import promote_locals
from outboard.compiler.passes.refill import refill
from outboard.compiler.passes.schedule import schedule
from outboard.compiler.passes.simplify import simplify, sweep
from outboard.compiler.passes.split import split
from outboard.compiler.passes.vectorise import vectorise
from outboard.compiler.printers.cpu import CpuPrinter
from outboard.compiler.report import REFILLED, LoopReport
from outboard.compiler.verify import verify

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
        confine,
        partial(refill, register_bytes=register_bytes),
        partial(vectorise, register_bytes=register_bytes, reports=vectorised),
        simplify,
        lane_atomics,
        partial(split, register_bytes=register_bytes),
        sweep,
        group_gathers,
        schedule,
        hoist_keys,
        hold,
    )
    reports = [LoopReport(loop.place) if loop.kind == "teams" else vectorised.pop(0) for loop in loops]
    for report, loop in zip(reports, loops, strict=True):
        report.kind = loop.kind
    is_refilled = any(REFILLED in report.notes for report in reports)
    return Program(CpuPrinter(kernel).text(overlap_chains=is_refilled), reports)
