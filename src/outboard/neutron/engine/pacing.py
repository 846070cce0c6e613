"""Starts a rank's source rays in lots, and pauses for what must happen between them."""

import threading
import time
from collections.abc import Callable

import outboard as ob
from outboard.neutron import host, translate
from outboard.neutron.engine.tracer import Tracer

_FIRST_RAYS = 64  # source rays are started in growing lots, so that a slow instrument still stops promptly
_LOT_SECONDS = 0.2


def trace_share(
    tracer: Tracer,
    on_host: host.Run,
    placement: translate.Placement,
    rays: int,
    capacity: int,
    progress: Callable[[int], None] | None,
    stop: threading.Event,
    wants_snapshot: threading.Event,
    meet: Callable[[range, bool], bool],
) -> range:
    """Trace this rank's part of the source rays, and return those that it did."""
    ranks = ob.ranks()
    share = range(rays * ranks.rank // ranks.size, rays * (ranks.rank + 1) // ranks.size)
    done, lot = 0, _FIRST_RAYS

    def must_meet() -> bool:
        return wants_snapshot.is_set() or any(tap.is_full for tap in tracer.taps.values())

    for end in on_host.batch_ends(len(share), placement.summed):
        while done < end and not (done and stop.is_set()):
            begun, part = time.perf_counter(), share[done : min(done + min(lot, capacity), end)]
            done += len(part)
            tracer.outlook.ahead = (len(share) - done) / done
            tracer.trace(part)
            lot = min(4 * lot, capacity) if time.perf_counter() - begun < _LOT_SECONDS else max(lot // 2, 1)
            if placement.alarms():
                return share[:done]
            if progress:
                progress(min(done * ranks.size, rays))
            if must_meet() and done < end and not stop.is_set():
                tracer.drain()
                placement.give_back()
                if on_host.needs_batches:
                    on_host.end_batch(done, False)
                meet(share[:done], False)
        tracer.drain()
        placement.give_back()
        is_last = done == len(share) or stop.is_set()
        if on_host.needs_batches:
            on_host.end_batch(done, is_last)
        if is_last:
            break
        if must_meet():
            meet(share[:done], False)
    return share[:done]
