"""Finds every use of the value that a statement gives a name, if they all follow it with no branch or loop between."""

import ast
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache

from outboard.compiler.frontend.syntax import targets_of

_CONDITIONAL = ast.IfExp, ast.BoolOp, ast.GeneratorExp
_PLAIN = ast.Assign, ast.AugAssign, ast.Return, ast.Expr
_FURTHEST = 64  # statements


class _Outline:
    def __init__(self, tree: ast.FunctionDef) -> None:
        self.places: dict[ast.stmt, tuple[list[ast.stmt], int, ast.stmt]] = {}  # a body, a place in it, and its owner
        self.readers: dict[str, list[ast.stmt]] = defaultdict(list)  # not counting the bodies of those that have any
        for owner in (node for node in ast.walk(tree) if isinstance(node, ast.stmt)):
            for body in (getattr(owner, field, []) for field in ("body", "orelse")):
                self.places.update((statement, (body, k, owner)) for k, statement in enumerate(body))
            heads = (child for child in ast.iter_child_nodes(owner) if not isinstance(child, ast.stmt))
            names = {
                node.id
                for head in heads
                for node in ast.walk(head)
                if _is_read(node, owner) and isinstance(node, ast.Name)
            }
            for name in names if owner is not tree else ():
                self.readers[name].append(owner)

    def around(self, statement: ast.stmt) -> Iterator[ast.stmt]:
        """Itself, then those that hold it."""
        while statement in self.places:
            yield statement
            statement = self.places[statement][2]

    def may_see(self, reader: ast.stmt, name: str, after: ast.stmt | None) -> bool:
        """Whether the value that a statement reads may be the one that `after` gives."""
        holders = set(self.around(after)) if after else set()
        for statement in self.around(reader):
            body, place, _ = self.places[statement]
            if statement in holders and isinstance(statement, ast.For | ast.While):
                return True
            for earlier in reversed(body[:place]):
                if earlier in holders or _replaces(earlier, name):
                    return earlier in holders
        return after is None


_outline = lru_cache(maxsize=64)(_Outline)


def _is_read(node: ast.AST, statement: ast.stmt) -> bool:
    is_updated = isinstance(statement, ast.AugAssign) and node is statement.target
    return is_updated or isinstance(getattr(node, "ctx", None), ast.Load)


def _replaces(statement: ast.stmt, name: str) -> bool:
    return isinstance(statement, ast.Assign) and any(target.id == name for target in targets_of(statement))


def _unconditional(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    is_chain = isinstance(node, ast.Compare) and len(node.ops) > 1
    for child in () if is_chain or isinstance(node, _CONDITIONAL) else ast.iter_child_nodes(node):
        yield from _unconditional(child)


@lru_cache(maxsize=4096)
def uses_of(tree: ast.FunctionDef, name: str, after: ast.stmt | None) -> tuple[list[ast.Name], list[ast.stmt]] | None:
    """With the statements from there up to the last use. A parameter comes `after` no statement."""
    outline, uses, passed, last = _outline(tree), list[ast.Name](), list[ast.stmt](), 0
    body, start, _ = outline.places[after] if after else (tree.body, -1, tree)
    for statement in body[start + 1 : start + 1 + _FURTHEST]:
        if not isinstance(statement, _PLAIN):
            break
        passed.append(statement)
        own = [n for n in ast.walk(statement) if isinstance(n, ast.Name) and n.id == name and _is_read(n, statement)]
        if own and (not set(_unconditional(statement)).issuperset(own) or isinstance(own[0].ctx, ast.Store)):
            return None
        uses, last = uses + own, len(passed) if own else last
        if _replaces(statement, name):
            is_read_back = any(node in own for target in getattr(statement, "targets", ()) for node in ast.walk(target))
            return (uses, passed[:last]) if uses and not is_read_back else None
    if not uses or any(outline.may_see(each, name, after) for each in outline.readers[name] if each not in passed):
        return None
    return uses, passed[:last]
