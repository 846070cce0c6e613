"""Local variables, and their first values."""

from typing import Any

import numpy as np
from pycparser import c_ast

from outboard.neutron.translate import idioms
from outboard.neutron.translate.datatypes import (
    ADDRESS,
    CArray,
    CScalar,
    Opaque,
    Struct,
    Type,
    leaves,
    size_of,
)
from outboard.neutron.translate.image import ZEROS
from outboard.neutron.translate.library import Library
from outboard.neutron.translate.refusals import Untranslatable
from outboard.neutron.translate.values import Known, Owner, Spot, Value, reach_at


class Declarations(Library):
    def declare(self, node: Any) -> None:
        kind, lessons = self.sized(self.resolve(node.type), node.init), self.usage.lessons
        if not node.name or isinstance(kind, Opaque) or "extern" in node.storage:
            return
        if node not in lessons.locals:
            self.frames[-1][node.name] = owner = self.local(node, node.name, kind)
            if node.init:
                self.initialise(Value(kind, Spot(owner)), node.init)
            if "static" in node.storage:
                lessons.locals[node] = self._static(node, owner, kind)
        if "static" in node.storage:
            self.frames[-1][node.name] = lessons.locals[node]

    def _static(self, node: Any, start: Owner, kind: Type) -> Owner:
        """Shared memory that starts as this local is. Other instances may make any change that its function has."""
        function, content = self.path[-1][0], bytearray(size_of(kind))
        if "const" not in node.quals and self.sections.call(function):
            raise Untranslatable(f"shares the static variable `{node.name}` with a section that runs once")
        for offset, scalar in leaves(kind) if node.init else ():
            data = self.storage.load(Spot(start, offset), scalar)
            if not isinstance(data, Known) or (scalar == ADDRESS and data.value):
                raise Untranslatable(f"has pointers in the static variable `{node.name}`")
            content[offset : offset + scalar.size] = np.array(data.value, scalar.dtype).tobytes()
        owner = Owner(node.name, len(content), kind, content=bytes(content))
        for role in idioms.changes_to(self.unit.function(function), node.name):
            self.usage.lessons.statics.add(function)
            self.usage.changes(reach_at(owner, 0, len(content)), role)
        return owner

    def initialise(self, location: Value, node: Any) -> None:
        kind, address = location
        is_listed = isinstance(kind, Struct) and isinstance(node, c_ast.InitList) and not kind.is_union
        if is_listed or isinstance(kind, CArray):
            self.storage.copy(address, Spot(ZEROS), kind)
        self._take(location, [node])

    def _take(self, location: Value, given: list[Any]) -> None:
        """Fills it from the front of `given`, which has more than one item only where braces were left out."""
        kind, first = location.type, given[0]
        is_text = isinstance(first, c_ast.Constant) and first.type == "string"
        if isinstance(first, c_ast.InitList):
            inner = list(given.pop(0).exprs)
            if isinstance(kind, CArray | Struct):
                self._fill_parts(location, inner, has_braces=True)
            elif inner:
                self._take(location, inner)
        elif is_text and isinstance(kind, CArray) and isinstance(kind.element, CScalar):
            text = self.locate(given.pop(0))
            self.storage.copy(location.data, text.data, CArray(kind.element, min(size_of(text.type), size_of(kind))))
        elif isinstance(kind, CArray) or (isinstance(kind, Struct) and not isinstance(self.type_of(first), Struct)):
            self._fill_parts(location, given, has_braces=False)
        else:
            self.write(location, self.value(given.pop(0)))

    def _designated(self, kind: CArray | Struct, designator: Any) -> int:
        if isinstance(kind, CArray):
            return self.whole(getattr(designator, "expr", designator))
        if designator.name not in (names := [name for name, _, _ in kind.fields]):
            raise Untranslatable(f"gives a first value to `{designator.name}` in a nameless member")
        return names.index(designator.name)

    def _fill_parts(self, location: Value, given: list[Any], has_braces: bool) -> None:
        kind, at = location.type, 0
        assert isinstance(kind, CArray | Struct)
        count = len(kind.fields) if isinstance(kind, Struct) else kind.length or 0
        while given:
            if isinstance(named := given[0], c_ast.NamedInitializer):
                if not has_braces:
                    return
                at, deeper = self._designated(kind, named.name[0]), named.name[1:]
                given[0] = c_ast.InitList([c_ast.NamedInitializer(deeper, named.expr)]) if deeper else named.expr
            if at >= count:
                if has_braces:
                    raise Untranslatable("gives more first values than there is room for")
                return
            if isinstance(kind, Struct):
                _, offset, part = kind.fields[at]
            else:
                offset, part = at * size_of(kind.element), kind.element
            self._take(Value(part, self.pointers.shifted(location.data, Known(offset), 1)), given)
            at += 1
