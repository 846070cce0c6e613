"""Runs each `lanes` loop several items at a time, as ISPC does.

Assumes that `distribute` has left only `lanes` loops. Guarantees that none remains, that a statement runs only while
some lane needs it, and that an idle lane touches no memory of its own. A mask of None means every lane.

    lanes j < n { if x[j] > 0 { y[j] = 1 } }
becomes
    for j < whole(n) by 8 { m = x[j:j+8] > 0; if any(m) { y[j:j+8] = 1 where m } }   and once more for the rest
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from outboard.compiler.analysis import scopes
from outboard.compiler.analysis.intervals import Intervals
from outboard.compiler.analysis.uniformity import Uniformity
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.builder import ONE, ZERO
from outboard.compiler.ir.nodes import Const, Operand
from outboard.compiler.ir.rewriter import Rewriter, accumulate, clone, combine
from outboard.compiler.ir.scalars import BOOL, I64, POINTER
from outboard.compiler.passes.cpu.alignment import AHEAD, Alignment
from outboard.compiler.passes.cpu.joint_atomics import is_joint, jointly, old_values
from outboard.compiler.passes.cpu.lane_addresses import address, loads_that_share_steps
from outboard.compiler.passes.cpu.lane_bounds import Running, if_any_outside
from outboard.compiler.passes.cpu.lane_division import divided
from outboard.compiler.passes.cpu.lane_values import Affine, LaneArithmetic, LaneValue, each_lane
from outboard.compiler.passes.cpu.refill import STEP
from outboard.compiler.passes.cpu.strided import StridedAccesses
from outboard.compiler.passes.cpu.widths import choose_width
from outboard.compiler.report import REFILLED, LoopReport

Mask = Operand | None
DOUBT = "doubt"  # the label to which a guard that fails goes
_LARGEST_COPIED_BODY = 1200  # nodes; a larger body is emitted once, under a mask, to keep compile times short
_TAME = {ops.LOG: (ops.NORMAL_LOG, 1e-25, 1e25), ops.SIN: (ops.NEAR_SIN, -1e3, 1e3), ops.COS: (ops.NEAR_COS, -1e3, 1e3)}
_LARGEST_UNGUARDED_BODY = 12  # nodes; jumping over less costs more than running it


def vectorise(kernel: ir.Kernel, register_bytes: int, reports: list[LoopReport]) -> ir.Kernel:
    """Appends to `reports` how each loop was mapped."""

    class Outside(Rewriter):
        def visit(self, node: ir.Node) -> None:
            if isinstance(node, ir.Parallel):
                reports.append(_Loop(self, node, register_bytes).emit())
            else:
                self.copy(node)

    return Outside().run(kernel)


class _Loop:
    def __init__(self, outside: Rewriter, loop: ir.Parallel, register_bytes: int) -> None:
        self.b, self.outside, self.loop = outside.b, outside, loop
        self.facts, self.intervals = Uniformity(loop), Intervals()
        width = choose_width(loop, self.facts, register_bytes)
        self.lanes = width.lanes
        self.math = LaneArithmetic(self.b, width.lanes, width.lane_bytes)
        self.strided = StridedAccesses(self.math, loop, self.facts)
        self.alignment = Alignment(loop, self.facts, register_bytes, width.lanes)
        self.intervals.known.update(dict.fromkeys(loop.indices, (0, 2**62)))  # no launch lasts until a later item
        self.report = LoopReport(loop.place, width.lanes, -(-width.lanes * width.lane_bytes // register_bytes))
        self.values: dict[Operand, LaneValue] = {}
        self.variables: dict[ir.Variable, ir.Variable] = {}
        self.labels: dict[ir.Label, ir.Label] = {}
        self.remaining: dict[ir.Label, ir.Variable] = {}  # the lanes that have not taken an exit to the label
        self.swaps: dict[Operand | None, Operand] = {}  # steps that are `lane ^ k`, and each one's k
        self.sums: dict[ir.Reduction, list[ir.Variable]] = {}
        self.sharing_steps = loads_that_share_steps(loop, self.facts)
        self.read = {arg for node in ir.walk(loop.bodies[0]) for arg in node.args if isinstance(arg, ir.Atomic)}
        self.doubt = ir.Label(DOUBT)
        self.items = Running(None, ZERO, True)  # the lanes of the present vector that have an item

    def emit(self) -> LoopReport:
        b, loop = self.b, self.loop
        if loop.refilled:
            self.report.note(REFILLED, loop.place)
        for reduction in (reduction for reduction in loop.reductions if not reduction.is_ordered):
            self.sums[reduction] = b.variables(
                reduction.variables[0].name, list(map(self.math.vector, reduction.identity))
            )
        *outer, count = (self.outside.get(extent) for extent in loop.extents)
        with ExitStack() as rows:
            for index, extent in zip(loop.indices, outer, strict=False):
                self.values[index] = rows.enter_context(b.counting(ZERO, extent))
            body = loop.bodies[0]
            if body and isinstance(body[-1], ir.Versioned):
                self._versioned_row(body[:-1], body[-1], count)
            else:
                self._row(body, count)
        for reduction, sums in self.sums.items():
            parts: list[Operand] = [b.read(variable) for variable in sums]
            while half := parts[0].width // 2:
                low, high = (
                    [b.op(ops.SLICE, p, Const(I64, k), type=p.type, width=half) for p in parts] for k in (0, half)
                )
                halves = LaneArithmetic(b, half, self.math.mask_type.size)
                parts = combine(reduction, low, high, halves.op if half > 1 else b.op)
                parts = [halves.vector(part) if half > 1 else part for part in parts]
            accumulate(b, reduction, reduction.variables, parts)
        return self.report

    def _row(self, body: ir.Body, count: Operand) -> None:
        b = self.b
        whole = b.op(ops.AND, count, -self.lanes)
        if whole != count and sum(1 for _ in ir.walk(body)) > _LARGEST_COPIED_BODY:
            self._vectors(body, ZERO, count, count)
            return
        if self.alignment.leader:
            self._aligned_row(body, body, ZERO, count, count)
            return
        self._vectors(body, ZERO, whole, None)
        if whole != count:
            with b.when(b.op(ops.LT, whole, count)):
                self._items(body, whole, count)

    def _versioned_row(self, shared: ir.Body, versions: ir.Versioned, count: Operand) -> None:
        """Whole vectors run the quick body where it is right. The careful one, masked, does those before and after."""
        b, (careful, quick) = self.b, versions.bodies
        self._body(shared, None)
        first, stop = map(self._scalar, versions.args)
        low = (
            ZERO
            if first == ZERO
            else b.op(ops.AND, b.op(ops.ADD, b.op(ops.MIN, first, count), self.lanes - 1), -self.lanes)
        )
        high = b.op(ops.MAX, b.op(ops.AND, stop, -self.lanes), low)
        report = self.report
        if self.alignment.leader:
            self._aligned_row(careful, quick, b.op(ops.MIN, first, count), stop, count)
        elif scopes.holds(quick, ir.Guard):
            self._guarded_row(careful, quick, low, high, count)
        elif low == ZERO:
            self._vectors(quick, low, high, None)
            self.report = LoopReport(None)
            self._vectors(careful, high, count, count)
        else:
            self._row_with_ends(careful, quick, low, high, count)
        self.report = report

    def _aligned_row(self, careful: ir.Body, quick: ir.Body, first: Operand, stop: Operand, count: Operand) -> None:
        b, stop = self.b, self.b.op(ops.MAX, first, stop)
        self.alignment.fetch_end(b, count, self._scalar)
        low = self.alignment.first_from(b, first, stop, self._scalar)
        high = b.op(ops.ADD, low, b.op(ops.AND, b.op(ops.SUB, stop, low), -self.lanes))
        self._row_with_ends(careful, quick, low, high, count)

    def _row_with_ends(self, careful: ir.Body, quick: ir.Body, low: Operand, high: Operand, count: Operand) -> None:
        """One masked copy of `careful` serves the items before `low` and those from `high` on."""
        b, report = self.b, self.report
        (reached,) = b.variables("reached", [ZERO])
        with b.repeating(resumes=True) as done:
            with b.when(b.op(ops.EQ, b.read(reached), low)):
                self._vectors(quick, low, high, None)
                b.assign([reached], [high])
            start, self.report = b.read(reached), LoopReport(None)
            with b.when(b.op(ops.LE, count, start)):
                b.exit(done)
            end = b.op(ops.SELECT, b.op(ops.LT, start, low), b.op(ops.MIN, low, count), count)
            self._items(careful, start, end)
            b.assign([reached], [b.op(ops.MIN, b.op(ops.ADD, start, self.lanes), end)])
        self.report = report

    def _guarded_row(self, careful: ir.Body, quick: ir.Body, low: Operand, high: Operand, count: Operand) -> None:
        """The careful body also takes each vector that the quick one gives up."""
        b = self.b
        (reached,) = b.variables("reached", [ZERO])
        with b.repeating(resumes=True) as done:
            start, self.doubt = b.read(reached), ir.Label(DOUBT)
            with b.when(b.op(ops.LE, low, start)), b.inside(b.emit(ir.Block(label=self.doubt, bodies=([],))).bodies[0]):
                with b.counting(start, high, self.lanes) as first:
                    b.assign([reached], [first])
                    self._items(quick, first, None)
                b.assign([reached], [b.op(ops.MAX, start, high)])
            start, self.report = b.read(reached), LoopReport(None)
            with b.when(b.op(ops.LE, count, start)):
                b.exit(done)
            self._items(careful, start, count)
            b.assign([reached], [b.op(ops.ADD, start, self.lanes)])

    def _vectors(self, body: ir.Body, start: Operand, stop: Operand, count: Operand | None) -> None:
        with self.b.counting(start, stop, self.lanes, of_vectors=True) as first:
            self._items(body, first, count)

    def _items(self, body: ir.Body, first: Operand, count: Operand | None) -> None:
        """One vector. With a `count`, the lanes from there on are idle."""
        self.values[self.loop.indices[-1]] = Affine(first, ONE)
        b, self.items = self.b, Running(None, Const(I64, self.lanes - 1), True)
        if count is not None:
            busy = b.op(ops.MIN, b.op(ops.SUB, count, first), self.lanes)
            self.items = Running(self.math.first_lanes(busy), b.op(ops.SUB, busy, 1), True)
        self._body(body, self.items.mask)

    def _get(self, operand: Operand) -> LaneValue:
        return self.values.get(operand) or self.outside.get(operand)

    def _scalar(self, operand: Operand) -> Operand:
        value = self._get(operand)
        assert not isinstance(value, Affine) and value.width == 1
        return value

    def _vector(self, operand: Operand) -> Operand:
        return self.math.vector(self._get(operand))

    def _both(self, mask: Mask, other: Operand) -> Operand:
        return other if mask is None else self.b.op(ops.AND, mask, other)

    def _blend(self, mask: Mask, new: Operand, old: Operand) -> Operand:
        return new if mask is None else self.math.op(ops.SELECT, mask, new, old, type=new.type)

    def _any(self, mask: Operand) -> Operand:
        return self.b.op(ops.ANY, mask, type=BOOL, width=1)

    def _running(self, mask: Mask) -> Running:
        return Running(mask, self.items.last, mask is self.items.mask)

    @contextmanager
    def _if_needed(self, nodes: ir.Body, mask: Operand, is_likely: bool = False) -> Iterator[None]:
        harmless = (ir.Op, ir.Read, ir.Assign, ir.Declare, ir.Reduce, ir.Exit, ir.If)
        nodes = list(ir.walk(nodes))
        size = sum(len(node.variables) if isinstance(node, ir.Assign) else 1 for node in nodes)
        is_short = size <= _LARGEST_UNGUARDED_BODY * (3 if self.loop.refilled else 1)
        is_light = is_short and all(not ir.is_math(node) for node in nodes)
        is_cheap = (is_likely or is_light) and all(isinstance(node, harmless) for node in nodes)
        # Only a masked exit or a blend can follow an empty mask: anything else would act for the lanes elsewhere.
        if is_cheap and all(node in self.facts.masked_exits for node in nodes if isinstance(node, ir.Exit)):
            yield
        else:
            with self.b.when(self._any(mask)):
                yield

    def _escapes(self, node: ir.Node) -> list[ir.Label]:
        """The enclosing blocks that some lanes may leave from inside `node`."""
        nodes = list(ir.walk([node])) if node.bodies else []
        inner = {block.label for block in nodes if isinstance(block, ir.Block)}
        exits = (exit for exit in nodes if isinstance(exit, ir.Exit) and exit in self.facts.masked_exits)
        return list({exit.label: None for exit in exits if exit.label not in inner})

    def _still_running(self, mask: Mask, labels: list[ir.Label]) -> Mask:
        for label in labels:
            mask = self._both(mask, self.b.read(self.remaining[label]))
        return mask

    def _body(self, nodes: ir.Body, mask: Mask) -> None:
        with ExitStack() as guards:
            for position, node in enumerate(nodes):
                self.b.place = node.place
                self._statement(node, mask)
                if position + 1 < len(nodes) and (labels := self._escapes(node)):
                    mask = self._still_running(mask, labels)
                    assert mask is not None
                    is_likely = self.loop.refilled and all(label.name == STEP for label in labels)
                    guards.enter_context(self._if_needed(nodes[position + 1 :], mask, is_likely))

    def _statement(self, node: ir.Node, mask: Mask) -> None:
        b, facts = self.b, self.facts
        match node:
            case ir.Op():
                self.values[node] = self._operation(node)
            case ir.Declare():
                for old in node.variables:
                    is_vector = facts.stride(old) is None
                    t, width = (self.math.vector_type(old.type), self.lanes) if is_vector else (old.type, 1)
                    self.variables[old] = ir.Variable(t, old.name, width)
                b.emit(ir.Declare(variables=[self.variables[old] for old in node.variables]))
            case ir.Assign():
                values = [self._assigned(node, *pair, mask) for pair in zip(node.variables, node.args, strict=True)]
                b.assign([self.variables[old] for old in node.variables], values)
            case ir.Read():
                value, stride = b.read(self.variables[node.variable]), facts.stride(node.variable)
                self.values[node] = Affine(value, Const(I64, stride)) if stride else value
            case ir.Reduce() if node.reduction.is_ordered:
                self.report.note("steps in order", node.place)
                vectors = list(map(self._vector, node.args))
                with each_lane(b, mask or self.math.vector(Const(BOOL, True)), vectors) as own:
                    accumulate(b, node.reduction, node.reduction.variables, [own[vector] for vector in vectors])
            case ir.Reduce():
                sums = self.sums[node.reduction]
                before = [b.read(variable) for variable in sums]
                after = combine(node.reduction, before, list(map(self._vector, node.args)), self.math.op)
                b.assign(sums, [self._blend(mask, *pair) for pair in zip(after, before, strict=True)])
            case ir.Atomic() if is_joint(node, facts, node in self.read):
                amounts = self._vector(node.args[2])
                first = jointly(self.math, node, [*map(self._scalar, node.args[:2])], amounts, mask)
                self.values[node] = old_values(self.math, first, amounts, mask) if node in self.read else first
            case ir.Access():
                self._access(node, mask)
            case ir.Allocate():
                self.values[node] = b.emit(clone(node, args=(b.op(ops.MUL, node.args[0], self.lanes),)))
            case ir.Fail():
                b.emit(clone(node, args=tuple(self.math.some_lane(mask, self._vector(arg)) for arg in node.args)))
            case ir.Check():
                self._check(node, mask)
            case ir.Guard():
                self.report.note("bounds checks", node.place)
                with if_any_outside(self.math, self._get(node.args[0]), self._get(node.args[1]), self._running(mask)):
                    b.exit(self.doubt)
            case ir.Occupancy():
                bits = b.op(ops.BITS, mask or self.math.vector(Const(BOOL, True)), type=I64, width=1)
                self.values[node] = b.op(ops.BIT_COUNT, bits)
            case ir.Print():
                vectors = list(map(self._vector, node.args))
                with each_lane(b, mask or self.math.vector(Const(BOOL, True)), vectors) as own:
                    b.emit(clone(node, args=tuple(own[vector] for vector in vectors)))
            case ir.If() if not facts.is_uniform(*node.args):
                self.report.note("masks", node.place)
                taken = self._vector(node.args[0])
                for side, lanes in zip(node.bodies, (taken, b.op(ops.NOT, taken)), strict=True):
                    if side:
                        with self._if_needed(side, both := self._both(mask, lanes)):
                            self._body(side, both)
            case ir.For() | ir.Loop():
                self._repeat(node, mask)
            case ir.Block():
                self.labels[node.label] = ir.Label(node.label.name)
                if node.label in facts.masked_labels:
                    (self.remaining[node.label],) = b.variables("running", [self.math.vector(Const(BOOL, True))])
                with b.inside(b.emit(ir.Block(label=self.labels[node.label], bodies=([],))).bodies[0]):
                    self._body(node.bodies[0], mask)
            case ir.Exit() if node in facts.masked_exits:
                running = self.remaining[node.label]
                staying = self.math.vector(Const(BOOL, False)) if mask is None else b.op(ops.NOT, mask)
                b.assign([running], [b.op(ops.AND, b.read(running), staying)])
            case ir.Exit():
                b.exit(self.labels[node.label])
            case _:
                self._uniform(node, mask)

    def _check(self, node: ir.Check, mask: Mask) -> None:
        self.report.note("bounds checks", node.place)
        position, extent, shown = map(self._get, node.args)
        with if_any_outside(self.math, position, extent, self._running(mask)) as of_stray:
            self.b.emit(ir.Fail(number=node.number, args=(of_stray(shown), of_stray(extent))))

    def _uniform(self, node: ir.Node, mask: Mask) -> None:
        twin = clone(node, args=tuple(map(self._scalar, node.args)), bodies=tuple([] for _ in node.bodies))
        self.values[node] = self.b.emit(twin)
        if isinstance(node, ir.For) and isinstance(twin, ir.For):
            self.values[node.index] = twin.index = ir.Parameter(type=I64)
        for old, new in zip(node.bodies, twin.bodies, strict=True):
            with self.b.inside(new):
                self._body(old, mask)

    def _operation(self, node: ir.Op) -> LaneValue:
        if self.facts.is_uniform(node):
            return self.b.op(node.opcode, *map(self._scalar, node.args), type=node.type)
        index = self.loop.indices[-1]
        if node.opcode.is_comparison and index in node.args and self.math.mask_type.bits < 64:
            lane_first = node.args[0] is index
            if self.facts.is_uniform(bound := node.args[lane_first]):
                base = self.math.affine(self._get(index)).base
                return self.math.compare_lane(node.opcode, base, self._scalar(bound), lane_first)
        if (
            node.opcode is ops.XOR
            and index in node.args
            and self.facts.is_uniform(key := node.args[node.args[0] is index])
        ):
            return self._swapped(self.math.affine(self._get(index)).base, self._scalar(key))
        if node.opcode in (ops.QUOT, ops.REM):
            (x, y), is_natural = map(self._get, node.args), all(self.intervals.of(arg)[0] >= 0 for arg in node.args)
            if result := divided(self.math, node, x, y, is_natural):
                return result
        if node.opcode.is_lane_by_lane:
            self.report.note("lane-by-lane arithmetic", node.place)
        return self.math.apply(clone(node, opcode=self._tamest_form(node)), list(map(self._get, node.args)))

    def _tamest_form(self, node: ir.Op) -> ops.Opcode:
        """A function whose argument is known to be tame needs none of its special cases, and gives the same bits."""
        if node.opcode not in _TAME:
            return node.opcode
        (tame, least, most), (low, high) = _TAME[node.opcode], self.intervals.of(node.args[0])
        return tame if least <= low and high <= most else node.opcode

    def _swapped(self, first: Operand, key: Operand) -> Affine:
        """`(first + lane) ^ key`, which is another whole vector in another order, since `first` starts a vector."""
        b, within = self.b, self.b.op(ops.AND, key, self.lanes - 1)
        steps = b.op(ops.XOR, self.math.lane_numbers(), self.math.vector(within))
        self.swaps[steps] = within
        return Affine(b.op(ops.XOR, first, b.op(ops.AND, key, -self.lanes)), ONE, steps)

    def _assigned(self, node: ir.Assign, variable: ir.Variable, value: Operand, mask: Mask) -> Operand:
        if self.facts.stride(variable) is not None:
            return self.math.affine(self._get(value)).base
        if (node, variable) not in self.facts.blended:
            return self._vector(value)
        return self._blend(mask, self._vector(value), self.b.read(self.variables[variable]))

    def _repeat(self, node: ir.For | ir.Loop, mask: Mask) -> None:
        b, labels, is_uniform = self.b, self._escapes(node), self.facts.is_uniform(*node.args)
        if is_uniform and not labels:
            self._uniform(node, mask)
            return
        self.report.note("masks", node.place)
        (counter,) = b.variables("count", [ZERO])
        with b.repeating() as done:
            mask = self._still_running(mask, labels)
            if isinstance(node, ir.For):
                start, stop, step = node.args
                count, first = b.read(counter), self.math.affine(self._get(start))
                b.assign([counter], [b.op(ops.ADD, count, step)])
                index = Affine(b.op(ops.ADD, first.base, count), first.scale, first.steps)
                self.values[node.index] = index.base if self.facts.is_uniform(start) else index
                if is_uniform:
                    with b.when(b.op(ops.LE, self._scalar(stop), index.base)):
                        b.exit(done)
                else:
                    mask = self._both(mask, self.math.op(ops.LT, self.values[node.index], self._get(stop), type=BOOL))
            assert mask is not None
            with b.when(b.op(ops.NOT, self._any(mask))):
                b.exit(done)
            self._body(node.bodies[0], mask)

    def _access(self, node: ir.Access, mask: Mask) -> None:
        b, math, size = self.b, self.math, node.type.size
        if self.facts.is_uniform(*node.args) and not node.private and not isinstance(node, ir.Atomic):
            if isinstance(node, ir.Prefetch):
                array, at = map(self._scalar, node.args)
                b.emit(clone(node, args=(address(b, array, at, size), ZERO)))
            else:
                self._uniform(node, mask)
            return
        pointer, index = self._get(node.args[0]), math.affine(self._get(node.args[1]))
        assert not isinstance(pointer, Affine)
        if node.private:  # element k of every lane, then element k + 1
            rows = Affine(ZERO, b.op(ops.MUL, index.scale, self.lanes), index.steps)
            steps = None if index.scale == ZERO else b.op(ops.ADD, math.vector(rows), math.lane_numbers())
            index = Affine(b.op(ops.MUL, index.base, self.lanes), ONE, steps)
        scale, steps = b.op(ops.MUL, index.scale, size), index.steps
        start: Operand
        if absolute := pointer.width > 1:  # each lane has an array of its own
            offsets = math.vector(Affine(b.op(ops.MUL, index.base, size), scale, steps))
            steps = b.op(ops.ADD, b.op(ops.BITCAST, pointer, type=I64), offsets)
            start, scale = Const(POINTER, 0), ONE
        else:
            start = address(b, pointer, index.base, size)
        values = [self._vector(value) for value in node.args[2:]]
        if steps is None and not node.private and self.strided.is_whole(node, index.scale):
            assert isinstance(index.scale, Const)
            self.values[node] = self.strided.emit(node, start, int(index.scale.value), values, mask)
            return
        contiguous = steps is None and scale == Const(I64, size) and not isinstance(node, ir.Atomic)

        def emit(access: ir.Access, *args: Operand, mask: Mask = None) -> ir.Node:
            lanes = () if mask is None else (math.mask_for(mask, node.type) if contiguous else mask,)
            made = ir.VectorAccess(
                access=access, contiguous=contiguous, masked=bool(lanes), args=(start, *args, *lanes)
            )
            made.type, made.width, made.absolute = node.type, self.lanes, absolute
            return b.emit(made)

        if isinstance(node, ir.Prefetch) or (contiguous and node.private):
            if mask is not None and values:
                values = [self._blend(mask, values[0], emit(ir.Load(type=node.type, private=True)))]
            mask = None
        if contiguous:
            self.values[node] = emit(node, *values, mask=mask)
            if node in self.alignment.streams and mask is None:
                start = b.op(ops.OFFSET, start, Const(I64, AHEAD))
                emit(ir.Prefetch(type=node.type))
            return
        if isinstance(node, ir.Load) and mask is None and steps in self.swaps and scale == Const(I64, size):
            swapped = ir.VectorAccess(access=node, contiguous=True, masked=False, swapped=True, type=node.type)
            swapped.args, swapped.width = (start, self.swaps[steps]), self.lanes
            self.values[node] = b.emit(swapped)
            return
        kind = "atomics" if isinstance(node, ir.Atomic) else "scatters" if values else "gathers"
        self.report.note(kind if steps is not None or kind == "atomics" else f"strided {kind}", node.place)
        steps = steps or math.lane_numbers()
        if isinstance(node, ir.Load) and mask is not None:
            # An idle lane loads the array's first element. Loads that share their steps take a running lane's instead.
            is_alone = not absolute and node not in self.sharing_steps
            if is_alone and index.base != ZERO:
                start, scale, steps = pointer, Const(I64, size), math.vector(index)
            idle = b.cast(ZERO, steps.type) if is_alone else math.some_lane(mask, steps)
            steps, mask = self._blend(mask, steps, math.vector(idle)), None
        self.values[node] = emit(node, scale, steps, *values, mask=mask)
