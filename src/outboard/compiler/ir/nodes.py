"""The intermediate representation: structured statements over machine numbers.

A node that yields a value is that value, and is visible from where it stands to the end of its enclosing body.
Values leave a body only through a `Variable`. Structs, tuples and complex numbers are gone by now, and funcs are
inlined. An access names an `Array` and its indices, until `lower` leaves only pointers. Nothing here names a device;
`width` stays 1 until the CPU passes make vectors.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TypeAlias

from outboard.compiler.diagnostics import Place
from outboard.compiler.ir.messages import Failure, Message
from outboard.compiler.ir.ops import Opcode
from outboard.compiler.ir.scalars import BOOL, Scalar

_serials = itertools.count()


def next_serial() -> int:
    """Grows with time, so comparing serials tells which node was made first."""
    return next(_serials)


@dataclass(frozen=True, eq=False)
class Const:
    type: Scalar
    value: bool | int | float
    width = 1

    def __eq__(self, other: object) -> bool:
        # Through repr, NaN equals itself and 0.0 differs from -0.0.
        if not isinstance(other, Const) or self.type != other.type:
            return False
        return self.value == other.value if self.type.kind != "f" else repr(self.value) == repr(other.value)

    def __hash__(self) -> int:
        return hash(self.value) if self.value == self.value else 0


@dataclass(eq=False, kw_only=True, repr=False)
class Node:
    args: tuple["Operand", ...] = ()
    bodies: tuple[list["Node"], ...] = ()
    type: Scalar = BOOL
    width: int = 1
    place: Place | None = None
    serial: int = field(default_factory=next_serial)


Operand: TypeAlias = Const | Node
Body: TypeAlias = list[Node]


@dataclass(eq=False)
class Variable:
    type: Scalar
    name: str
    width: int = 1
    any_order: bool = False  # a serial loop may fold values into it as a reduction would


@dataclass(eq=False)
class Label:
    name: str


@dataclass(eq=False, kw_only=True, repr=False)
class Parameter(Node):
    """A kernel's argument, a loop's index or a reduction's input: a value that its owner supplies."""

    name: str = ""  # only for people to read
    is_extent: bool = False  # of an array, and so neither negative nor huge


@dataclass(eq=False, kw_only=True, repr=False)
class Op(Node):
    """One of the pure operations of ops.py."""

    opcode: Opcode
    called: bool = False  # and not inlined: see passes/cpu/share_functions.py


@dataclass(eq=False, kw_only=True, repr=False)
class Declare(Node):
    """Brings variables into scope, holding zero."""

    variables: list[Variable] = field(default_factory=list)


@dataclass(eq=False, kw_only=True, repr=False)
class Assign(Node):
    """Gives each variable the matching argument."""

    variables: list[Variable] = field(default_factory=list)


@dataclass(eq=False, kw_only=True, repr=False)
class Read(Node):
    variable: Variable


@dataclass(eq=False, kw_only=True, repr=False)
class Allocate(Node):
    """A pointer to `args[0]` bytes. A private block belongs to one item of a `parallel` or `lanes` loop."""

    private: bool = False
    zeroed: bool = False
    on_heap: bool = False  # and not on a CPU thread's stack


class Acquire(Node):
    """At a kernel's top level: a pointer to `args[0]` bytes from the device's pool.

    The block may be one that an earlier `Acquire` gave, unless another argument points into that.
    """


class Call(Node):
    """At a kernel's top level: runs one of `messages.ROUTINES` on the host. The arguments are its words."""


@dataclass(eq=False, kw_only=True, repr=False)
class Array(Node):
    """A whole array. Real component k of the element at `index` is `pointers[k][offset + Σ index * strides]`.

    Views of it are gone: an access through one has this array's own indices. Equal arguments mean the same array.
    """

    name: str
    rank: int

    @property
    def pointers(self) -> tuple[Operand, ...]:
        return self.args[: -2 * self.rank - 1]

    @property
    def offset(self) -> Operand:
        return self.args[-2 * self.rank - 1]

    @property
    def shape(self) -> tuple[Operand, ...]:
        return self.args[len(self.args) - 2 * self.rank : len(self.args) - self.rank]

    @property
    def strides(self) -> tuple[Operand, ...]:
        return self.args[len(self.args) - self.rank :]


