"""What the sections that run once do with the memory that TRACE uses, as far as their text and pointers show."""

from functools import cached_property

from outboard.neutron.host.unit import Unit
from outboard.neutron.parse.model import Instance
from outboard.neutron.translate.datatypes import ADDRESS, Pointer, Struct, path_to
from outboard.neutron.translate.image import Image
from outboard.neutron.translate.values import Extent, Owner, Spot


class Sections:
    """Those of an instance's type, and the instrument's."""

    def __init__(self, unit: Unit, image: Image, instance: Instance) -> None:
        self._unit, self._image, self._instance = unit, image, instance

    @cached_property
    def _last_words(self) -> set[str]:
        kind = self._instance.type
        return self._unit.mentioned([f"_ob_save_{kind}", f"_ob_finally__{kind}", "_ob_own_save", "_ob_own_finally"])

    @cached_property
    def _followed(self) -> set[Extent]:
        """The arrays, or else variables, that the instance's pointers which SAVE or FINALLY names lead to."""
        own = self._image.variable(f"_{self._instance.name}_var")
        assert isinstance(own.type, Struct)
        start, parameters = own.type.members["_parameters"]
        members = parameters.members if isinstance(parameters, Struct) else {}
        offsets = (at for name, (at, kind) in members.items() if isinstance(kind, Pointer) and name in self._last_words)
        pointers = (self._image.read(own, start + offset, ADDRESS) for offset in offsets)
        return {each.owner.array_at(each.offset) for each in pointers if isinstance(each, Spot)}

    def saves(self, owner: Owner, offset: int) -> bool:
        """Whether SAVE or FINALLY may read this place."""
        names = [owner.name, *(name for name, _, _ in path_to(owner.type, offset) if name)]
        return owner.type is None or names[-1] in self._last_words or owner.array_at(offset) in self._followed

    @property
    def put_out(self) -> bool:
        """Whether the type's own SAVE or FINALLY may print or write anything."""
        words = self._unit.mentioned([f"_ob_save_{self._instance.type}", f"_ob_finally__{self._instance.type}"])
        return any(part in word for word in words for part in ("print", "put", "write", "detector_out"))

    def call(self, function: str) -> bool:
        return function in self._last_words or function in self._unit.mentioned(["_ob_set_up", "_ob_initialise"])
