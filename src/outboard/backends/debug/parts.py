"""The parts of the structs in an array, as the targets of stores such as `p[i].y = 0`."""

from typing import Any, NamedTuple

from outboard.backends.debug.views import WatchedView
from outboard.compiler import structs
from outboard.compiler.datatypes import Type


class ElementPart(NamedTuple):
    """Its items and fields are found by `[]`, with a field's name as the key."""

    array: WatchedView
    where: Any
    type: Type
    plane: int

    def inner(self, key: Any) -> "ElementPart | None":
        part = self
        for one in key if isinstance(key, tuple) else (key,):
            if not (found := structs.stored_part(part.type, one)):
                return None
            part = ElementPart(self.array, self.where, found[0], part.plane + found[1])
        return part

    def value(self) -> Any:
        return self.array.read(self.where, self.type, self.plane)

    def __setitem__(self, key: Any, value: Any) -> None:
        part = self.inner(key)
        assert part
        self.array.write(self.where, value, part.type, part.plane)


def element_of(array: Any, index: Any) -> ElementPart | None:
    """None unless that is one struct of an array."""
    if not (isinstance(array, WatchedView) and structs.is_struct(array.dtype) and array.is_element(index)):
        return None
    return ElementPart(array, index, structs.stored_type(array.dtype), 0)
