"""When an array expression may wait: for the operands after it, for a later statement, or for the body of a func.

It may wait for as long as nothing is stored, and only if one place will use it.
"""

import ast
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain

from outboard.compiler.datatypes import Static
from outboard.compiler.frontend import walk
from outboard.compiler.frontend.state import Frame
from outboard.compiler.frontend.values import Lazy, Term, items_in
from outboard.compiler.functions import Definition, Func

_INPUTS = {"dot": 1, "clip": 2}  # of the methods whose next argument is an output
_PURE_MODULES = "numpy", "math", "cmath", "builtins"
_CONDITIONAL = ast.IfExp, ast.BoolOp, ast.GeneratorExp
_PLAIN = ast.Assign, ast.AugAssign, ast.Return, ast.Expr


def operands(nodes: Sequence[ast.expr], frame: Frame) -> list[Term]:
    """In order. One is computed at once if a later one might store into what it reads."""
    terms: list[Term] = []
    for k, node in enumerate(nodes):
        if isinstance(node, ast.Starred):
            with walk.at(frame, node):
                terms += items_in(walk.evaluate(node.value, frame))
        else:
            terms.append(before(walk.defer(node, frame), nodes[k + 1 :], frame))
    return terms


def before(term: Term, later: Sequence[ast.AST], frame: Frame) -> Term:
    is_at_risk = isinstance(term, Lazy) and any(_may_store(node, frame.definition, frame) for node in later)
    return walk.forced(term, frame.unit) if is_at_risk else term


def hand_over(name: str, term: Term, after: ast.stmt | None, frame: Frame) -> bool:
    """Leave an expression for the only use of its name, if that is safe. A parameter comes `after` no statement."""
    if not isinstance(term, Lazy) or not (found := _only_use(frame.definition.source.tree, name, after)):
        return False
    use, statements = found
    if any(_may_store(node, frame.definition, frame) for node in (*statements[:-1], *_evaluated(statements[-1]))):
        return False
    frame.deferred[use] = term
    return True


def _evaluated(statement: ast.stmt) -> list[ast.AST]:
    """What a statement does before it stores."""
    if isinstance(statement, ast.Assign) and (statement.targets[1:] or isinstance(statement.targets[0], ast.Tuple)):
        return [statement]
    targets = (*getattr(statement, "targets", ()), getattr(statement, "target", None))
    inside = (part for target in targets if target for part in ast.iter_child_nodes(target))
    return [*inside, *filter(None, [getattr(statement, "value", None)])]


@lru_cache(maxsize=1024)
def _only_use(tree: ast.FunctionDef, name: str, after: ast.stmt | None) -> tuple[ast.Name, list[ast.stmt]] | None:
    """With the statements from there up to its own. They follow each other in one body, with no branch or loop."""
    mentions = _mentions(tree).get(name, [])
    uses = [node for node in mentions if isinstance(node.ctx, ast.Load)]
    is_parameter = any(isinstance(node, ast.arg) and node.arg == name for node in ast.walk(tree.args))
    if len(uses) != 1 or len(mentions) - 1 + is_parameter != 1:
        return None
    body, start = _places(tree)[after] if after else (tree.body, -1)
    for stop in range(start + 1, len(body)):
        if not isinstance(body[stop], _PLAIN):
            break
        if uses[0] in _unconditional(body[stop]):
            return uses[0], body[start + 1 : stop + 1]
    return None


@lru_cache(maxsize=64)
def _mentions(tree: ast.FunctionDef) -> dict[str, list[ast.Name]]:
    found: dict[str, list[ast.Name]] = {}
    for node in chain.from_iterable(map(ast.walk, tree.body)):
        if isinstance(node, ast.Name):
            found.setdefault(node.id, []).append(node)
    return found


@lru_cache(maxsize=64)
def _places(tree: ast.FunctionDef) -> dict[ast.stmt, tuple[list[ast.stmt], int]]:
    owners = (node for node in ast.walk(tree) if isinstance(node, ast.stmt))
    bodies = (getattr(node, field, []) for node in owners for field in ("body", "orelse"))
    return {statement: (body, k) for body in bodies for k, statement in enumerate(body)}


def _unconditional(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    is_chain = isinstance(node, ast.Compare) and len(node.ops) > 1
    for child in () if is_chain or isinstance(node, _CONDITIONAL) else ast.iter_child_nodes(node):
        yield from _unconditional(child)


def _may_store(root: ast.AST, home: Definition, frame: Frame | None, depth: int = 0) -> bool:
    """Without a `frame`, what a local name holds is not known."""
    for node in ast.walk(root):
        if isinstance(node, ast.AugAssign) or isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
            return True
        if isinstance(node, ast.Call) and _call_may_store(node, home, frame, depth):
            return True
    return bool(frame and frame.unit.has_struct_with_arrays)  # whose operators and properties are funcs


def _call_may_store(call: ast.Call, home: Definition, frame: Frame | None, depth: int) -> bool:
    owner, path = call.func, list[str]()
    while isinstance(owner, ast.Attribute):
        path, owner = [owner.attr, *path], owner.value
    has_output = any(keyword.arg == "out" for keyword in call.keywords)
    bound = frame.bindings.get(owner.id) if frame and isinstance(owner, ast.Name) else None
    if not isinstance(bound, Static) and (not isinstance(owner, ast.Name) or owner.id in home.local_names):
        return not path or has_output or path[-1] == "fill" or len(call.args) > _INPUTS.get(path[-1], len(call.args))
    try:
        callee = bound.value if isinstance(bound, Static) else home.captured(getattr(owner, "id", ""))[1]
        for name in path:
            callee = getattr(callee, name)
    except (KeyError, AttributeError):
        return True
    if isinstance(callee, Func):
        inner = callee._definition
        return depth > 4 or any(_may_store(statement, inner, None, depth + 1) for statement in inner.source.tree.body)
    module = getattr(callee, "__module__", None) or type(getattr(callee, "__self__", callee)).__module__
    inputs = getattr(callee, "nin", None) or _INPUTS.get(getattr(callee, "__name__", ""), len(call.args) + 1) + 1
    return has_output or len(call.args) > inputs or module.partition(".")[0] not in _PURE_MODULES
