"""Makes attempts at an instance's translation, until one learns nothing that it should have known."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache

import numpy as np

from outboard.neutron.host.memory import Memory
from outboard.neutron.host.text import Text
from outboard.neutron.host.unit import Unit, Unreadable
from outboard.neutron.model import Instance
from outboard.neutron.translate.datatypes import path_to
from outboard.neutron.translate.image import Image
from outboard.neutron.translate.passage import Passage, Rows
from outboard.neutron.translate.refusals import Again, Carried, Untranslatable
from outboard.neutron.translate.scopes import Meaning
from outboard.neutron.translate.sharing import Lessons, Usage
from outboard.neutron.translate.statements import Statements
from outboard.neutron.translate.translation import Part, Translation
from outboard.neutron.translate.values import Owner

_ATTEMPTS = 40
_FRAMES = 20_000  # of Python's, for C that nests deeply


@contextmanager
def _room() -> Iterator[None]:
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, _FRAMES))
    try:
        with np.errstate(all="ignore"):
            yield
    except Unreadable as error:
        raise Untranslatable(f"uses C that pycparser does not read ({error})") from None
    finally:
        sys.setrecursionlimit(limit)


class Translator:
    """For one run of a program, after its INITIALIZE."""

    def __init__(self, text: Text, memory: Memory, rows: Rows) -> None:
        unit = text.unit
        assert unit
        self._unit, self._text = unit, text
        self._rows, self._at_file_scope = rows, dict[str, Meaning]()
        self.image = Image(memory, lambda name: self._scout.type_named(name))
        self._scout: Statements = Statements(unit, self._at_file_scope, self.image, Usage(Lessons()), lambda *_: True)
        self._set_up = cache(lambda: unit.mentioned(["_ob_set_up", "_ob_initialise"]))

    def translate(self, instance: Instance, part: Part, has_parallel_form: bool = False) -> Translation:
        """Raises `Untranslatable`. C that keeps something between rays may have a form for GPUs that does not."""
        lessons = Lessons()
        with _room():
            try:
                return self._settled(self._unit, instance, part, lessons)
            except Carried:
                if has_parallel_form and (parallel := self._text.parallel_unit):
                    with suppress(Untranslatable):  # to learn all that the usual form writes, which an EXTEND may read
                        self._settled(self._unit, instance, part, lessons, guesses=True)
                    with suppress(Untranslatable):
                        return self._settled(
                            self._unit.with_functions_of(parallel), instance, part, lessons.of_scratch()
                        )
                raise

    def _settled(
        self, unit: Unit, instance: Instance, part: Part, lessons: Lessons, guesses: bool = False
    ) -> Translation:
        for _ in range(_ATTEMPTS):
            usage = Usage(lessons)
            try:
                code = Statements(unit, self._at_file_scope, self.image, usage, self._saved_by(instance))
                code.set_up, code.storage.guesses = self._set_up, guesses
                passage = Passage(code, instance, part, self._rows)
                if not usage.is_void:
                    code.storage.require_scratch()
                    return passage.finished()
            except Again:
                pass
            except Untranslatable:
                if not usage.is_void:
                    raise
        raise Untranslatable("uses its memory in too many ways")

    def _saved_by(self, instance: Instance) -> Callable[[Owner, int], bool]:
        sections = [f"_ob_save_{instance.type}", f"_ob_finally__{instance.type}", "_ob_own_save", "_ob_own_finally"]
        words = cache(lambda: self._unit.mentioned(sections))

        def is_saved(owner: Owner, offset: int) -> bool:
            names = [owner.name, *(name for name, _, _ in path_to(owner.type, offset) if name)]
            return owner.type is None or names[-1] in words()

        return is_saved
