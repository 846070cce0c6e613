"""`outboard cache`: what the cache holds, and emptying it."""

from typing import Annotated, Any

import typer

from outboard.cli.output import JsonFlag, Output, warn
from outboard.plumbing import eviction, files, store
from outboard.plumbing.tables import table


def cache(
    clear: Annotated[bool, typer.Option("--clear", help="Remove your entries. Running programs go on.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Show where compiled kernels, instruments and tuning choices are kept, and how much room they take."""
    output, folder, limit = Output(as_json), store.folder(), eviction.limit()
    with files.explained("clear", folder, "Check its permissions."):
        removed = _amount(eviction.clear(folder) if clear else [])
    found = eviction.contents(folder)
    names = sorted({entry.kind for entry in found if entry.kind})
    kinds, total = {name: _amount([entry for entry in found if entry.kind == name]) for name in names}, _amount(found)
    if clear:
        output.say(f"Removed {removed['entries']:,} entries, {_size(removed['bytes'])}.")
    output.say(f"Folder: {folder}\nLimit:  {_size(limit)}")
    rows = [(name, f"{each['entries']:,}", _size(each["bytes"])) for name, each in (kinds | {"total": total}).items()]
    output.say(table([("kind", "entries", "size"), *rows], right=(1, 2), indent="  "))
    if obstacle := store.obstacle():
        warn(f"nothing can be kept in {folder}: {obstacle}. Set OUTBOARD_CACHE_DIR to a folder that you can write.")
    fields: dict[str, Any] = {"folder": str(folder), "writable": not obstacle, "limit_bytes": limit}
    output.result(fields | total | {"kinds": kinds, "removed": removed})


def _amount(entries: list[eviction.Entry]) -> dict[str, int]:
    return {"entries": sum(bool(entry.kind) for entry in entries), "bytes": sum(entry.size for entry in entries)}


def _size(size: int) -> str:
    power = min(max(size.bit_length() - 1, 0) // 10, 4)
    return f"{size / 1024**power:,.1f} {'KMGT'[power - 1]}iB" if power else f"{size} bytes"
