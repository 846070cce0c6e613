"""Shares a kernel's top-level loops among the CPU's threads.

Guarantees that only `lanes` loops remain. The number of tasks depends on the extents and the thread count alone, and
their partial results are combined in order, so a reduction's bits do not depend on which thread ran what. The
updates of a loop that is one task take no locks, and it divides nothing to find its share.

    parallel i < n { s += x[i] }
becomes
    tasks t < count { p = 0; lanes k < last(t) - first(t) { p += x[first(t) + k] }; partial[t] = p }
    for t < count { s += partial[t] }
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial, reduce
from itertools import accumulate as accumulated

from outboard.compiler.analysis.aliasing import Origins
from outboard.compiler.analysis.uniformity import Uniformity
from outboard.compiler.analysis.work import Work, operations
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
NODES_PER_TASK = 20_000  # a few microseconds: less work than this is not worth waking a thread for
_BRIEF = 2**24  # operations: a loop with fewer ends before anyone could wait for Ctrl-C
_FIRST_POLL, _FIRST_POLL_IF_BRIEF = 4, 2**16
_LOCK = 100  # operations that a locked update costs, when threads pass its cache line between them
_TURNS = 32  # a guess at the length of a loop


def distribute(kernel: ir.Kernel, register_bytes: int) -> ir.Kernel:
    return _Distributor(kernel, register_bytes).run(kernel)


def _locks(body: ir.Body, weight: int = 1) -> tuple[int, int]:
    """Roughly how much an item computes, and how many locks its updates take meanwhile."""
    work = locks = 0
    for node in body:
        is_loop = isinstance(node, ir.For | ir.Loop | ir.Parallel)
        inner = [_locks(side, weight * (_TURNS if is_loop else 1)) for side in node.bodies]
        work += weight * operations(node) + sum(part for part, _ in inner)
        locks += weight * (_is_locked_update(node) and not getattr(node, "is_rare", 0)) + sum(part for _, part in inner)
    return work, locks


def _is_locked_update(node: ir.Node) -> bool:
    return isinstance(node, ir.Atomic) and node.is_implied and node.contended


def _keeps_rows_whole(loop: ir.Parallel) -> bool:
    """A short row stays in one task, so that its `lanes` loop keeps a constant extent and needs no mask."""
    return loop.kind == "parallel" and len(loop.extents) > 1 and short_row(loop) > 0


def _totals(loop: ir.Parallel) -> list[ir.Variable]:
    return [variable for reduction in loop.reductions for variable in reduction.variables]


class _Distributor(Rewriter):
    def __init__(self, kernel: ir.Kernel, register_bytes: int) -> None:
        super().__init__()
        self.register_bytes = register_bytes
        self.origins = Origins(kernel.body)
        self.partial: dict[ir.Reduction, ir.Reduction] = {}
        self.team: ir.Parallel | None = None
        self.tasks: Operand = ONE
        # One block holds the partial results of each loop in turn.
        loops = (node for node in ir.walk(kernel.body) if isinstance(node, ir.Parallel) and node.kind != "lanes")
        size = MAX_TASKS * max((sum(v.type.size for v in _totals(loop)) for loop in loops), default=0)
        self.slots = self.b.emit(ir.Allocate(args=(Const(I64, size),), type=POINTER)) if size else ZERO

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
        per_row = b.op(ops.QUOT, b.op(ops.ADD, last, granule - 1), granule)
        rows = reduce(partial(b.op, ops.MUL), outer) if outer else ONE
        total = b.op(ops.MUL, per_row, rows)
        work = Work(b, loop, self.get).of_items(total)
        worthwhile = b.op(ops.MAX, b.op(ops.QUOT, work, NODES_PER_TASK), 1)
        most = ONE if ONE in (worthwhile, total) else self._evenly(b.op(ops.MIN, worthwhile, self._most_tasks(loop)))
        count = self.tasks = b.op(ops.MIN, most, total)
        first_poll = b.op(ops.SELECT, b.op(ops.LT, work, _BRIEF), Const(I64, _FIRST_POLL_IF_BRIEF), _FIRST_POLL)
        starts = accumulated((MAX_TASKS * v.type.size for v in _totals(loop)), initial=0)
        slots = {v: b.op(ops.OFFSET, self.slots, Const(I64, k)) for v, k in zip(_totals(loop), starts, strict=False)}
        task, scratch = ir.Parameter(type=I64), loop.scratch or ir.Parameter(type=POINTER)
        settings = count, args[-1] if self.team else ZERO, first_poll
        with b.inside(b.emit(ir.Tasks(args=settings, bodies=([],), index=task, scratch=scratch)).bodies[0]):
            for reduction in loop.reductions:
                variables = b.variables(reduction.variables[0].name, reduction.identity)
                self.partial[reduction] = replace(reduction, variables=variables)
            self._run_share(loop, self._share(task, outer, rows, per_row), per_row, granule)
            for reduction in loop.reductions:
                for whole, part in zip(reduction.variables, self.partial[reduction].variables, strict=True):
                    b.emit(ir.Store(args=(slots[whole], task, b.read(part)), type=part.type))
        with b.counting(ZERO, count) as task:
            for reduction in loop.reductions:
                parts = [b.emit(ir.Load(args=(slots[v], task), type=v.type)) for v in reduction.variables]
                accumulate(b, reduction, reduction.variables, parts)
        self.team, self.partial = None, {}

    def _evenly(self, tasks: Operand) -> Operand:
        """As many for each thread, which then has the same part of an array in every loop."""
        b, threads = self.b, self.b.op(ops.THREADS, type=I64)
        return b.op(ops.SUB, tasks, b.op(ops.REM, tasks, b.op(ops.MIN, tasks, threads)))

    def _most_tasks(self, loop: ir.Parallel) -> Operand:
        b, (work, locks) = self.b, _locks(loop.bodies[0])
        threads = b.op(ops.THREADS, type=I64)
        too_few = _LOCK * locks // max(work, 1) + 1  # one thread needs no locks, and may be quicker than a few
        most = b.op(ops.MIN, b.op(ops.MUL, threads, _TASKS_PER_THREAD), MAX_TASKS)
        return b.op(ops.SELECT, b.op(ops.LE, threads, too_few), 1, most)

    def _share(self, task: Operand, outer: list[Operand], rows: Operand, per_row: Operand) -> list[Operand]:
        """A task's first granule and its stop; with `outer` extents, the same for rows, and the first row's indices."""
        b, total = self.b, self.b.op(ops.MUL, per_row, rows)
        whole = [ZERO, total, *([ZERO, rows, *[ZERO] * len(outer)] if outer else [])]
        if isinstance(self.tasks, Const):
            return whole
        share = b.variables("bound", whole)
        with b.when(b.op(ops.LT, 1, self.tasks)):
            each, extra = b.op(ops.QUOT, total, self.tasks), b.op(ops.REM, total, self.tasks)
            found = [
                b.op(ops.ADD, b.op(ops.MUL, t, each), b.op(ops.QUOT, b.op(ops.MUL, t, extra), self.tasks))
                for t in (task, b.op(ops.ADD, task, 1))
            ]
            if outer:
                rest, last_row = (b.op(ops.QUOT, end, per_row) for end in (found[0], b.op(ops.SUB, found[1], 1)))
                found += rest, b.op(ops.ADD, last_row, 1)
                for extent in outer[:0:-1]:
                    divisor = b.op(ops.MAX, extent, 1)
                    found.append(b.op(ops.REM, rest, divisor))
                    rest = b.op(ops.QUOT, rest, divisor)
                found.append(rest)
            b.assign(share, found)
        return [*map(b.read, share)]

    @contextmanager
    def _rows(self, loop: ir.Parallel, first: Operand, stop: Operand, *digits: Operand) -> Iterator[Operand]:
        """Counts rows, and with them the indices before the last, by carrying: a division for each would be slow."""
        b, extents = self.b, [*map(self.get, loop.extents[-2::-1])]
        counters = b.variables("index", digits) if len(digits) > 1 else []
        with b.counting(b.op(ops.MAX, first, 0), stop if counters else b.op(ops.MIN, stop, extents[0])) as row:
            now: list[Operand] = [*map(b.read, counters)] or [row]
            self.values.update(zip(loop.indices[-2::-1], now, strict=True))
            carry: Operand = ONE
            for counter, value, extent in zip(counters, now, extents, strict=False):
                wraps = b.op(ops.EQ, following := b.op(ops.ADD, value, carry), extent)
                b.assign([counter], [b.op(ops.SELECT, wraps, ZERO, following)])
                carry = b.cast(wraps, I64)
            yield row

    def _run_share(self, loop: ir.Parallel, share: list[Operand], per_row: Operand, granule: int) -> None:
        b, place, last = self.b, loop.place, self.get(loop.extents[-1])
        first, stop, *of_rows = share
        with ExitStack() as rows:
            if of_rows:
                before = b.op(ops.MUL, rows.enter_context(self._rows(loop, *of_rows)), per_row)
                first, stop = b.op(ops.SUB, first, before), b.op(ops.SUB, stop, before)
            # Clipping both ends also tells `hoist_checks` that no index wraps.
            start = b.op(ops.MIN, b.op(ops.MAX, b.op(ops.MUL, first, granule), 0), last)
            end = b.op(ops.MIN, b.op(ops.MUL, stop, granule), last)
            if _keeps_rows_whole(loop):
                start, end = ZERO, last
            if self.team:
                with b.counting(start, end) as self.values[loop.indices[-1]]:
                    self.body(loop.bodies[0])
                return
            lanes = ir.Parallel(kind="lanes", args=(b.op(ops.SUB, end, start),), bodies=([],), indices=[], place=place)
            lanes.indices, lanes.written_as, lanes.uneven = [ir.Parameter(type=I64)], "parallel", loop.uneven
            lanes.reductions = [self.partial[reduction] for reduction in loop.reductions]
            with b.inside(b.emit(lanes).bodies[0]):
                self.values[loop.indices[-1]] = b.op(ops.ADD, start, lanes.indices[0])
                self.body(loop.bodies[0])
