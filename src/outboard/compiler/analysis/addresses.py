"""Addresses as sums, which tell what accesses are neighbours in memory."""

from collections import Counter

from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.nodes import Const, Operand


def terms_of(value: Operand, factor: int = 1, depth: int = 8) -> Counter[Operand | None]:
    """`factor` times a pointer or a 64-bit integer, as a sum of multiples of values. None stands for the number 1."""
    match value:
        case Const():
            return Counter({None: factor * int(value.value)})
        case ir.Op(opcode=ops.ADD | ops.OFFSET | ops.SUB, args=(left, right)) if depth:
            terms = terms_of(left, factor, depth - 1)
            terms.update(terms_of(right, -factor if value.opcode is ops.SUB else factor, depth - 1))
            return terms
        case ir.Op(opcode=ops.MUL, args=(other, Const(value=times)) | (Const(value=times), other)) if depth:
            return terms_of(other, factor * int(times), depth - 1)
    return Counter({value: factor})
