"""What the front end keeps track of: for the whole kernel, and for one function being inlined."""

import ast
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from outboard.compiler.datatypes import Type
from outboard.compiler.diagnostics import Place, Refusal
from outboard.compiler.frontend.layouts import Layouts
from outboard.compiler.frontend.values import ArrayView, Binding, Lazy, Part, Value
from outboard.compiler.frontend.variable_types import Slot, Slots, VariableTypes
from outboard.compiler.functions import SAFE, Definition, Options
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir.builder import ZERO, Builder
from outboard.compiler.ir.messages import Failure, Message
from outboard.compiler.ir.nodes import Const, Operand
from outboard.compiler.ir.scalars import BOOL, INT, Scalar


class EarlyRead(Refusal):
    """A name has no value yet, but an earlier iteration of a loop may have given it one, of a type still unknown."""


class NotConstant(Refusal):
    """The next attempt may have a constant for `value`, if that comes from the kernel's arguments."""

    value: Operand


class Target(NamedTuple):
    """What a translation must know of the device and the environment."""

    always_checked: bool = False  # whatever a kernel or a func asks for
    interpreted: bool = False  # `print` may take anything, and `breakpoint` is allowed
    lanes_are_threads: bool = False


@dataclass
class Team:
    """An open teams loop. The size of its scratch is computed by `prologue`, which runs before it."""

    loop: ir.Parallel
    is_item: bool = False  # whether the user wrote `ob.parallel`, so that only our own code may use its lanes
    prologue: Builder = field(default_factory=Builder)
    scratch_bytes: Operand = ZERO


@dataclass
class KernelUnit:
    types: VariableTypes
    target: Target
    layouts: Layouts = field(default_factory=Layouts)
    options: Options = SAFE  # of the function being inlined
    builder: Builder = field(default_factory=Builder)
    failures: dict[Failure, int] = field(default_factory=dict)  # each with its number
    messages: dict[Message, int] = field(default_factory=dict)
    captures: dict[tuple[int, str], tuple[Any, str, Any]] = field(default_factory=dict)
    exact_fits: dict[tuple[int, Type, bool], Any] = field(default_factory=dict)  # annotations that convert nothing
    loops: list[ir.Parallel] = field(default_factory=list)
    team: Team | None = None
    calls: list[Definition] = field(default_factory=list)
    early_reads: list[EarlyRead] = field(default_factory=list)  # each cut a path short, so this attempt is no use
    local_bytes: int = 0
    timers: Value | None = None
    regions: dict[tuple[str, ...], int] = field(default_factory=dict)  # by the names that lead to each: its slot
    # The names that may lead to the open region, each with the condition on which they do.
    region_paths: Sequence[tuple[tuple[str, ...], Operand]] = (((), Const(BOOL, True)),)
    library_call: Place | None = None  # where the user called the code of ours that is being inlined
    in_reducer: bool = False  # which runs on lanes that hold no item too, and so cannot fail
    carried: list[Operand] = field(default_factory=list)  # the arrays that enter this turn of the open serial loops
    temporaries: dict[Operand, Place | None] = field(
        default_factory=dict
    )  # of items and teams, with where each is made
    too_large: set[Operand] = field(default_factory=set)  # the conditions on which an array does not fit in its item
    broadcasts: set[Operand] = field(default_factory=set)  # extents that are one of two, whichever is not 1
    has_array_operations: bool = False
    has_waited: bool = False  # whether an array expression has: see fusion.py
    arrays: list[list[Operand]] = field(default_factory=list)  # the parameters of each array among the arguments
    apart: dict[tuple[Operand, Operand], tuple[bool, Place | None]] = field(
        default_factory=dict
    )  # see whole/overlap.py
    at_most: dict[Operand, Operand] = field(default_factory=dict)  # for the length of a slice, that of its axis
    vector_indices: dict[Operand, list[Operand]] = field(default_factory=dict)  # see `whole.loops.versions`

    @property
    def level(self) -> str:
        """ "kernel", or the kind of the innermost parallel loop."""
        return self.loops[-1].kind if self.loops else "kernel"

    @property
    def has_lanes(self) -> bool:
        """Whether `ob.spread` is parallel here."""
        is_users_item = self.team is not None and self.team.is_item and self.library_call is None
        return self.level in ("kernel", "teams") and not is_users_item

    @property
    def checked(self) -> bool:
        return bool(self.options.checked or self.target.always_checked) and not self.in_reducer

    @contextmanager
    def under(self, options: Options) -> Iterator[None]:
        outer, self.options = self.options, options.within(self.options)
        self.builder.fuses = bool(self.options.fuse)
        try:
            yield
        finally:
            self.options, self.builder.fuses = outer, bool(outer.fuse)

    @contextmanager
    def at(self, place: Place | None) -> Iterator[None]:
        outer, self.builder.place = self.builder.place, place
        try:
            yield
        finally:
            self.builder.place = outer

    def wish_constant(self, *extents: Operand, beside: Sequence[Operand] = ()) -> None:
        for extent in extents:
            self.layouts.wish_constant(extent, self.level in ("parallel", "lanes"), beside)

    def capture(self, home: Any, name: str, value: Any) -> None:
        """Note that the code is right only while `name` in `home` is still `value`."""
        self.captures[id(home), name] = home, name, value

    def number_of(self, error: type[Exception], message: Message) -> int:
        place = self.library_call or self.builder.place
        assert place is not None
        return self.failures.setdefault(Failure(error, message, place), len(self.failures))

    def fail(self, error: type[Exception], message: Message, *words: Operand) -> None:
        self.builder.emit(ir.Fail(number=self.number_of(error, message), args=words))

    def fail_if(self, condition: Operand, error: type[Exception], template: str, *integers: Operand) -> None:
        if not isinstance(condition, Const) or condition.value:
            with self.builder.when(condition):
                self.fail(error, Message(template, (INT,) * len(integers)), *integers)

    def check(self, position: Operand, extent: Operand, what: str, shown: Operand, shown_as: Scalar = INT) -> None:
        """A bounds check. `shown` is the index as the user gave it."""
        is_known = isinstance(position, Const) and isinstance(extent, Const) and 0 <= position.value < extent.value
        if self.checked and not is_known:
            message = Message(f"index {{0}} is out of bounds for {what} with size {{1}}", (shown_as, INT))
            self.builder.emit(ir.Check(number=self.number_of(IndexError, message), args=(position, extent, shown)))


