"""Shares a kernel's top-level loops among the CPU's threads.

Guarantees that only `lanes` loops remain. The number of tasks depends on the extents and the thread count alone, and
their partial results are combined in order, so a reduction's bits do not depend on which thread ran what. The
updates of a loop that is one task take no locks.

    parallel i < n { s += x[i] }
becomes
    tasks t < count { p = 0; lanes k < last(t) - first(t) { p += x[first(t) + k] }; partial[t] = p }
    for t < count { s += partial[t] }
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from outboard.compiler.analysis.aliasing import Origins
from outboard.compiler.analysis.uniformity import Uniformity
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.builder import ONE, ZERO
from outboard.compiler.ir.folding import constant
from outboard.compiler.ir.nodes import Const, Operand
from outboard.compiler.ir.rewriter import Rewriter, accumulate
from outboard.compiler.ir.scalars import I64, POINTER
from outboard.compiler.passes.cpu.widths import choose_width, short_row

MAX_TASKS = 1024
_TASKS_PER_THREAD = 8
_NODES_PER_TASK = 20_000  # a few microseconds: less work than this is not worth waking a thread for
_LOCK = 100  # operations that a locked update costs, when threads pass its cache line between them
_TURNS = 32  # a guess at the length of a loop


def distribute(kernel: ir.Kernel, register_bytes: int) -> ir.Kernel:
    return _Distributor(kernel, register_bytes).run(kernel)


def _cost(body: ir.Body) -> int:
    """Roughly how many operations one item runs; a loop of unknown length counts as a task's worth."""
    total = 0
    for node in body:
        inner = sum(map(_cost, node.bodies))
        match node:
            case ir.For(args=(Const(value=start), Const(value=stop), Const(value=step))):
                total += inner * max(0, int((stop - start) // step))
            case ir.For() | ir.Loop() | ir.Parallel():
                total += _NODES_PER_TASK
            case _:
                total += inner + (20 if ir.is_math(node) else 1)
    return total


def _locks(body: ir.Body, weight: int = 1) -> tuple[int, int]:
    """Roughly how much an item computes, and how many locks its updates take meanwhile."""
    work = locks = 0
    for node in body:
        is_loop = isinstance(node, ir.For | ir.Loop | ir.Parallel)
        inner = [_locks(side, weight * (_TURNS if is_loop else 1)) for side in node.bodies]
        work += weight * (20 if ir.is_math(node) else 1) + sum(part for part, _ in inner)
        locks += weight * (_is_locked_update(node) and not getattr(node, "is_rare", 0)) + sum(part for _, part in inner)
    return work, locks


def _is_locked_update(node: ir.Node) -> bool:
    return isinstance(node, ir.Atomic) and node.is_implied and node.contended


def _keeps_rows_whole(loop: ir.Parallel) -> bool:
    """A short row stays in one task, so that its `lanes` loop keeps a constant extent and needs no mask."""
    return loop.kind == "parallel" and len(loop.extents) > 1 and short_row(loop) > 0


class _Distributor(Rewriter):
    def __init__(self, kernel: ir.Kernel, register_bytes: int) -> None:
        super().__init__()
        self.register_bytes = register_bytes
        self.origins = Origins(kernel.body)
        self.partial: dict[ir.Reduction, ir.Reduction] = {}
        self.team: ir.Parallel | None = None
        self.tasks: Operand = ONE

    def visit(self, node: ir.Node) -> None:
        if isinstance(node, ir.Parallel) and node.kind != "lanes":
            self._spread(node)
        elif isinstance(node, ir.Reduce) and self.team and node.reduction in self.team.reductions:
            accumulate(self.b, node.reduction, self.partial[node.reduction].variables, self.args(node))
        elif isinstance(node, ir.Reduce):
            self.copy(node, reduction=self.partial.get(node.reduction, node.reduction))
        elif _is_locked_update(node):
            (old,) = self.b.variables("old", [constant(node.type, 0)])
            sides = self.b.emit(ir.If(args=(self.b.op(ops.EQ, self.tasks, 1),), bodies=([], []))).bodies
            for side, contended in zip(sides, (False, True), strict=True):
                with self.b.inside(side):
                    self.copy(node, contended=contended)
                    self.b.assign([old], [self.get(node)])
            self.values[node] = self.b.read(old)
        elif isinstance(node, ir.Atomic):
            in_scratch = self.team and self.origins.of(node.args[0]) == {self.team.scratch}
            self.copy(node, contended=node.contended and not (node.private or in_scratch))
        else:
            self.copy(node)

    def _spread(self, loop: ir.Parallel) -> None:
        b, args = self.b, self.args(loop)
        *outer, last = args[: len(loop.indices)]
        self.team = loop if loop.kind == "teams" else None
        # Tasks begin at whole vectors, counted along each row of the last extent.
        granule = 1 if self.team else choose_width(loop, Uniformity(loop), self.register_bytes).lanes
        if _keeps_rows_whole(loop):
            granule = short_row(loop)
        per_row = total = b.op(ops.QUOT, b.op(ops.ADD, last, granule - 1), granule)
        for extent in outer:
            total = b.op(ops.MUL, total, extent)
        threads = b.op(ops.THREADS, type=I64)
        most = b.op(
            ops.SELECT, b.op(ops.EQ, threads, 1), 1, b.op(ops.MIN, b.op(ops.MUL, threads, _TASKS_PER_THREAD), MAX_TASKS)
        )
        work, locks = _locks(loop.bodies[0])
        if locks:  # one thread needs none, and may be quicker than a few
            most = b.op(ops.SELECT, b.op(ops.LE, threads, _LOCK * locks // work + 1), 1, most)
        worthwhile = b.op(ops.QUOT, total, max(1, _NODES_PER_TASK // max(1, _cost(loop.bodies[0]))))
        count = self.tasks = b.op(ops.MIN, b.op(ops.MIN, b.op(ops.MAX, worthwhile, 1), most), total)
        totals = [variable for reduction in loop.reductions for variable in reduction.variables]
        slots = {v: b.emit(ir.Allocate(args=(Const(I64, MAX_TASKS * v.type.size),), type=POINTER)) for v in totals}
        task, scratch = ir.Parameter(type=I64), loop.scratch or ir.Parameter(type=POINTER)
        tasks = ir.Tasks(args=(count, args[-1] if self.team else ZERO), bodies=([],), index=task, scratch=scratch)
        with b.inside(b.emit(tasks).bodies[0]):
            for reduction in loop.reductions:
                variables = b.variables(reduction.variables[0].name, reduction.identity)
                self.partial[reduction] = replace(reduction, variables=variables)
            share, extra = b.op(ops.QUOT, total, count), b.op(ops.REM, total, count)
            first, stop = (
                b.op(ops.ADD, b.op(ops.MUL, t, share), b.op(ops.MIN, t, extra)) for t in (task, b.op(ops.ADD, task, 1))
            )
            self._run_share(loop, first, stop, per_row, granule)
            for reduction in loop.reductions:
                for whole, part in zip(reduction.variables, self.partial[reduction].variables, strict=True):
                    b.emit(ir.Store(args=(slots[whole], task, b.read(part)), type=part.type))
        with b.counting(ZERO, count) as task:
            for reduction in loop.reductions:
                parts = [b.emit(ir.Load(args=(slots[v], task), type=v.type)) for v in reduction.variables]
                accumulate(b, reduction, reduction.variables, parts)
        self.team = None

    @contextmanager
    def _rows(self, loop: ir.Parallel, extents: list[Operand], first: Operand, stop: Operand) -> Iterator[Operand]:
        """Counts rows, and with them the indices before the last, by carrying: a division for each would be slow."""
        b, start, digits = self.b, first, []
        for extent in extents[:0:-1]:
            divisor = b.op(ops.MAX, extent, 1)
            digits.append(b.op(ops.REM, start, divisor))
            start = b.op(ops.QUOT, start, divisor)
        counters = b.variables("index", [*digits, start]) if digits else []
        with b.counting(first, stop) as row:
            now: list[Operand] = [*map(b.read, counters)] or [row]
            self.values.update(zip(loop.indices[-2::-1], now, strict=True))
            carry: Operand = ONE
            for counter, value, extent in zip(counters, now, extents[::-1], strict=False):
                wraps = b.op(ops.EQ, following := b.op(ops.ADD, value, carry), extent)
                b.assign([counter], [b.op(ops.SELECT, wraps, ZERO, following)])
                carry = b.cast(wraps, I64)
            yield row

    def _run_share(self, loop: ir.Parallel, first: Operand, stop: Operand, per_row: Operand, granule: int) -> None:
        """Run granules `first` to `stop` of the loop."""
        b, place = self.b, loop.place
        *outer, last = (self.get(extent) for extent in loop.extents)
        with ExitStack() as rows:
            if outer:
                first_row, last_row = b.op(ops.QUOT, first, per_row), b.op(ops.QUOT, b.op(ops.SUB, stop, ONE), per_row)
                row = rows.enter_context(self._rows(loop, outer, first_row, b.op(ops.ADD, last_row, 1)))
                before = b.op(ops.MUL, row, per_row)
                first, stop = b.op(ops.MAX, b.op(ops.SUB, first, before), 0), b.op(ops.SUB, stop, before)
            start, end = b.op(ops.MUL, first, granule), b.op(ops.MIN, b.op(ops.MUL, stop, granule), last)
            if _keeps_rows_whole(loop):
                start, end = ZERO, last
            if self.team:
                with b.counting(start, end) as self.values[loop.indices[-1]]:
                    self.body(loop.bodies[0])
                return
            lanes = ir.Parallel(kind="lanes", args=(b.op(ops.SUB, end, start),), bodies=([],), indices=[], place=place)
            lanes.indices = [ir.Parameter(type=I64)]
            lanes.reductions = [self.partial[reduction] for reduction in loop.reductions]
            with b.inside(b.emit(lanes).bodies[0]):
                self.values[loop.indices[-1]] = b.op(ops.ADD, start, lanes.indices[0])
                self.body(loop.bodies[0])
