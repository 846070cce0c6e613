"""Puts one run into its folder, in either format, as often as it is asked to."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from outboard.collective import on_first_rank
from outboard.errors import InputError
from outboard.neutron import output
from outboard.neutron.output.keys import INDEX, NEXUS
from outboard.neutron.output.reading import runs_in, scan_table
from outboard.neutron.parse.model import ParsedInstrument
from outboard.neutron.placed import PlacedInstance
from outboard.neutron.results import Result
from outboard.plumbing import files

_MAX_INDEX = 2**28


@dataclass(frozen=True)
class Format:
    is_nexus: bool = False
    has_idf: bool = False

    @classmethod
    def named(cls, name: str | None, idf: bool = False, appended_to: Path | None = None) -> "Format":
        """With no name, that of the runs which this one follows."""
        if name is None:
            name = "NeXus" if appended_to and os.path.exists(appended_to / NEXUS) else "McCode"
        if str(name).lower() not in ("mccode", "mcstas", "nexus"):
            raise InputError(f"There is no format `{name}`. Use McCode, for text files, or NeXus.")
        if idf and name.lower() != "nexus":
            raise InputError("Mantid's geometry goes into a NeXus file. Add --format=NeXus, or leave out --IDF.")
        return cls(name.lower() == "nexus", idf)

    def require_alike(self, folder: Path) -> None:
        """Of a folder that a run will be appended to."""
        if scan_table(folder):
            raise InputError(f"{folder} holds a scan, to which no run can be appended. Name a new folder with -d.")
        if (folder / (INDEX if self.is_nexus else NEXUS)).exists():
            theirs = "McCode" if self.is_nexus else "NeXus"
            raise InputError(f"{folder} holds a run in another format. Give --format={theirs}, or name a new folder.")


@dataclass
class Saver:
    """Each `save` replaces the files of the one before. Runs that the `folder` already holds stay, ahead of this."""

    instrument: ParsedInstrument
    folder: Path | None
    format: Format
    _parts: Sequence[PlacedInstance] = ()
    _idf: str = ""
    _own: set[str] = field(default_factory=set)
    _earlier_index: str = ""
    _entry: int = 1

    def __post_init__(self) -> None:
        on_first_rank(self._note_earlier_runs)

    def _note_earlier_runs(self) -> None:
        if self.folder and (self.folder / INDEX).exists():
            self._earlier_index = files.read_text(self.folder / INDEX, _MAX_INDEX)
            self._entry = len(runs_in(self.folder)) + 1
        if self.folder and (self.folder / NEXUS).exists():
            from outboard.neutron.output import nexus_reading

            self._entry = int(nexus_reading.entries(self.folder / NEXUS)[-1].removeprefix("entry")) + 1

    @contextlib.contextmanager
    def place_for_components(self) -> Iterator[Path | None]:
        """Collective. Where they write files of their own, such as MCPL's, and not over an earlier run's."""

        def make() -> Path | None:
            if self.folder is None or self._entry == 1:
                return self.folder
            with files.explained("write", place := self.folder / f"entry{self._entry}"):
                place.mkdir(exist_ok=True)
            return place

        place = on_first_rank(make)
        try:
            yield place
        finally:
            if place and self._entry > 1:
                with contextlib.suppress(OSError):
                    place.rmdir()

    def describe(self, parts: Sequence[PlacedInstance]) -> None:
        """Before any ray, so that an instrument that Mantid cannot use costs no run."""
        self._parts = parts
        if self.format.has_idf:
            from outboard.neutron.output import mantid

            self._idf = mantid.definition(self.instrument, parts)

    def named(self, result: Result) -> Result:
        """Collective. With the file names that it will be saved under."""

        def taken() -> set[str]:
            with files.explained("write", self.folder or Path()):
                is_text = self.folder and self.folder.is_dir() and not self.format.is_nexus
                return set(os.listdir(self.folder)) - self._own if is_text else set()

        return output.with_file_names(result, on_first_rank(taken))

    def save(self, result: Result) -> None:
        """Collective."""
        named = self.named(result)

        def write() -> None:
            if self.folder and self.format.is_nexus:
                from outboard.neutron.output import nexus

                nexus.write(named, self.folder, self.instrument.path, self._parts, self._idf, self._entry)
            elif self.folder:
                with files.explained("write", self.folder):
                    output.write_folder(result, self.folder, self.instrument.path, self._own, self._earlier_index)

        on_first_rank(write)
