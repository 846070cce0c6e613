"""The order of the passes: those that every device shares, and the CPU's."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import partial

from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir.verify import verify
from outboard.compiler.passes.common.drop_proved_checks import drop_proved_checks
from outboard.compiler.passes.common.expand_checks import expand_checks
from outboard.compiler.passes.common.hoist_invariants import hoist_invariants
from outboard.compiler.passes.common.keep_live_blocks import keep_live_blocks
from outboard.compiler.passes.common.lower import lower
from outboard.compiler.passes.common.promote_locals import promote_locals
from outboard.compiler.passes.common.protect_updates import protect_updates
from outboard.compiler.passes.common.refuse_races import refuse_races
from outboard.compiler.passes.common.settle_slices import settle_slices
from outboard.compiler.passes.common.share_readings import share_readings
from outboard.compiler.passes.common.simplify import eliminate_dead_code, simplify
from outboard.compiler.passes.common.wrap_remainders import wrap_remainders
from outboard.compiler.passes.cpu.carry_stores import carry_stores
from outboard.compiler.passes.cpu.distribute import distribute
from outboard.compiler.passes.cpu.expand_powers import expand_powers
from outboard.compiler.passes.cpu.group_gathers import group_gathers
from outboard.compiler.passes.cpu.hoist_checks import hoist_checks
from outboard.compiler.passes.cpu.inline_statements import inline_statements
from outboard.compiler.passes.cpu.limit_stack import limit_stack
from outboard.compiler.passes.cpu.merge_atomics import merge_atomics
from outboard.compiler.passes.cpu.peel_edges import peel_edges
from outboard.compiler.passes.cpu.pin_loads import pin_loads
from outboard.compiler.passes.cpu.poll_interrupts import poll_interrupts
from outboard.compiler.passes.cpu.refill import refill
from outboard.compiler.passes.cpu.schedule import schedule
from outboard.compiler.passes.cpu.share_functions import share_functions
from outboard.compiler.passes.cpu.sink_variables import sink_variables
from outboard.compiler.passes.cpu.spare_blends import spare_blends
from outboard.compiler.passes.cpu.split_vectors import split_vectors
from outboard.compiler.passes.cpu.suspend import suspend
from outboard.compiler.passes.cpu.vectorise import vectorise
from outboard.compiler.passes.cpu.widen_ranges import widen_ranges
from outboard.compiler.passes.cpu.widen_turns import widen_turns
from outboard.compiler.printers.cpu import CpuPrinter
from outboard.compiler.report import REFILLED, LoopReport

Pass = Callable[[ir.Kernel], ir.Kernel]
Observer = Callable[[str, ir.Kernel], None]
_observer: ContextVar[Observer | None] = ContextVar("observer", default=None)


@dataclass
class CpuProgram:
    text: str
    loops: list[LoopReport]
    remarks: list[str]


@contextmanager
def observing(observer: Observer) -> Iterator[None]:
    """Meanwhile, `observer` is given the name and the result of each pass that runs."""
    token = _observer.set(observer)
    try:
        yield
    finally:
        _observer.reset(token)


def passed(name: str, kernel: ir.Kernel, is_new: bool = True) -> ir.Kernel:
    if is_new and os.environ.get("OUTBOARD_VERIFY_IR") == "1":
        verify(kernel, name)
    if observer := _observer.get():
        observer(name, kernel)
    return kernel


def run_passes(kernel: ir.Kernel, *passes: Pass) -> ir.Kernel:
    for step in passes:
        kernel = passed(getattr(step, "func", step).__name__, result := step(kernel), is_new=result is not kernel)
    return kernel


def analyse(kernel: ir.Kernel) -> ir.Kernel:
    """From the front end's IR to the last that every device starts from. It still has its arrays."""
    return run_passes(
        passed("front_end", kernel), simplify, drop_proved_checks, settle_slices, refuse_races, share_readings
    )


def to_pointers(kernel: ir.Kernel) -> ir.Kernel:
    return run_passes(kernel, protect_updates, wrap_remainders, lower, promote_locals, simplify, keep_live_blocks)


def for_cpu(kernel: ir.Kernel, register_bytes: int) -> CpuProgram:
    kernel = run_passes(
        to_pointers(kernel),
        expand_powers,
        peel_edges,
        partial(widen_turns, register_bytes=register_bytes),
        partial(widen_ranges, register_bytes=register_bytes),
        inline_statements,
    )
    loops = [node for node in ir.walk(kernel.body) if isinstance(node, ir.Parallel)]
    vectorised: list[LoopReport] = []
    kernel = run_passes(
        kernel,
        partial(distribute, register_bytes=register_bytes),
        spare_blends,
        sink_variables,
        partial(refill, register_bytes=register_bytes),
        partial(suspend, register_bytes=register_bytes),
        hoist_checks,
        carry_stores,
        partial(vectorise, register_bytes=register_bytes, reports=vectorised),
        expand_checks,
        simplify,
        poll_interrupts,
        merge_atomics,
        partial(split_vectors, register_bytes=register_bytes),
        eliminate_dead_code,
        group_gathers,
        limit_stack,
        schedule,
        hoist_invariants,
        pin_loads,
        share_functions,
    )
    reports = []
    for loop in loops:  # a pass may have found that one does nothing
        if loop.kind == "teams" or (vectorised and vectorised[0].place == loop.place):
            report = LoopReport(loop.place) if loop.kind == "teams" else vectorised.pop(0)
            reports.append(replace(report, kind=loop.kind, written_as=loop.written_as))
    is_refilled = any(REFILLED in report.notes for report in reports)
    return CpuProgram(CpuPrinter(kernel).text(overlap_chains=is_refilled), reports, kernel.remarks)
