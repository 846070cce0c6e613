"""Takes out of a loop what its turns compute again.

That is what no turn changes; and, as in a bisection that evaluates f(a) and f(middle) and then keeps `a` or moves it to
the middle, a function of a variable whose next value is one that the function has been given already.
"""

from collections.abc import Hashable, Iterator
from dataclasses import replace

from outboard.neutron.translate.merging import select
from outboard.neutron.translate.numbering import is_own_access
from outboard.neutron.translate.residual import (
    Block,
    Body,
    Effect,
    Exit,
    If,
    Let,
    Move,
    bodies,
    by_value,
    operands,
    rename,
    walk,
)
from outboard.neutron.translate.values import BLANKS, Name, Operand


def hoisted(body: Body) -> Body:
    for at, node in reversed(list(enumerate(body))):
        for inner in bodies(node):
            hoisted(inner)
        if isinstance(node, Block) and node.repeats and at and isinstance(first := body[at - 1], Move):
            body[at - 1 : at - 1] = _Loop(first, node).taken_out()
    return body


def _defined(nodes: Body) -> list[Name]:
    each = ([node.name] if isinstance(node, Let) else getattr(node, "targets", ()) for node in walk(nodes))
    return list(dict.fromkeys(name for names in each for name in names))


def _steps(body: Body) -> Iterator[Body]:
    """Its statements, each loop together with the `Move` that starts it."""
    for at, node in enumerate(body):
        after = body[at + 1] if at + 1 < len(body) else None
        if isinstance(node, Move) and isinstance(after, Block) and after.repeats:
            yield [node, after]
        elif not (isinstance(node, Block) and node.repeats and at and isinstance(body[at - 1], Move)):
            yield [node]


def _shape(step: Body, outer: dict[Operand, Operand]) -> tuple[object, ...]:
    """The same for steps that compute the same, once each of the `outer` names stands for its value."""
    numbers: dict[object, int] = {each: k for k, each in enumerate([*_defined(step), *walk(step)])}

    def spelt(operand: Operand) -> Hashable:
        return numbers[operand] if operand in numbers else (by_value(outer.get(operand, operand)),)

    return tuple(
        (
            type(node),
            getattr(node, "template", getattr(node, "repeats", None)),
            numbers.get(getattr(node, "target", None)),
            *map(len, bodies(node)),
            *map(spelt, [*getattr(node, "targets", ()), *operands(node)]),
        )
        for node in walk(step)
    )


def _leaves(step: Body) -> bool:
    nodes = set(walk(step))
    return any(isinstance(node, Exit) and node.target not in nodes for node in nodes)


def _rehearsal(body: Body, names: dict[Operand, Operand], blocks: dict[Block, Block], leaving: Exit) -> Body:
    """A copy without effects, which leaves by `leaving`. `names` has a new one for each that it defines."""

    def twins(old: list[Name]) -> list[Name]:
        return [twin for name in old if isinstance(twin := names[name], Name)]

    made: Body = []
    for node in body:
        match node:
            case Let():
                node = replace(node, name=twins([node.name])[0])
            case Move():
                node = replace(node, targets=twins(node.targets))
            case If():
                node = If(node.condition, *(_rehearsal(side, names, blocks, leaving) for side in bodies(node)))
            case Block():
                blocks[node] = twin = Block(node.repeats, results=twins(node.results))
                twin.body, node = _rehearsal(node.body, names, blocks, leaving), twin
            case Exit() if node.target in blocks:
                node = Exit(blocks[node.target], _rehearsal(node.body, names, blocks, leaving))
            case Exit():
                node = Exit(leaving.target, [replace(move) for move in leaving.body])
            case _:
                continue
        rename(node, names)
        made.append(node)
    return made


