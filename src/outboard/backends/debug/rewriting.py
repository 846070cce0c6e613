"""Recompiles a function so that its operators and calls go through `__ob`. Lines and names stay, so pdb works."""

import ast
import copy
import types
from collections.abc import Container
from typing import Any

from outboard.compiler.frontend.syntax import OPERATORS, span, steps_to_field, targets_of, updated_operand
from outboard.compiler.frontend.variable_types import RESULT, RESULT_SLOT, Slot, Slots
from outboard.compiler.functions import Definition

MACHINE = "__ob"


def rewritten(definition: Definition, slots: Slots, machine: Any) -> types.FunctionType:
    """The result takes one argument for each parameter, and converts values wherever `slots` says that they change."""
    original, tree = definition.function, copy.deepcopy(definition.source.tree)
    first, names = tree.body[0], [name for name in definition.signature.parameters if ((), name) in slots.annotated]
    conversions = [_assign(name, _ask("annotated", first, (), name, _name(name)), first) for name in names]
    mark = ast.copy_location(ast.Expr(_name(MACHINE)), first)  # by which errors tell a kernel's frame from ours
    tree.body = [mark, *conversions, *_Rewriter(definition, slots).statements(tree.body)]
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


def _name(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def _assign(name: str, value: ast.expr, at: ast.stmt) -> ast.stmt:
    return ast.copy_location(ast.Assign([ast.Name(name, ast.Store())], value), at)


def _if_assigned(statement: ast.stmt, at: ast.stmt) -> ast.stmt:
    handler = ast.ExceptHandler(ast.Attribute(_name(MACHINE), "unassigned", ast.Load()), None, [ast.Pass()])
    return ast.copy_location(ast.Try([statement], [handler], [], []), at)


def _as_value(index: ast.expr) -> ast.expr:
    """An index that can stand outside brackets."""
    return ast.Subscript(ast.Attribute(_name(MACHINE), "indices", ast.Load()), index, ast.Load())


class _Rewriter(ast.NodeTransformer):
    def __init__(self, definition: Definition, slots: Slots) -> None:
        self.local_names, self.slots = definition.local_names, slots
        self.updated: set[ast.expr] = set()

    def statements(self, body: list[ast.stmt]) -> list[ast.stmt]:
        module = ast.Module(body, [])
        self.generic_visit(module)
        return module.body

    def _joins(self, node: ast.stmt, but: Container[str] = ()) -> list[ast.stmt]:
        """Give variables the types that they have where a statement's paths meet."""
        slots = [slot for slot in sorted(self.slots.converted.get(span(node), ())) if slot.name not in but]
        joins = (_assign(slot.name, _ask("joined", node, tuple(slot), _name(slot.name)), node) for slot in slots)
        return [_if_assigned(join, node) for join in joins]

    def _joined(self, node: ast.expr, value: ast.expr) -> ast.expr:
        slot = Slot(span(node))
        return _ask("joined", node, tuple(slot), value) if slot.span in self.slots.converted else value

    def _choice(self, node: ast.expr) -> ast.expr:
        self.generic_visit(node)
        return self._joined(node, node)

    visit_IfExp = visit_BoolOp = _choice

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        return _ask("literal", node, node) if type(node.value) is int else node

    def visit_Name(self, node: ast.Name) -> ast.AST:
        return node if node.id in self.local_names or node.id == "breakpoint" else _ask("captured", node, node)

    def _key(self, step: ast.Attribute | ast.Subscript) -> ast.expr:
        return ast.Constant(step.attr) if isinstance(step, ast.Attribute) else _as_value(self.visit(step.slice))

    def _owner_and_key(self, target: ast.expr) -> tuple[ast.expr, ast.expr]:
        """Of an element, or of a part of a struct that is one."""
        assert isinstance(target, ast.Attribute | ast.Subscript)
        if not (steps := steps_to_field(target)):
            return self.visit(target.value), self._key(target)
        return _ask("owner", target, self.visit(steps[0].value), *map(self._key, steps[:-1])), self._key(target)

    def _as_target(self, node: ast.Attribute | ast.Subscript) -> ast.expr:
        owner, key = self._owner_and_key(node)
        return ast.copy_location(ast.Subscript(_ask("target", node, owner), key, node.ctx), node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if node in self.updated:
            return _ask("old_value", node, *self._owner_and_key(node))
        if not isinstance(node.ctx, ast.Load):
            return self._as_target(node)
        if isinstance(element := node.value, ast.Subscript) and span(element) not in self.slots.converted:
            return _ask("field", node, self.visit(element.value), self._key(element), node.attr)
        return _ask("attribute", node, self.visit(node.value), node.attr)

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        return _ask("binary", node, OPERATORS[type(node.op)], self.visit(node.left), self.visit(node.right))

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        name = len(node.ops) == 1 and OPERATORS.get(type(node.ops[0]))
        return _ask("compare", node, name, node.left, *node.comparators) if name else node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        return node if isinstance(node.op, ast.Not) else _ask("unary", node, OPERATORS[type(node.op)], node.operand)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if not (isinstance(node.func, ast.Name) and node.func.id == "breakpoint"):
            node.func = _ask("callee", node.func, node.func)
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        if node in self.updated:
            return _ask("old_value", node, *self._owner_and_key(node))
        if not isinstance(node.ctx, ast.Load):
            return self._as_target(node)
        self.generic_visit(node)
        return self._joined(node, _ask("item", node, node.value, _as_value(node.slice)))

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        if not (operand := updated_operand(node)):
            return self.generic_visit(node)
        self.updated.add(operand)
        store = _ask("new_value", node, self.visit(node.value), *self._owner_and_key(node.targets[0]))
        return ast.copy_location(ast.Expr(store), node)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        if node.value is None:
            return ast.copy_location(ast.Pass(), node)
        value = _ask("annotated", node, span(node), ast.unparse(node.target), self.visit(node.value))
        return ast.copy_location(ast.Assign([self.visit(node.target)], value), node)

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        name, right = OPERATORS[type(node.op)], self.visit(node.value)
        if isinstance(node.target, ast.Name):
            return _assign(node.target.id, _ask("augmented", node, name, _name(node.target.id), right), node)
        update = _ask("update", node, name, _ask("element", node, *self._owner_and_key(node.target)), right)
        return ast.copy_location(ast.Expr(update), node)

    def visit_If(self, node: ast.If) -> list[ast.stmt]:
        self.generic_visit(node)
        return [node, *self._joins(node)]

    def visit_For(self, node: ast.For) -> list[ast.stmt]:
        self.generic_visit(node)
        indices = {name.id for name in targets_of(node)}
        own = [name for name in self.slots.item_names.get(span(node), ()) if name not in indices]
        forget = [_if_assigned(ast.Delete([ast.Name(name, ast.Del())]), node) for name in own]
        node.body[:0] = *forget, *self._joins(node, but=indices)
        return [node, *self._joins(node)]

    def visit_While(self, node: ast.While) -> list[ast.stmt]:
        self.generic_visit(node)
        if joins := self._joins(node):
            leave = ast.copy_location(ast.If(ast.UnaryOp(ast.Not(), node.test), [ast.Break()], []), node)
            node.test, node.body = ast.Constant(True), [*joins, leave, *node.body]
        return [node, *self._joins(node)]

    def visit_Return(self, node: ast.Return) -> ast.AST:
        self.generic_visit(node)
        if node.value is not None and ((), RESULT) in self.slots.annotated:
            node.value = _ask("annotated", node, (), RESULT, node.value)
        if node.value is not None and RESULT_SLOT.span in self.slots.converted:
            node.value = _ask("joined", node, tuple(RESULT_SLOT), node.value)
        return node
