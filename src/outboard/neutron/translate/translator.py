"""Makes attempts at an instance's translation, until one learns nothing that it should have known."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Literal

import numpy as np

from outboard.neutron.host.memory import ProgramMemory
from outboard.neutron.host.text import Text
from outboard.neutron.host.unit import Unit, UnparsedC
from outboard.neutron.parse.model import Instance
from outboard.neutron.translate.datatypes import Type
from outboard.neutron.translate.image import Image
from outboard.neutron.translate.passage import Passage, Rows
from outboard.neutron.translate.refusals import Again, Carried, Untranslatable, unread
from outboard.neutron.translate.scopes import Meaning
from outboard.neutron.translate.sections import Sections
from outboard.neutron.translate.sharing import Lessons, Usage
from outboard.neutron.translate.statements import Statements
from outboard.neutron.translate.translation import Part, Translation

# Which TRACE may be translated: only the usual one; that for GPUs if it keeps all results; if it does not, the usual
# one with a cache that is always empty; or that for GPUs in any case.
Form = Literal["usual", "either", "forgetful", "parallel"]
_ATTEMPTS = 40
_FRAMES = 20_000  # of Python's, for C that nests deeply


@contextmanager
def _room() -> Iterator[None]:
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, _FRAMES))
    try:
        with np.errstate(all="ignore"):
            yield
    except UnparsedC as error:
        raise unread(error) from None
    except (
        ArithmeticError,
        AssertionError,
        AttributeError,
        LookupError,
        RecursionError,
        TypeError,
        ValueError,
    ) as error:
        raise Untranslatable(f"meets a fault of the translator ({type(error).__name__}: {error})") from None
    finally:
        sys.setrecursionlimit(limit)


class Translator:
    """For one run of a program, after its INITIALIZE. `first` is any of its instances."""

    def __init__(self, text: Text, memory: ProgramMemory, rows: Rows, first: Instance) -> None:
        unit = text.unit
        assert unit
        self.unit, self._text, self._first = unit, text, first
        self._rows, self._at_file_scope = rows, dict[str, Meaning]()
        self._scout: Statements | None = None
        self.image = Image(memory, self._type_of)

    def _type_of(self, name: str) -> Type:
        """Of a variable. The lengths in it are C's expressions, for which any interpreter will do."""
        if self._scout is None:
            self._scout = Statements(
                self.unit,
                self._at_file_scope,
                self.image,
                Usage(Lessons()),
                Sections(self.unit, self.image, self._first),
            )
        return self._scout.type_named(name)

    def translate(self, instance: Instance, part: Part, form: Form) -> Translation:
        """Raises `Untranslatable`. C that keeps something between rays may have a form for GPUs that does not."""
        if self.unit.is_packed:
            raise Untranslatable("is in a program that has `#pragma pack`")
        lessons, sections = Lessons(), Sections(self.unit, self.image, instance)
        attempt = partial(self._settled, instance, part, sections)
        with _room():
            try:
                return attempt(self.unit, lessons)
            except Carried:
                if form != "usual" and (parallel := self._text.parallel_unit):
                    with suppress(Untranslatable):  # to learn all that the usual form writes, which an EXTEND may read
                        attempt(self.unit, lessons, guesses=True)
                    with suppress(Untranslatable):
                        made = attempt(self.unit.with_functions_of(parallel), own := lessons.of_scratch())
                        if form == "parallel" or not _drops_results(sections, lessons, own):
                            return made
                        if form == "forgetful":
                            return attempt(self.unit, Lessons(), uncached=own)
                raise

    def _settled(
        self,
        instance: Instance,
        part: Part,
        sections: Sections,
        unit: Unit,
        lessons: Lessons,
        guesses: bool = False,
        uncached: Lessons | None = None,
    ) -> Translation:
        for _ in range(_ATTEMPTS):
            lessons.made = set()
            usage = Usage(lessons)
            try:
                code = Statements(unit, self._at_file_scope, self.image, usage, sections)
                code.storage.guesses, code.storage.uncached = guesses, uncached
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


def _drops_results(sections: Sections, usual: Lessons, parallel: Lessons) -> bool:
    dropped = (span for spans in usual.changed.values() for span in spans if span not in parallel.made)
    return any(sections.saves(span.owner, span.offsets.start) for span in dropped)
