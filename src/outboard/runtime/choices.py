"""The autotuner's switch, and the choices that it remembers.

Each is kept in `tuning-v1/<key>.json` in the cache. A file that is missing, damaged or of another version only means
tuning again.
"""

import contextlib
import hashlib
import json
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from outboard.build import cache
from outboard.errors import InputError
from outboard.plumbing import files

VERSION = 1
_MARGIN = 0.97  # a variant must beat the first by more than noise
_SWITCH = {"0": False, "off": False, "1": True, "on": True}


def is_on(by_default: bool) -> bool:
    setting = os.environ.get("OUTBOARD_TUNE", "").strip().lower()
    if setting and setting not in _SWITCH:
        raise InputError(f"OUTBOARD_TUNE={setting!r} is neither 0 nor 1; correct it or unset it")
    return _SWITCH.get(setting, by_default)


def directory() -> Path:
    return files.cache_folder(f"tuning-v{VERSION}")


def fastest(device: str, subject: str, options: Sequence[str], seconds: Callable[[str], float]) -> str:
    """See `Device.fastest`. `device` is its description."""
    facts = {"version": VERSION, "subject": subject, "device": device}
    entry = directory() / f"{hashlib.sha256(json.dumps([facts, *options]).encode()).hexdigest()[:40]}.json"
    return recall(entry, options) or record(entry, facts, {option: seconds(option) for option in options})


def recall(entry: Path, options: Sequence[str]) -> str | None:
    with contextlib.suppress(OSError, ValueError, TypeError, KeyError):
        stored = json.loads(entry.read_bytes())
        if stored["version"] == VERSION and stored["choice"] in options:
            return str(stored["choice"])
    return None


def record(entry: Path, subject: dict[str, Any], seconds: dict[str, float]) -> str:
    """The first of `seconds` is the default."""
    default = next(iter(seconds))
    choice = min(seconds, key=lambda option: seconds[option] * (_MARGIN if option == default else 1))
    cache.publish(json.dumps({**subject, "choice": choice, "seconds": seconds}, indent=2).encode(), entry)
    return choice
