"""What a launcher needs to know of a compiled kernel, besides its arguments."""

from dataclasses import dataclass
from typing import Any

from outboard.compiler.datatypes import Type
from outboard.compiler.ir.messages import Failure, Hazard, Message

Capture = tuple[Any, str, Any]  # a cell, dictionary, module, class or `Members`; a name in it; the value compiled in


@dataclass
class Built:
    parameters: int
    results: int
    writes: list[tuple[int, str]]  # the parameters that are written through, and where
    hazards: list[Hazard]
    failures: list[Failure]
    messages: list[Message]
    result: Type
    captures: list[Capture]
    pinned: list[tuple[int, int, int]]  # an array's place in a call, a word among its parameters, and that word's value
    program: Any = None  # the device's own part, which JSON can hold
