"""Appends nodes to a body, folding constants and sharing repeated operations on the way."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from outboard.compiler.diagnostics import Place
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.folding import constant, fold
from outboard.compiler.ir.nodes import Const, Operand
from outboard.compiler.ir.scalars import BOOL, I64, POINTER, Scalar

N = TypeVar("N", bound=ir.Node)
T = TypeVar("T")
ZERO, ONE = Const(I64, 0), Const(I64, 1)
_NUMBERS = (int, float)


class Builder:
    def __init__(self) -> None:
        self.body: ir.Body = []
        self.place: Place | None = None
        self.emitted = 0
        self.fuses = False  # whether a product of floats may fuse into a sum
        self._shared: dict[object, Any] = {}

    def emit(self, node: N) -> N:
        node.place = node.place or self.place
        self.body.append(node)
        self.emitted += 1
        return node

    def op(
        self, opcode: ops.Opcode, *given: Operand | int | float, type: Scalar | None = None, width: int = 0
    ) -> Operand:
        """Python numbers among the arguments take the type of the last operand, and so does the result by default."""
        like: Operand = ZERO
        args: tuple[Any, ...] = given
        widest, has_numbers = 1, False
        for arg in given:
            if isinstance(arg, _NUMBERS):
                has_numbers = True
            else:
                like, widest = arg, arg.width if arg.width > widest else widest
        if has_numbers:
            args = tuple([constant(like.type, arg) if isinstance(arg, _NUMBERS) else arg for arg in given])
        if type is None:
            type = BOOL if opcode.is_comparison else args[0].type if opcode is ops.OFFSET else like.type
        if (folded := fold(opcode, args, type)) is not None:
            return folded
        if self.fuses and opcode is ops.MUL and type.kind == "f":
            opcode = ops.FUSABLE_MUL
        key = (opcode, args, type, width or widest)
        if (made := self._shared.get(key)) is None:
            made = self._shared[key] = self.emit(ir.Op(opcode=opcode, args=args, type=type, width=width or widest))
        return made

    def cast(self, value: Operand, t: Scalar) -> Operand:
        return self.op(ops.CAST, value, type=t)

    def array(self, name: str, rank: int, args: tuple[Operand, ...]) -> ir.Node:
        if (made := self._shared.get(args)) is None:
            made = self._shared[args] = self.emit(ir.Array(name=name, rank=rank, args=args, type=POINTER))
        return made

    def remembered(self, key: object, make: Callable[[], T]) -> T:
        """What `make` gave for this key before, if that is still in scope."""
        if key not in self._shared:
            self._shared[key] = make()
        found: T = self._shared[key]
        return found

    def mark(self) -> tuple[int, int]:
        return len(self.body), len(self._shared)

    def cut(self, mark: tuple[int, int]) -> ir.Body:
        """Take back everything emitted since `mark`."""
        taken = self.body[mark[0] :]
        del self.body[mark[0] :]
        self._forget(mark[1])
        return taken

    def _forget(self, keep: int) -> None:
        while len(self._shared) > keep:
            self._shared.popitem()

    @contextmanager
    def inside(self, body: ir.Body) -> Iterator[None]:
        outer, place, known = self.body, self.place, len(self._shared)
        self.body = body
        try:
            yield
        finally:
            self.body, self.place = outer, place
            self._forget(known)

    @contextmanager
    def when(self, condition: Operand) -> Iterator[None]:
        with self.inside(self.emit(ir.If(args=(condition,), bodies=([], []))).bodies[0]):
            yield

    def either(self, condition: Operand, then: Callable[[], object], otherwise: Callable[[], object]) -> None:
        """A branch whose sides these emit; or only the side that a constant takes."""
        if isinstance(condition, Const):
            (then if condition.value else otherwise)()
            return
        for body, emit in zip(
            self.emit(ir.If(args=(condition,), bodies=([], []))).bodies, (then, otherwise), strict=True
        ):
            with self.inside(body):
                emit()

    @contextmanager
    def counting(
        self, start: Operand, stop: Operand, step: int = 1, of_vectors: bool = False
    ) -> Iterator[ir.Parameter]:
        index = ir.Parameter(type=I64)
        loop = self.emit(ir.For(args=(start, stop, Const(I64, step)), bodies=([],), index=index, of_vectors=of_vectors))
        with self.inside(loop.bodies[0]):
            yield index

    @contextmanager
    def repeating(self, resumes: bool = False) -> Iterator[ir.Label]:
        """A loop that runs until an exit to the label that this yields."""
        loop = ir.Loop(bodies=([],), place=self.place, resumes=resumes)
        block = self.emit(ir.Block(label=ir.Label("done"), bodies=([loop],)))
        with self.inside(loop.bodies[0]):
            yield block.label

    def exit(self, label: ir.Label) -> None:
        self.emit(ir.Exit(label=label))

    def variables(self, name: str, values: Sequence[Operand]) -> list[ir.Variable]:
        """New variables that start out as `values`."""
        made = [ir.Variable(value.type, name, value.width) for value in values]
        self.emit(ir.Declare(variables=made))
        self.assign(made, values)
        return list(made)

    def assign(self, variables: Sequence[ir.Variable], values: Sequence[Operand]) -> None:
        self.emit(ir.Assign(variables=list(variables), args=tuple(values)))

    def read(self, variable: ir.Variable) -> ir.Read:
        return self.emit(ir.Read(variable=variable, type=variable.type, width=variable.width))
