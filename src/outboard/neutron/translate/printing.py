"""Residual code as the text of a func. No name, string or parameter value of the user's enters it.

The language's only jumps are `break` and `return`. So a block is a loop of one turn, and a jump out of several sets a
flag that each loop on its way tests.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator

from outboard.neutron.translate.addresses import Addresses
from outboard.neutron.translate.refusals import Untranslatable
from outboard.neutron.translate.residual import Block, Body, Effect, Exit, If, Let, Move, Node, operands, walk
from outboard.neutron.translate.sharing import Usage
from outboard.neutron.translate.translation import device_type
from outboard.neutron.translate.values import BLANKS, Address, Border, Known, Name, Operand, Pool

_LONGEST_EXPRESSION = 160  # characters, past which an operand gets a line of its own
_OWN_BYTES = 60 * 1024
_DEEPEST_LOOPS, _DEEPEST = 18, 90  # Python's limits
_ATOM = re.compile(r"[\w.\[\]]+")


def _literal(value: int | float) -> str:
    if isinstance(value, float) and not math.isfinite(value):
        return "math.nan" if math.isnan(value) else "math.inf" if value > 0 else "-math.inf"
    return repr(value if isinstance(value, float | bool) else signed(value))


def signed(value: int) -> int:
    return (value + 2**63) % 2**64 - 2**63


class Printer:
    """`reals` and `wholes` are the numbers that the func reads from its memory, and `pools` its arrays by role."""

    def __init__(self, body: Body, end: Block, usage: Usage) -> None:
        self._end = end
        args = [arg for node in walk(body) for arg in operands(node)]
        self._uses = Counter[Name]()
        pools = list(dict.fromkeys(arg for arg in args if isinstance(arg, Pool)))
        own = [arg.extent for arg in args if isinstance(arg, Address) and arg.extent.owner.is_local]
        self.addresses = Addresses(usage, pools, own)
        self.pools = {role: [pool for pool in pools if pool.role == role] for role in ("table", "sums", "own", "marks")}
        self.reals: list[float] = []
        self.wholes: list[int] = []
        self._spelt: dict[object, str] = {}
        self._open: list[Block] = []
        self._passing: dict[Block, dict[Block, None]] = {}  # the outer blocks that are left from inside each

    def lines(self, body: Body) -> Iterator[str]:
        """Of the whole body, or of a copy of a part."""
        self._uses = Counter(arg for node in walk(body) for arg in operands(node) if isinstance(arg, Name))
        self._spelt = {key: text for key, text in self._spelt.items() if isinstance(key, Known | Address | Border)}
        own = [(pool, self.addresses.length(pool)) for role in ("own", "marks") for pool in self.pools[role]]
        if sum(length * (pool.scalar.size if pool.role == "own" else 1) for pool, length in own) > _OWN_BYTES:
            raise Untranslatable(f"needs over {_OWN_BYTES // 1024} KiB of arrays for each ray")
        for pool, length in own:
            made = (
                f"np.empty({length}, np.{device_type(pool.scalar)})"
                if pool.role == "own"
                else f"ob.local({length}, np.int8)"
            )
            yield f"    {self._operand(pool)} = {made}"
        yield from self._lines(body, 1)

    def _operand(self, operand: Operand) -> str:
        if operand not in self._spelt:
            self._spelt[operand] = self._spell(operand)
        text = self._spelt[operand]
        return text if _ATOM.fullmatch(text) else f"({text})"

    def _spell(self, operand: Operand) -> str:
        if isinstance(operand, Name):
            return f"v{len(self._spelt)}"
        if isinstance(operand, Pool):
            number = self.pools[operand.role].index(operand)
            return {"table": f"memory.tables[{number}]", "sums": f"memory.sums[{number}]"}.get(
                operand.role, f"{operand.role}{number}"
            )
        if isinstance(operand, Address | Border):
            operand = Known(self.addresses.of(operand), self.addresses.is_fixed(operand))
        if operand.is_literal:
            return _literal(operand.value)
        if isinstance(operand.value, float):
            self.reals.append(operand.value)
            return f"memory.reals[{len(self.reals) - 1}]"
        self.wholes.append(signed(operand.value))
        return f"memory.wholes[{len(self.wholes) - 1}]"

    def _lines(self, body: Body, depth: int) -> Iterator[str]:
        if depth > _DEEPEST or len(self._open) > _DEEPEST_LOOPS:
            raise Untranslatable("nests its branches and loops too deeply")
        lines = [line for node in body for line in self._statement(node, depth)]
        yield from lines or ["    " * depth + "pass"]

    def _statement(self, node: Node, depth: int) -> Iterator[str]:
        indent, args = "    " * depth, [self._operand(arg) for arg in operands(node)]
        match node:
            case Let():
                for k, arg in enumerate(args) if " if " in node.template else ():
                    if "memory." in arg:  # a load would make a branch of the choice
                        args[k] = self._spelt.setdefault((node, k), f"v{len(self._spelt)}")
                        yield f"{indent}{args[k]} = {arg}"
                text = node.template.format(*args)
                if self._uses[node.name] == 1 and not node.is_costly and len(text) < _LONGEST_EXPRESSION:
                    self._spelt[node.name] = text
                else:
                    yield f"{indent}{self._operand(node.name)} = {text}"
            case Move():
                yield f"{indent}{', '.join(map(self._operand, node.targets))} = {', '.join(args)}"
            case Effect():
                yield indent + node.template.format(*args)
            case If():
                sides = [node.then, node.otherwise] if node.then else [node.otherwise, []]
                yield f"{indent}if {'' if node.then else 'not '}{args[0]}:"
                yield from self._lines(sides[0], depth + 1)
                yield from [f"{indent}else:", *self._lines(sides[1], depth + 1)] if sides[1] else ()
            case Block():
                yield from self._block(node, depth)
            case Exit():
                yield from (line for inner in node.body for line in self._statement(inner, depth))
                if node.target is not self._end:
                    for inner in self._open[self._open.index(node.target) + 1 :]:
                        self._passing[inner][node.target] = None
                    yield from [f"{indent}{self._flag(node.target)} = True"] * (node.target is not self._open[-1])
                    yield f"{indent}break"

    def _flag(self, block: Block) -> str:
        return self._spelt.setdefault(block, f"left{len(self._spelt)}")

    def _block(self, block: Block, depth: int) -> Iterator[str]:
        indent = "    " * depth
        self._open.append(block)
        self._passing[block] = {}
        inner = list(self._lines(block.body, depth + 1))
        self._open.pop()
        if block.repeats or block in self._spelt or self._passing[block]:
            yield from (f"{indent}{self._operand(name)} = {BLANKS[name.kind].value}" for name in block.results)
        yield from [f"{indent}{self._flag(block)} = False"] if block in self._spelt else ()
        yield f"{indent}{'while True' if block.repeats else 'for _ in range(1)'}:"
        yield from inner
        if passing := self._passing[block]:
            yield from (f"{indent}if {' | '.join(map(self._flag, passing))}:", f"{indent}    break")
