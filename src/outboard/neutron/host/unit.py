"""A program's C after the preprocessor: its declarations, each parsed by pycparser when it is asked for."""

import copy
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from pycparser import c_ast, c_parser

from outboard.neutron.host.build import RUNTIME
from outboard.plumbing import store

_INDEXES, _VERSION = "instrument-notes", 2
_LITERAL = r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"""
_PIECE = re.compile(rf'^# (\d+) "((?:\\.|[^"\\\n])*)"([^\n]*)\n|{_LITERAL}|[{{}};]', re.M)
_BRACKETED = r"\((?:[^()]|\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\))*\)"
_NOT_STANDARD = re.compile(
    rf"({_LITERAL})|^#pragma[^\n]*|\b__attribute__\s*{_BRACKETED}|\b__(?:extension|restrict|inline)_*\b", re.M
)
_MARKER = re.compile(r"^#[^\n]*", re.M)
_WORD = re.compile(r"[A-Za-z_]\w*")
_OLD_STYLE = re.compile(r"[\w\s*]+\([\w\s,]+\)\s*(?!_*asm)[A-Za-z_]")  # the head of a function, as before C89
_MOVES_MEMBERS = re.compile(r"packed|aligned|vector_size|mode")


class UnparsedC(Exception):
    """pycparser's complaint."""


class Chunk(NamedTuple):
    """One declaration or function: where it is in the text, and in the user's files."""

    start: int
    stop: int
    line: int
    file: str


def _standard(text: str) -> str:
    """Without GNU's decorations. Those that change a layout stay, as a word that does not parse."""

    def plain(match: re.Match[str]) -> str:
        is_layout = match[0].startswith("__attribute__") and _MOVES_MEMBERS.search(match[0])
        return match[1] or "@" * bool(is_layout) + "\n" * match[0].count("\n")

    return _NOT_STANDARD.sub(plain, text)


def _chunks(text: str) -> Iterator[tuple[Chunk, str | None, bool]]:
    """Each with its head if it is a function, and whether a system header has it."""
    start = depth = marked = 0
    line, file, is_system = 1, "", False
    begun: tuple[int, str] = line, file
    head: str | None = None
    for piece in _PIECE.finditer(text):
        if piece[1]:
            marked, line, file, is_system = piece.end(), int(piece[1]), piece[2], " 3" in piece[3]
        elif piece[0] == "{":
            if depth == 0:
                before = _standard(_MARKER.sub("", text[start : piece.start()])).rstrip()
                head = before if (before.endswith(")") and "=" not in before) or _OLD_STYLE.match(before) else None
            depth += 1
        elif piece[0] in "};":
            depth -= piece[0] == "}"
            if depth == 0 and head is None and not is_system:
                if _OLD_STYLE.match(_standard(_MARKER.sub("", text[start : piece.end()]))):
                    continue
            if depth == 0 and (piece[0] == ";" or head is not None):
                yield Chunk(start, piece.end(), *begun), head, is_system
                line, marked = line + text.count("\n", marked, piece.end()), piece.end()
                start, begun, head = piece.end(), (line, file), None


def _definitions(node: Any) -> Iterator[tuple[str, Any]]:
    """The tags, as `struct name`, and the enumerators that a declaration defines, each with its type's node."""
    if isinstance(node, c_ast.Struct | c_ast.Union) and node.name and node.decls is not None:
        yield f"struct {node.name}", node
    if isinstance(node, c_ast.Enum) and node.values:
        yield from ((each.name, node) for each in node.values.enumerators)
    for child in node:
        yield from _definitions(child)


def _is_variable(node: Any) -> bool:
    return isinstance(node, c_ast.Decl) and bool(node.name) and not isinstance(node.type, c_ast.FuncDecl)


