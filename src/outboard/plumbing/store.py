"""The one cache: bytes by kind and key, kept between runs. Any part of it may be deleted at any time.

Each user has a folder that is closed to all others. An entry is one file there: its content, then a line with the
SHA-256 of its name and content, which the system's loader ignores. It appears by an atomic rename. One that does not
match, or that someone else could have written, counts as absent. Its access time says when it was last used.
"""

import hashlib
import os
import re
import stat
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import platformdirs

from outboard.plumbing import eviction, files

VERSION = 2
_SUFFIXES = {"kernels": ".so", "cubins": ".cubin", "trace": ".so"}  # for debuggers and profilers
_SEAL_BYTES = 66
_PATIENCE_SECONDS = 120  # for another process that is making the same entry; then we make it too
_unkept: dict[Path, bytes] = {}  # what the disk did not take serves this process at least
_first_warning = threading.Lock()  # taken once, and never released


def folder() -> Path:
    root = os.environ.get("OUTBOARD_CACHE_DIR") or platformdirs.user_cache_dir("outboard")
    return Path(root).absolute() / f"v{VERSION}-user-{os.geteuid()}"


def digest(key: str) -> str:
    """A short name for a key of any length."""
    return hashlib.sha256(key.encode(errors="surrogatepass")).hexdigest()[:40]


def path_of(kind: str, key: str) -> Path:
    assert re.fullmatch(eviction.KIND, kind), kind
    return folder() / f"{kind}-{digest(key)}{_SUFFIXES.get(kind, '')}"


def get(kind: str, key: str) -> bytes | None:
    """What was last put under `key`, which is everything that decides the content. `kind` is a lower-case word."""
    entry = path_of(kind, key)
    return _unkept[entry] if entry in _unkept else read(entry)


def put(kind: str, key: str, content: bytes, *, executable: bool = False) -> None:
    """A cache that cannot be written costs one warning in a process, and no error."""
    entry, sealed_size, limit = path_of(kind, key), len(content) + _SEAL_BYTES, eviction.limit()
    if sealed_size <= limit:
        try:
            _open_folder(entry.parent)
            with suppress(FileNotFoundError), files.replacing(entry) as draft:  # it may be cleared meanwhile
                draft.chmod(0o700 if executable else 0o600)
                draft.write_bytes(content + _seal(entry, content))
        except OSError as error:
            if _first_warning.acquire(blocking=False):
                advice = "Set OUTBOARD_CACHE_DIR to a folder that you can write, or each run will compile again."
                cause = error.strerror or error
                warnings.warn(f"cannot keep {kind} in {entry.parent}: {cause}. {advice}", stacklevel=1)
        else:
            _unkept.pop(entry, None)
            eviction.make_room(entry, sealed_size, limit)
            return
    _unkept[entry] = content


@contextmanager
def making(kind: str, key: str) -> Iterator[None]:
    """Waits for whoever else is making this entry. That only saves work, so it never fails."""
    import filelock  # slow to import, and needed only here

    lock = path_of(kind, key).with_suffix(".lock")
    with ExitStack() as stack:
        with suppress(OSError, NotImplementedError):
            _open_folder(lock.parent)
            stack.enter_context(filelock.FileLock(lock, timeout=_PATIENCE_SECONDS, mode=0o600))
            stack.callback(eviction.remove, lock)
        yield


def read(entry: Path) -> bytes | None:
    """The content of an entry on disk, if it is whole and only we can have written it. This counts as a use."""
    try:
        with ExitStack() as stack:
            stack.callback(os.close, parent := os.open(entry.parent, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW))
            flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
            stack.callback(os.close, file := os.open(entry.name, flags, dir_fd=parent))
            status = os.fstat(file)
            if not (_is_ours_alone(os.fstat(parent)) and _is_ours_alone(status) and stat.S_ISREG(status.st_mode)):
                return None
            stored = os.read(file, status.st_size)
            if stored[-_SEAL_BYTES:] != _seal(entry, content := stored[:-_SEAL_BYTES]):
                return None
            with suppress(OSError):
                os.utime(file, ns=(time.time_ns(), status.st_mtime_ns))
            return content
    except OSError:
        return None


def obstacle() -> str | None:
    """Why no entry can be kept, as far as that shows without writing one."""
    place = folder()
    try:
        with suppress(FileNotFoundError):
            _check_owner(place.lstat())
        nearest = next(path for path in (place, *place.parents) if path.exists())
    except OSError as error:
        return error.strerror or str(error)
    return None if os.access(nearest, os.W_OK | os.X_OK) else f"{nearest} cannot be written"


def _seal(entry: Path, content: bytes) -> bytes:
    return b"\n%s\n" % hashlib.sha256(entry.name.encode() + content).hexdigest().encode()


def _is_ours_alone(status: os.stat_result) -> bool:
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _check_owner(status: os.stat_result) -> None:
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.geteuid():
        raise OSError("it is not a folder of your own")


def _open_folder(place: Path) -> None:
    """Makes the folder, or closes it to others again. Raises OSError."""
    place.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with suppress(FileExistsError):
        place.mkdir(mode=0o700)
    _check_owner(status := place.lstat())
    if not _is_ours_alone(status):
        eviction.clear(place)  # nothing that was in an open folder is trusted once it is closed
    if status.st_mode & (stat.S_IRWXG | stat.S_IRWXO):
        place.chmod(status.st_mode & stat.S_IRWXU)
        if not _is_ours_alone(place.lstat()):
            raise OSError("its file system lets others write there")
