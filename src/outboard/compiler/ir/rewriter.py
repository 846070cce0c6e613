"""The common part of the passes: copy a kernel node by node, with a hook for the nodes that a pass changes."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir.builder import Builder
from outboard.compiler.ir.nodes import Const, Operand

N = TypeVar("N", bound=ir.Node)


def clone(node: N, **changes: Any) -> N:
    twin = object.__new__(type(node))
    vars(twin).update(vars(node), **changes)
    return twin


class Rewriter:
    def __init__(self, builder: Builder | None = None) -> None:
        self.b = builder or Builder()
        self.values: dict[ir.Node, Operand] = {}

    def run(self, kernel: ir.Kernel) -> ir.Kernel:
        self.values.update((parameter, parameter) for parameter in kernel.parameters)
        self.body(kernel.body)
        return replace(kernel, body=self.b.body)

    def get(self, operand: Operand) -> Operand:
        return operand if isinstance(operand, Const) else self.values.get(operand, operand)

    def args(self, node: ir.Node) -> tuple[Operand, ...]:
        return tuple(map(self.get, node.args))

    def body(self, nodes: ir.Body) -> None:
        for node in nodes:
            if self.b.body and isinstance(self.b.body[-1], ir.Exit):
                break
            self.b.place = node.place
            self.visit(node)

    def visit(self, node: ir.Node) -> None:
        self.copy(node)

    def copy(self, node: ir.Node, **changes: Any) -> None:
        if isinstance(node, ir.Op):
            self.values[node] = self.b.op(node.opcode, *self.args(node), type=node.type, width=node.width)
            return
        changes = {"args": self.args(node), "bodies": tuple([] for _ in node.bodies), **changes}
        twin = self.values[node] = self.b.emit(clone(node, **changes))
        self.values.update((parameter, parameter) for parameter in ir.supplied_by(node))
        for old, new in zip(node.bodies, twin.bodies, strict=True):
            with self.b.inside(new):
                self.nested(node, old)

    def nested(self, owner: ir.Node, nodes: ir.Body) -> None:
        self.body(nodes)


class Duplicator(Rewriter):
    """Makes a copy that can stand beside the original: it has variables, labels and loop indices of its own."""

    def __init__(self, outside: Rewriter) -> None:
        """`outside` has reached the original."""
        super().__init__(outside.b)
        self.outside = outside
        self.twins: dict[Any, Any] = {}

    def get(self, operand: Operand) -> Operand:
        return super().get(operand) if operand in self.values else self.outside.get(operand)

    def visit(self, node: ir.Node) -> None:
        twins = self.twins
        match node:
            case ir.Declare() | ir.Assign():
                if isinstance(node, ir.Declare):
                    twins.update((variable, replace(variable)) for variable in node.variables)
                self.copy(node, variables=[twins.get(variable, variable) for variable in node.variables])
            case ir.Read():
                self.copy(node, variable=twins.get(node.variable, node.variable))
            case ir.Block():
                twins[node.label] = replace(node.label)
                self.copy(node, label=twins[node.label])
            case ir.Exit():
                self.copy(node, label=twins.get(node.label, node.label))
            case ir.For():
                twins[node.index] = clone(node.index)
                self.copy(node, index=twins[node.index])
            case _:
                self.copy(node)

    def nested(self, owner: ir.Node, nodes: ir.Body) -> None:
        if isinstance(owner, ir.For):
            self.values[owner.index] = self.twins[owner.index]
        self.body(nodes)


def parallel_twin(outside: Rewriter, loop: ir.Parallel, **changes: Any) -> None:
    """Emits a copy of a loop without scratch or parallel loops in it, to stand on another path than the original."""
    b, twin, indices = outside.b, Duplicator(outside), [clone(index) for index in loop.indices]
    twin.values.update(zip(loop.indices, indices, strict=True))
    with b.inside(b.emit(clone(loop, args=outside.args(loop), indices=indices, bodies=([],), **changes)).bodies[0]):
        twin.body(loop.bodies[0])


def combine(
    reduction: ir.Reduction, left: Sequence[Operand], right: Sequence[Operand], op: Callable[..., Operand]
) -> list[Operand]:
    """Emit one step of a reduction, through `op`, which has the signature of `Builder.op`."""
    values: dict[Operand, Operand] = dict(zip([*reduction.left, *reduction.right], [*left, *right], strict=True))
    for step in reduction.steps:
        assert isinstance(step, ir.Op)
        values[step] = op(step.opcode, *(values.get(arg, arg) for arg in step.args), type=step.type)
    return [values.get(result, result) for result in reduction.results]


def accumulate(b: Builder, reduction: ir.Reduction, into: list[ir.Variable], values: Sequence[Operand]) -> None:
    b.assign(into, combine(reduction, [b.read(variable) for variable in into], values, b.op))
