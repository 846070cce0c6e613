"""Cuts every vector into hardware registers, since C++ compilers handle wider ones badly.

Assumes vectorised IR. Guarantees that no value is wider than a register. Where number types of different sizes meet,
`slice` and `concat` regroup the lanes. A swapped load becomes a plain one and a `swap`, which two terms of a sum share.

    f64x8 c = cast(f32x8 a)      becomes      f64x4 c0 = cast(slice(a, 0)), c1 = cast(slice(a, 4))
"""

from functools import partial, reduce

from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.builder import ONE, ZERO
from outboard.compiler.ir.nodes import Const, Operand
from outboard.compiler.ir.rewriter import Rewriter, clone
from outboard.compiler.ir.scalars import BOOL, I64


def split_vectors(kernel: ir.Kernel, register_bytes: int) -> ir.Kernel:
    return _Splitter(register_bytes).run(kernel)


class _Splitter(Rewriter):
    def __init__(self, register_bytes: int) -> None:
        super().__init__()
        self.register_bytes = register_bytes
        self.parts: dict[Operand, list[Operand]] = {}
        self.variables: dict[ir.Variable, list[ir.Variable]] = {}

    def _fit(self, *values: Operand | ir.Variable) -> int:
        """The most lanes at which every vector among `values` fits a register."""
        return min(min(value.width, self.register_bytes // value.type.size) for value in values if value.width > 1)

    def _pieces(self, value: Operand, lanes: int) -> list[Operand]:
        b, starts = self.b, range(0, value.width, lanes)
        if isinstance(value, ir.Op) and value.opcode in (ops.SPLAT, ops.LANE):
            scalar = self.get(value.args[0])
            firsts = (scalar if value.opcode is ops.SPLAT else Const(I64, start) for start in starts)
            if lanes == 1:
                return [b.cast(first, value.type) for first in firsts]
            return [b.op(value.opcode, first, type=value.type, width=lanes) for first in firsts]
        parts = self.parts[value]
        while parts[0].width < lanes:
            parts = [
                b.op(ops.CONCAT, *pair, width=2 * pair[0].width) for pair in zip(parts[::2], parts[1::2], strict=True)
            ]
        have = parts[0].width
        if have == lanes:
            return parts
        return [b.op(ops.SLICE, parts[k // have], Const(I64, k % have), type=value.type, width=lanes) for k in starts]

    def _rows(self, node: ir.Node, lanes: int) -> list[tuple[Operand, ...]]:
        """The arguments for each piece of `node`."""
        count = node.width // lanes
        columns = (self._pieces(arg, lanes) if arg.width > 1 else [self.get(arg)] * count for arg in node.args)
        return list(zip(*columns, strict=True))

    def visit(self, node: ir.Node) -> None:
        b = self.b
        match node:
            case ir.Declare():
                for old in node.variables:
                    lanes = self._fit(old) if old.width > 1 else 1
                    self.variables[old] = [ir.Variable(old.type, old.name, lanes) for _ in range(old.width // lanes)]
                b.emit(ir.Declare(variables=[new for old in node.variables for new in self.variables[old]]))
            case ir.Assign():
                for old, value in zip(node.variables, node.args, strict=True):
                    new = self.variables[old]
                    b.assign(new, self._pieces(value, new[0].width) if old.width > 1 else [self.get(value)])
            case ir.Read():
                self._define(node, [b.read(variable) for variable in self.variables[node.variable]])
            case ir.Op(opcode=ops.SPLAT | ops.LANE):
                pass  # made where they are used, at the width needed there
            case ir.Op(opcode=ops.SLICE, args=(source, Const(value=start))):
                lanes = min(node.width, self._fit(source))
                self._define(node, self._pieces(source, lanes)[int(start) // lanes :][: node.width // lanes])
            case ir.Op(opcode=ops.ANY, args=(mask,)):
                merged = reduce(partial(b.op, ops.OR), self._pieces(mask, self._fit(mask)))
                self.values[node] = b.op(ops.ANY, merged, type=BOOL, width=1)
            case ir.Op(opcode=ops.BITS, args=(mask,)):
                pieces = (b.op(ops.BITS, piece, type=I64, width=1) for piece in self._pieces(mask, self._fit(mask)))
                shifted = (b.op(ops.SHL, piece, k * self._fit(mask)) for k, piece in enumerate(pieces))
                self.values[node] = reduce(partial(b.op, ops.OR), shifted)
            case ir.Op(opcode=ops.FIRST, args=(mask, value)):
                masks, values = (self._pieces(arg, self._fit(value)) for arg in (mask, value))
                chosen = values[0]
                for other_mask, other in zip(masks[1:], values[1:], strict=True):
                    chosen = b.op(ops.SELECT, other_mask, other, chosen)
                self.values[node] = b.op(ops.FIRST, reduce(partial(b.op, ops.OR), masks), chosen, width=1)
            case ir.Op(opcode=ops.REVERSE | ops.ZIP | ops.UNZIP):
                self._define(node, self._shuffled(node))
            case ir.Op() if node.width > 1:
                rows = self._rows(node, self._fit(node, *node.args))
                self._define(node, [self._operation(node, row) for row in rows])
            case ir.VectorAccess():
                self._access(node)
            case _:
                self.copy(node)

    def _shuffled(self, node: ir.Op) -> list[Operand]:
        op = partial(self.b.op, node.opcode, type=node.type)
        sides = [self._pieces(arg, self._fit(node)) for arg in node.args[:2]]
        if node.opcode is ops.REVERSE:
            return [op(piece) for piece in reversed(sides[0])]
        if node.opcode is ops.ZIP:
            every = [(*pair, half) for pair in zip(*sides, strict=True) for half in (ZERO, ONE)]
            return [op(*args) for args in every[len(sides[0]) * (node.args[2] == ONE) :][: len(sides[0])]]
        pieces = [(piece, start) for side, start in zip(sides, node.args[2:], strict=True) for piece in side]
        return [op(x, y, j, k) for (x, j), (y, k) in zip(pieces[::2], pieces[1::2], strict=True)]

    def _operation(self, node: ir.Op, args: tuple[Operand, ...]) -> Operand:
        match node.opcode, args:
            case ops.ADD | ops.SUB, (ir.Op(opcode=ops.SWAP) as x, ir.Op(opcode=ops.SWAP) as y) if (
                x.args[1] == y.args[1]
            ):
                return self.b.op(ops.SWAP, self.b.op(node.opcode, x.args[0], y.args[0]), x.args[1], type=node.type)
        return self.b.op(node.opcode, *args, type=node.type)

    def _define(self, node: ir.Node, parts: list[Operand]) -> None:
        self.parts[node] = parts
        self.values[node] = parts[0]

    def _access(self, node: ir.VectorAccess) -> None:
        lanes = self._fit(node, *node.args)
        parts: list[Operand] = []
        for k, (pointer, *rest) in enumerate(self._rows(node, lanes)):
            skipped = k * lanes * node.type.size if node.contiguous else 0
            if isinstance(node.access, ir.Prefetch) and skipped % 64:
                continue  # one hint serves a cache line
            if node.swapped and lanes < node.width:  # the key's high bits choose the register
                register = self.b.op(ops.XOR, self.b.op(ops.AND, rest[0], -lanes), k * lanes)
                match pointer:  # a constant goes last, so that neighbouring loads share the rest of their address
                    case ir.Op(opcode=ops.OFFSET, args=(base, Const(value=constant))):
                        pointer, skipped = base, int(constant)
                    case _:
                        skipped = 0
                pointer = self.b.op(ops.OFFSET, pointer, self.b.op(ops.MUL, register, node.type.size))
                rest = [self.b.op(ops.AND, rest[0], lanes - 1)]
            start = self.b.op(ops.OFFSET, pointer, Const(I64, skipped))
            if node.swapped:
                plain = self.b.emit(clone(node, args=(start,), width=lanes, swapped=False))
                parts.append(self.b.op(ops.SWAP, plain, *rest, type=node.type))
            else:
                parts.append(self.b.emit(clone(node, args=(start, *rest), width=lanes)))
        self._define(node, parts)
