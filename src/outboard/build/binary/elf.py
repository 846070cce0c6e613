"""The parts of an ELF file that say what it offloads and what it needs. Payloads are mapped, never read whole."""

import mmap
import os
import stat
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from elftools.common.exceptions import ELFError
from elftools.construct import ConstructError
from elftools.elf.elffile import ELFFile

from outboard.errors import InputError

Bytes = bytes | mmap.mmap
DAMAGE = (ELFError, ConstructError, struct.error, ValueError, IndexError, KeyError, OverflowError, OSError)
_OTHER_FORMATS = {
    b"#!": "a script. Inspect the program that it starts, or run it under `outboard trace`",
    b"!<arch>": "a static archive. Inspect the program that links it, or unpack it with `ar x` and inspect an object",
    b"MZ": "a Windows program. Only Linux ELF files can be inspected",
    b"\xcf\xfa\xed\xfe": "a macOS program. Only Linux ELF files can be inspected",
    b"PK\x03\x04": "a zip archive or a wheel. Unpack it, and inspect a library inside",
    b"BC\xc0\xde": "LLVM bitcode. Inspect the program that links it",
}
_DF_1_NODEFLIB = 0x800


@dataclass(frozen=True)
class Section:
    name: str
    start: int
    end: int
    link: int = 0


@dataclass(frozen=True)
class Symbol:
    name: str
    value: int
    function: bool
    other: int


def text_at(data: Bytes, start: int) -> str:
    """The NUL-terminated string at `start`."""
    return data[start : max(start, data.find(b"\0", start))].decode(errors="replace")


def symbols(data: Bytes, table: Section, strings: int, layout: str = "<64", defined: bool = True) -> Iterator[Symbol]:
    """The defined, or the undefined, entries of a symbol table. pyelftools takes seconds over a large one."""
    wide = layout.endswith("64")
    for fields in struct.iter_unpack(layout[0] + ("IBBHQQ" if wide else "IIIBBH"), data[table.start : table.end]):
        name, info, other, index, value = fields[:5] if wide else (fields[0], *fields[3:], fields[1])
        if (index != 0) == defined:
            yield Symbol(text_at(data, strings + name), value, info & 0xF == 2, other)


def _map(path: str) -> mmap.mmap:
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise InputError(f"{path} is not a regular file. Name a program, a shared library or an object file.")
        with open(path, "rb") as file:
            start = file.read(8)
            if start.startswith(b"\x7fELF"):
                return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}. Check the path and its permissions.") from None
    other = "not an ELF file" if start else "empty"
    known = (what for magic, what in _OTHER_FORMATS.items() if start.startswith(magic))
    raise InputError(f"{path} is {next(known, f'{other}. Name a compiled program, library or object file')}.")


