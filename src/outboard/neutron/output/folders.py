"""A run's claim on its output folder. Rank 0 holds it and writes; every rank learns the outcome.

While a run is unfinished, its folder holds a locked note. The system drops the lock when the process dies, so a later
run can tell a killed run's folder from a living one's, and both from a folder that is none of its business.
"""

import contextlib
import fcntl
import itertools
import json
import os
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TextIO

from outboard.collective import on_first_rank
from outboard.errors import InputError
from outboard.neutron.output.reading import is_whole
from outboard.plumbing import files

NOTE = ".unfinished"  # JSON lines: the run's settings, then the sizes and times of data files as they are first read
INCLUDED = "included files"  # a scan's setting that older notes lack: pairs of a name and a digest
_VERSION = 1
_ELSEWHERE = "Name another folder with -d."


def _contents(folder: Path) -> list[Path]:
    return [path for path in folder.iterdir() if path.name != NOTE]


def _taken(folder: Path) -> InputError:
    return InputError(
        f"{folder} already exists, and a run never writes over one. Name a new folder with -d, or add --append."
    )


def require_free(folder: Path, appends: bool = False) -> None:
    """It must be new, empty, or an unfinished run's; or any folder, for a run that `appends`."""
    with files.explained("write", folder, _ELSEWHERE):
        is_open = folder.is_dir() and (appends or (folder / NOTE).is_file() or not _contents(folder))
        if os.path.lexists(folder) and not is_open:
            raise _taken(folder)


def _make_numbered(stem: Path) -> Path:
    """Makes `stem`, or else the first of `stem_1`, `stem_2` and so on that nobody has made."""
    for number in itertools.count():
        folder = stem.with_name(f"{stem.name}_{number}") if number else stem
        with files.explained("write", folder, _ELSEWHERE):
            folder.parent.mkdir(parents=True, exist_ok=True)
            with contextlib.suppress(FileExistsError):
                folder.mkdir()
                break
    return folder


def set_aside(folder: Path, beside: Path) -> Path | None:
    """Moves what an unfinished run left in `folder` to a new folder, named after `beside`."""
    if not (left := _contents(folder)):
        return None
    whole = Path(os.path.abspath(beside))
    aside = _make_numbered(whole.with_name(f"{whole.name}.unfinished"))
    with files.explained("move", folder, _ELSEWHERE):
        for path in left:
            path.rename(aside / path.name)
    return aside


def _stamp(path: str) -> list[int]:
    try:
        facts = os.stat(path)
    except OSError:
        return []
    return [facts.st_size, facts.st_mtime_ns]


