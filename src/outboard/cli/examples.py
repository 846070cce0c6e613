"""Copies the files that an application ships into the working directory."""

from collections.abc import Sequence
from pathlib import Path

from outboard.errors import InputError
from outboard.plumbing import files


def copy_here(originals: Sequence[Path]) -> list[str]:
    """Writes nothing if a file of the user's has one of the names."""
    contents = {Path(original.name): original.read_bytes() for original in originals}
    for path, content in contents.items():
        with files.explained("read", path):
            if path.exists() and not (path.is_file() and path.read_bytes() == content):
                raise InputError(f"{path} exists, and is not the example. Move it, or use another folder.")
    for path, content in contents.items():
        files.write(path, content, "Run from a folder that you can write.")
    return list(map(str, contents))
