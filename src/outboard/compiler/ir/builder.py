"""Appends nodes to a body, folding constants and sharing repeated operations on the way."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from outboard.compiler.diagnostics import Place
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir.folding import constant, fold
from outboard.compiler.ir.nodes import Const, Operand
from outboard.compiler.ir.scalars import BOOL, I64, Scalar

N = TypeVar("N", bound=ir.Node)
ZERO, ONE = Const(I64, 0), Const(I64, 1)
_NUMBERS = (int, float)


class Builder:
    def __init__(self) -> None:
        self.body: ir.Body = []
        self.place: Place | None = None
        self.emitted = 0
        self._shared: dict[object, ir.Op] = {}

    def emit(self, node: N) -> N:
        node.place = node.place or self.place
        self.body.append(node)
        self.emitted += 1
        return node

    def op(self, name: str, *given: Operand | int | float, type: Scalar | None = None, width: int = 0) -> Operand:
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
            type = BOOL if name in ir.COMPARISONS else args[0].type if name == "offset" else like.type
        if (folded := fold(name, args, type)) is not None:
            return folded
        key = (name, args, type, width or widest)
        if (made := self._shared.get(key)) is None:
            made = self._shared[key] = self.emit(ir.Op(name=name, args=args, type=type, width=width or widest))
        return made

    def cast(self, value: Operand, t: Scalar) -> Operand:
        return self.op("cast", value, type=t)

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

    @contextmanager
    def counting(self, start: Operand, stop: Operand, step: int = 1) -> Iterator[ir.Parameter]:
        index = ir.Parameter(type=I64)
        loop = self.emit(ir.For(args=(start, stop, Const(I64, step)), bodies=([],), index=index))
        with self.inside(loop.bodies[0]):
            yield index

    @contextmanager
    def repeating(self) -> Iterator[ir.Label]:
        """A loop that runs until an exit to the label that this yields."""
        loop = ir.Loop(bodies=([],), place=self.place)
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
