"""Turns each bounds check that is left into a branch.

Assumes that vector checks are gone. Guarantees that no `Check` remains.

    check k < n      becomes      if u64(n) <= u64(k) { fail }
"""

from outboard.compiler.analysis import scopes
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir.expansions import is_outside
from outboard.compiler.ir.rewriter import Rewriter


def expand_checks(kernel: ir.Kernel) -> ir.Kernel:
    return _Expander().run(kernel) if scopes.holds(kernel.body, ir.Check) else kernel


class _Expander(Rewriter):
    def visit(self, node: ir.Node) -> None:
        if not isinstance(node, ir.Check):
            self.copy(node)
            return
        position, extent, shown = self.args(node)
        with self.b.when(is_outside(self.b, position, extent)):
            self.b.emit(ir.Fail(number=node.number, args=(shown, extent)))
