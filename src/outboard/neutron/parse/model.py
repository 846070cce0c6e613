"""An instrument and a component type as their files describe them, with every reference resolved.

C text is kept as written, with its place. Nothing here is evaluated.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, is_dataclass
from pathlib import Path
from typing import Literal

Kind = Literal["double", "int", "string", "vector", "symbol"]


@dataclass(frozen=True)
class FileLine:
    file: Path
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


@dataclass(frozen=True)
class Code:
    """A C expression, or consecutive lines of a block. `library` names the `%include "name"` that they come from."""

    text: str
    place: FileLine
    library: str | None = None


# Pieces in order. `%include` lines are expanded; a library's pieces recur wherever it is included.
Block = tuple[Code, ...]


@dataclass(frozen=True)
class Parameter:
    name: str
    kind: Kind
    default: Code | None
    place: FileLine
    unit: str = ""


@dataclass(frozen=True)
class Pose:
    """AT or ROTATED. `frame` is an index into `ParsedInstrument.instances`, or None for ABSOLUTE."""

    values: tuple[Code, Code, Code]
    frame: int | None


@dataclass(frozen=True)
class Jump:
    target: int
    condition: Code
    iterate: bool


@dataclass(frozen=True)
class Metadata:
    kind: str
    name: str
    text: str


@dataclass(frozen=True)
class Instance:
    """`index` counts from 0; McStas's own counts from 1. With no ROTATED, `rotated` is zeros in the frame of AT."""

    index: int
    name: str
    type: str
    place: FileLine
    arguments: Mapping[str, Code]
    at: Pose
    rotated: Pose
    when: Code | None = None
    split: Code | None = None
    group: str | None = None
    extend: Block = ()
    jumps: tuple[Jump, ...] = ()
    metadata: tuple[Metadata, ...] = ()
    cpu: bool = False


@dataclass(frozen=True)
class ParsedInstrument:
    """`search` holds the SEARCH folders. `shell` holds the SHELL lines, none of which has run unless it was allowed."""

    name: str
    path: Path
    parameters: tuple[Parameter, ...]
    instances: tuple[Instance, ...]
    declare: Block = ()
    uservars: Block = ()
    initialize: Block = ()
    save: Block = ()
    finally_: Block = ()
    dependencies: tuple[Code, ...] = ()
    search: tuple[Path, ...] = ()
    shell: tuple[Code, ...] = ()
    metadata: tuple[Metadata, ...] = ()


@dataclass(frozen=True)
class ComponentType:
    """A .comp file, with INHERIT applied."""

    name: str
    path: Path
    parameters: Mapping[str, Parameter] = field(default_factory=dict)
    share: Block = ()
    uservars: Block = ()
    declare: Block = ()
    initialize: Block = ()
    trace: Block = ()
    save: Block = ()
    finally_: Block = ()
    display: Block = ()
    dependencies: tuple[Code, ...] = ()
    shell: tuple[Code, ...] = ()
    metadata: tuple[Metadata, ...] = ()


def files_of(part: object) -> Iterator[Path]:
    """Where each piece of an instrument or a component type was written, with repeats."""
    if isinstance(part, FileLine):
        yield part.file
    elif is_dataclass(part):
        yield from files_of(vars(part))
    elif isinstance(part, tuple | Mapping):
        for each in part.values() if isinstance(part, Mapping) else part:
            yield from files_of(each)
