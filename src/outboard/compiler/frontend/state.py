"""What the front end keeps track of: for the whole kernel, and for one function being inlined."""

from dataclasses import dataclass, field
from typing import Any

from outboard.compiler.datatypes import Type
from outboard.compiler.diagnostics import Place
from outboard.compiler.frontend.values import Binding, Value
from outboard.compiler.frontend.variable_types import Slot, Slots, VariableTypes
from outboard.compiler.functions import Definition
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir.builder import ZERO, Builder
from outboard.compiler.ir.nodes import Const, Operand


@dataclass
class Team:
    """An open teams loop. The size of its scratch is computed by `prologue`, which runs before it."""

    loop: ir.Parallel
    prologue: Builder = field(default_factory=Builder)
    scratch_bytes: Operand = ZERO


@dataclass
class Translation:
    types: VariableTypes
    checked: bool
    interpreted: bool
    lanes_are_threads: bool
    builder: Builder = field(default_factory=Builder)
    failures: list[ir.Failure] = field(default_factory=list)
    captures: dict[tuple[int, str], tuple[Any, str, Any]] = field(default_factory=dict)
    exact_fits: dict[tuple[int, Type, bool], Any] = field(default_factory=dict)  # annotations that convert nothing
    loops: list[ir.Parallel] = field(default_factory=list)
    team: Team | None = None
    calls: list[Definition] = field(default_factory=list)
    local_bytes: int = 0
    routine_call: Place | None = None  # where the user called the algorithm that is being inlined

    @property
    def level(self) -> str:
        """ "kernel", or the kind of the innermost parallel loop."""
        return self.loops[-1].kind if self.loops else "kernel"

    def capture(self, home: Any, name: str, value: Any) -> None:
        """Note that the code is right only while `name` in `home` is still `value`."""
        self.captures[id(home), name] = home, name, value

    def fail_if(self, condition: Operand, error: type[Exception], message: str, *details: Operand) -> None:
        b = self.builder
        if isinstance(condition, Const) and not condition.value:
            return
        assert b.place is not None
        self.failures.append(ir.Failure(error, message, self.routine_call or b.place))
        with b.when(condition):
            b.emit(ir.Fail(number=len(self.failures) - 1, args=details or (ZERO, ZERO)))


@dataclass
class Edge:
    """A way into a point where control flow meets. `moves` will carry the values that differ."""

    moves: ir.Assign
    bindings: dict[str, Binding]


@dataclass
class Target:
    """Where `break`, `continue` or `return` goes."""

    label: ir.Label
    edges: list[Edge] = field(default_factory=list)


@dataclass
class Frame:
    unit: Translation
    definition: Definition
    slots: Slots
    depth: int  # how many parallel loops were open at the call
    bindings: dict[str, Binding] = field(default_factory=dict)
    first_types: dict[Slot, Type] = field(default_factory=dict)
    returns: Target = field(default_factory=lambda: Target(ir.Label("return")))
    breaks: Target | None = None
    continues: Target | None = None
    reachable: bool = True

    @property
    def builder(self) -> Builder:
        return self.unit.builder

    def settle(self, slot: Slot, value: Value) -> Value:
        """`value`, converted to the one type of a variable or of an expression with several outcomes."""
        return self.slots.settle(self.builder, slot, value, self.first_types)
