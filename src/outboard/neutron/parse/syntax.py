"""Reads the pieces that instruments and components share."""

import re
from collections.abc import Iterator, Mapping

from outboard.errors import InputError
from outboard.neutron.parse.model import Block, Code, FileLine, Kind, Metadata, Parameter
from outboard.neutron.parse.sources import PastedText, unquote
from outboard.neutron.parse.trees import GrammarToken, Node
from outboard.plumbing.spelling import suggestion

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
_OPENING = re.compile(r"^[ \t]*(?:[A-Za-z]+[ \t]*)?%\{[ \t]*$", re.MULTILINE)


class Reader:
    """Turns the nodes of one source into the types of `model`."""

    def __init__(self, source: PastedText) -> None:
        self.source = source

    def place(self, token: Node) -> FileLine:
        return self.source.place(token.line)

    def expression(self, node: Node, names: Mapping[str, str] | None = None) -> Code:
        """The expression on one line, without comments. `names` replaces keywords, such as PREVIOUS."""
        tokens = list(self._tokens(node))
        text, end = [], tokens[0].start
        for token in tokens:
            word = names.get(token.upper(), token) if names else token
            text.append(word if token.start == end else f" {word}")
            end = token.start + len(token)
        return Code("".join(text).replace("\\\n", ""), self.place(tokens[0]))

    def _tokens(self, node: Node) -> Iterator[Node]:
        for child in node.children:
            if isinstance(child, GrammarToken):
                yield child
            else:
                yield from self._tokens(child)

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
            text, place = rest, FileLine(place.file, place.line + 1)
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
