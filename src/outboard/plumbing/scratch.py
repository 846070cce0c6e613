"""Temporary files, and what to say when their disk is full."""

import errno
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from outboard.errors import DeviceUnavailable
from outboard.plumbing.files import NO_ROOM

_COMPLAINT = re.compile(
    "No space left on device|Disk quota exceeded|File size limit exceeded|File too large"
    "|NoSpaceLeft|DiskQuota|FileTooBig"  # as zig has them
)


def no_room(place: object, cause: str | None) -> DeviceUnavailable:
    advice = "Free some space, or point TMPDIR and OUTBOARD_CACHE_DIR at another disk."
    return DeviceUnavailable(f"cannot write temporary files{f' in {place}' * bool(place)}: {cause}. {advice}")


def check_complaints(printed: str) -> None:
    """Raises OSError if a tool failed for want of room, which compilers report as a crash of their own."""
    if found := _COMPLAINT.search(printed):
        raise OSError(errno.ENOSPC, found[0])


@contextmanager
def folder(parent: Path | None = None) -> Iterator[Path]:
    """A new folder, removed afterwards. Running out of room inside the block is DeviceUnavailable."""
    try:
        made = tempfile.TemporaryDirectory(prefix="outboard-", dir=parent, ignore_cleanup_errors=True)
    except OSError as error:
        raise no_room(parent, error.strerror) from None
    with made as name:
        try:
            yield Path(os.path.abspath(name))
        except OSError as error:
            if error.errno not in NO_ROOM:
                raise
            raise no_room(os.path.dirname(name), error.strerror) from None
