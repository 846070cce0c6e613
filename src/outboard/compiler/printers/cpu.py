"""C++ with the vector extensions of GCC and Clang.

The entry point takes one buffer of 8-byte slots: the fields of `ob::Launch` in cpu_launch.hpp, the kernel's parameters,
then room for its results. It returns 0, or the `status` that it left there.
"""

from collections import Counter
from functools import cache
from importlib import resources
from itertools import accumulate

from outboard.compiler.analysis.work import operations
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.nodes import Const
from outboard.compiler.ir.scalars import Scalar
from outboard.compiler.printers.clike import CLikePrinter, identifier

ENTRY_POINT = "outboard_launch"
_SHORT_LOOP = 128  # nodes
_SPARE_SLOTS = 4  # for small blocks that are idle
_LEAST_PART = 600  # nodes; fewer do not repay another run of the C++ compiler
_HUGE_BODY = 6000  # statements, from which what takes GCC quadratic time outweighs the rest
START_OF_KERNEL = "// ---- kernel ----\n"
# Clang orders instructions by their latency anyway. An older GCC forgets its other flags at this pragma.
_OVERLAP_CHAINS = """#if !defined(__clang__) && __GNUC__ >= 12
#pragma GCC optimize("schedule-insns", "sched-pressure")
#endif
"""
# Or GCC loads before a branch what each of its sides needs, spills it, and bunches what `schedule` has spread.
_KEEP_ORDER = """#if !defined(__clang__) && __GNUC__ >= 12 && defined(__x86_64__)
#pragma GCC optimize("no-code-hoisting", "no-schedule-insns2")
#endif
"""
_SPARE_TIME = """#if !defined(__clang__) && __GNUC__ >= 12
#pragma GCC optimize("no-tree-pre", "no-code-hoisting")
#endif
"""