class Unit:
    """`variables` says of each whether it is defined here. `pointed` are the functions whose addresses are taken."""

    def __init__(self, text: str) -> None:
        self._text, self._parsed = text, dict[Chunk, list[Any]]()
        self.is_packed = bool(re.search(r"^#pragma\s+pack", text, re.M))
        self._instead: Unit | None = None
        self._words: dict[str, frozenset[str]] = {}
        self._functions: dict[str, Chunk] = {}
        self._others: dict[str, Chunk] = {}
        self._typedefs: dict[str, int] = {"__builtin_va_list": 0}  # with the place from which each is one
        self.variables: dict[str, bool] = {}
        self.pointed: list[str] = []
        if kept := store.get(_INDEXES, key := store.digest(f"{_VERSION} {text}")):
            functions, others, self._typedefs, self.variables, self.pointed = json.loads(kept)
            self._functions, self._others = ({k: Chunk(*v) for k, v in each.items()} for each in (functions, others))
        else:
            self._index()
            index = self._functions, self._others, self._typedefs, self.variables, self.pointed
            store.put(_INDEXES, key, json.dumps(index).encode())

    def _index(self) -> None:
        addressable, own = [], []
        for chunk, head, is_system in _chunks(self._text):
            text = self._text[chunk.start : chunk.stop]
            own += [] if is_system else [text]
            if head is not None:
                if not is_system and (name := re.search(r"(\w+)\s*\((?!\s*\*)", head)):
                    self._functions[name[1]] = chunk
                    addressable += [name[1]] if "static" in head or "inline" not in head else []
            elif not is_system or "typedef" in text or "{" in text:
                self._index_declaration(chunk, is_system)
        code = re.sub(_LITERAL, "", _MARKER.sub("", "".join(own)))
        uncalled = set(re.findall(r"(?<![\w.>])([A-Za-z_]\w*)\s*[,;)}:]", code))
        self.pointed = [name for name in addressable if name in uncalled and name != "main"]

    def _index_declaration(self, chunk: Chunk, is_system: bool) -> None:
        try:
            nodes = self._parse(chunk)
        except UnparsedC:  # whatever uses it is then refused
            text = self._text[chunk.start : chunk.stop]
            if "typedef" in text and (name := re.search(r"(\w+)\s*;$", _standard(text))):
                self._typedefs.setdefault(name[1], chunk.stop)
                self._others[name[1]] = chunk
            return
        for node in nodes:
            self._others.update((name, chunk) for name, _ in _definitions(node))
            if isinstance(node, c_ast.Typedef):
                self._typedefs.setdefault(node.name, chunk.stop)
                self._others.setdefault(node.name, chunk)
            elif _is_variable(node) and not is_system:
                if node.init or ("extern" not in node.storage and not self.variables.get(node.name)):
                    self._others[node.name], self.variables[node.name] = chunk, True
                elif str(node.coord.file).startswith(str(RUNTIME)) and node.name not in self.variables:
                    self._others[node.name], self.variables[node.name] = chunk, False

    def _parse(self, chunk: Chunk) -> list[Any]:
        if chunk not in self._parsed:
            text = _standard(self._text[chunk.start : chunk.stop])
            types = [word for word in set(_WORD.findall(text)) if self._typedefs.get(word, chunk.stop) <= chunk.start]
            known = "".join(f"typedef int {name};" for name in types)
            try:
                tree = c_parser.CParser().parse(f'{known}\n# {chunk.line} "{chunk.file}"\n{text}')
            except (c_parser.ParseError, RecursionError) as error:
                raise UnparsedC(str(error)) from None
            self._parsed[chunk] = tree.ext[len(types) :]
        return self._parsed[chunk]

    def function(self, name: str) -> Any:
        """Its `FuncDef`, or None."""
        if self._instead and self._instead.has_function(name):
            return self._instead.function(name)
        return self._parse(self._functions[name])[-1] if name in self._functions else None

    def with_functions_of(self, other: "Unit") -> "Unit":
        """The types and variables stay this one's."""
        made = copy.copy(self)
        made._instead = other
        return made

    def has_function(self, name: str) -> bool:
        return name in self._functions or bool(self._instead and self._instead.has_function(name))

    def declaration(self, name: str) -> Any:
        """The `Typedef`, the variable's `Decl`, the enumerator's `Enum`, the definition of `struct name`, or None."""
        nodes = self._parse(self._others[name]) if name in self._others else []
        named = (node for node in nodes if isinstance(node, c_ast.Typedef | c_ast.Decl) and node.name == name)
        defined = (found for node in nodes for each, found in _definitions(node) if each == name)
        return next(named, None) or next(defined, None)

    def body(self, name: str) -> str:
        start, stop, *_ = self._functions[name]
        return self._text[start:stop]

    def mentioned(self, functions: Iterable[str]) -> set[str]:
        """The words of these functions, and of those that they name, apart from what they only free."""
        found, waiting = set[str](), [name for name in functions if name in self._functions]
        while waiting:
            if (name := waiting.pop()) not in self._words:
                text = re.sub(rf"{_LITERAL}|\b_ob_free(?:_array)?\s*{_BRACKETED}", "", self.body(name))
                self._words[name] = frozenset(_WORD.findall(text))
            new = self._words[name] - found
            found |= new
            waiting += new & self._functions.keys()
        return found
