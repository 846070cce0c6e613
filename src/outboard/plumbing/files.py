"""Reading a user's text, and writing a file whole or not at all."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from outboard.errors import InputError

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def failure(action: str, path: Path | str, error: OSError, advice: str = "") -> InputError:
    if error.errno in NO_ROOM:
        advice = "Free some space, or use another disk."
    return InputError(f"cannot {action} {path}: {error.strerror or error}. {advice}".rstrip())


@contextmanager
def explained(action: str, path: Path, advice: str = "") -> Iterator[None]:
    """Turns a failure of the system into an InputError that names the file."""
    try:
        yield
    except OSError as error:
        raise failure(action, path, error, advice) from None


def read_text(path: Path, limit: int, advice: str = "") -> str:
    """At most `limit` characters of UTF-8, with or without a BOM, and with any line ends."""
    with explained("read", path, advice), path.open(encoding="utf-8-sig", errors="replace") as file:
        text = ""
        while len(text) <= limit and (more := file.read(1 << 24)):  # `read(limit)` would reserve all of it
            text += more
    if len(text) > limit:
        raise InputError(f"{path} is longer than the limit of {limit:,} characters. {advice}".rstrip())
    return text


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A new, empty file that takes the place of `path` unless the block fails. Raises OSError.

    Whenever the process dies, `path` is either as it was, or whole.
    """
    if (is_taken := path.exists()) and not path.is_file():
        raise OSError("it is not a regular file")
    draft = path.with_name(f"{path.name[:40]}.{os.urandom(6).hex()}.partial")
    draft.touch(exist_ok=False)
    try:
        yield draft
        if is_taken:  # so that a power cut cannot cost both the old content and the new
            with draft.open("r+b") as file:
                os.fsync(file.fileno())
        draft.replace(path)
    finally:
        with suppress(OSError):
            draft.unlink()


def write(path: Path, content: bytes, advice: str = "") -> None:
    """Whole or not at all."""
    with explained("write", path, advice), replacing(path) as draft:
        draft.write_bytes(content)


@contextmanager
def text_file(path: Path, advice: str = "", overwrite: bool = True) -> Iterator[TextIO]:
    """As `write`, for text that comes in pieces."""
    with explained("write", path, advice):
        if not overwrite and os.path.lexists(path):
            raise OSError("it exists")
        with replacing(path) as draft, draft.open("w", encoding="utf-8") as file:
            yield file
