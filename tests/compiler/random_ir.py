"""Random integer programs in the IR, and a plain interpreter that says what they really do."""

import itertools
import os
import random

from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.builder import ONE, ZERO, Builder
from outboard.compiler.ir.folding import constant, evaluate
from outboard.compiler.ir.scalars import BOOL, I32, I64, POINTER, U8, U64

EDGES = [2**31 - 1, 2**31, 2**32, 2**62, 2**63 - 1, -(2**63), -(2**62), 255, -(2**31)]
_ARITHMETIC = [ops.ADD, ops.SUB, ops.MUL] * 3 + [ops.MIN, ops.MAX, ops.AND, ops.OR, ops.XOR, ops.FLOOR_DIV, ops.MOD]
_MOST_TURNS = 6
SEEDS = range(2000 if os.environ.get("OUTBOARD_TEST_EVERYTHING") else 100)


class Writer:
    """Writes a kernel of two extents and two other integers."""

    def __init__(self, seed):
        self.random, self.b = random.Random(seed), Builder()
        self.extents = [ir.Parameter(type=I64, name=name, is_extent=True) for name in "nm"]
        self.parameters = [*self.extents, *(ir.Parameter(type=I64, name=name) for name in "pq")]

    def kernel(self, *more):
        return ir.Kernel("random", [*self.parameters, *more], self.b.body, [])

    def inputs(self, edges=0.1):
        """Small numbers, and now and then one at the edge of a type."""
        pick = self.random
        others = (pick.choice(EDGES) if pick.random() < edges else pick.randint(-3, 5) for _ in "pq")
        return dict(zip(self.parameters, [pick.randint(0, 5), pick.randint(0, 5), *others], strict=True))

    def value(self, known, depth):
        b, pick = self.b, self.random
        if not depth or pick.random() < 0.25:
            if pick.random() < 0.3:
                return constant(I64, pick.choice(EDGES) if pick.random() < 0.05 else pick.randint(-2, 4))
            return pick.choice(known + known[-2:] * 2)
        x, y = self.value(known, depth - 1), self.value(known, depth - 1)
        match pick.randrange(16):
            case 0:
                narrow = pick.choice([I32, U8, U64])
                return b.cast(b.op(pick.choice(_ARITHMETIC), b.cast(x, narrow), b.cast(y, narrow)), I64)
            case 1:
                return b.op(pick.choice([ops.SHL, ops.SHR]), x, pick.choice([1, 2, 62]))
            case 2:
                return b.op(pick.choice([ops.NEG, ops.ABS]), x)
            case 3:
                return b.op(ops.SELECT, self.condition(known), x, y)
            case 4:
                return b.op(pick.choice([ops.QUOT, ops.REM]), x, b.op(ops.MAX, y, 1))
        return b.op(pick.choice(_ARITHMETIC), x, y)

    def condition(self, known, depth=1):
        b, pick = self.b, self.random
        if depth and pick.random() < 0.25:
            x, y = self.condition(known, 0), self.condition(known, 0)
            return b.op(pick.choice([ops.AND, ops.OR]), b.op(ops.NOT, x) if pick.random() < 0.5 else x, y)
        x, y = self.value(known, depth), self.value(known, 0)
        return b.op(pick.choice([ops.LT, ops.LE, ops.EQ, ops.NE]), x, y, type=BOOL)

    def body(self, known, leaf, depth=3, labels=()):
        """Branches, loops and exits around what `leaf` writes."""
        b, pick = self.b, self.random
        for _ in range(pick.randint(1, 3)):
            match pick.randrange(6) if depth else 5:
                case 0 | 1:
                    for side in b.emit(ir.If(args=(self.condition(known),), bodies=([], []))).bodies:
                        with b.inside(side):
                            self.body(known, leaf, depth - 1, labels)
                            if labels and pick.random() < 0.3:
                                b.exit(pick.choice(labels))
                case 2:
                    start = pick.choice([ZERO, self.value(known, 1)])
                    stop = pick.choice([*self.extents, self.value(known, 1), b.op(ops.MAX, self.value(known, 1), 0)])
                    with b.counting(start, stop) as index:
                        self.body([*known, index], leaf, depth - 1, labels)
                case 3:
                    block = b.emit(ir.Block(label=ir.Label("out"), bodies=([],)))
                    with b.inside(block.bodies[0]):
                        self.body(known, leaf, depth - 1, [*labels, block.label])
                case _:
                    leaf(known)

    def check(self, known):
        index, extent = self.value(known, self.random.randint(0, 2)), self.random.choice(self.extents)
        position = self.b.op(ops.WRAP, index, extent) if self.random.random() < 0.5 else index
        self.b.emit(ir.Check(number=0, args=(position, extent, index)))
        return position

    def parallel(self, rank, kind="parallel"):
        indices = [ir.Parameter(type=I64, name=name) for name in "ij"[:rank]]
        return self.b.emit(ir.Parallel(kind=kind, args=tuple(self.extents[:rank]), bodies=([],), indices=indices))

    def array(self, pointer):
        assert pointer.type == POINTER
        return self.b.array("x", 1, (pointer, ZERO, self.extents[1], ONE))


class _Doubt(Exception):
    pass


class _Leave(Exception):
    pass


def run(body, values, see):
    """Calls `see(node, values)` at each statement. It stops at a check that fails, and cuts long loops short."""
    try:
        _run(body, values, see)
    except _Leave:
        pass


def get(values, operand):
    return operand.value if isinstance(operand, ir.Const) else values[operand]


def _run(body, values, see):
    for node in body:
        args = [] if isinstance(node, ir.Array | ir.Access) else [get(values, arg) for arg in node.args]
        if isinstance(node, ir.Op):
            values[node] = evaluate(node.opcode, node.type, args).value
        elif isinstance(node, ir.Read):
            values[node] = values[node.variable]
        see(node, values)
        match node:
            case ir.Assign():
                values.update(zip(node.variables, args, strict=True))
            case ir.Check() if not 0 <= args[0] < args[1]:
                raise _Leave(None)
            case ir.Exit():
                raise _Leave(node.label)
            case ir.If():
                _run(node.bodies[not args[0]], values, see)
            case ir.For():
                turns = range(*args)
                for values[node.index] in dict.fromkeys([*turns[: _MOST_TURNS - 1], *turns[-1:]]):
                    _run(node.bodies[0], values, see)
            case ir.Parallel():
                for item in itertools.product(*map(range, args)):
                    values.update(zip(node.indices, item, strict=True), lane=item[-1])
                    run(node.bodies[0], values, see)
            case ir.Versioned():
                try:
                    _run(node.bodies[args[0] <= values["lane"] < args[1]], values, see)
                except _Doubt:
                    _run(node.bodies[0], values, see)
            case ir.Guard():
                if not 0 <= args[0] < args[1]:
                    raise _Doubt
            case ir.Block():
                try:
                    _run(node.bodies[0], values, see)
                except _Leave as leave:
                    if leave.args != (node.label,):
                        raise
