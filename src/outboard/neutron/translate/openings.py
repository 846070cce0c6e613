"""What the copies of a SPLIT ray have in common: the code up to their first random number or effect.

Often that is all that they run, as when they miss a sample. So it is run once for all of them.
"""

from dataclasses import replace

from outboard.neutron.translate.residual import Block, Body, Effect, Exit, If, Let, Move, Node, operands, walk
from outboard.neutron.translate.values import Operand

_LONGEST = 2000  # nodes


def _tells_apart(node: Node) -> bool:
    """Whether it draws, or counts or prints each copy."""
    return isinstance(node, Let | Effect) and node.template.startswith(
        ("ray.context.stream", "memory.count", "memory.say")
    )


def treats_copies_alike(body: Body) -> bool:
    return not any(map(_tells_apart, walk(body)))


def opening(body: Body, end: Block, giving_up: str) -> Body | None:
    """A copy, in which a ray that must go further meets the effect `giving_up`. None if every ray must."""
    cutter = _Cutter(end, giving_up)
    made = cutter.cut(body)[0]
    return made if cutter.finishes else None


class _Cutter:
    def __init__(self, end: Block, giving_up: str) -> None:
        self._end, self._giving_up, self._room = end, giving_up, _LONGEST
        self._random: set[Operand] = set()
        self._twins, self._left = {end: end}, set[Block]()
        self.finishes = False

    def _given_up(self) -> Exit:
        return Exit(self._end, [Effect(self._giving_up, ())])

    def _is_random(self, node: Node) -> bool:
        return _tells_apart(node) or not self._random.isdisjoint(operands(node))

    @staticmethod
    def _is_seen(node: Node) -> bool:
        """Whether it would show, were it done twice."""
        return isinstance(node, Let | Effect) and node.template.startswith("memory.")

    def cut(self, body: Body) -> tuple[Body, bool]:
        """And whether a ray can reach its end."""
        made: Body = []
        for node in body:
            self._room -= 1
            if self._room < 0 or self._is_seen(node) or (self._is_random(node) and isinstance(node, If | Effect)):
                return [*made, self._given_up()], False
            twin, goes_on = self._twin(node)
            made.append(twin)
            if not goes_on:
                return made, False
        return made, True

    def _twin(self, node: Node) -> tuple[Node, bool]:
        match node:
            case Let():
                self._random.update([node.name] * self._is_random(node))
            case Move():
                pairs = zip(node.targets, node.args, strict=True)
                self._random.update([target for target, arg in pairs if arg in self._random])
            case If():
                (then, one), (otherwise, other) = self.cut(node.then), self.cut(node.otherwise)
                return If(node.condition, then, otherwise), one or other
            case Block():
                return self._block(node)
            case Exit():
                body, goes_on = self.cut(node.body)
                if not goes_on:
                    return self._given_up(), False
                self._left.add(node.target)
                self.finishes |= node.target is self._end
                return Exit(self._twins[node.target], body), False
        return replace(node), True

    def _block(self, block: Block) -> tuple[Block, bool]:
        """A loop that may draw or be seen keeps only its first turn."""
        repeats = block.repeats and not any(self._is_random(node) or self._is_seen(node) for node in walk(block.body))
        twin = self._twins[block] = Block(repeats, [], list(block.results))
        twin.body, goes_on = self.cut(block.body)
        twin.body += [self._given_up()] * (goes_on and block.repeats and not repeats)
        return twin, block in self._left or (goes_on and not block.repeats)