class Elf:
    """An executable, shared library or object file. Raises InputError for anything else, or for a damaged one."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.data = _map(path)
        try:
            self._parse()
        except DAMAGE:
            raise self.damaged() from None

    def damaged(self) -> InputError:
        return InputError(f"{self.path} is a truncated or damaged ELF file. Copy or build it again.")

    def _parse(self) -> None:
        # Only headers are parsed: pyelftools' section objects read hash tables that take seconds in a large library.
        stream: Any = self.data
        elf: Any = ELFFile(stream)
        self.is_object: bool = elf["e_type"] == "ET_REL"
        self.machine = (elf["e_machine"], elf.elfclass, elf.little_endian)
        self._layout = f"{'<' if elf.little_endian else '>'}{elf.elfclass}"
        headers = self._table(elf.structs.Elf_Shdr, elf["e_shoff"], elf.num_sections())
        names = headers[elf.get_shstrndx()].sh_offset if headers else 0
        self.sections = [
            self._extent(
                text_at(self.data, names + header.sh_name),
                header.sh_offset,
                0 if header.sh_type in ("SHT_NOBITS", "SHT_NULL") else header.sh_size,
                header.sh_link,
            )
            for header in headers
        ]
        segments = self._table(elf.structs.Elf_Phdr, elf["e_phoff"], elf["e_phnum"])
        extents = {s.p_type: self._extent("", s.p_offset, s.p_filesz) for s in segments if s.p_filesz}
        self._loads = [segment for segment in segments if segment.p_type == "PT_LOAD"]
        self.base: int = min((segment.p_vaddr - segment.p_offset for segment in self._loads), default=0)
        self.interpreter = text_at(self.data, extents["PT_INTERP"].start) if "PT_INTERP" in extents else ""
        dynamic = extents.get("PT_DYNAMIC", Section("", 0, 0))
        count = (dynamic.end - dynamic.start) // elf.structs.Elf_Dyn.sizeof()
        entries = self._table(elf.structs.Elf_Dyn, dynamic.start, count)
        self._tags: dict[str, int] = {entry.d_tag: entry.d_val for entry in entries}
        self._strings = self._offset(self._tags["DT_STRTAB"]) if "DT_STRTAB" in self._tags else 0

        def texts(tag: str) -> list[str]:
            return [text_at(self.data, self._strings + entry.d_val) for entry in entries if entry.d_tag == tag]

        self.needed = texts("DT_NEEDED")
        self.soname = "".join(texts("DT_SONAME"))
        self.runpath = ":".join(texts("DT_RUNPATH")) if "DT_RUNPATH" in self._tags else None
        self.rpath = ":".join(texts("DT_RPATH")) if self.runpath is None else ""
        self.skips_default_folders = bool(self._tags.get("DT_FLAGS_1", 0) & _DF_1_NODEFLIB)

    def _extent(self, name: str, start: int, size: int, link: int = 0) -> Section:
        if size and start + size > len(self.data):
            raise ValueError("past the end of the file")
        return Section(name, start, start + size, link) if size else Section(name, 0, 0)

    def _table(self, layout: Any, start: int, count: int) -> list[Any]:
        size = layout.sizeof()
        table = self._extent("", start, count * size)
        return [layout.parse(self.data[at : at + size]) for at in range(table.start, table.end, size)]

    def _offset(self, address: int) -> int:
        load = [segment for segment in self._loads if 0 <= address - segment.p_vaddr < segment.p_filesz][0]
        return int(address - load.p_vaddr + load.p_offset)

    def named(self, *prefixes: str) -> list[Section]:
        """The sections with contents whose names start with one of `prefixes`."""
        return [section for section in self.sections if section.name.startswith(prefixes) and section.end]

    def where(self, *prefixes: str) -> list[Section]:
        """Where to search for those sections' contents: the whole file, if its section table was stripped."""
        return self.named(*prefixes) if self.sections else [Section("", 0, len(self.data))]

    def _symbols(self, *tables: str, defined: bool = True) -> list[Symbol]:
        try:
            found = [(table, self.sections[table.link].start) for table in self.named(*tables)]
            if not self.sections and "DT_SYMTAB" in self._tags:
                # Nothing records the table's length; it ends where the next dynamic table starts.
                start = self._tags["DT_SYMTAB"]
                following = (self._tags.get(tag, 0) for tag in ("DT_STRTAB", "DT_VERSYM", "DT_HASH", "DT_GNU_HASH"))
                size = min(address for address in following if address > start) - start
                size -= size % self._tags["DT_SYMENT"]
                found = [(self._extent("", self._offset(start), size), self._strings)]
            return [s for table, strings in found for s in symbols(self.data, table, strings, self._layout, defined)]
        except DAMAGE:
            raise self.damaged() from None

    @cached_property
    def imports(self) -> frozenset[str]:
        return frozenset(s.name for s in self._symbols(".symtab" if self.is_object else ".dynsym", defined=False))

    @cached_property
    def exports(self) -> frozenset[str]:
        return frozenset(symbol.name for symbol in self._symbols(".dynsym"))

    @cached_property
    def functions(self) -> dict[int, str]:
        """Function names by address, as far as stripping left them."""
        return {s.value: s.name for s in self._symbols(".dynsym", ".symtab") if s.function}

    @cached_property
    def comments(self) -> list[str]:
        """The banners of the compilers that built the file's parts."""
        raw = b"".join(self.data[section.start : section.end] for section in self.named(".comment"))
        return [text for text in raw.decode(errors="replace").split("\0") if text]