@dataclass
class Edge:
    """A way into a point where control flow meets. `moves` will carry the values that differ."""

    moves: ir.Assign
    bindings: dict[str, Binding]


@dataclass
class Destination:
    """Where `break`, `continue` or `return` goes. `slots` are the variables whose types join there."""

    label: ir.Label
    slots: tuple[Slot, ...] = ()
    edges: list[Edge] = field(default_factory=list)


@dataclass
class Update:
    """`a[k] = a[k] + v`, while its right side is evaluated. `operand` is the `a[k]` there."""

    operand: ast.expr
    number: int
    value: ast.expr  # the whole right side
    element: ArrayView | None = None
    part: Part | None = None  # of that element, if `operand` names a struct's field


class OpenRegion(NamedTuple):
    """`close` emits its end, which must also come before a jump to a destination `outside` it."""

    close: Callable[[], None]
    outside: tuple[Destination | None, ...]


@dataclass
class Frame:
    unit: KernelUnit
    definition: Definition
    slots: Slots
    depth: int  # how many parallel loops were open at the call
    bindings: dict[str, Binding] = field(default_factory=dict)
    result: Type | None = None  # of the first `return`
    returns: Destination = field(default_factory=lambda: Destination(ir.Label("return")))
    breaks: Destination | None = None
    continues: Destination | None = None
    update: Update | None = None
    deferred: dict[ast.Name, Lazy] = field(default_factory=dict)  # by use: see fusion.py
    deferred_result: Lazy | None = None
    is_seamless: bool = False  # whether it has its caller's options, so that an expression may pass between the two
    regions: list[OpenRegion] = field(default_factory=list)
    reachable: bool = True

    @property
    def builder(self) -> Builder:
        return self.unit.builder

    def settle(self, slot: Slot, value: Value) -> Value:
        return self.slots.settle(self.builder, slot, value)
