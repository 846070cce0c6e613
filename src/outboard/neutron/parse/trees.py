"""Parse trees, kept in the cache by their text, because starting Lark takes a fifth of a warm run's second."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from outboard.neutron.parse.sources import PastedText
from outboard.plumbing import store

_KIND = "parse-trees"

Node = Any  # a Tree, a GrammarToken, or None where an optional part is absent


class GrammarToken(str):
    type: str
    line: int
    start: int


@dataclass(frozen=True)
class Tree:
    data: str
    children: list[Node]


@cache
def _grammar() -> str:
    return Path(__file__).with_name("mcstas.lark").read_text(encoding="utf-8")


def parse(source: PastedText) -> Node:
    if stored := store.get(_KIND, key := _grammar() + source.text):
        return _node(json.loads(stored))
    from outboard.neutron.parse import grammar

    lists = grammar.parse(source, _grammar())
    store.put(_KIND, key, json.dumps(lists).encode())
    return _node(lists)


def _node(lists: list[Any] | None) -> Node:
    if lists is None:
        return None
    if len(lists) == 2:
        return Tree(lists[0], [_node(child) for child in lists[1]])
    token = GrammarToken(lists[1])
    token.type, _, token.line, token.start = lists
    return token
