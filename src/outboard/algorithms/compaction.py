"""Stream compaction: the flagged items, in order."""

from typing import Any

import numpy as np

from outboard.algorithms.operands import (
    MOST_TEAMS,
    agree,
    require_alike,
    require_apart,
    share,
    start_of,
    teams_for,
    vectors,
)
from outboard.algorithms.scans import RUNS, team_scan
from outboard.compiler.functions import func, routine
from outboard.compiler.language import checks_bounds, fail, lanes, lanes_are_threads, local, scratch, spread, teams
from outboard.runtime.devices import Array
from outboard.runtime.kernels import kernel

_BLOCK = 2**30  # flags that an int32 can count


@func(checked=False, wraparound=False)
def _count(flags: Array) -> int:
    total = 0
    for first in range(0, len(flags), _BLOCK):
        count = np.int32(0)  # twice as many lanes as an int64 has
        for i in spread(min(_BLOCK, len(flags) - first)):
            count += flags[first + i] != 0
        total += int(count)
    return total


@func
def _keep_in_order(out: Array, flags: Array, values: Array | None, first: int, stop: int, place: int) -> None:
    """Every item is written, without a branch, and a later one takes the place of each that is not flagged."""
    while stop > first and flags[stop - 1] == 0:
        stop -= 1
    for i in range(first, stop):
        out[place] = i if values is None else values[i]
        place += flags[i] != 0


@func(checked=False, wraparound=False)
def _keep(out: Array, flags: Array, values: Array | None, first: int, stop: int, place: int) -> None:
    """A team puts the flagged items from `first` to `stop` at `place` and after."""
    if not lanes_are_threads():
        _keep_in_order(out, flags, values, first, stop, place)
        return
    places, runs = scratch(RUNS, np.int64), min(stop - first, RUNS)
    for run in lanes(runs):
        places[run] = _count(share(flags[first:stop], run, runs))
    team_scan(places[:runs], places[:runs], place, True, None)
    for run in lanes(runs):
        low, high = first + start_of(stop - first, run, runs), first + start_of(stop - first, run + 1, runs)
        _keep_in_order(out, flags, values, low, high, places[run])


@func
def _in_team(out: Array, flags: Array, values: Array | None = None) -> int:
    if checks_bounds() and values is not None:
        agree(values.shape, (len(flags),))
    count = _count(flags)
    if checks_bounds() and count > len(out):
        fail(ValueError, "ob.compact: {0} items are flagged, but `out` has room for {1}", count, len(out))
    _keep(out, flags, values, 0, len(flags), 0)
    return count


@kernel(checked=False, wraparound=False)
def _compact(out: Array, flags: Array, values: Array | None, parts: int) -> int:
    counts, total = local(MOST_TEAMS, np.int64), 0
    for part in teams(parts):
        count = _count(share(flags, part, parts))
        counts[part] = count
        total += count
    for part in teams(parts):
        if total <= len(out):
            place = 0
            for earlier in lanes(part):
                place += counts[earlier]
            _keep(out, flags, values, start_of(len(flags), part, parts), start_of(len(flags), part + 1, parts), place)
    return total


@routine(_in_team)
def compact(out: Any, flags: Any, values: Any = None) -> int:
    """Fills the start of `out` with each i, or values[i], whose flag is not zero, in order. Returns their number."""
    out, flags, values = vectors("compact", out=out, flags=flags, values=values)
    require_alike("compact", flags=flags, values=values)
    require_apart("compact", out, flags, values)
    count = int(_compact(out, flags, values, teams_for(flags)))
    if count > len(out):
        raise ValueError(f"ob.compact: {count} items are flagged, but `out` has room for {len(out)}")
    return count
