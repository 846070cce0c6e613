"""One atomic for a whole vector, where its lanes all change the same element."""

from outboard.compiler.analysis.uniformity import Uniformity
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.folding import constant
from outboard.compiler.ir.nodes import Const, Operand
from outboard.compiler.ir.rewriter import clone
from outboard.compiler.ir.scalars import BOOL, I64, POINTER
from outboard.compiler.passes.cpu.lane_values import LaneArithmetic, each_lane


def is_joint(node: ir.Atomic, facts: Uniformity, is_read: bool) -> bool:
    """Each lane's old value can be worked out only for a sum of integers."""
    if node.opcode in (ops.EXCHANGE, ops.CAS) or node.private or node.type.size < 4:
        return False
    return facts.is_uniform(*node.args[:2]) and (not is_read or (node.opcode is ops.ADD and node.type.is_integer))


def jointly(
    math: LaneArithmetic, node: ir.Atomic, element: list[Operand], values: Operand, mask: Operand | None
) -> ir.Node:
    b, t, parts = math.b, node.type, values
    if mask:
        idle = constant(t, -0.0) if node.opcode in (ops.ADD, ops.XOR) else math.some_lane(mask, values)
        parts = math.op(ops.SELECT, mask, values, idle, type=t)
    while half := parts.width // 2:
        parts = b.op(node.opcode, *(b.op(ops.SLICE, parts, Const(I64, k), type=t, width=half) for k in (0, half)))
    return b.emit(clone(node, args=(*element, parts)))


def old_values(math: LaneArithmetic, first: Operand, amounts: Operand, mask: Operand | None) -> Operand:
    """What each lane would have read, had they added their `amounts` to `first` in order."""
    b, t, numbers = math.b, first.type, math.lane_numbers()
    block = b.emit(ir.Allocate(args=(Const(I64, math.lanes * t.size),), type=POINTER))
    (total,) = b.variables("total", [first])
    with each_lane(b, mask or math.vector(Const(BOOL, True)), [amounts, numbers]) as own:
        b.emit(ir.Store(args=(block, own[numbers], before := b.read(total)), type=t))
        b.assign([total], [b.op(ops.ADD, before, own[amounts])])
    load = ir.VectorAccess(access=ir.Load(type=t), contiguous=True, masked=False, args=(block,))
    load.type, load.width = t, math.lanes
    return b.emit(load)
