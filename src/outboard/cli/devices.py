"""`outboard devices`: each device, whether it can run here, and if not, why."""

import os
import textwrap
import warnings
from typing import Any

from outboard.cli.output import JsonFlag, Output, warn
from outboard.errors import DeviceUnavailable
from outboard.runtime.devices import NAMES, device


def _status(name: str) -> dict[str, Any]:
    try:
        return {"name": name, "usable": True, "description": device(name).description, "reason": None}
    except DeviceUnavailable as error:
        return {"name": name, "usable": False, "description": None, "reason": str(error)}


def _statuses(name: str) -> list[dict[str, Any]]:
    """With every further GPU of that kind."""
    found = [_status(name)]
    while (
        name in ("cuda", "hip", "omp") and found[0]["usable"] and (other := _status(f"{name}:{len(found)}"))["usable"]
    ):
        found.append(other)
    return found


def _default() -> str | None:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            name = device().name
        except DeviceUnavailable as error:
            warn(f"there is no default device: {error}")
            name = None
    for warning in caught:
        warn(str(warning.message))
    return name


def devices(as_json: JsonFlag = False) -> None:
    """List each device, and say why one that cannot run here cannot."""
    output, rows = Output(as_json), []
    for name in NAMES:
        for row in _statuses(name):
            rows.append(row)
            head = f"{row['name']:<15}{'usable' if row['usable'] else 'unusable':<10}"
            output.say(head + textwrap.indent(row["description"] or row["reason"], " " * len(head)).lstrip())
    if default := _default():
        origin = " (from OUTBOARD_DEVICE)" * bool(os.environ.get("OUTBOARD_DEVICE", "").strip())
        output.say(f"\nThe default is {default}{origin}.")
    output.result({"devices": rows, "default": default})
