"""Running what the cache holds, so that neither an eviction nor another user can change the code meanwhile."""

import ctypes
import fcntl
import os
import re
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

from outboard.errors import DeviceUnavailable
from outboard.plumbing import scratch, store

# Here a mapped file outlives its name. On NFS and its like, removing it from another node kills those who use it.
_LOCAL = ("ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "tmpfs", "overlay")
_copies: dict[str, ctypes.CDLL] = {}  # the loader would take a second copy for another library


def load(kind: str, key: str) -> ctypes.CDLL | None:
    """The library under `key`. It is loaded in place where that is safe, since profilers then find its symbols."""
    entry = store.path_of(kind, key)
    if store.read(entry) and _is_local(entry.parent) and _is_guarded(entry.parent):
        with suppress(OSError):
            return ctypes.CDLL(str(entry))
    if not (content := store.get(kind, key)):
        return None
    if entry.name not in _copies:
        with suppress(OSError, DeviceUnavailable), lent(kind, key, content) as path:
            _copies.setdefault(entry.name, ctypes.CDLL(str(path)))
    return _copies.get(entry.name)


@contextmanager
def lent(kind: str, key: str, content: bytes, parent: Path | None = None) -> Iterator[Path]:
    """A file from which `content`, that of the entry under `key`, can run until the block ends.

    It is a temporary copy below `parent`. Where that has no room or runs no programs, it is the entry itself.
    """
    entry = store.path_of(kind, key)
    with ExitStack() as stack:
        try:
            path = stack.enter_context(_copy(entry.name, content, parent))
        except DeviceUnavailable:
            if store.read(path := entry) != content or not _is_guarded(entry.parent):
                raise
        yield path


@contextmanager
def _copy(name: str, content: bytes, parent: Path | None) -> Iterator[Path]:
    with scratch.folder(parent) as folder:
        # A child that another thread starts meanwhile holds the file open for writing, and so keeps it from running.
        with open(path := folder / name, "wb") as file:
            with suppress(OSError):
                fcntl.flock(file, fcntl.LOCK_EX)
            file.write(content)
        with suppress(OSError), path.open("rb") as same:
            fcntl.flock(same, fcntl.LOCK_SH)
        path.chmod(0o700)
        if not os.access(path, os.X_OK):
            raise DeviceUnavailable(f"programs may not run from {folder.parent}. Point TMPDIR at another folder.")
        yield path


@cache
def _is_local(folder: Path) -> bool:
    with suppress(OSError):
        device, mounts = folder.stat().st_dev, Path("/proc/self/mountinfo").read_text(errors="replace")
        found = re.search(rf"^\d+ \d+ {os.major(device)}:{os.minor(device)} .* - (\S+)", mounts, re.MULTILINE)
        return found is not None and found[1] in _LOCAL
    return False


@cache
def _is_guarded(folder: Path) -> bool:
    """Whether nobody else can put another folder in its place, between our check of an entry and its use."""
    with suppress(OSError):
        above = [path.lstat() for path in {*folder.parents, *folder.resolve().parents}]
        return all(status.st_uid in (0, os.geteuid()) and not _lets_others_rename(status.st_mode) for status in above)
    return False


def _lets_others_rename(mode: int) -> bool:
    return stat.S_ISDIR(mode) and bool(mode & (stat.S_IWGRP | stat.S_IWOTH)) and not mode & stat.S_ISVTX
