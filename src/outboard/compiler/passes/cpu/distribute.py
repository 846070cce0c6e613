"""Shares a kernel's top-level loops among the CPU's threads.

Guarantees that only `lanes` loops remain. The number of tasks depends on the extents and the thread count alone, and
their partial results are combined in order, so a reduction's bits do not depend on which thread ran what.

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
from outboard.compiler.ir.builder import ONE, ZERO
from outboard.compiler.ir.nodes import Const, Operand
from outboard.compiler.ir.rewriter import Rewriter, accumulate
from outboard.compiler.ir.scalars import I64, POINTER
from outboard.compiler.passes.cpu.widths import choose_width, short_row

MAX_TASKS = 1024
_TASKS_PER_THREAD = 8
_NODES_PER_TASK = 20_000  # a few microseconds: less work than this is not worth waking a thread for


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
                total += inner + (20 if getattr(node, "name", "") in ir.MATH_FUNCTIONS else 1)
    return total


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

    def visit(self, node: ir.Node) -> None:
        if isinstance(node, ir.Parallel) and node.kind != "lanes":
            self._spread(node)
        elif isinstance(node, ir.Reduce) and self.team and node.reduction in self.team.reductions:
            accumulate(self.b, node.reduction, self.partial[node.reduction].variables, self.args(node))
        elif isinstance(node, ir.Reduce):
            self.copy(node, reduction=self.partial.get(node.reduction, node.reduction))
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
        per_row = total = b.op("quot", b.op("add", last, granule - 1), granule)
        for extent in outer:
            total = b.op("mul", total, extent)
        threads = b.op("threads", type=I64)
        most = b.op(
            "select", b.op("eq", threads, 1), 1, b.op("min", b.op("mul", threads, _TASKS_PER_THREAD), MAX_TASKS)
        )
        worthwhile = b.op("quot", total, max(1, _NODES_PER_TASK // max(1, _cost(loop.bodies[0]))))
        count = b.op("min", b.op("min", b.op("max", worthwhile, 1), most), total)
        totals = [variable for reduction in loop.reductions for variable in reduction.variables]
        slots = {v: b.emit(ir.Allocate(args=(Const(I64, MAX_TASKS * v.type.size),), type=POINTER)) for v in totals}
        task, scratch = ir.Parameter(type=I64), loop.scratch or ir.Parameter(type=POINTER)
        tasks = ir.Tasks(args=(count, args[-1] if self.team else ZERO), bodies=([],), index=task, scratch=scratch)
        with b.inside(b.emit(tasks).bodies[0]):
            for reduction in loop.reductions:
                variables = b.variables(reduction.variables[0].name, reduction.identity)
                self.partial[reduction] = replace(reduction, variables=variables)
            share, extra = b.op("quot", total, count), b.op("rem", total, count)
            first, stop = (
                b.op("add", b.op("mul", t, share), b.op("min", t, extra)) for t in (task, b.op("add", task, 1))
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
            divisor = b.op("max", extent, 1)
            digits.append(b.op("rem", start, divisor))
            start = b.op("quot", start, divisor)
        counters = b.variables("index", [*digits, start]) if digits else []
        with b.counting(first, stop) as row:
            now: list[Operand] = [*map(b.read, counters)] or [row]
            self.values.update(zip(loop.indices[-2::-1], now, strict=True))
            carry: Operand = ONE
            for counter, value, extent in zip(counters, now, extents[::-1], strict=False):
                wraps = b.op("eq", following := b.op("add", value, carry), extent)
                b.assign([counter], [b.op("select", wraps, ZERO, following)])
                carry = b.cast(wraps, I64)
            yield row

    def _run_share(self, loop: ir.Parallel, first: Operand, stop: Operand, per_row: Operand, granule: int) -> None:
        """Run granules `first` to `stop` of the loop."""
        b, place = self.b, loop.place
        *outer, last = (self.get(extent) for extent in loop.extents)
        with ExitStack() as rows:
            if outer:
                first_row, last_row = b.op("quot", first, per_row), b.op("quot", b.op("sub", stop, ONE), per_row)
                row = rows.enter_context(self._rows(loop, outer, first_row, b.op("add", last_row, 1)))
                before = b.op("mul", row, per_row)
                first, stop = b.op("max", b.op("sub", first, before), 0), b.op("sub", stop, before)
            start, end = b.op("mul", first, granule), b.op("min", b.op("mul", stop, granule), last)
            if _keeps_rows_whole(loop):
                start, end = ZERO, last
            if self.team:
                with b.counting(start, end) as self.values[loop.indices[-1]]:
                    self.body(loop.bodies[0])
                return
            lanes = ir.Parallel(kind="lanes", args=(b.op("sub", end, start),), bodies=([],), indices=[], place=place)
            lanes.indices = [ir.Parameter(type=I64)]
            lanes.reductions = [self.partial[reduction] for reduction in loop.reductions]
            with b.inside(b.emit(lanes).bodies[0]):
                self.values[loop.indices[-1]] = b.op("add", start, lanes.indices[0])
                self.body(loop.bodies[0])
