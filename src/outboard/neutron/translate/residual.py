"""What is left for the kernel to do once all that is known has been worked out, and its writer.

A `Let` has no effect and is safe on any input. Only a `Move` gives a name a second value.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from outboard.neutron.translate.refusals import Untranslatable
from outboard.neutron.translate.values import Kind, Known, Name, Number, Operand

MOST_OPERATIONS = 200_000  # attempts that are taken back count too


@dataclass(eq=False, slots=True)
class Let:
    """`template` is kernel code with `{0}` and so on for `args`. Only a read of a ray's own memory `stays` in place."""

    name: Name
    template: str
    args: tuple[Operand, ...]
    is_costly: bool = False
    stays: bool = False


@dataclass(eq=False, slots=True)
class Move:
    targets: list[Name]
    args: list[Operand]


@dataclass(eq=False, slots=True)
class Effect:
    template: str
    args: tuple[Operand, ...]


@dataclass(eq=False, slots=True)
class If:
    condition: Name
    then: Body = field(default_factory=list)
    otherwise: Body = field(default_factory=list)


@dataclass(eq=False, slots=True)
class Block:
    """One that `repeats` ends only by an `Exit`. Its exits give `results` their values."""

    repeats: bool = False
    body: Body = field(default_factory=list)
    results: list[Name] = field(default_factory=list)


@dataclass(eq=False, slots=True)
class Exit:
    """Runs `body`, and goes on after `target`."""

    target: Block
    body: Body = field(default_factory=list)


Node = Let | Move | Effect | If | Block | Exit
Body = list[Node]


def bodies(node: Node) -> tuple[Body, ...]:
    return (
        (node.then, node.otherwise) if isinstance(node, If) else (node.body,) if isinstance(node, Block | Exit) else ()
    )


def walk(body: Body) -> Iterator[Node]:
    for node in body:
        yield node
        for inner in bodies(node):
            yield from walk(inner)


def operands(node: Node) -> list[Operand]:
    if isinstance(node, If):
        return [node.condition]
    return list(node.args) if isinstance(node, Let | Move | Effect) else []


def rename(node: Node, values: Mapping[Operand, Operand]) -> None:
    """Changes its own operands, and none in its bodies."""
    args = [values.get(arg, arg) for arg in operands(node)]
    if isinstance(node, Let | Effect):
        node.args = tuple(args)
    elif isinstance(node, Move):
        node.args = args
    elif isinstance(node, If):
        assert isinstance(args[0], Name)
        node.condition = args[0]


def by_value(operand: Operand) -> Hashable:
    return (repr(operand.value), operand.is_literal) if isinstance(operand, Known) else operand


def _key(operand: Operand) -> Hashable:
    return repr(operand.value) if isinstance(operand, Known) and operand.is_literal else operand


class Writer:
    """`known` has what was computed on every way to here, so that nothing is computed twice."""

    def __init__(self) -> None:
        self.body: Body = []
        self.loops: list[Block] = []
        self.known: dict[Hashable, Number] = {}
        self.definitions: dict[Operand, Let] = {}
        self.count = 0

    def emit(self, node: Node) -> None:
        self.body.append(node)
        self.count += 1
        if self.count > MOST_OPERATIONS:
            raise Untranslatable("is too long once its functions are inlined")

    def name(self, kind: Kind) -> Name:
        return Name(kind, self.loops[-1] if self.loops else None)

    def let(self, kind: Kind, template: str, *args: Operand, is_costly: bool = False, stays: bool = False) -> Name:
        key = template, *map(_key, args)
        if stays or not isinstance(name := self.known.get(key), Name):
            name = self.known[key] = self.name(kind)
            self.definitions[name] = Let(name, template, args, is_costly or stays, stays)
            self.emit(self.definitions[name])
        return name

    def effect(self, template: str, *args: Operand) -> None:
        self.emit(Effect(template, args))

    def forget(self, since: int) -> list[tuple[Hashable, Number]]:
        """Cuts `known` back to this length, and returns the rest."""
        return [self.known.popitem() for _ in range(len(self.known) - since)]

    @contextmanager
    def inside(self, body: Body) -> Iterator[list[tuple[Hashable, Number]]]:
        """Afterwards the list has what became known there."""
        outer, since, learnt = self.body, len(self.known), list[tuple[Hashable, Number]]()
        self.body = body
        try:
            yield learnt
        finally:
            self.body = outer
            learnt += reversed(self.forget(since))

    @contextmanager
    def revisiting(self, body: Body) -> Iterator[None]:
        """To add to a body that was closed earlier, where nothing that is known here need hold."""
        outer, self.body, self.known = (self.body, self.known), body, {}
        try:
            yield
        finally:
            self.body, self.known = outer

    def can_see(self, name: Name) -> bool:
        """A loop's names are not used after it, so that the kernel need not keep them for rays that have left."""
        return name.loop is None or name.loop in self.loops
