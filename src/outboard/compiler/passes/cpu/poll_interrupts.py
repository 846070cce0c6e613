"""Lets Ctrl-C end a long launch, by polls in the kernel's serial loops and in the outer two loops of each task.

Assumes vectorised IR. A poll counts down in memory, which would slow a small innermost loop, so that runs in strips
with a poll between them. A short loop never reaches one.

    for i < n { s += x[i] }      becomes      loop { for i in the next strip { s += x[i] }; if at n { exit }; poll }
"""

import math

from outboard.compiler.analysis.intervals import Intervals
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.builder import ZERO
from outboard.compiler.ir.nodes import Const
from outboard.compiler.ir.rewriter import Rewriter
from outboard.compiler.ir.scalars import I64

_LEVELS = 2
_STRIP = 2**22  # operations
_SHORT = 1024  # turns
_SMALL = 200  # nodes


def poll_interrupts(kernel: ir.Kernel) -> ir.Kernel:
    return _Poller().run(kernel)


def _is_long(node: ir.Node) -> bool:
    return isinstance(node, ir.For | ir.Loop) and _turns(node) > _SHORT


def _counts_as_level(loop: ir.Node) -> bool:
    """Not one with constant bounds, nor one that only resumes the loop inside it."""
    if isinstance(loop, ir.Loop):
        return not loop.resumes
    return not all(isinstance(arg, Const) for arg in loop.args)


def _turns(node: ir.Node) -> float:
    """The most that any statement in `node` runs."""
    inner = max((_turns(each) for body in node.bodies for each in body), default=1)
    match node:
        case ir.For(args=(start, stop, Const(value=step))):
            return max(1, (Intervals().of(stop)[1] - Intervals().of(start)[0]) / step) * inner
    return math.inf if isinstance(node, ir.Loop | ir.Tasks) else inner


class _Poller(Rewriter):
    def __init__(self) -> None:
        super().__init__()
        self.levels = -1  # of loops that may still poll; there is no limit outside a task
        self.polling: set[ir.Node] = set()

    def visit(self, node: ir.Node) -> None:
        outer = self.levels
        if isinstance(node, ir.Tasks):
            self.levels = _LEVELS
        elif self.levels and _is_long(node):
            inner = list(ir.walk(node.bodies[0]))
            if len(inner) <= _SMALL and not any(isinstance(each, ir.Tasks) or _is_long(each) for each in inner):
                turns = max(_SHORT, _STRIP // sum(1 + 20 * ir.is_math(each) for each in [node, *inner]))
                (self._counted if isinstance(node, ir.For) else self._endless)(node, turns)
                return
            self.polling.add(node)
            self.levels -= _counts_as_level(node)
        self.copy(node)
        self.levels = outer

    def nested(self, owner: ir.Node, nodes: ir.Body) -> None:
        if owner in self.polling:
            self.b.emit(ir.Poll())
        self.body(nodes)

    def _counted(self, loop: ir.Node, turns: int) -> None:
        b, (start, stop, step) = self.b, self.args(loop)
        assert isinstance(step, Const)
        (reached,) = b.variables("strip", [start])
        with b.repeating() as done:
            first = b.read(reached)
            length = turns * int(step.value)
            end = b.op(ops.MIN, stop, b.op(ops.ADD, b.op(ops.MIN, first, I64.limits[1] - length), length))
            self.copy(loop, args=(first, end, step))
            with b.when(b.op(ops.EQ, end, stop)):
                b.exit(done)
            b.assign([reached], [end])
            b.emit(ir.Poll())

    def _endless(self, loop: ir.Node, turns: int) -> None:
        b = self.b
        with b.inside(b.emit(ir.Loop(bodies=([],))).bodies[0]):
            with b.counting(ZERO, Const(I64, turns)):
                self.body(loop.bodies[0])
            b.emit(ir.Poll())
