"""Files in Chrome's trace event format, which Perfetto opens."""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from outboard.errors import InputError
from outboard.plumbing import files
from outboard.runtime import job

EVENT_LIMIT = 1_000_000  # per process
_START = '{"otherData": {"format": "outboard-trace", "version": 1}, "traceEvents": [\n'


def destination(path: Path) -> Path:
    """This rank's file. Fails before the program runs, not after. Only an earlier timeline is ever replaced."""
    if ours := job.current():
        path = path.parent / f"{path.stem}.{ours.rank}{path.suffix}"
    if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise InputError(f"cannot write {path}: {path.parent} is not a writable folder. Name another file.")
    if not path.exists():
        return path
    if path.is_file() and os.access(path, os.R_OK | os.W_OK):
        with path.open("rb") as file:
            if file.read(len(_START)) in (b"", _START.encode()):
                return path
    raise InputError(f"{path} exists and is not an earlier trace. Name another file, or remove it.")


def write(path: Path, events: Iterable[dict[str, Any]]) -> None:
    with files.text_file(path, "Name another file.") as file:
        file.write(_START)
        file.writelines(("," if i else "") + json.dumps(event) + "\n" for i, event in enumerate(events))
        file.write("]}\n")
