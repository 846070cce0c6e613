"""Turns a stage's loops into the code that each thread of a GPU runs.

Assumes `guard_team_writes`. Guarantees that no `Parallel`, `Reduce`, `SingleThread` or `Fail` remains, and that threads
part ways only inside a `Divergent`. Barriers are still missing. Each reduction is folded in an order that the launch's
shape fixes: within a thread, then a warp, then the team.

    lanes j < n { s += x[j] }
becomes
    p = 0; divergent { for j = thread; j < n; j += team_size { p += x[j] } }
    p += shuffle(p, warp / 2) ... p += shuffle(p, 1); divergent { if thread % warp == 0 { slot[thread / warp] = p } }
    for w < team_size / warp { s += slot[w] }
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from outboard.compiler.analysis import scopes
from outboard.compiler.ir import gpu as gpu_ir
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.builder import ONE, ZERO
from outboard.compiler.ir.gpu_program import FEW_ITEMS, MAX_TEAM_SIZE, ONE_ROUND, WARP_SIZES
from outboard.compiler.ir.nodes import Const, Operand
from outboard.compiler.ir.rewriter import Rewriter, accumulate, combine
from outboard.compiler.ir.scalars import I32, I64, POINTER, U32

_GROUP = 16  # without shuffles, one thread folds this many values, and then every thread folds the groups


def map_to_threads(kernel: ir.Kernel, stage: gpu_ir.Stage, is_cuda: bool) -> ir.Kernel:
    """Only CUDA has shuffles and facts.

    A teams loop's scratch becomes one more parameter, until `team_memory` gives it an address.
    """
    loop = kernel.body[-1]
    scratch = [loop.scratch] if isinstance(loop, ir.Parallel) and loop.scratch else []
    return _Mapper(stage, is_cuda).run(replace(kernel, parameters=kernel.parameters + scratch))


class _Mapper(Rewriter):
    def __init__(self, stage: gpu_ir.Stage, is_cuda: bool) -> None:
        super().__init__()
        self.stage, self.is_cuda = stage, is_cuda
        self.thread, self.team_size, self.team, self.team_count = (
            self.b.op(opcode, type=I64) for opcode in ops.GEOMETRY[:4]
        )
        self.own: dict[ir.Reduction, list[ir.Variable]] = {}  # this thread's partial results
        self.give_up = ir.Label("failed")
        self.failed: list[ir.Variable] = []  # inside a lanes loop that may fail, the flag that says so

    def visit(self, node: ir.Node) -> None:
        if isinstance(node, ir.Parallel) and node.kind == "lanes":
            self._lanes(node)
        elif isinstance(node, ir.Parallel):
            with self.b.when(self._may_start()):
                self._top_level(node)
        elif isinstance(node, gpu_ir.SingleThread):
            team_gives_up, self.give_up = self.give_up, ir.Label("failed")
            with (
                self._only(self.b.op(ops.EQ, self.thread, 0), single_thread=True),
                self._within(ir.Block(label=self.give_up)),
            ):
                self.body(node.bodies[0])
            self.give_up = team_gives_up
        elif isinstance(node, gpu_ir.GiveUp):
            self.b.exit(self.give_up)
        elif isinstance(node, ir.Reduce):
            accumulate(self.b, node.reduction, self.own[node.reduction], self.args(node))
        elif isinstance(node, ir.Fail):
            self._fail(node)
        elif isinstance(node, ir.Atomic):
            self.copy(node, contended=not node.private)
        else:
            self.copy(node)

    @contextmanager
    def _within(self, node: ir.Node) -> Iterator[None]:
        node.bodies = ([],)
        with self.b.inside(self.b.emit(node).bodies[0]):
            yield

    @contextmanager
    def _only(self, condition: Operand, single_thread: bool = False) -> Iterator[None]:
        with self._within(gpu_ir.Divergent(single_thread=single_thread)), self.b.when(condition):
            yield

    def _share(self, loop: ir.Parallel, first: Operand, step: Operand) -> None:
        """Run every `step`th item."""
        b, extents = self.b, [self.get(extent) for extent in loop.extents]
        is_launched = loop.kind != "lanes" and self.stage.kind != "serial"
        total: Operand = self.stage.inputs[2] if is_launched else ONE
        for extent in () if is_launched else extents:
            total = b.op(ops.MUL, total, extent)
        has_facts = is_launched and self.is_cuda
        divisors = [b.op(ops.MAX, extent, 1) for extent in extents[1:]]
        items = ir.For(args=(first, total, step), index=loop.indices[0])
        with self._within(ir.Block(label=self.give_up)), self._within(items):
            rest: Operand = items.index
            for index, divisor in zip(loop.indices[:0:-1], divisors[::-1], strict=True):
                quotient = b.op(ops.QUOT, rest, divisor)
                if has_facts:  # a GPU divides 64 bits in a subroutine
                    narrow = b.cast(b.op(ops.QUOT, b.cast(rest, U32), b.cast(divisor, U32)), I64)
                    quotient = b.op(ops.SELECT, b.emit(gpu_ir.Fact(name=FEW_ITEMS)), narrow, quotient)
                self.values[index], rest = b.op(ops.SUB, rest, b.op(ops.MUL, quotient, divisor)), quotient
            self.values[loop.indices[0]] = rest
            self.body(loop.bodies[0])
            if has_facts and not loop.reductions and not (b.body and isinstance(b.body[-1], ir.Exit)):
                with b.when(b.emit(gpu_ir.Fact(name=ONE_ROUND))):  # a loop would keep its invariants in registers
                    b.exit(self.give_up)

    def _start(self, reductions: Sequence[ir.Reduction]) -> None:
        for reduction in reductions:
            self.own[reduction] = self.b.variables(reduction.variables[0].name, reduction.identity)

    def _may_start(self) -> Operand:
        """Nothing runs after a launch that failed. A failure of this one does not count, so that all threads agree."""
        b, (status, ticket) = self.b, self.stage.inputs[:2]
        failed = b.emit(ir.Load(args=(status, ZERO), type=I64, private=True))
        return b.op(ops.OR, b.op(ops.EQ, failed, 0), b.op(ops.EQ, failed, ticket))

    def _top_level(self, loop: ir.Parallel) -> None:
        b = self.b
        self._start(loop.reductions)
        if self.stage.shares_items:
            self._share(loop, self.team, self.team_count)
        else:
            with self._within(gpu_ir.Divergent()):
                first = b.op(ops.ADD, b.op(ops.MUL, self.team, self.team_size), self.thread)
                self._share(loop, first, b.op(ops.MUL, self.team_count, self.team_size))
            for reduction in loop.reductions:
                b.assign(reduction.variables, reduction.identity)
            self._fold_team(loop.reductions)
        with self._only(b.op(ops.EQ, self.thread, 0), single_thread=True):
            for reduction in loop.reductions:
                totals = self.own[reduction] if self.stage.shares_items else reduction.variables
                for variable, total in zip(reduction.variables, totals, strict=True):
                    index = b.op(ops.ADD, self.team, self.stage.partials[variable] // variable.type.size)
                    b.emit(ir.Store(args=(self.stage.state, index, b.read(total)), type=total.type, private=True))

    def _lanes(self, loop: ir.Parallel) -> None:
        """If one thread fails, all must learn of it, or the others would wait for it at a barrier."""
        b, team_gives_up = self.b, self.give_up
        alarms = [self._new_alarm()] if scopes.holds([loop], ir.Fail) else []
        self._start([*loop.reductions, *alarms])
        self.give_up, self.failed = ir.Label("failed"), [flag for alarm in alarms for flag in self.own[alarm]]
        with self._within(gpu_ir.Divergent()):
            self._share(loop, self.thread, self.team_size)
        self.give_up, self.failed = team_gives_up, []
        self._fold_team([*loop.reductions, *alarms])
        for alarm in alarms:
            with b.when(b.op(ops.NE, b.read(alarm.variables[0]), 0)):
                b.exit(team_gives_up)

    def _new_alarm(self) -> ir.Reduction:
        left, right, quiet = ir.Parameter(type=I32), ir.Parameter(type=I32), Const(I32, 0)
        either = ir.Op(opcode=ops.OR, args=(left, right), type=I32)
        return ir.Reduction(self.b.variables("failed", [quiet]), [quiet], [left], [right], [either], [either])

    def _fail(self, node: ir.Fail) -> None:
        b, (status, ticket) = self.b, self.stage.inputs[:2]
        claim = ir.Atomic(opcode=ops.CAS, args=(status, ZERO, ZERO, ticket), type=I64, private=True)
        with b.when(b.op(ops.EQ, b.emit(claim), 0)):
            for slot, word in enumerate((Const(I64, node.number), *self.args(node)), 1):
                b.emit(ir.Store(args=(status, Const(I64, slot), word), type=I64, private=True))
        b.assign(self.failed, [Const(I32, 1)] * len(self.failed))
        b.exit(self.give_up)

    def _fold_team(self, reductions: Sequence[ir.Reduction]) -> None:
        """Fold every thread's partial results into the reductions' variables, in every thread alike."""
        if not reductions:
            return
        b = self.b
        group = b.op(ops.WARP_SIZE, type=I64) if self.is_cuda else Const(I64, _GROUP)
        number = b.op(ops.QUOT, self.thread, group)
        leads = b.op(ops.EQ, b.op(ops.AND, self.thread, b.op(ops.SUB, group, 1)), 0)
        slots = self._new_slots(reductions, MAX_TEAM_SIZE // (min(WARP_SIZES) if self.is_cuda else _GROUP))
        if self.is_cuda:
            with b.when(b.op(ops.EQ, group, max(WARP_SIZES))):
                self._fold_warp(reductions, (32,))
            self._fold_warp(reductions, (16, 8, 4, 2, 1))
            with self._only(leads):
                self._publish(slots, number)
        else:
            each = self._new_slots(reductions, MAX_TEAM_SIZE)
            with self._within(gpu_ir.Divergent()):
                self._publish(each, self.thread)
            with self._only(leads):
                stop = b.op(ops.MIN, b.op(ops.ADD, self.thread, group), self.team_size)
                self._collect(each, b.op(ops.ADD, self.thread, 1), stop, self.own)
                self._publish(slots, number)
        groups = b.op(ops.QUOT, b.op(ops.ADD, self.team_size, b.op(ops.SUB, group, 1)), group)
        self._collect(slots, ZERO, groups, {reduction: reduction.variables for reduction in reductions})

    def _fold_warp(self, reductions: Sequence[ir.Reduction], distances: Sequence[int]) -> None:
        b = self.b
        for reduction in reductions:
            values: list[Operand] = [b.read(variable) for variable in self.own[reduction]]
            for distance in distances:
                others = [b.emit(gpu_ir.Shuffle(args=(v, Const(I32, distance)), type=v.type)) for v in values]
                values = combine(reduction, values, others, b.op)
            b.assign(self.own[reduction], values)

    def _new_slots(self, reductions: Sequence[ir.Reduction], count: int) -> dict[ir.Reduction, list[ir.Allocate]]:
        return {
            reduction: [
                self.b.emit(ir.Allocate(args=(Const(I64, count * variable.type.size),), type=POINTER))
                for variable in reduction.variables
            ]
            for reduction in reductions
        }

    def _publish(self, slots: dict[ir.Reduction, list[ir.Allocate]], index: Operand) -> None:
        for reduction, blocks in slots.items():
            for block, variable in zip(blocks, self.own[reduction], strict=True):
                self.b.emit(ir.Store(args=(block, index, self.b.read(variable)), type=variable.type))

    def _collect(
        self,
        slots: dict[ir.Reduction, list[ir.Allocate]],
        start: Operand,
        stop: Operand,
        into: dict[ir.Reduction, list[ir.Variable]],
    ) -> None:
        with self.b.counting(start, stop) as index:
            for reduction, blocks in slots.items():
                pairs = zip(blocks, reduction.variables, strict=True)
                parts = [self.b.emit(ir.Load(args=(block, index), type=variable.type)) for block, variable in pairs]
                accumulate(self.b, reduction, into[reduction], parts)
