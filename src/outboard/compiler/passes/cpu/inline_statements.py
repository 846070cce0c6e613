"""Runs a small array statement where it stands in a serial loop, whenever it is too short to repay a task.

Assumes lowered IR. Guarantees that the statement's own loop remains, for when it is long.

    for i < n { parallel k < i { s += a[i, k] } }
becomes
    for i < n { if i is small { lanes k < i { s += a[i, k] } } else { parallel k < i { s += a[i, k] } } }
"""

from functools import partial, reduce

from outboard.compiler.analysis import scopes
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.rewriter import Rewriter, parallel_twin
from outboard.compiler.passes.common.serialise import serial_twin

_LARGEST_BODY = 32  # nodes; a larger one outweighs its task's start, and a second copy would slow the C++ compiler
_MOST_ITEMS = 128


def inline_statements(kernel: ir.Kernel) -> ir.Kernel:
    serial = (node for node in ir.walk(kernel.body) if isinstance(node, ir.For | ir.Loop))
    found = {node for loop in serial for node in ir.walk([loop]) if _is_small_statement(node)}
    return _Inliner(found).run(kernel) if found else kernel


def _is_small_statement(node: ir.Node) -> bool:
    if not (isinstance(node, ir.Parallel) and node.is_statement and node.kind != "lanes"):
        return False
    body = node.bodies[0]
    is_flat = not scopes.holds(body, ir.For, ir.Loop, ir.Parallel, ir.Atomic) and not any(map(ir.is_math, body))
    return is_flat and len([*ir.walk(body)]) <= _LARGEST_BODY


class _Inliner(Rewriter):
    def __init__(self, found: set[ir.Node]) -> None:
        super().__init__()
        self.found = found

    def visit(self, node: ir.Node) -> None:
        if not (isinstance(node, ir.Parallel) and node in self.found):
            self.copy(node)
            return
        b = self.b
        extents = [b.op(ops.MIN, self.get(extent), _MOST_ITEMS + 1) for extent in node.extents]
        is_short = b.op(ops.LE, reduce(partial(b.op, ops.MUL), extents), _MOST_ITEMS)
        in_place = serial_twin if node.kind == "teams" else partial(parallel_twin, kind="lanes")
        b.either(is_short, lambda: in_place(self, node), lambda: self.copy(node))
