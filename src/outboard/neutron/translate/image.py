"""The program's memory as INITIALIZE left it: its variables and heap blocks, and their bytes."""

import bisect
import struct
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from outboard.neutron.host.memory import ProgramMemory
from outboard.neutron.translate.datatypes import ADDRESS, CScalar, Type, size_of
from outboard.neutron.translate.refusals import Untranslatable
from outboard.neutron.translate.translation import TablePiece
from outboard.neutron.translate.values import ZERO, Known, Owner, Spot

_PAGE, _FETCHED = 4096, 2**22  # bytes
ZEROS = Owner("zeros", 2**40, content=b"")
Diary = dict[tuple[Any, ...], Hashable]


class Image:
    """`type_of` gives a variable's type.

    The `diary` has each question since `begin`, with its answer. Both name a block by its place in `blocks`, which is
    the order in which they came up, so they do not depend on addresses.
    """

    def __init__(self, memory: ProgramMemory, type_of: Callable[[str], Type]) -> None:
        self.memory, self._type_of = memory, type_of
        self._variables = sorted((address, name) for name, (address, _) in memory.variables.items())
        self._functions = {address: name for name, address in memory.functions.items()}
        self._owners: dict[str | int | bytes, Owner] = {}
        self._pages: dict[int, bytes | None] = {}
        self.begin()

    def begin(self) -> None:
        self.diary: Diary = {}
        self.blocks: list[Owner] = []
        self._numbers: dict[Owner, int] = {}
        self._read: dict[tuple[Owner, int, CScalar], Known | Spot | None] = {}

    def number(self, owner: Owner) -> int:
        if owner not in self._numbers:
            self._numbers[owner] = len(self.blocks)
            self.blocks.append(owner)
        return self._numbers[owner]

    def _answer(self, data: Known | Spot | None) -> Hashable:
        if isinstance(data, Spot):
            return self.number(data.owner), data.offset, data.owner.size, data.owner.name
        return None if data is None else struct.pack("=d", data.value) if isinstance(data.value, float) else data.value

    def agrees_with(self, diary: Diary) -> bool:
        """Asks its questions again."""
        self.begin()
        for question, answer in diary.items():
            method, subject, *rest = question
            getattr(self, method)(subject if isinstance(subject, str) else self.blocks[subject], *rest)
            if self.diary[question] != answer:
                return False
        return True

    def variable(self, name: str) -> Owner:
        self.diary["variable", name] = self.number(owner := self._variable(name))
        return owner

    def _variable(self, name: str) -> Owner:
        if name not in self._owners:
            (address, size), kind = self.memory.variables[name], self._type_of(name)
            if size and size_of(kind) not in (0, size):
                raise Untranslatable(f"uses `{name}`, which the C compiler lays out in a way of its own")
            self._owners[name] = Owner(name, size or size_of(kind) or None, kind, address)
        return self._owners[name]

    def function(self, name: str) -> Owner:
        self.diary["function", name] = self.number(owner := self._function(name))
        return owner

    def _function(self, name: str) -> Owner:
        return self._owners.setdefault(f"{name}()", Owner(name, None, content=b"", function=name))

    def text(self, content: bytes) -> Owner:
        return self._owners.setdefault(content, Owner("a string", len(content) + 1, content=content))

    def _pointer(self, address: int) -> Known | Spot:
        if not address:
            return ZERO
        if address in self._functions:
            return Spot(self._function(self._functions[address]))
        if block := self.memory.block(address):
            owner = self._owners.setdefault(block.start, Owner("an allocated array", len(block), None, block.start))
            return Spot(owner, address - block.start)
        if at := bisect.bisect_left(self._variables, (address + 1,)):
            start, name = self._variables[at - 1]
            if address < start + max(self.memory.variables[name][1], 1):
                return Spot(self._variable(name), address - start)
        return Spot(self._owners.setdefault(-address, Owner("memory that a library allocated", None, None, address)))

    def _bytes(self, owner: Owner, start: int, size: int) -> bytes | None:
        """None where C would crash."""
        if owner.address is None:
            return (owner.content or b"")[max(start, 0) : max(start + size, 0)].ljust(size, b"\0")
        page, within = divmod(owner.address + start, _PAGE)
        if within + size > _PAGE:
            return self.memory.read(owner.address + start, size)
        if page not in self._pages:
            self._pages[page] = self.memory.read(page * _PAGE, _PAGE)
        content = self._pages[page]
        return content and content[within : within + size]

    def contents(self, pieces: list[TablePiece], scalar: CScalar) -> Iterator[tuple[TablePiece, NDArray[Any]]]:
        """Neighbours on the heap are fetched together, since a table may have thousands of rows."""
        runs: list[list[tuple[int, int, TablePiece]]] = []
        for piece in pieces:
            if isinstance(piece.source, bytes):
                yield (
                    piece,
                    np.frombuffer(
                        self._bytes(self.text(piece.source), piece.offset, piece.length * scalar.size) or b"",
                        scalar.dtype,
                    ),
                )
        starts = (
            ((self.blocks[each.source].address or 0) + each.offset, each)
            for each in pieces
            if isinstance(each.source, int)
        )
        for start, piece in sorted(starts):
            if not runs or start >= runs[-1][-1][1] + _PAGE or start > runs[-1][0][0] + _FETCHED:
                runs.append([])
            runs[-1].append((start, start + piece.length * scalar.size, piece))
        for run in runs:
            first, size = run[0][0], max(stop for _, stop, _ in run) - run[0][0]
            content = self.memory.read(first, size) or bytes(size)
            yield from (
                (piece, np.frombuffer(content, scalar.dtype, piece.length, start - first)) for start, _, piece in run
            )

    def read(self, owner: Owner, offset: int, scalar: CScalar) -> Known | Spot | None:
        if (key := (owner, offset, scalar)) not in self._read:
            content, found = self._bytes(owner, offset, scalar.size), None
            if content is not None:
                raw = np.frombuffer(content, scalar.dtype)[0]
                value = float(raw) if scalar.is_real else int(raw)
                found = self._pointer(int(value)) if scalar == ADDRESS else Known(value, owner.address is None)
            self._read[key] = found
            if owner.address is not None:
                self.diary["read", self.number(owner), offset, scalar] = self._answer(found)
        return self._read[key]

    def pointers(self, owner: Owner, offsets: range) -> list[Known | Spot]:
        content = self._bytes(owner, offsets.start, offsets[-1] - offsets.start + ADDRESS.size) if offsets else None
        words = (
            np.ndarray(len(offsets), np.uint64, content, 0, (offsets.step,)).tolist() if content else [0] * len(offsets)
        )
        found = [self._pointer(word) for word in words]
        if owner.address is not None:
            self.diary["pointers", self.number(owner), offsets] = tuple(map(self._answer, found))
        return found
