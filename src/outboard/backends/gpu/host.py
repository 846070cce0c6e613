"""Interprets a GPU kernel's host program, which compiler/printers/host.py describes."""

import itertools
from abc import ABC, abstractmethod
from typing import Any, NoReturn

from outboard.compiler.ir import ops
from outboard.compiler.ir.folding import evaluate
from outboard.compiler.ir.scalars import Scalar


class Host(ABC):
    """One run. `registers` are its own."""

    def __init__(self, registers: list[Any]) -> None:
        self.registers = registers

    @abstractmethod
    def launch(self, stage: int, items: int, args: list[Any]) -> int:
        """Returns the number of teams that it started."""

    @abstractmethod
    def fetch(self, offset: int, t: Scalar) -> Any: ...

    @abstractmethod
    def fail(self, number: int, words: list[int]) -> NoReturn: ...

    def run(self, code: list[Any]) -> int | None:
        """Returns the label of an exit, if it took one."""
        held = self.registers
        for kind, *rest in code:
            if kind == "op":
                result, name, letter, bits, args = rest
                found = evaluate(ops.named(name), Scalar(letter, bits), [held[k] for k in args])
                held[result] = found.value if found else 0  # NaN has no integer
            elif kind == "launch":
                result, stage, (items, *args) = rest
                held[result] = self.launch(stage, held[items], [held[k] for k in args])
            elif kind == "fetch":
                held[rest[0]] = self.fetch(rest[1], Scalar(*rest[2:]))
            elif kind == "copy":
                for target, value in zip(rest[0], [held[k] for k in rest[1]], strict=True):
                    held[target] = value
            elif kind == "fail":
                self.fail(rest[0], [held[k] for k in rest[1]])
            elif (label := rest[0] if kind == "exit" else self._steer(kind, rest)) is not None:
                return int(label)
        return None

    def _steer(self, kind: str, rest: list[Any]) -> int | None:
        held = self.registers
        if kind == "if":
            return self.run(rest[1 if held[rest[0]] else 2])
        if kind == "block":
            return None if (label := self.run(rest[1])) == rest[0] else label
        for index in range(*(held[k] for k in rest[1])) if kind == "for" else itertools.count():
            if kind == "for":
                held[rest[0]] = index
            if (label := self.run(rest[-1])) is not None:
                return label
        return None