def _differences(before: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    """The names of the settings and included files in which two scans differ."""
    changed = [key for key in {**before, **now} if key != INCLUDED and before.get(key) != now.get(key)]
    if INCLUDED in before and INCLUDED in now:
        edited = set(map(tuple, before[INCLUDED])) ^ set(map(tuple, now[INCLUDED]))
        changed += sorted({f"included file {name}" for name, _ in edited})
    return changed


@dataclass
class Claim:
    """If it `resumes`, the folder has whole points of the same scan, and `seed` is theirs."""

    path: Path
    seed: int
    resumes: bool = False
    aside: Path | None = None
    is_finished: bool = True  # when its block ends without an error
    _is_ours: bool = True  # we made the folder
    _follows: bool = False  # the folder has what earlier runs finished
    _note: TextIO | None = None
    _stamps: dict[str, list[int]] = field(default_factory=dict)

    def note_data_files(self, paths: Iterable[str]) -> None:
        stamps = {path: stamp for path in paths if (stamp := _stamp(path)) != self._stamps.get(path)}
        self._stamps |= stamps
        if stamps:
            self._write(stamps)

    def _write(self, line: Mapping[str, Any]) -> None:
        if self._note:
            with files.explained("write", self.path, _ELSEWHERE):
                os.write(self._note.fileno(), f"{json.dumps(line)}\n".encode())

    def release(self, is_finished: bool) -> None:
        """A run that has written nothing leaves nothing."""
        if self._note is None:
            return
        with contextlib.suppress(OSError):
            (self.path / "0").rmdir()
        with contextlib.suppress(OSError):
            if is_finished or self._follows or not _contents(self.path):
                (self.path / NOTE).unlink()
                if self._is_ours:
                    self.path.rmdir()
        self._note.close()
        self._note = None

    def _take(self, scan: Mapping[str, Any] | None, is_seed_given: bool, appends: bool) -> None:
        require_free(self.path, appends)
        self._is_ours = self._is_ours or not self.path.exists()
        with files.explained("write", self.path, _ELSEWHERE), contextlib.ExitStack() as unless_taken:
            self.path.mkdir(parents=True, exist_ok=True)
            note = unless_taken.enter_context((self.path / NOTE).open("a+", encoding="utf-8", errors="replace"))
            note.seek(0)
            try:
                fcntl.flock(note, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError as error:  # where nothing can be locked, any note may be a living run's
                if isinstance(error, BlockingIOError) or note.read(1):
                    raise InputError(f"another run is writing to {self.path}. {_ELSEWHERE}") from None
            earlier = self._read(note.read())
            self._follows = bool(_contents(self.path)) and (not earlier or bool(earlier[0].get("follows")))
            if self._follows and not appends:  # it finished just now, or only a run that was appended did not
                (self.path / NOTE).unlink()
                raise _taken(self.path)
            if self._follows:
                note.truncate(0)
            elif earlier and earlier[0]["scan"] and is_whole(self.path / "0"):
                self._resume(earlier, scan, is_seed_given)
            else:
                self.aside = set_aside(self.path, self.path)
                note.truncate(0)
            self._note = note
            unless_taken.pop_all()
        if not self.resumes:
            self._write({"version": _VERSION, "seed": self.seed, "scan": scan, "follows": self._follows})

    def _read(self, text: str) -> list[Any]:
        try:
            lines = [json.loads(line) for line in text.split("\n")[:-1]]
            if not lines or (lines[0]["version"] == _VERSION and {"seed", "scan"} <= lines[0].keys()):
                return lines
        except (ValueError, KeyError, TypeError):
            pass
        raise InputError(f"{self.path / NOTE} is damaged, or a later outboard wrote it. {_ELSEWHERE}")

    def _resume(self, earlier: list[Any], scan: Mapping[str, Any] | None, is_seed_given: bool) -> None:
        settings, *readings = earlier
        changed = _differences(settings["scan"], scan or {})
        changed += ["seed"] if is_seed_given and settings["seed"] != self.seed else []
        for path in dict.fromkeys(path for reading in readings for path in reading):
            stamps = [reading[path] for reading in readings if path in reading]
            self._stamps[path] = stamps[-1]
            if len(stamps) == 1 and stamps[0] != _stamp(path):  # one that changed during the scan is the scan's own
                changed.append(path)
        if changed or not scan:
            cause = f"this one differs in its {', '.join(changed)}" if scan else "this is not that scan"
            raise InputError(
                f"{self.path} holds an unfinished scan, and {cause}. Repeat its command to resume it, or name a new "
                "folder with -d."
            )
        self.seed, self.resumes = settings["seed"], True


@dataclass(frozen=True)
class Dated:
    """Asks for a folder `prefix_date_time`, numbered if another run took that name in the same second."""

    prefix: str


@contextlib.contextmanager
def claimed(
    folder: Path | Dated | None,
    seed: int,
    is_seed_given: bool = True,
    scan: Mapping[str, Any] | None = None,
    appends: bool = False,
) -> Iterator[Claim | None]:
    """`scan` holds, as JSON values, the settings that a run must share with this one to resume it."""
    if folder is None:
        yield None
        return
    claim = Claim(Path(), seed, _is_ours=isinstance(folder, Dated))

    def take() -> tuple[Path, int, bool, Path | None]:
        is_dated = isinstance(folder, Dated)
        stem = Path(f"{folder.prefix}_{time.strftime('%Y%m%d_%H%M%S')}") if isinstance(folder, Dated) else folder
        claim.path = _make_numbered(stem) if is_dated else stem
        claim._take(scan, is_seed_given, appends)
        return claim.path, claim.seed, claim.resumes, claim.aside

    is_finished = False
    try:
        claim.path, claim.seed, claim.resumes, claim.aside = on_first_rank(take)
        yield claim
        is_finished = claim.is_finished
    finally:
        claim.release(is_finished)
