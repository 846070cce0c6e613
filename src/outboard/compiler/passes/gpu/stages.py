"""Cuts a kernel into a host program and the device kernels that it launches.

Assumes `placement.prepare`. Each top-level loop becomes a stage, and so does each run of serial code that the host
cannot do, as a loop of one team. A stage computes again the Ops that it needs; other values reach it as inputs from
the host, or through the state. The host fetches a value from the device only to steer by it or to size a launch.

    s = 0; parallel i < n { s += x[i] }; y[0] = s
becomes
    k = launch { parallel i < n { s += x[i] } }          which leaves one partial sum for each of its k teams
    launch { teams 1 { s = 0; lanes t < k { s += partial[t] }; y[0] = s } }
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from outboard.compiler.analysis import scopes
from outboard.compiler.analysis.aliasing import Origins
from outboard.compiler.ir import gpu as gpu_ir
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.builder import ONE, ZERO, Builder
from outboard.compiler.ir.gpu_program import MAX_PARTIALS
from outboard.compiler.ir.nodes import Const, Operand
from outboard.compiler.ir.rewriter import Rewriter, clone
from outboard.compiler.ir.scalars import F64, I64, POINTER
from outboard.compiler.passes.gpu.placement import Residence, State, load_at, steers, store_at

_SOME_BYTES = ONE  # a stage needs to know only whether it has scratch


def cut_into_stages(kernel: ir.Kernel, state: State, results: int) -> gpu_ir.Staged:
    cutter = _Cutter(kernel, state)
    cutter.body(kernel.body)
    return gpu_ir.Staged(replace(kernel, body=cutter.b.body), cutter.stages, state.size, results, state.printed)


def _is_scratch_array(node: ir.Node, loop: ir.Parallel) -> bool:
    return isinstance(node, ir.Op) and node.opcode is ops.OFFSET and node.args[0] is loop.scratch


def _scratch_offsets(loop: ir.Parallel) -> list[Operand]:
    """The first array is the scratch pointer itself."""
    later = (node.args[1] for node in ir.walk(loop.bodies[0]) if _is_scratch_array(node, loop))
    return list(dict.fromkeys([ZERO, *later])) if loop.scratch else []


def _sizing(body: ir.Body) -> set[Operand]:
    """The integers from which the extents of lanes loops are computed."""
    lanes = (node for node in ir.walk(body) if isinstance(node, ir.Parallel) and node.kind == "lanes")
    found, waiting = set[Operand](), [extent for loop in lanes for extent in loop.extents]
    while waiting:
        if (value := waiting.pop()) not in found and value.type.is_integer:
            found.add(value)
            waiting += value.args if isinstance(value, ir.Op) else ()
    return found


class _ScratchPlacer(Rewriter):
    """Copies a loop, with each scratch array at an offset that the launch supplies."""

    def __init__(self, loop: ir.Parallel, offsets: list[Operand]) -> None:
        super().__init__()
        self.loop, self.b.place = loop, loop.place
        self.supplied = {offset: ir.Parameter(type=I64) for offset in offsets}
        self.places = [*self.supplied.values(), ir.Parameter(type=I64), ir.Parameter(type=I64)] if offsets else []

    def nested(self, owner: ir.Node, nodes: ir.Body) -> None:
        if owner is self.loop and self.loop.scratch:
            self.values[self.loop.scratch] = self.b.op(ops.OFFSET, self.loop.scratch, self.supplied[ZERO])
        self.body(nodes)

    def visit(self, node: ir.Node) -> None:
        if _is_scratch_array(node, self.loop):
            self.values[node] = self.b.op(ops.OFFSET, node.args[0], self.supplied[node.args[1]])
        else:
            self.copy(node)


class _Cutter(Rewriter):
    """Builds the host program. `pending` is serial code for the device that no launch has run yet."""

    def __init__(self, kernel: ir.Kernel, state: State) -> None:
        super().__init__()
        self.kernel, self.state, self.placement = kernel, state, Residence(kernel)
        self.order = {node: position for position, node in enumerate(ir.walk(kernel.body))}
        self.origins = Origins(kernel.body)
        self.positions: dict[Operand, int] = {given: k for k, given in enumerate(kernel.parameters[:-1])}
        self.stages: list[gpu_ir.Stage] = []
        self.pending = Builder()
        self.offsets: dict[ir.Node | ir.Variable, int] = {}
        self.savers: dict[ir.Node, Callable[[int], None]] = {}  # make the stage that computes a value store it

    def body(self, nodes: ir.Body) -> None:
        super().body(nodes)
        self._flush()

    def visit(self, node: ir.Node) -> None:
        if isinstance(node, ir.Op):  # computed where it is needed
            return
        if isinstance(node, ir.Parallel):
            self._launch_loop(node)
        elif isinstance(node, ir.Declare | ir.Assign):
            for k, variable in enumerate(node.variables):
                part = clone(node, variables=[variable], args=node.args[k : k + 1])
                (self.pending.emit if variable in self.placement.on_device else self._run_on_host)(part)
        elif steers(node) or (self.placement.host_runs(node) and not self._would_cut_a_stage(node)):
            self._run_on_host(node)
        else:
            self.pending.emit(node)

    def _would_cut_a_stage(self, node: ir.Node) -> bool:
        """A check between two accesses is cheaper on the device than a launch for each."""
        is_check = scopes.holds([node], ir.Fail) and not scopes.assigned([node])
        return is_check and scopes.holds(self.pending.body, ir.Access)

    def _run_on_host(self, node: ir.Node) -> None:
        args = self._for_host(node.args)
        changes_input = not set(scopes.assigned([node])).isdisjoint(scopes.free(self.pending.body))
        if changes_input or steers(node) or scopes.holds([node], ir.Fail):
            self._flush()
        waiting, self.pending = self.pending, Builder()
        self.copy(node, args=args)
        self.pending = waiting

    def _cone(self, values: Iterable[object], is_followed: Callable[[ir.Op], bool]) -> list[ir.Op]:
        """The Ops that `values` are computed by, in order."""
        found: set[ir.Op] = set()
        waiting = list(values)
        while waiting:
            if isinstance(value := waiting.pop(), ir.Op) and value not in found and is_followed(value):
                found.add(value)
                waiting += value.args
        return sorted(found, key=self.order.__getitem__)

    def _for_host(self, values: Sequence[Operand]) -> tuple[Operand, ...]:
        unknown = [value for value in values if isinstance(value, ir.Node) and not self.placement.host_knows(value)]
        offsets: dict[Operand, int] = {value: self.state.reserve() for value in unknown}
        for fetched, offset in offsets.items():
            store_at(self.pending, self.state.pointer, offset, fetched)
        if unknown:
            self._flush()
        for op in self._cone(values, self.placement.host_knows):
            self.copy(op)
        return tuple(
            self.b.emit(gpu_ir.Fetch(offset=offsets[value], type=value.type)) if value in offsets else self.get(value)
            for value in values
        )

    def _launch_loop(self, loop: ir.Parallel) -> None:
        offsets = _scratch_offsets(loop)
        sizes = self._for_host([*loop.extents, *offsets, *loop.args[len(loop.indices) :]])
        extents, bounds = sizes[: len(loop.indices)], sizes[len(loop.indices) :]
        # A reduction's starting value can wait for the stage that gathers the partial results.
        starts = {variable for reduction in loop.reductions for variable in reduction.variables}
        if not all(isinstance(n, ir.Declare | ir.Assign) and starts.issuperset(n.variables) for n in self.pending.body):
            self._flush()
        inner = _ScratchPlacer(loop, offsets)
        outline = _Outline(self, inner, loop.kind)
        args = (*map(outline.receive, extents), *(size if size == ZERO else _SOME_BYTES for size in bounds[-1:]))
        outline.bring_in([used for used in scopes.free([clone(loop, args=())]) if used not in starts])
        inner.b.emit(ir.Declare(variables=[v for reduction in loop.reductions for v in reduction.variables]))
        inner.copy(loop, args=args)
        items: Operand = ONE
        for extent in extents:
            items = self.b.op(ops.MUL, items, extent)
        stage, teams = outline.launch(items, bounds, inner.places)
        inputs, positions = outline.inputs, self.positions
        stage.arrays = {
            own: positions[value] for value, own in inputs.items() if value in positions and own.type == POINTER
        }
        written = (node.args[0] for node in ir.walk([loop]) if isinstance(node, ir.Store | ir.Atomic))
        stage.writes = sorted({positions[o] for pointer in written for o in self.origins.of(pointer) if o in positions})
        sizing = _sizing(stage.kernel.body)
        teams.sizes = tuple(
            k for k, (value, own) in enumerate(inputs.items(), 1) if own in sizing or getattr(value, "is_extent", False)
        )
        if loop.reductions:
            self._gather(loop, stage, teams)

    def _gather(self, loop: ir.Parallel, stage: gpu_ir.Stage, teams: gpu_ir.Launch) -> None:
        b, team = self.pending, ir.Parameter(type=I64)
        lanes = ir.Parallel(kind="lanes", args=(teams,), bodies=([],), indices=[team], place=loop.place)
        lanes.reductions = loop.reductions
        with b.inside(b.emit(lanes).bodies[0]):
            for reduction in loop.reductions:
                parts = []
                for variable in reduction.variables:
                    offset = stage.partials[variable] = self.state.reserve(MAX_PARTIALS * variable.type.size)
                    index = b.op(ops.ADD, team, offset // variable.type.size)
                    parts.append(b.emit(ir.Load(args=(self.state.pointer, index), type=variable.type, private=True)))
                b.emit(ir.Reduce(reduction=reduction, args=tuple(parts)))

    def _flush(self) -> None:
        nodes, self.pending = self.pending.body, Builder()
        if not nodes:
            return
        inner = Rewriter()
        inner.b.place = next((node.place for node in nodes if node.place), None)
        outline = _Outline(self, inner, "serial")
        team = inner.b.emit(ir.Parallel(kind="teams", args=(ONE, ZERO), bodies=([],), indices=[ir.Parameter(type=I64)]))
        own = scopes.declared(nodes)
        outer = [variable for variable in scopes.assigned(nodes) if variable not in own]
        with inner.b.inside(team.bodies[0]):
            outline.bring_in([*scopes.free(nodes), *outer], nodes)
            for variable in (*outer, *(v for node in nodes if isinstance(node, ir.Declare) for v in node.variables)):
                store_at(inner.b, outline.state, self.offset_of(variable), inner.b.read(variable))

        def saver(node: ir.Node) -> Callable[[int], None]:
            def save(offset: int) -> None:
                with inner.b.inside(team.bodies[0]):
                    store_at(inner.b, outline.state, offset, inner.get(node))

            return save

        self.savers.update((node, saver(node)) for node in nodes)
        outline.launch(ONE, (), [])

    def offset_of(self, item: ir.Node | ir.Variable) -> int:
        """Where in the state a value or a variable is kept between stages."""
        if item not in self.offsets:
            self.offsets[item] = self.state.reserve()
            if isinstance(item, ir.Node):
                self.savers[item](self.offsets[item])
        return self.offsets[item]


class _Outline:
    """Collects one stage's inputs, while `inner` builds its code."""

    def __init__(self, cutter: _Cutter, inner: Rewriter, kind: str) -> None:
        self.cutter, self.inner, self.kind, self.place = cutter, inner, kind, inner.b.place
        self.inputs: dict[Operand, ir.Parameter] = {}
        self.state = self.receive(cutter.state.pointer)

    def receive(self, value: Operand) -> Operand:
        """A value of the host's, as the stage sees it. Every input has 8 bytes."""
        if isinstance(value, Const):
            return value
        wide = value.type if value.type.bits == 64 else F64 if value.type.kind == "f" else I64
        return self.inner.b.cast(self.inputs.setdefault(value, ir.Parameter(type=wide)), value.type)

    def _is_recomputed(self, op: ir.Op) -> bool:
        """A sum might fuse on the device, and so differ from the one that the host steers by."""
        return not (op.type.kind == "f" and op.opcode in (ops.ADD, ops.SUB) and self.cutter.placement.host_knows(op))

    def bring_in(self, needed: Sequence[ir.Node | ir.Variable], statements: Sequence[ir.Node] = ()) -> None:
        """Make `needed` available, and copy `statements`, each after the Ops that it needs."""
        cutter, inner, b = self.cutter, self.inner, self.inner.b
        ops = cutter._cone(needed, self._is_recomputed)
        own = {*ops, *statements}
        for item in dict.fromkeys([*needed, *(arg for op in ops for arg in scopes.uses(op))]):
            if isinstance(item, ir.Variable):
                value = self._load(item) if item in cutter.placement.on_device else self.receive(cutter.b.read(item))
                b.emit(ir.Declare(variables=[item]))
                b.assign([item], [value])
            elif isinstance(item, gpu_ir.Launch):
                inner.values[item] = self.receive(item)
            elif item not in own:
                is_known = cutter.placement.host_knows(item)
                inner.values[item] = self.receive(*cutter._for_host([item])) if is_known else self._load(item)
        for statement in statements:
            for op in cutter._cone(scopes.free([statement]), lambda op: op not in inner.values):
                inner.body([op])
            inner.body([statement])
        inner.body([op for op in ops if op not in inner.values])

    def _load(self, item: ir.Node | ir.Variable) -> Operand:
        return load_at(self.inner.b, self.state, self.cutter.offset_of(item), item, private=self.kind != "serial")

    def launch(
        self, items: Operand, bounds: Sequence[Operand], places: list[ir.Parameter]
    ) -> tuple[gpu_ir.Stage, gpu_ir.Launch]:
        cutter, body = self.cutter, self.inner.b.body
        inputs = [
            ir.Parameter(type=POINTER, name="status"),
            ir.Parameter(type=I64, name="ticket"),
            ir.Parameter(type=I64, name="items"),
            *self.inputs.values(),
        ]
        number = len(cutter.stages)
        kernel = ir.Kernel(
            cutter.kernel.name, [ir.Parameter(type=POINTER), *inputs, *places], body, cutter.kernel.failures
        )
        stage = gpu_ir.Stage(
            kernel, inputs, places, self.state, self.place, self.kind, may_fail=scopes.holds(body, ir.Fail)
        )
        cutter.stages.append(stage)
        return stage, cutter.b.emit(gpu_ir.Launch(stage=number, args=(items, *self.inputs, *bounds), type=I64))