@dataclass(eq=False, kw_only=True, repr=False)
class Access(Node):
    """Touches one number. The arguments are an `Array` and its indices, or a pointer and one index; then any values."""

    private: bool = False
    component: int = 0  # of an `Array`'s element
    update: int = 0  # if not 0, it is shared by the loads and stores of one `a[k] += v` or the like

    @property
    def _rank(self) -> int:
        return self.args[0].rank if isinstance(self.args[0], Array) else 1

    @property
    def indices(self) -> tuple[Operand, ...]:
        return self.args[1 : 1 + self._rank]

    @property
    def values(self) -> tuple[Operand, ...]:
        return self.args[1 + self._rank :]


class Load(Access):
    pass


@dataclass(eq=False, kw_only=True, repr=False)
class Store(Access):
    """Writes its one value."""

    streaming: bool = False  # whether it may go past the caches


@dataclass(eq=False, kw_only=True, repr=False)
class Prefetch(Access):
    pinned: bool = False  # whether the C++ compiler must leave it where it stands


@dataclass(eq=False, kw_only=True, repr=False)
class Atomic(Access):
    """Applies add, min, max, and, or, xor, exchange or cas with its values, and yields the old element."""

    opcode: Opcode
    contended: bool = True  # whether another CPU thread can reach the element
    is_implied: bool = False  # by an update, so that only the items of its own loop contend
    is_rare: bool = False  # it stands in for a plain update, when a test of the sizes has failed


@dataclass(eq=False, kw_only=True, repr=False)
class Clock(Node):
    of_region: bool = False  # whether only the timers see it


@dataclass(eq=False, kw_only=True, repr=False)
class Fail(Node):
    """Ends the launch with `Kernel.failures[number]`. The arguments are the words of its message."""

    number: int


@dataclass(eq=False, kw_only=True, repr=False)
class Check(Node):
    """Fails as a `Fail` does, unless 0 <= `args[0]` < `args[1]`. Its message has `args[2]`, then `args[1]`."""

    number: int
    may_be_negative: bool = True


class Guard(Node):
    """In the quick body of a `Versioned`, before any effect: the careful body takes over unless 0 <= `args[0]` and
    `args[0]` < `args[1]`."""


@dataclass(eq=False, kw_only=True, repr=False)
class Print(Node):
    """Prints `Kernel.messages[number]`. The arguments are its words."""

    number: int


class Poll(Node):
    """Lets Python handle its signals now and then, and ends the launch if a handler raised or another thread failed."""


class Occupancy(Node):
    """How many lanes of a CPU's vector run this statement: see passes/cpu/suspend.py."""


class If(Node):
    """Runs `bodies[0]` if `args[0]`, else `bodies[1]`."""


@dataclass(eq=False, kw_only=True, repr=False)
class For(Node):
    """Runs its body with `index` = `args[0]`, then in steps of the constant `args[2]` > 0, while below `args[1]`."""

    index: Parameter
    of_vectors: bool = False  # each turn is a vector of one `lanes` loop's items


@dataclass(eq=False, kw_only=True, repr=False)
class Loop(Node):
    """Repeats its body until an `Exit` leaves it."""

    resumes: bool = False  # it only starts the loop inside it again, from where that was left


@dataclass(eq=False, kw_only=True, repr=False)
class Block(Node):
    label: Label
    dead_after: frozenset[Variable] = frozenset()  # their values do not matter after an exit to the label


@dataclass(eq=False, kw_only=True, repr=False)
class Exit(Node):
    """Jumps to the end of an enclosing block: `break`, `continue` and `return`. It ends its body."""

    label: Label


@dataclass(eq=False)
class Reduction:
    """Folds a loop's contributions into `variables`, in any order.

    `steps` are the Ops that compute `results` from the two sides, `left` and `right`.
    """

    variables: list[Variable]
    identity: list[Const]
    left: list[Parameter]
    right: list[Parameter]
    steps: Body
    results: list[Operand]
    is_ordered: bool = False  # it has no identity, and takes the items in order: see analysis/carried.py


