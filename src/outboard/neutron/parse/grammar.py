"""Runs the grammar over a source, and words its syntax errors."""

import io
import sys
from functools import cache
from typing import Any

import lark

from outboard.errors import InputError
from outboard.neutron.parse.sources import PastedText
from outboard.plumbing import store
from outboard.plumbing.spelling import suggestion

MAX_NESTING = 64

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


@cache
def _parser(grammar: str) -> lark.Lark:
    if tables := store.get("parsers", key := lark.__version__ + sys.version + grammar):
        return lark.Lark.load(io.BytesIO(tables))
    parser = lark.Lark(grammar, parser="lalr")
    parser.save(saved := io.BytesIO())
    store.put("parsers", key, saved.getvalue())
    return parser


def parse(source: PastedText, grammar: str) -> list[Any]:
    """The tree as lists: a rule is `[name, children]`, and a token `[type, text, line, start]`."""
    try:
        return _as_lists(_parser(grammar).parse(source.text), source, 0)
    except (lark.UnexpectedToken, lark.UnexpectedCharacters) as error:
        raise _syntax_error(source, error) from None


def _as_lists(node: Any, source: PastedText, depth: int) -> list[Any]:
    if isinstance(node, lark.Token):
        return [node.type, str(node), node.line, node.start_pos]
    depth += node.data in ("bracket", "instrument")
    if depth > MAX_NESTING:
        place = source.place(node.children[0].line)
        raise InputError(f"{place}: {node.data}s nest deeper than the limit of {MAX_NESTING}.")
    return [str(node.data), [None if child is None else _as_lists(child, source, depth) for child in node.children]]


def _syntax_error(source: PastedText, error: lark.UnexpectedToken | lark.UnexpectedCharacters) -> InputError:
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
