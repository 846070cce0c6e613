"""Parses a source with the grammar, and reads the pieces that instruments and components share."""

import contextlib
import os
import re
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import lark
import platformdirs

from outboard.errors import InputError
from outboard.neutron.language.sources import Source, suggestion, unquote
from outboard.neutron.model import Block, Code, Kind, Metadata, Parameter, Place

MAX_BRACKETS = 64

Node = Any  # a lark.Tree, whose children are trees, tokens and None where an optional part is absent

_KINDS: Mapping[str, Kind] = {
    "": "double",
    "double": "double",
    "int": "int",
    "string": "string",
    "char *": "string",
    "vector": "vector",
    "double *": "vector",
    "symbol": "symbol",
}
_SPELLINGS = {
    "NAME": "a name",
    "STRING": "a string",
    "BLOCK": "`%{`",
    "LPAR": "`(`",
    "RPAR": "`)`",
    "RSQB": "`]`",
    "RBRACE": "`}`",
    "COMMA": "`,`",
    "EQUAL": "`=`",
    "$END": "the end of the file",
}
_UNLISTED = {"CHARACTER", "OPERATOR", "LSQB", "LBRACE", "COPY_ALONE", "SLASH", "STAR"}
_UNCLOSED = {
    "%{": "this `%{` is never closed. Put `%}` on a line of its own.",
    "/*": "this comment is never closed. End it with `*/`.",
    '"': "this string is not closed on its line.",
}
_OPENING = re.compile(r"^[ \t]*(?:[A-Za-z]+[ \t]*)?%\{[ \t]*$", re.MULTILINE)


@cache
def _parser() -> lark.Lark:
    """Lark checks the stored tables against the grammar and its own version, and rebuilds them if they differ."""
    grammar = Path(__file__).with_name("mcstas.lark").read_text()
    folder = Path(os.environ.get("OUTBOARD_CACHE_DIR") or platformdirs.user_cache_dir("outboard"), "neutron")
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        return lark.Lark(grammar, parser="lalr", cache=str(folder / "grammar"))
    return lark.Lark(grammar, parser="lalr")


def parse(source: Source) -> Node:
    try:
        return _parser().parse(source.text)
    except (lark.UnexpectedToken, lark.UnexpectedCharacters) as error:
        raise _syntax_error(source, error) from None


def _syntax_error(source: Source, error: lark.UnexpectedToken | lark.UnexpectedCharacters) -> InputError:
    place, rest = source.place(error.line), source.text[error.pos_in_stream :]
    if isinstance(error, lark.UnexpectedCharacters):
        unclosed = [why for opening, why in _UNCLOSED.items() if rest.startswith(opening)]
        reason = unclosed[0] if unclosed else f"unexpected character {rest[0]!r}."
    else:
        accepted = (error.accepts or error.expected) - _UNLISTED
        if "OPERATOR" in error.expected:
            accepted -= {"NAME", "STRING", "LPAR"}
        wanted = " or ".join(sorted(_SPELLINGS.get(name, name.lstrip("_")) for name in accepted)) or "an expression"
        if error.token.type == "$END":
            return InputError(f"{place}: syntax error: the file ends too early. Expected {wanted}.")
        found = "%{" if error.token.type == "BLOCK" else error.token[:40]
        near = suggestion(found, (name.lstrip("_") for name in accepted if name not in _SPELLINGS))
        if found == "=" and "COMMA" in accepted:
            near = " Is a comma missing before this name?"
        reason = f"unexpected `{found}`. Expected {wanted}.{near}"
    start = max(error.column - 80, 0)
    line = source.text.split("\n")[error.line - 1][start : start + 120].replace("\t", " ")
    shown = "".join(character if character.isprintable() else "?" for character in line)
    return InputError(f"{place}: syntax error: {reason}\n    {shown}\n    {' ' * (error.column - 1 - start)}^")


class Reader:
    """Turns the nodes of one source into the types of `model`."""

    def __init__(self, source: Source) -> None:
        self.source = source

    def place(self, token: Node) -> Place:
        return self.source.place(token.line)

    def expression(self, node: Node, names: Mapping[str, str] | None = None) -> Code:
        """The expression on one line, without comments. `names` replaces keywords, such as PREVIOUS."""
        tokens = list(self._tokens(node, 0))
        text, end = [], tokens[0].start_pos
        for token in tokens:
            word = names.get(token.upper(), token) if names else token
            text.append(word if token.start_pos == end else f" {word}")
            end = token.end_pos
        return Code("".join(text).replace("\\\n", ""), self.place(tokens[0]))

    def _tokens(self, node: Node, depth: int) -> Iterator[Node]:
        if depth > MAX_BRACKETS:
            raise InputError(f"{self.place(node.children[0])}: brackets nest deeper than the limit of {MAX_BRACKETS}.")
        for child in node.children:
            if isinstance(child, lark.Token):
                yield child
            else:
                yield from self._tokens(child, depth + 1)

    def block(self, token: Node) -> Block:
        text, place = token[2:-2], self.place(token)
        if inner := _OPENING.search(text, 1):
            line = place.line + text.count("\n", 0, inner.start())
            raise InputError(
                f"{place}: syntax error: this `%{{` is still open at the next one, on line {line}. "
                "Put `%}` on a line of its own."
            )
        first, _, rest = text.partition("\n")
        if not first.strip():
            text, place = rest, Place(place.file, place.line + 1)
        return self.source.block(text.rstrip(" \t"), place)

    def parameters(self, node: Node) -> dict[str, Parameter]:
        found: dict[str, Parameter] = {}
        for declarator, _, unit, default in (parameter.children for parameter in node.children):
            *words, name = declarator.children
            written, place = " ".join(words), self.place(name)
            if written.lower() not in _KINDS:
                advice = suggestion(written, _KINDS) or " Use double, int or string, or put a comma between the names."
                raise InputError(f"{place}: `{written}` is not a type that the parameter `{name}` can have.{advice}")
            if name in found:
                raise InputError(f"{place}: the parameter `{name}` is declared twice. Remove one.")
            found[str(name)] = Parameter(
                str(name),
                _KINDS[written.lower()],
                self.expression(default) if default else None,
                place,
                unquote(unit) if unit else "",
            )
        return found

    def dependencies(self, header: Node) -> tuple[Code, ...]:
        strings = (line.children[0] for line in header.children if line.data == "dependency")
        return tuple(Code(unquote(string), self.place(string)) for string in strings)

    def metadata(self, parent: Node) -> tuple[Metadata, ...]:
        notes = (line.children for line in parent.children if line.data == "metadata")
        return tuple(
            Metadata(unquote(str(kind)), unquote(str(name)), text[2:-2].removeprefix("\n").rstrip(" \t"))
            for kind, name, text in notes
        )