@dataclass(eq=False, kw_only=True, repr=False)
class Reduce(Node):
    """Contributes its arguments to a reduction of the innermost `Parallel`."""

    reduction: Reduction


@dataclass(eq=False, kw_only=True, repr=False)
class Parallel(Node):
    """A `parallel`, `teams` or `lanes` loop over the extents in `args`, none negative.

    A teams loop has the bytes of its scratch as one more argument, and `scratch` points at a team's share.
    """

    kind: str
    indices: list[Parameter]
    reductions: list[Reduction] = field(default_factory=list)
    scratch: Parameter | None = None
    refilled: bool = False  # its extent is one vector, whose lanes each run many items: see passes/cpu/refill.py
    uneven: bool = False  # its author's hint: see passes/cpu/suspend.py
    is_statement: bool = False  # whether an array statement made it, so that nobody asked for this mapping
    written_as: str = ""  # "range" or "parallel", if a CPU's pass made it from that

    @property
    def extents(self) -> tuple[Operand, ...]:
        return self.args[: len(self.indices)]


class Versioned(Node):
    """Ends a lanes loop's body. `bodies[0]` is right for any item, and the quicker `bodies[1]` for those whose last
    index is from `args[0]` to below `args[1]`. Only values that all lanes share stand before it."""


@dataclass(eq=False, kw_only=True, repr=False)
class Tasks(Node):
    """Runs its body `args[0]` times on the CPU's threads, each time with `args[1]` bytes at `scratch`.

    A task first looks for Ctrl-C at its poll number `args[2]`.
    """

    index: Parameter
    scratch: Parameter


@dataclass(eq=False, kw_only=True, repr=False)
class VectorAccess(Node):
    """`access`, done by `width` lanes.

    The arguments are a pointer; unless `contiguous`, a scale in bytes and a vector of offsets to multiply by it;
    the access's own values; and, if `masked`, a mask of the lanes that take part.
    A `swapped` load is contiguous and has one more argument, a key below `width`: lane k gets element `k ^ key`.
    """

    access: Access
    contiguous: bool
    masked: bool
    swapped: bool = False
    absolute: bool = False  # the offsets are whole addresses, and the pointer is null
    pinned: bool = False  # whether the C++ compiler must load it once, where it stands
    for_lanes: bool = False  # a store whose lanes are loaded next, one by one
    place_in_group: int | None = None  # see passes/cpu/group_gathers.py


class Return(Node):
    """Hands its arguments to the caller. It is a kernel's last statement."""


@dataclass
class Kernel:
    name: str
    parameters: list[Parameter]
    body: Body
    failures: list[Failure]
    messages: list[Message] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)  # for `outboard show`


def opcode_of(value: Operand) -> Opcode | None:
    return value.opcode if isinstance(value, Op) else None


def access_of(node: Node) -> Node:
    """What each lane of a `VectorAccess` does; any other node itself."""
    return node.access if isinstance(node, VectorAccess) else node


def is_math(node: Node) -> bool:
    return isinstance(node, Op) and node.opcode.is_math


def walk(body: Body) -> Iterator[Node]:
    """Every node of a body, outer before inner, in the order written."""
    pending = body[::-1]
    while pending:
        node = pending.pop()
        yield node
        for inner in reversed(node.bodies):
            pending += inner[::-1]


def blocks_of(body: Body) -> Iterator[Allocate]:
    """Those that lie in one function's stack frame: a task's are its own."""
    for node in body:
        if isinstance(node, Allocate):
            yield node
        for inner in () if isinstance(node, Tasks) else node.bodies:
            yield from blocks_of(inner)


def supplied_by(node: Node) -> list[Parameter]:
    """The parameters that a loop gives its body."""
    if isinstance(node, Parallel):
        return node.indices + ([node.scratch] if node.scratch else [])
    if isinstance(node, Tasks):
        return [node.index, node.scratch]
    return [node.index] if isinstance(node, For) else []
