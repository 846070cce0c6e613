"""The intermediate representation: structured statements over machine numbers.

A node that yields a value is that value, and is visible from where it stands to the end of its enclosing body.
Values leave a body only through a `Variable`. Structs, tuples, complex numbers and array views are gone by now,
and funcs are inlined. Nothing here names a device; `width` stays 1 until the CPU passes make vectors.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TypeAlias

from outboard.compiler.diagnostics import Place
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


@dataclass(eq=False)
class Label:
    name: str


class Parameter(Node):
    """A kernel's argument, a loop's index or a reduction's input: a value that its owner supplies."""


COMPARISONS = frozenset({"lt", "le", "eq", "ne"})
MATH_FUNCTIONS = frozenset(
    "exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh "
    "pow cbrt hypot erf erfc gamma lgamma fmod remainder nextafter ldexp "
    "normal_log near_sin near_cos".split()  # vectors only: see analysis/ranges.py
)


@dataclass(eq=False, kw_only=True, repr=False)
class Op(Node):
    """A pure operation that is safe to evaluate on any input, so it may be moved, shared or dropped.

    add sub mul neg min max abs      numbers; integers wrap; min and max pass NaN on
    div unfused_mul copysign sqrt floor ceil trunc rint, and MATH_FUNCTIONS      floats
    quot rem                         integers, truncating; the divisor is never 0 or -1
    and or xor not shl shr           integers and bools; a shift's count is in range
    lt le eq ne select cast bitcast
    offset                           a pointer plus bytes
    threads                          how many threads the launch may use
    low_product                      vectors of 64-bit integers: the product of their unsigned low halves
    splat lane slice concat any first swap      vectors: see passes/cpu/vectorise.py and passes/cpu/split_vectors.py
    bits lowest_bit                  see passes/cpu/merge_atomics.py
    """

    name: str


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


@dataclass(eq=False, kw_only=True, repr=False)
class Access(Node):
    """Touches element `args[1]` of the `type`s at pointer `args[0]`."""

    private: bool = False


class Load(Access):
    pass


@dataclass(eq=False, kw_only=True, repr=False)
class Store(Access):
    """Writes `args[2]`."""

    streaming: bool = False  # whether it may go past the caches


@dataclass(eq=False, kw_only=True, repr=False)
class Prefetch(Access):
    pinned: bool = False  # whether the C++ compiler must leave it where it stands


@dataclass(eq=False, kw_only=True, repr=False)
class Atomic(Access):
    """Applies add, min, max, and, or, xor, exchange or cas with `args[2:]`, and yields the old element."""

    name: str
    contended: bool = True  # whether another CPU thread can reach the element


class Clock(Node):
    pass


@dataclass(frozen=True)
class Failure:
    """What a launch raises when it reaches a `Fail`. The message is formatted with the node's two arguments."""

    error: type[Exception]
    message: str
    place: Place

    def as_error(self, *details: int) -> Exception:
        return self.error(f"{self.place}: {self.message.format(*details)}\n{self.place.excerpt()}")


@dataclass(eq=False, kw_only=True, repr=False)
class Fail(Node):
    """Ends the launch with `Kernel.failures[number]`."""

    number: int


class If(Node):
    """Runs `bodies[0]` if `args[0]`, else `bodies[1]`."""


@dataclass(eq=False, kw_only=True, repr=False)
class For(Node):
    """Runs its body with `index` = `args[0]`, then in steps of the constant `args[2]` > 0, while below `args[1]`."""

    index: Parameter


class Loop(Node):
    """Repeats its body until an `Exit` leaves it."""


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

    @property
    def extents(self) -> tuple[Operand, ...]:
        return self.args[: len(self.indices)]


@dataclass(eq=False, kw_only=True, repr=False)
class Tasks(Node):
    """Runs its body `args[0]` times on the CPU's threads, each time with `args[1]` bytes at `scratch`."""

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
    place_in_group: int | None = None  # see passes/cpu/group_gathers.py


class Return(Node):
    """Hands its arguments to the caller. It is a kernel's last statement."""


@dataclass
class Kernel:
    name: str
    parameters: list[Parameter]
    body: Body
    failures: list[Failure]


def walk(body: Body) -> Iterator[Node]:
    """Every node of a body, outer before inner, in the order written."""
    pending = body[::-1]
    while pending:
        node = pending.pop()
        yield node
        for inner in reversed(node.bodies):
            pending += inner[::-1]


def supplied_by(node: Node) -> list[Parameter]:
    """The parameters that a loop gives its body."""
    if isinstance(node, Parallel):
        return node.indices + ([node.scratch] if node.scratch else [])
    if isinstance(node, Tasks):
        return [node.index, node.scratch]
    return [node.index] if isinstance(node, For) else []
