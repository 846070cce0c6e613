"""The autotuner's switch, and the choices that it remembers.

Each is a JSON object in the cache. One that is missing or damaged only means tuning again.
"""

import json
import os
from collections.abc import Callable, Collection, Sequence
from functools import reduce
from typing import Any

from outboard.errors import InputError
from outboard.plumbing import store

VERSION = 1
_KIND = "tuning"
_MARGIN = 0.97  # a variant must beat an earlier one by more than noise
_SWITCH = {"0": False, "off": False, "1": True, "on": True}


def is_on(by_default: bool) -> bool:
    setting = os.environ.get("OUTBOARD_TUNE", "").strip().lower()
    if setting and setting not in _SWITCH:
        raise InputError(f"OUTBOARD_TUNE={setting!r} is neither 0 nor 1; correct it or unset it")
    return _SWITCH.get(setting, by_default)


def fastest(device: str, subject: str, options: Sequence[str], seconds: Callable[[str], float]) -> str:
    """See `Device.fastest`. `device` is its description."""
    facts = {"version": VERSION, "subject": subject, "device": device}
    key = json.dumps([facts, *options])
    return recall(key, options) or record(key, facts, {option: seconds(option) for option in options})


def recall(key: str, options: Collection[str]) -> str | None:
    choice = json.loads(store.get(_KIND, key) or "{}").get("choice")
    return next((option for option in options if option == choice), None)


def least(seconds: dict[str, float]) -> str:
    """The first of `seconds` is the default."""
    return reduce(lambda best, option: option if seconds[option] < _MARGIN * seconds[best] else best, seconds)


def record(key: str, subject: dict[str, Any], seconds: dict[str, float]) -> str:
    choice = least(seconds)
    store.put(_KIND, key, json.dumps({**subject, "choice": choice, "seconds": seconds}, indent=2).encode())
    return choice
