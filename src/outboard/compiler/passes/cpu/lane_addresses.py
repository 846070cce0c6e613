"""What the addresses of a vectorised loop's accesses can share."""

from collections import Counter

from outboard.compiler.analysis.uniformity import Uniformity
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.builder import ZERO, Builder
from outboard.compiler.ir.nodes import Const, Operand
from outboard.compiler.ir.scalars import I64


def _without_constant(b: Builder, index: Operand, depth: int = 6) -> tuple[Operand, int]:
    """`index` as a value plus a constant."""
    match index:
        case Const(value=constant):
            return ZERO, int(constant)
        case ir.Op(opcode=ops.ADD, args=(left, right)) if depth:
            (left, first), (right, second) = (_without_constant(b, term, depth - 1) for term in (left, right))
            return b.op(ops.ADD, left, right), first + second
        case ir.Op(opcode=ops.MUL, args=(rest, Const() as factor) | (Const() as factor, rest)) if depth:
            rest, constant = _without_constant(b, rest, depth - 1)
            if constant:
                return b.op(ops.MUL, rest, factor), constant * int(factor.value)
    return index, 0


def address(b: Builder, pointer: Operand, index: Operand, size: int) -> Operand:
    """With its constant part last, so that neighbouring accesses share one register."""
    base, constant = _without_constant(b, index)
    return b.op(ops.OFFSET, b.op(ops.OFFSET, pointer, b.op(ops.MUL, base, size)), Const(I64, I64.wrap(constant * size)))


def _varying_part(index: Operand, facts: Uniformity) -> Operand:
    if isinstance(index, ir.Op) and index.opcode in (ops.ADD, ops.SUB, ops.MUL):
        varying = [arg for arg in index.args if not facts.is_uniform(arg)]
        return _varying_part(varying[0], facts) if len(varying) == 1 else index
    return index


def loads_that_share_steps(loop: ir.Parallel, facts: Uniformity) -> set[ir.Node]:
    """Such as the columns of one row, or one element of several arrays."""
    loads = [node for node in ir.walk(loop.bodies[0]) if isinstance(node, ir.Load)]
    parts = [_varying_part(node.args[1], facts) for node in loads]
    counts = Counter(parts)
    return {node for node, part in zip(loads, parts, strict=True) if counts[part] > 1}