class _Loop:
    """`first` gives the loop's variables their first values."""

    def __init__(self, first: Move, loop: Block) -> None:
        self._first, self._loop = first, loop
        self._stores = any(isinstance(node, Effect) and is_own_access(node) for node in walk(loop.body))
        self._changing: set[Operand] = {*first.targets, *_defined(loop.body)}

    def taken_out(self) -> Body:
        taken = self._invariants()
        if isinstance(last := self._loop.body[-1], Move):
            lets: dict[Operand, Let] = {node.name: node for node in self._loop.body if isinstance(node, Let)}
            for name, value in list(zip(last.targets, last.args, strict=True)):
                choice = lets.get(value)
                if choice and choice.template == "{1} if {0} else {2}" and name in choice.args[1:]:
                    taken += self._remembered(name, choice, last) if name in self._first.targets else []
        return taken

    def _is_pure(self, step: Body) -> bool:
        has_effect = any(isinstance(node, Effect) for node in walk(step))
        return not (isinstance(step[-1], Move) or has_effect or _leaves(step) or self._stays(step))

    def _stays(self, step: Body) -> bool:
        lets = (node for node in walk(step) if isinstance(node, Let) and node.stays)
        return any(self._stores or not is_own_access(node) for node in lets)

    def _needs_only(self, step: Body, given: dict[Operand, Operand]) -> bool:
        used = {arg for node in walk(step) for arg in operands(node)}.difference(_defined(step), given)
        return self._changing.isdisjoint(used) and self._is_pure(step)

    def _invariants(self) -> Body:
        taken: Body = []
        for node in self._loop.body:
            if isinstance(node, Let) and self._needs_only([node], {}):
                self._changing.discard(node.name)
                taken.append(node)
        self._remove(taken)
        return taken

    def _remove(self, nodes: Body) -> None:
        gone = set(nodes)
        self._loop.body[:] = [node for node in self._loop.body if node not in gone]

    def _remembered(self, variable: Name, choice: Let, last: Move) -> Body:
        """What is computed from `variable`, if the same is computed from the other value that `choice` may give it."""
        condition, *options = choice.args
        assert isinstance(condition, Name)
        twins: dict[Operand, Operand] = {variable: options[options[0] is variable]}
        steps = list(_steps(self._loop.body))
        shapes, taken = {_shape(step, {}): step for step in steps}, list[Body]()
        for step in steps:
            if self._needs_only(step, twins) and (twin := shapes.get(_shape(step, twins), step)) is not step:
                twins |= zip(_defined(step), _defined(twin), strict=True)
                taken.append(step)
        nodes = [node for step in taken for node in step]
        guards = self._guards(steps, taken)
        if not any(isinstance(node, Let) and node.is_costly for node in walk(nodes)) or any(map(self._stays, guards)):
            return []
        self._remove(nodes)
        used = {arg for node in walk(self._loop.body) for arg in operands(node)}
        while more := {twins[name] for name in used if name in twins} - used:
            used |= more
        names = [name for name in _defined(nodes) if name in used]
        ahead, firsts = self._ahead(guards, taken, names)
        carried: dict[Operand, Operand] = {}
        for name, first in zip(names, firsts, strict=True):
            carried[name], later = (kept := Name(name.kind, self._loop)), Name(name.kind, self._loop)
            sides = (name if option is variable else twins[name] for option in options)
            self._loop.body.insert(-1, select(later, condition, *sides))
            for move, value in (self._first, first), (last, later):
                move.targets.append(kept)
                move.args.append(value)
            self._changing |= {kept, later}
        for node in walk(self._loop.body):
            rename(node, carried)
        return ahead

    def _guards(self, steps: list[Body], taken: list[Body]) -> list[Body]:
        """The steps up to the last that may leave before a loop that is taken, which might then never end."""
        loops = (step for step in taken if any(isinstance(node, Block) and node.repeats for node in walk(step)))
        before = steps[: max(map(steps.index, loops), default=0)]
        return steps[: max((at + 1 for at, step in enumerate(before) if _leaves(step)), default=0)]

    def _ahead(self, guards: list[Body], taken: list[Body], names: list[Name]) -> tuple[Body, list[Name]]:
        """What is taken, for the first turn and as far as that gets; and the first values of `names` that it gives."""
        block = Block(results=[Name(name.kind, None) for name in names])
        firsts = dict[Operand, Operand](zip(self._first.targets, self._first.args, strict=True))
        for node in walk([node for step in taken for node in step]):
            rename(node, firsts)
        for step in guards + [step for step in taken if step not in guards]:
            if step in taken:
                block.body += step
            else:
                known = set(_defined(block.body))
                so_far = Move(list(block.results), [name if name in known else BLANKS[name.kind] for name in names])
                firsts |= {name: Name(name.kind, None) for name in _defined(step)}
                block.body += _rehearsal(step, firsts, {}, Exit(block, [so_far]))
        if not guards:
            return block.body, names
        block.body.append(Move(list(block.results), list(names)))
        return [block], block.results
