"""What the cache's folder holds, and what leaves it. Files of any other name are never touched."""

import os
import re
import stat
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from outboard.errors import InputError

KIND = r"[a-z]+(?:-[a-z]+)*"
DEFAULT_LIMIT = 1 << 30
_ENTRY = re.compile(rf"({KIND})-[0-9a-f]{{40}}(?:\.so|\.cubin)?")
_LEFTOVER = re.compile(rf"{KIND}-(?:[0-9a-f]{{40}}\.lock|[0-9a-f]+\.[0-9a-f]{{12}}\.partial)")
_LEFTOVER_SECONDS = 3600  # after which a lock or a draft must be that of a killed process
_SLACK = 0.9  # of the limit is left after an eviction, so that the next few entries need none
_COUNTING_SHARE = 0.005  # of the time, at most, goes to counting a folder that seems to have room
_counted: dict[Path, tuple[int, float]] = {}  # a folder's bytes as far as we know, and when to count them again


class Entry(NamedTuple):
    used: float
    size: int
    kind: str  # empty for a lock or a draft
    name: str


def limit() -> int:
    """In bytes."""
    if not (setting := os.environ.get("OUTBOARD_CACHE_SIZE", "").strip()):
        return DEFAULT_LIMIT
    if not (match := re.fullmatch(r"(\d{1,18}(?:\.\d+)?) *(?:([KMGT])I?)?B?", setting.upper())):
        raise InputError(f"OUTBOARD_CACHE_SIZE={setting!r} is not a size such as 500M or 2G; correct it or unset it")
    return int(float(match[1]) * (1 << 10 * " KMGT".index(match[2] or " ")))


def contents(folder: Path) -> list[Entry]:
    """With the least recently used first. A link, or someone else's folder, holds nothing of ours."""
    found = []
    with suppress(OSError):
        if not stat.S_ISDIR((own := folder.lstat()).st_mode) or own.st_uid != os.geteuid():
            return []
        for item in list(os.scandir(folder)):
            if (match := _ENTRY.fullmatch(item.name)) or _LEFTOVER.fullmatch(item.name):
                with suppress(FileNotFoundError):
                    status = item.stat(follow_symlinks=False)
                    used = max(status.st_atime, status.st_mtime)
                    found.append(Entry(used, status.st_size, match[1] if match else "", item.name))
    return sorted(found)


def remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


def clear(folder: Path) -> list[Entry]:
    """Returns what was there. Raises OSError."""
    for entry in (found := contents(folder)):
        (folder / entry.name).unlink(missing_ok=True)
    return found


def make_room(added: Path, size: int, most: int) -> None:
    """Brings the folder back under `most` bytes, now that it holds `added`. A large one is not counted every time."""
    folder, start = added.parent, time.monotonic()
    total, due = _counted.get(folder, (0, start))
    if start < due and total + size <= most:
        _counted[folder] = total + size, due
        return
    found = contents(folder)
    total = sum(entry.size for entry in found)
    goal = most * _SLACK if total > most else most
    for entry in found:
        is_abandoned = not entry.kind and time.time() - entry.used > _LEFTOVER_SECONDS
        if is_abandoned or (entry.kind and total > goal and entry.name != added.name):
            remove(folder / entry.name)
            total -= entry.size
    _counted[folder] = total, start + (time.monotonic() - start) / _COUNTING_SHARE