@cache
def header(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text(encoding="utf-8")


def _reused_in_short_loops(kernel: ir.Kernel) -> set[ir.Operand]:
    """In a longer loop registers are scarce, and loading a value again may be the better choice."""
    loops = (node.bodies[0] for node in ir.walk(kernel.body) if isinstance(node, ir.For))
    uses = Counter(arg for body in loops if len(body) <= _SHORT_LOOP for node in body for arg in node.args)
    return {value for value, count in uses.items() if count > 2}


def _aligned_alike(node: ir.VectorAccess) -> ir.Operand:
    """An address that a row of accesses share, so that one test of its alignment serves them all."""
    match node.args[0]:
        case ir.Op(opcode=ops.OFFSET, args=(start, Const(value=gap))) if gap % (node.width * node.type.size) == 0:
            return start
    return node.args[0]


def _is_flags(value: ir.Operand) -> bool:
    return value.type.kind == "b" and value.width > 1


def _places(kernel: ir.Kernel) -> tuple[dict[ir.Node, int], int]:
    """Where the middle of each task lies in the kernel's bulk, after all that is in no task; and that bulk."""
    tasks = [node for node in ir.walk(kernel.body) if isinstance(node, ir.Tasks)]
    bodies = [kernel.body, *(task.bodies[0] for task in tasks)]
    whole, *sizes = (sum(operations(node) for node in ir.walk(body)) for body in bodies)
    starts = accumulate(sizes, initial=whole - sum(sizes))
    return {task: start + size // 2 for task, start, size in zip(tasks, starts, sizes, strict=False)}, whole


class CpuPrinter(CLikePrinter):
    def __init__(self, kernel: ir.Kernel) -> None:
        super().__init__(kernel)
        self.vector_types: dict[str, str] = {}
        self.needs_vector_math = self.pins_loads = self.streams = self.is_huge = False
        self.reused = _reused_in_short_loops(kernel)
        kept = [len(node.args) - 1 for node in ir.walk(kernel.body) if isinstance(node, ir.Acquire)]
        self.arena_slots = max(kept) + _SPARE_SLOTS if kept else 0
        self.idle_names: dict[str, list[str]] = {}  # by type, in the present body
        self.called: dict[str, None] = {}
        self.places, self.bulk = _places(kernel)
        self.parts = min(len(self.places), self.bulk // _LEAST_PART)

    def text(self, overlap_chains: bool = False) -> str:
        function = f"kernel_{identifier(self.kernel.name)}"
        with self.braces(f"static inline void {function}(ob::Launch* launch)"):
            for slot, parameter in enumerate(self.kernel.parameters):
                t = self.type_name(parameter.type)
                self.line(f"{t} {self.name(parameter, 'p')} = ob::slot<{t}>(launch, {slot});")
            if self.arena_slots:
                self.line(f"ob::Arena<{self.arena_slots}> arena{{launch}};")
            self._function_body(self.kernel.body)
        self.lines += ["#if OB_PART == 0"] * (self.parts > 1)
        with self.braces(f'extern "C" int {ENTRY_POINT}(ob::Launch* launch)'):
            self.line(f"{function}(launch);")
            self.line("return launch->status;")
        self.lines += ["#endif"] * (self.parts > 1)
        headers = [
            "types.hpp",
            "cpu_launch.hpp",
            "cpu_scalar.hpp",
            *["cpu_arena.hpp"] * bool(self.arena_slots),
            *["cpu_parts.hpp"] * (self.parts > 1),
            *["cpu_vector.hpp", "cpu_flags.hpp", "cpu_memory.hpp"] * bool(self.vector_types),
            *["cpu_math.hpp"] * self.needs_vector_math,
        ]
        before = (_OVERLAP_CHAINS if overlap_chains else _KEEP_ORDER * self.pins_loads) + "".join(map(header, headers))
        before = f"// parts: {self.parts}\n" * (self.parts > 1) + _SPARE_TIME * self.is_huge + before
        return before + START_OF_KERNEL + "\n".join([*self.vector_types.values(), *self.called, *self.lines, ""])

    def _function_body(self, body: ir.Body, first_poll: str = "") -> None:
        self.line(f"ob::Pacer pacer{{{first_poll}}};")
        for block in ir.blocks_of(body):
            if block.on_heap:
                size, name = self.value(block.args[0]), self.name(block, "block")
                self.line(f"ob::Heap<{size}> {name}_heap;")
                self.line(f"if (!{name}_heap.bytes) return ob::fail(launch, ob::OUT_OF_MEMORY, {size});")
                self.line(f"auto& {name} = *{name}_heap.bytes;")
                self._early_blocks[block] = name
        self.body(body)

    def body(self, nodes: ir.Body) -> None:
        """In a huge one a dead value hands on its name, since GCC visits each name in scope at each call."""
        outer, self.idle_names = self.idle_names, {}
        if len(nodes) < _HUGE_BODY:
            super().body(nodes)
        else:
            self.is_huge, own = True, {node for node in nodes if isinstance(node, ir.Op | ir.Read | ir.VectorAccess)}
            last_user: dict[ir.Operand, ir.Node] = {
                arg: node for node in nodes for inner in ir.walk([node]) for arg in inner.args if arg in own
            }
            dying: dict[ir.Node, list[ir.Operand]] = {node: [] for node in nodes}
            for value, user in last_user.items():
                dying[user].append(value)
            for node in nodes:
                super().body([node])
                for value in dying[node]:
                    self.idle_names.setdefault(self.type_name(value.type, value.width), []).append(self.names[value])
        self.idle_names = outer

    def define(self, node: ir.Node, expression: str) -> None:
        if ir.opcode_of(node) is not ops.LANE and (idle := self.idle_names.get(self.type_name(node.type, node.width))):
            self.names[node] = idle.pop()
            self.line(f"{self.names[node]} = {expression};")
        else:
            super().define(node, expression)

    def type_name(self, t: Scalar, width: int = 1) -> str:
        if width == 1:
            return super().type_name(t)
        lane = f"{'i' if t.kind in 'bp' else t.kind}{t.bits}"
        name, vector = f"{lane}x{width}", f"ob::Vector<{lane}, {width}>"
        if t.kind == "b":
            name, vector = f"b{name[1:]}", f"ob::Flags<{vector}>"
        self.vector_types[name] = f"using {name} = {vector};"
        return name

    def constant(self, constant: Const) -> str:
        return f"ob::address({constant.value})" if constant.type.kind == "p" else super().constant(constant)

    def operation(self, node: ir.Op) -> str:
        args, t = self.values(node), self.type_name(node.type, node.width)
        if node.opcode is ops.THREADS:
            return "launch->threads"
        if node.opcode is ops.SLICE:
            assert isinstance(start := node.args[1], Const)
            return (
                f"ob::slice<{start.value}, {node.width}>({args[0]})" if node.width > 1 else f"{args[0]}[{start.value}]"
            )
        if node.width == 1 and node.opcode is ops.CAST and node.type.is_integer and node.args[0].type.kind == "f":
            return f"ob::opaque({super().operation(node)})"
        if node.width == 1:
            return super().operation(node)
        self.needs_vector_math |= node.opcode.is_math
        if node.called:
            self.called[f"OB_CALLED({node.opcode.name})"] = None
            return f"called_{node.opcode.name}({', '.join(args)})"
        match node.opcode:
            case ops.SPLAT if node.type.kind == "p":
                return f"ob::splat<{t}>(ob::exposed({args[0]}))"
            case ops.SPLAT:
                return f"ob::{'alike' if node.type.kind == 'b' else 'splat'}<{t}>({args[0]})"
            case ops.LANE:
                assert isinstance(start := node.args[0], Const)
                return f"{{{', '.join(str(start.value + k) for k in range(node.width))}}}"
            case ops.SELECT:
                return f"ob::select({', '.join(args)})"
            case ops.CAST:
                return f"ob::convert<{t}>({args[0]})"
            case opcode if opcode.is_comparison:
                return f"ob::{opcode.name}<{t}>({', '.join(self._in_lanes(node))})"
            case ops.ZIP | ops.UNZIP:
                first, second, *pattern = self._in_lanes(node)
                return self._from_lanes(node, f"ob::{node.opcode.name}<{', '.join(pattern)}>({first}, {second})")
            case ops.REVERSE | ops.SWAP | ops.MIN | ops.MAX:
                return self._from_lanes(node, f"ob::{node.opcode.name}({', '.join(self._in_lanes(node))})")
        return super().operation(node)

    def _in_lanes(self, node: ir.Node) -> list[str]:
        """Its arguments, with flags as vectors of integers."""
        return [f"ob::lanes_of({self.value(arg)})" if _is_flags(arg) else self.value(arg) for arg in node.args]

    def _from_lanes(self, node: ir.Node, text: str) -> str:
        return f"ob::flags<{self.type_name(node.type, node.width)}>({text})" if _is_flags(node) else text

    def print_vectoraccess(self, node: ir.VectorAccess) -> None:
        start, *rest = self.values(node)
        start = "ob::Absolute{}" if node.absolute else start
        args, t, access = ", ".join((start, *rest)), self.type_name(node.type, node.width), node.access
        if isinstance(access, ir.Atomic):
            mask = "" if node.masked or access.opcode is not ops.CAS else f", ~ob::Mask<{t}>{{}}"
            self.define(node, f"ob::each_atomic({self.atomic_function(access)}, {args}{mask})")
        elif node.place_in_group is not None:
            self.define(node, f"ob::gather_from_group<{t}, {node.place_in_group}>({args})")
        elif node.pinned:
            self.pins_loads = True
            self.define(node, f"ob::load_here<{t}>({args})")
        elif isinstance(access, ir.Load):
            load = f"ob::{'load' if node.contiguous else 'gather'}<{t}>({args})"
            self.define(node, f"ob::in_register({load})" if node in self.reused else load)
        elif isinstance(access, ir.Store) and access.streaming and node.contiguous and node.masked:
            self.line(f"ob::store_beside_stream({args});")
        elif isinstance(access, ir.Store) and access.streaming and node.contiguous:
            self.streams = True
            self.line(f"ob::store_streaming({args}, {self.value(_aligned_alike(node))});")
        elif isinstance(access, ir.Store) and node.for_lanes:
            self.line(f"ob::store_for_lanes({', '.join(self._in_lanes(node))});")
        elif isinstance(access, ir.Store):
            self.line(f"ob::{'store' if node.contiguous else 'scatter'}({args});")
        else:
            self.line(f"ob::prefetch({args});")

    def print_prefetch(self, node: ir.Prefetch) -> None:
        self.line(f"ob::prefetch{'_here' * node.pinned}(&{self.element(node)});")

    def print_tasks(self, node: ir.Tasks) -> None:
        count, scratch_bytes, first_poll = self.values(node)
        head = f"[=](i64 {self.name(node.index, 'task')}, char* {self.name(node.scratch, 'scratch')})"
        place = f"<{self.places[node]}, {self.bulk}>" * (self.parts > 1)
        with self.braces(f"ob::run{place}(launch, {count}, {scratch_bytes}, {head} OB_INLINED", ");"):
            self._function_body(node.bodies[0], f"(int){first_poll}")
            if self.streams:
                self.line("ob::finish_streaming();")
        self.line("if (launch->status) return;")

    def print_fail(self, node: ir.Fail) -> None:
        self.line(f"return ob::fail({', '.join(['launch', str(node.number + 1), *self.values(node)])});")

    def print_print(self, node: ir.Print) -> None:
        self.line(f"if (ob::print({', '.join(['launch', str(node.number), *self.values(node)])})) return;")

    def print_call(self, node: ir.Call) -> None:
        self.line(f"if (ob::print(launch, {', '.join(f'(i64){word}' for word in self.values(node))})) return;")

    def print_acquire(self, node: ir.Acquire) -> None:
        self.define(node, f"arena.acquire({', '.join(self.values(node))})")
        self.line(f"if (!{self.value(node)}) return ob::fail(launch, ob::OUT_OF_MEMORY, {self.value(node.args[0])});")

    def print_poll(self, node: ir.Poll) -> None:
        self.line("if (ob::poll(launch, pacer)) return;")

    def print_return(self, node: ir.Return) -> None:
        for slot, value in enumerate(node.args, len(self.kernel.parameters)):
            self.line(f"ob::slot<{self.type_name(value.type)}>(launch, {slot}) = {self.value(value)};")
            if self.arena_slots and value.type.kind == "p":
                self.line(f"arena.hand_over({self.value(value)});")
