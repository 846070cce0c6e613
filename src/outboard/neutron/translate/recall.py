"""Keeps a program's translations in the cache. One is used again if all that it read of the memory is the same."""

import pickle
from functools import cache
from pathlib import Path

from outboard.neutron.parse.model import Instance
from outboard.neutron.translate.image import Diary
from outboard.neutron.translate.refusals import Untranslatable
from outboard.neutron.translate.translation import Part, Translation
from outboard.neutron.translate.translator import Form, Translator
from outboard.plumbing import store

_TRANSLATIONS = "instrument-notes"


@cache
def _version() -> str:
    return store.digest("".join(file.read_text("utf-8") for file in sorted(Path(__file__).parent.glob("*.py"))))


class Recall:
    """`program` is the key of the built program."""

    def __init__(self, translator: Translator, program: str) -> None:
        self._translator, self._key, self._has_news = translator, store.digest(f"{program} {_version()}"), False
        self.image = translator.image
        kept = store.get(_TRANSLATIONS, self._key)
        self._known: dict[tuple[int, Part, Form], tuple[Diary, Translation | Untranslatable]] = (
            pickle.loads(kept) if kept else {}
        )

    def translate(self, instance: Instance, part: Part, form: Form) -> Translation:
        """As `Translator.translate`. The image's blocks are then this translation's."""
        key, image = (instance.index, part, form), self.image
        if key not in self._known or not image.agrees_with(self._known[key][0]):
            image.begin()
            try:
                self._known[key] = image.diary, self._translator.translate(instance, part, form)
            except Untranslatable as refusal:
                self._known[key] = image.diary, refusal
            self._has_news = True
        if isinstance(outcome := self._known[key][1], Untranslatable):
            raise outcome
        return outcome

    def save(self) -> None:
        if self._has_news:
            store.put(_TRANSLATIONS, self._key, pickle.dumps(self._known))
