"""How each value of a loop differs from lane to lane, and where lanes part ways.

A value's stride is 0 if it is uniform, k if it grows by k from one lane to the next, and None if it is varying.
These hold among the lanes that are running: one that has left a block no longer counts inside it.
"""

from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.nodes import Const, Operand
from outboard.compiler.ir.scalars import I64

Stride = int | None


class Uniformity:
    def __init__(self, loop: ir.Parallel, ignores_wraps: bool = False) -> None:
        self._ignores_wraps = ignores_wraps  # for a guess at what is left once checks are hoisted
        self._strides: dict[object, Stride] = {loop.indices[-1]: 1}
        self.masked_exits: set[ir.Exit] = set()  # taken by some lanes while others go on
        self.masked_labels: set[ir.Label] = set()
        self.blended: set[tuple[ir.Assign, ir.Variable]] = set()  # must spare values of lanes that are elsewhere
        self._depths: dict[object, int] = {}
        self._loops = 0
        self._unset: dict[ir.Variable, int] = {}  # with the number of loops around its declaration
        self._changed = True
        while self._changed:
            self._changed = False
            self._visit(loop.bodies[0], [])

    def stride(self, value: Operand | ir.Variable) -> Stride:
        return self._strides.get(value, 0)

    def is_uniform(self, *values: Operand) -> bool:
        return all(self.stride(value) == 0 for value in values)

    def _visit(self, body: ir.Body, parted: list[ir.Node | None]) -> None:
        """`parted` has each enclosing statement in which lanes may part ways, and None for each other."""
        for node in body:
            match node:
                case ir.Declare():
                    self._depths.update((variable, len(parted)) for variable in node.variables)
                    self._unset.update(dict.fromkeys(node.variables, self._loops))
                case ir.Assign():
                    for variable, value in zip(node.variables, node.args, strict=True):
                        around = filter(None, parted[self._depths[variable] :])
                        is_parted = any(variable not in getattr(statement, "dead_after", ()) for statement in around)
                        if self._unset.pop(variable, None) != self._loops and is_parted:
                            self.blended.add((node, variable))
                        self._join(variable, None if is_parted else self.stride(value))
                case ir.Exit() if any(parted[self._depths[node.label] + 1 :]) and node not in self.masked_exits:
                    self.masked_exits.add(node)
                    self.masked_labels.add(node.label)
                    self._changed = True
                case ir.Block():
                    self._depths[node.label] = len(parted)
                    self._visit(node.bodies[0], [*parted, node if node.label in self.masked_labels else None])
                case ir.Versioned():
                    for inner in node.bodies:
                        self._visit(inner, parted)
                case ir.Check() | ir.Guard():
                    pass
                case ir.If() | ir.For() | ir.Loop():
                    if isinstance(node, ir.For):
                        self._strides[node.index] = self.stride(node.args[0])
                    self._loops += not isinstance(node, ir.If)
                    for inner in node.bodies:
                        self._visit(inner, [*parted, None if self.is_uniform(*node.args) else node])
                    self._loops -= not isinstance(node, ir.If)
                case _:
                    self._strides[node] = self._stride_of(node)

    def _join(self, variable: ir.Variable, stride: Stride) -> None:
        known = self._strides.get(variable, "unknown")
        joined = stride if known in ("unknown", stride) else None
        self._changed |= joined != known
        self._strides[variable] = joined

    def _stride_of(self, node: ir.Node) -> Stride:
        if isinstance(node, ir.Read):
            return self.stride(node.variable)
        if isinstance(node, ir.Atomic) or (isinstance(node, ir.Load) and node.private):
            return None
        if self.is_uniform(*node.args):
            return 0
        strides = [stride for arg in node.args if (stride := self.stride(arg)) is not None]
        if not isinstance(node, ir.Op) or node.type != I64 or len(strides) < len(node.args):
            return None
        factors = [int(arg.value) for arg in node.args if isinstance(arg, Const)]
        match node.opcode, strides, factors:
            case ops.ADD, [a, b], _:
                return I64.wrap(a + b) or None
            case ops.SUB, [a, b], _:
                return I64.wrap(a - b) or None
            case ops.WRAP, [a, 0], _ if self._ignores_wraps:
                return a
            case ops.NEG, [a], _:
                return I64.wrap(-a)
            case ops.MUL, [a, b], [factor]:
                return I64.wrap((a + b) * factor) or None
        return None
