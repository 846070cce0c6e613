"""Recompiles a function so that its operators and calls go through `__ob`. Lines and names stay, so pdb works."""

import ast
import copy
import types
from typing import Any

from outboard.compiler.frontend.syntax import OPERATORS, span, targets_of
from outboard.compiler.frontend.variable_types import RESULT, Slot
from outboard.compiler.functions import Definition
from outboard.compiler.source import is_constant

MACHINE = "__ob"


def rewritten(definition: Definition, converted: set[Slot], machine: Any) -> types.FunctionType:
    """The result takes one argument for each parameter. `machine.hold` is called for the slots in `converted`."""
    original, tree = definition.function, copy.deepcopy(definition.source.tree)
    rewriter = _Rewriter(definition, converted)
    tree.body = [*rewriter.holds(list(definition.signature.parameters), tree.body[0]), *rewriter.statements(tree.body)]
    tree.decorator_list, tree.returns = [], None
    tree.args = ast.arguments([], [ast.arg(name) for name in definition.signature.parameters], None, [], [], None, [])
    cells = dict(zip(original.__code__.co_freevars, original.__closure__ or (), strict=True))
    cells[MACHINE] = types.CellType(machine)
    module: Any = ast.parse(f"def enclosing({', '.join(cells)}): pass")
    module.body[0].body = [tree]
    name, tree.name = tree.name, "rewritten"  # or the function's own name would become a variable of `enclosing`
    code = compile(ast.fix_missing_locations(module), definition.source.filename, "exec")
    for _ in range(2):
        code = next(constant for constant in code.co_consts if isinstance(constant, types.CodeType))
    code = code.replace(co_name=name, co_qualname=original.__qualname__)
    return types.FunctionType(code, original.__globals__, name, None, tuple(cells[free] for free in code.co_freevars))


def _ask(method: str, at: ast.AST, *args: Any) -> ast.expr:
    nodes = [arg if isinstance(arg, ast.expr) else ast.Constant(arg) for arg in args]
    call = ast.Call(ast.Attribute(ast.Name(MACHINE, ast.Load()), method, ast.Load()), nodes, [])
    return ast.copy_location(call, at)


class _Rewriter(ast.NodeTransformer):
    def __init__(self, definition: Definition, converted: set[Slot]) -> None:
        self.local_names = definition.local_names
        self.converted = converted

    def statements(self, body: list[ast.stmt]) -> list[ast.stmt]:
        module = ast.Module(body, [])
        self.generic_visit(module)
        return module.body

    def holds(self, names: list[str], at: ast.stmt) -> list[ast.stmt]:
        made: list[ast.stmt] = []
        for name in names:
            if name in self.converted:
                value = _ask("hold", at, name, ast.Name(name, ast.Load()))
                made.append(ast.copy_location(ast.Assign([ast.Name(name, ast.Store())], value), at))
        return made

    def _held(self, node: ast.expr) -> ast.AST:
        slot = span(node)
        self.generic_visit(node)
        return _ask("hold", node, slot, node) if slot in self.converted else node

    visit_IfExp = visit_BoolOp = _held

    def _marked(self, node: ast.expr, method: str) -> ast.expr:
        """A negative index or exponent means something else when it is written as a constant."""
        may_be_negative = not isinstance(node, ast.Constant | ast.Slice | ast.Starred)
        is_marked = may_be_negative and is_constant(node, self.local_names)
        visited: ast.expr = self.visit(node)
        return _ask(method, node, visited) if is_marked else visited

    def _index(self, node: ast.expr) -> ast.expr:
        if not isinstance(node, ast.Tuple):
            return self._marked(node, "index")
        node.elts = [self._marked(item, "index") for item in node.elts]
        return node

    def _right(self, operator: ast.operator, node: ast.expr) -> ast.expr:
        return self._marked(node, "exponent") if isinstance(operator, ast.Pow) else self.visit(node)

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        return _ask("binary", node, OPERATORS[type(node.op)], self.visit(node.left), self._right(node.op, node.right))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        return node if isinstance(node.op, ast.Not) else _ask("unary", node, OPERATORS[type(node.op)], node.operand)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        takes_index = ast.unparse(node.func).rpartition(".")[2].startswith(("atomic_", "streaming_store"))
        index = self._index(node.args.pop(1)) if takes_index and len(node.args) > 1 else None
        self.generic_visit(node)
        node.args[1:1] = [index] if index else []
        if not (isinstance(node.func, ast.Name) and node.func.id == "breakpoint"):
            node.func = _ask("callee", node.func, node.func)
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        node.value, node.slice = self.visit(node.value), self._index(node.slice)
        is_converted = isinstance(node.ctx, ast.Load) and span(node) in self.converted
        return _ask("hold", node, span(node), node) if is_converted else node

    def visit_Assign(self, node: ast.Assign) -> list[ast.stmt]:
        self.generic_visit(node)
        return [node, *self.holds([name.id for name in targets_of(node)], node)]

    def visit_AnnAssign(self, node: ast.AnnAssign) -> list[ast.stmt]:
        if node.value is None:
            return [ast.copy_location(ast.Pass(), node)]
        return self.visit_Assign(ast.copy_location(ast.Assign([node.target], node.value), node))

    def visit_AugAssign(self, node: ast.AugAssign) -> list[ast.stmt]:
        name, right = OPERATORS[type(node.op)], self._right(node.op, node.value)
        if isinstance(node.target, ast.Name):
            value = _ask("augmented", node, name, ast.Name(node.target.id, ast.Load()), right)
            return [ast.copy_location(ast.Assign([node.target], value), node), *self.holds([node.target.id], node)]
        target = self.visit(node.target)
        update = _ask("update", node, name, _ask("element", node, target.value, _as_value(target.slice)), right)
        return [ast.copy_location(ast.Expr(update), node)]

    def visit_For(self, node: ast.For) -> ast.AST:
        self.generic_visit(node)
        node.body[:0] = self.holds([name.id for name in targets_of(node)], node.body[0])
        return node

    def visit_Return(self, node: ast.Return) -> ast.AST:
        self.generic_visit(node)
        if node.value is not None and RESULT in self.converted:
            node.value = _ask("hold", node, RESULT, node.value)
        return node


def _as_value(index: ast.expr) -> ast.expr:
    """An index that can stand outside brackets."""
    return ast.Subscript(ast.Attribute(ast.Name(MACHINE, ast.Load()), "indices", ast.Load()), index, ast.Load())
