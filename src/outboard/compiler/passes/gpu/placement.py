"""Which of a kernel's serial code the host runs, and which the device.

The host steers: it runs the branches and loops around parallel loops, and straight code that depends on the arguments
alone. `prepare` leaves the rest with no exit to the host's blocks, no `ob.local`, no `print` and no result:

    for i < n { if x[i] < 0 { exit done } }
becomes
    way = 0; block out { for i < n { if x[i] < 0 { way = 1; exit out } } }; if way == 1 { exit done }
"""

from dataclasses import replace

from outboard.compiler.analysis import scopes
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.builder import ZERO, Builder
from outboard.compiler.ir.gpu_program import PRINTED_WORDS
from outboard.compiler.ir.nodes import Const, Operand
from outboard.compiler.ir.rewriter import Rewriter
from outboard.compiler.ir.scalars import I64, POINTER

# Those that `folding.fold` evaluates to the very bits that a device would give.
_HOST_OPERATIONS = frozenset(
    ops.named(name)
    for name in "add sub mul fusable_mul neg abs min max div quot rem and or xor not shl shr lt le eq ne select cast "
    "wrap offset sqrt floor ceil trunc rint".split()
)
_OF_THE_HOST = ir.Parallel, ir.Acquire, ir.Call


class State:
    """Hands out room in the device buffer that stages share."""

    def __init__(self, results: int) -> None:
        self.pointer = ir.Parameter(type=POINTER)
        self.size = 8 * results
        self.printed: int | None = None

    def reserve(self, size: int = 8) -> int:
        offset, self.size = self.size, self.size + -(-size // 8) * 8
        return offset


def store_at(b: Builder, base: Operand, offset: int, value: Operand) -> None:
    b.emit(ir.Store(args=(base, Const(I64, offset // value.type.size), value), type=value.type))


def load_at(b: Builder, base: Operand, offset: int, like: Operand | ir.Variable, private: bool = False) -> ir.Load:
    """A private load is one that no thread of the launch can race with."""
    return b.emit(ir.Load(args=(base, Const(I64, offset // like.type.size)), type=like.type, private=private))


def steers(node: ir.Node) -> bool:
    """Whether a statement decides which launches happen."""
    return not isinstance(node, ir.Parallel) and (scopes.holds([node], *_OF_THE_HOST) or bool(scopes.escapes([node])))


def prepare(kernel: ir.Kernel, state: State) -> ir.Kernel:
    return _Preparer(state).run(replace(kernel, parameters=[*kernel.parameters, state.pointer]))


class _Preparer(Rewriter):
    def __init__(self, state: State) -> None:
        super().__init__()
        self.state = state
        self.steering, self.in_parallel = True, False
        self.detours: dict[ir.Label, tuple[ir.Variable, int, ir.Label]] = {}

    def visit(self, node: ir.Node) -> None:
        b = self.b
        if isinstance(node, ir.Prefetch):  # a GPU hides latency with other threads
            return
        if isinstance(node, ir.Return):
            for k, value in enumerate(self.args(node)):
                store_at(b, self.state.pointer, 8 * k, value)
        elif isinstance(node, ir.Print):
            self._print(node)
        elif isinstance(node, ir.Allocate) and not self.in_parallel:
            assert isinstance(size := node.args[0], Const)
            block = self.values[node] = b.op(
                ops.OFFSET, self.state.pointer, Const(I64, self.state.reserve(int(size.value)))
            )
            with b.counting(ZERO, Const(I64, -(-int(size.value) // 8))) as word:
                b.emit(ir.Store(args=(block, word, ZERO), type=I64))
        elif isinstance(node, ir.Exit) and node.label in self.detours:
            way, number, out = self.detours[node.label]
            b.assign([way], [Const(I64, number)])
            b.exit(out)
        elif self.steering and node.bodies and not (steers(node) and scopes.holds([node], *_OF_THE_HOST)):
            self.steering, self.in_parallel = False, isinstance(node, ir.Parallel)
            self._seal(node)
            self.steering, self.in_parallel = True, False
        else:
            self.copy(node)

    def _print(self, node: ir.Print) -> None:
        """The count goes on past the end of the buffer, which tells the host that lines were lost."""
        b, state = self.b, self.state
        if state.printed is None:
            state.printed = state.reserve(8 * (1 + PRINTED_WORDS))
        count, words = state.printed // 8, (Const(I64, node.number), *self.args(node))
        taken = ir.Atomic(opcode=ops.ADD, args=(state.pointer, Const(I64, count), Const(I64, len(words))), type=I64)
        b.emit(taken)
        for k, word in enumerate(words):
            with b.when(b.op(ops.LT, taken, PRINTED_WORDS - k)):
                b.emit(ir.Store(args=(state.pointer, b.op(ops.ADD, taken, count + 1 + k), word), type=I64))

    def _seal(self, node: ir.Node) -> None:
        b, labels = self.b, scopes.escapes([node])
        if not labels:
            self.copy(node)
            return
        (way,), out = b.variables("way", [ZERO]), ir.Label("out")
        self.detours = {label: (way, number, out) for number, label in enumerate(labels, 1)}
        with b.inside(b.emit(ir.Block(label=out, bodies=([],))).bodies[0]):
            self.copy(node)
        self.detours, taken = {}, b.read(way)
        for number, label in enumerate(labels, 1):
            with b.when(b.op(ops.EQ, taken, number)):
                b.exit(label)


class Residence:
    """`on_device` are the variables that live in the state."""

    def __init__(self, kernel: ir.Kernel) -> None:
        self.on_device: set[ir.Variable] = set()
        before = -1
        while before != len(self.on_device):
            before = len(self.on_device)
            self._known: set[ir.Node] = set(kernel.parameters)
            self._survey(kernel.body)

    def host_knows(self, *values: Operand) -> bool:
        return all(isinstance(value, Const) or value in self._known for value in values)

    def host_runs(self, statement: ir.Node) -> bool:
        return all(
            isinstance(node, ir.Op | ir.Declare | ir.Block | ir.Exit)
            or (isinstance(node, ir.If | ir.Fail) and self.host_knows(*node.args))
            or (
                isinstance(node, ir.Assign)
                and self.host_knows(*node.args)
                and self.on_device.isdisjoint(node.variables)
            )
            or (isinstance(node, ir.Read) and self.host_knows(node))
            for node in ir.walk([statement])
        )

    def _survey(self, body: ir.Body) -> None:
        for node in body:
            if isinstance(node, ir.Op) and node.opcode in _HOST_OPERATIONS and self.host_knows(*node.args):
                self._known.add(node)
            elif isinstance(node, ir.Acquire) or isinstance(node, ir.Read) and node.variable not in self.on_device:
                self._known.add(node)
            elif isinstance(node, ir.Assign):
                pairs = zip(node.variables, node.args, strict=True)
                self.on_device.update(variable for variable, value in pairs if not self.host_knows(value))
            elif node.bodies:
                is_steering = steers(node)
                self._known.update(ir.supplied_by(node) if is_steering else ())
                for inner in node.bodies if is_steering or isinstance(node, ir.If | ir.Block) else ():
                    self._survey(inner)
                if not is_steering and not self.host_runs(node):
                    self.on_device.update(scopes.assigned([node]))
