"""What a launcher needs to know of a compiled kernel, besides its arguments."""

from dataclasses import dataclass
from typing import Any

from outboard.compiler.datatypes import Type
from outboard.compiler.ir.messages import Failure, Hazard, Message

Capture = tuple[Any, str, Any]  # a cell, dictionary, module, class or `ClassMembers`; a name in it; its value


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
    conditions: list[str]  # on the arrays of a call: see compiler/frontend/layouts.py
    program: Any = None  # the device's own part, which JSON can hold
