"""Places a barrier wherever one thread's write is ordered against another thread's read or write.

Assumes `threads.map_to_threads`. It follows the accesses made since the last barrier along every path, around loops
too, and puts a barrier before the first access that conflicts with one of them. Each scratch array and each block of
team memory is known to be apart from the rest; a kernel's arguments may overlap, so they count as one array.

    divergent { s[thread] = 1 }; for k { divergent { p += s[k] } }
becomes
    divergent { s[thread] = 1 }; barrier; for k { divergent { p += s[k] } }
"""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from outboard.compiler.ir import gpu as gpu_ir
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.nodes import Operand
from outboard.compiler.ir.rewriter import clone
from outboard.compiler.ir.scalars import POINTER

_ARGUMENTS, _ANYWHERE = "arguments", "anywhere"


class _Touch(NamedTuple):
    array: object
    writes: bool
    single_thread: bool


_Touches = frozenset[_Touch]
_NONE: _Touches = frozenset()


def _conflict(earlier: _Touches, later: _Touches) -> bool:
    return any(
        (a.writes or b.writes)
        and not (a.single_thread and b.single_thread)
        and (a.array == b.array or _ANYWHERE in (a.array, b.array))
        for a in earlier
        for b in later
    )


@dataclass
class _Placed:
    """Code with its barriers, and the accesses since the last one: at its end, and at its exits."""

    body: ir.Body
    open: _Touches
    exits: dict[ir.Label, _Touches] = field(default_factory=dict)
    barriers: int = 0

    def absorb(self, part: "_Placed") -> None:
        self.barriers += part.barriers
        for label, touches in part.exits.items():
            self.exits[label] = self.exits.get(label, _NONE) | touches


def place_barriers(kernel: ir.Kernel, loop: ir.Parallel) -> ir.Kernel:
    """`loop` is the stage's loop, as it was before it was mapped to threads."""
    return replace(kernel, body=_Placer(kernel, loop).sequence(kernel.body, _NONE).body)


class _Placer:
    def __init__(self, kernel: ir.Kernel, loop: ir.Parallel) -> None:
        self.loop = loop
        self.assigned: dict[ir.Variable, list[Operand]] = defaultdict(list)
        for node in ir.walk(kernel.body):
            if isinstance(node, ir.Assign):
                for variable, value in zip(node.variables, node.args, strict=True):
                    self.assigned[variable].append(value)
        self.known: dict[tuple[ir.Node, _Touches], _Placed] = {}

    def _arrays(self, pointer: Operand) -> set[object]:
        found: set[object] = set()
        seen, waiting = set(), [pointer]
        while waiting:
            if (value := waiting.pop()) in seen or value.type != POINTER:
                continue
            seen.add(value)
            if isinstance(value, ir.Op) and value.opcode is ops.OFFSET and value.args[0] is self.loop.scratch:
                found.add(value.args[1])
            elif isinstance(value, ir.Op | ir.Read):
                waiting += value.args if isinstance(value, ir.Op) else self.assigned[value.variable]
            elif isinstance(value, ir.Allocate):
                found.add(value)
            else:
                found.add(_ANYWHERE if isinstance(value, ir.Load) else _ARGUMENTS)
        return found

    def _touches(self, statement: ir.Node) -> _Touches:
        single_thread = isinstance(statement, gpu_ir.Divergent) and statement.single_thread
        return frozenset(
            _Touch(array, not isinstance(node, ir.Load), single_thread)
            for node in ir.walk([statement])
            if isinstance(node, ir.Access) and not node.private
            for array in self._arrays(node.args[0])
        )

    def sequence(self, nodes: ir.Body, before: _Touches) -> _Placed:
        whole = _Placed([], before)
        for node in nodes:
            if not (node.bodies or isinstance(node, ir.Access | ir.Exit)):
                whole.body.append(node)
                continue
            if (node, whole.open) not in self.known:
                self.known[node, whole.open] = self._statement(node, whole.open)
            part = self.known[node, whole.open]
            whole.absorb(part)
            whole.body += part.body
            whole.open = part.open
        return whole

    def _statement(self, node: ir.Node, before: _Touches) -> _Placed:
        if isinstance(node, ir.Exit):
            return _Placed([node], _NONE, {node.label: before})
        if isinstance(node, ir.Access | gpu_ir.Divergent):
            touches = self._touches(node)
            if _conflict(before, touches):
                return _Placed([gpu_ir.Barrier(place=node.place), node], touches, barriers=1)
            return _Placed([node], before | touches)
        if isinstance(node, ir.For | ir.Loop):
            as_is, fenced = self._loop(node, before), self._loop(node, _NONE)
            if as_is.barriers <= fenced.barriers:
                return as_is
            # One barrier before the loop saves one in every round.
            return replace(fenced, body=[gpu_ir.Barrier(place=node.place), *fenced.body], barriers=fenced.barriers + 1)
        sides = [self.sequence(side, before) for side in node.bodies]
        whole = _Placed(
            [clone(node, bodies=tuple(side.body for side in sides))], _NONE.union(*(side.open for side in sides))
        )
        for side in sides:
            whole.absorb(side)
        if isinstance(node, ir.Block):
            whole.open |= whole.exits.pop(node.label, _NONE)
        return whole

    def _loop(self, node: ir.For | ir.Loop, entry: _Touches) -> _Placed:
        # The teams that one block runs in turn are independent, but they use the same team memory.
        is_over_teams = isinstance(node, ir.For) and node.index is self.loop.indices[0]
        while True:
            inner = self.sequence(node.bodies[0], entry)
            carried = {touch for touch in inner.open if not (is_over_teams and touch.array == _ARGUMENTS)}
            if carried <= entry:
                after = entry | inner.open if isinstance(node, ir.For) else _NONE
                return replace(inner, body=[clone(node, bodies=(inner.body,))], open=after)
            entry |= carried
