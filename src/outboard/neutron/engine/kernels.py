"""The kernels that create, move, list and copy rays. `step` is compiled once for each type of component."""

from __future__ import annotations

import numpy as np

import outboard as ob
from outboard.neutron.engine.batches import (
    BLOCK,
    LOST,
    LOWER_HALF,
    MARK,
    ORIGIN,
    STREAM,
    VARIABLES,
    WEIGHT,
    Batch,
    blocks_for,
    resuming,
    shares,
)
from outboard.neutron.engine.visits import Visit, through

Losses = tuple[int, int, int]  # slots emptied; the rays that they held; and those of them with no finite weight
_FIRST_CHOICE = 2**30  # the draw of `Ray.random` that chooses among a ray's first four copies
_PART = 1024  # slots that one team searches or fills
_TEAM_BLOCKS = 32  # fewer are not worth another team


@ob.func
def _step_slot(visit: Visit, batch: Batch, slot: int, team: int, first: int, count: int) -> tuple[int, int, int]:
    """1 if it is emptied; the further rays that it held then; and how many of all had no finite weight."""
    if visit.is_first is not None:
        arriving = batch.newborn(slot, team, first + slot, 0 if slot < count else LOST)
        arriving = ob.replace(arriving, velocity=visit.change.turn(arriving.velocity))
    else:
        if visit.change.turns:
            batch.turn(slot, visit.change)  # through memory, which leaves the registers free
        arriving = batch.ray(slot, team)
    ray, mark, dies, spoilt = through(visit, arriving)
    if visit.is_passive is None:
        batch.put(slot, ray, mark)
    else:
        batch.put_place(slot, ray, mark)
    further = arriving.context.mark & LOWER_HALF
    return 1 if dies else 0, further if dies else 0, further + 1 if spoilt else 0


@ob.kernel(checked=False, wraparound=False, fuse=True)
def step(
    visit: Visit, most_teams: int, batch: Batch, segments: int, at: int, blocks: int, born: int, births: int
) -> Losses:
    """For the `blocks` from `at` in each segment.

    Every slot is written: a mask costs more. The first visit makes `births` source rays, numbered from `born`.
    """
    teams, emptied, further, invalid = min(most_teams // segments, blocks // _TEAM_BLOCKS + 1), 0, 0, 0
    for team in ob.teams(segments * teams):
        base, own = batch.start(team // teams, segments), team % teams
        start, stop = base + at + blocks * own // teams, base + at + blocks * (own + 1) // teams
        shift = (team // teams * blocks_for(births, segments) - base) * BLOCK
        first, count = born + shift, births - shift
        own_emptied, own_further, own_invalid = 0, 0, 0
        if visit.is_serial is None:
            for lane in ob.lanes((stop - start) * BLOCK, uneven=visit.is_uneven is not None):
                dead, copies, spoilt = _step_slot(visit, batch, start * BLOCK + lane, team, first, count)
                own_emptied += dead
                own_further += copies
                own_invalid += spoilt
        else:
            for slot in range(start * BLOCK, stop * BLOCK):
                dead, copies, spoilt = _step_slot(visit, batch, slot, team, first, count)
                own_emptied, own_further, own_invalid = own_emptied + dead, own_further + copies, own_invalid + spoilt
        emptied += own_emptied
        further += own_further
        invalid += own_invalid
    return int(emptied), int(emptied + further), int(invalid)


@ob.kernel(checked=False, wraparound=False, fuse=True)
def bundle(batch: Batch, segments: int, blocks: int, split: int) -> None:
    """Each ray becomes `split` copies, in the slot that it has."""
    for segment, k in ob.parallel(segments, blocks * BLOCK):
        slot = batch.start(segment, segments) * BLOCK + k
        mark, weight = batch.labels[MARK, slot], batch.state[WEIGHT, slot]
        batch.labels[MARK, slot] = ((mark & LOWER_HALF) + 1) * split - 1 if mark < LOST else LOST
        batch.state[WEIGHT, slot] = weight * (1 / split)


@ob.func
def _parts(segments: int, blocks: int) -> int:
    return segments * ((blocks * BLOCK + _PART - 1) // _PART)


@ob.func
def _place(blocks: int, part: int) -> tuple[int, int]:
    """Its segment, and the blocks before it there."""
    segment, number = divmod(part, _parts(1, blocks))
    return segment, number * (_PART // BLOCK)


@ob.func
def _part(batch: Batch, segments: int, blocks: int, part: int) -> tuple[int, int]:
    """Its first slot, and its size."""
    segment, at = _place(blocks, part)
    return (batch.start(segment, segments) + at) * BLOCK, min(_PART // BLOCK, blocks - at) * BLOCK


@ob.func
def _listed_before(batch: Batch, part: int) -> int:
    total = 0
    for earlier in ob.lanes(part):
        total += batch.counts[earlier]
    return total


@ob.func
def _is_listed(batch: Batch, slot: int, takes_chosen: bool) -> bool:
    is_listed: bool = batch.labels[MARK, slot] < LOST
    if takes_chosen:
        is_listed &= batch.state[len(batch.state) - 1, slot] > 0
    return is_listed


@ob.kernel(checked=False, wraparound=False, fuse=True)
def list_living(batch: Batch, segments: int, blocks: int, takes_chosen: bool) -> int:
    """Returns how many it lists. If it `takes_chosen`, it lists only those with a chance, and empties their slots."""
    total = 0
    for part in ob.teams(_parts(segments, blocks)):
        (first, size), count = _part(batch, segments, blocks, part), 0
        for k in ob.lanes(size):
            count += 1 if _is_listed(batch, first + k, takes_chosen) else 0
        batch.counts[part] = count
        total += count
    for part in ob.teams(_parts(segments, blocks)):
        (first, size), at = _part(batch, segments, blocks, part), _listed_before(batch, part)
        flags, slots = ob.scratch(_PART, np.int32), ob.scratch(_PART, np.int32)
        for k in ob.lanes(size):
            flags[k] = is_listed = _is_listed(batch, first + k, takes_chosen)
            if takes_chosen:
                mark = batch.labels[MARK, first + k]
                batch.labels[MARK, first + k] = mark | LOST if is_listed else mark
        count = ob.compact(slots, flags[:size])
        for k in ob.lanes(count):
            batch.found[at + k] = first + int(slots[k])
    return total


@ob.func
def _chosen(batch: Batch, slot: int, split: int, seed: int, index: int) -> int:
    """How many of a ray's copies draw a number below the chance in its last row."""
    threshold, count = (batch.state[len(batch.state) - 1, slot] - 0.5) * 2.0**32 - 0.5, 0
    for first in range(0, split, 4):
        words = ob.random.bits(seed, batch.labels[STREAM, slot], index << 32 | _FIRST_CHOICE + (first >> 2))
        for k in range(4):
            count += 1 if (float(np.int32(words[k])) < threshold) & (first + k < split) else 0
    return count


@ob.kernel(checked=False, wraparound=False, fuse=True)
def deal(batch: Batch, segments: int, blocks: int, split: int, seed: int, gate: int) -> tuple[int, int]:
    """At the instance `gate`, each ray becomes `split` copies. The chosen are counted; the rest are a bundle.

    Returns the number chosen, and the slots emptied.
    """
    total, emptied = 0, 0
    for part in ob.teams(_parts(segments, blocks)):
        (first, size), count, own_emptied = _part(batch, segments, blocks, part), 0, 0
        for k in ob.lanes(size):
            slot = first + k
            mark, weight = batch.labels[MARK, slot], batch.state[WEIGHT, slot]
            enters, taken = mark < resuming(gate + 1), 0
            if enters & (batch.state[len(batch.state) - 1, slot] > 0):
                taken = _chosen(batch, slot, split, seed, gate)
            batch.state[WEIGHT, slot], batch.dealt[slot] = weight / split, taken
            batch.labels[MARK, slot] = (LOST if taken == split else split - taken - 1) if enters else mark
            own_emptied += 1 if taken == split else 0
            count += taken
        batch.counts[part] = count
        total += count
        emptied += own_emptied
    return int(total), int(emptied)


@ob.kernel(checked=False, wraparound=False, fuse=True)
def list_dealt(batch: Batch, segments: int, blocks: int, skipped: int, count: int) -> None:
    """List `count` of the copies that `deal` chose."""
    for part in ob.teams(_parts(segments, blocks)):
        (first, size), at = _part(batch, segments, blocks, part), _listed_before(batch, part) - skipped
        starts = ob.scratch(_PART, np.int64)
        ob.scan(starts[:size], batch.dealt[first : first + size], exclusive=True)
        for k in ob.lanes(size):
            start = at + starts[k]
            for copy in range(max(-start, 0), min(batch.dealt[first + k], count - start)):
                batch.found[start + copy] = copy << 32 | first + k


@ob.func
def _copy_row(target: ob.Array, source: ob.Array, slots: ob.Array, copies: int, pitch: int) -> None:
    for k in ob.lanes(len(slots)):
        target[k] = value = source[slots[k]]
        for copy in range(1, copies):
            target[copy * pitch + k] = value


@ob.kernel(checked=False, wraparound=False, fuse=True)
def copy_listed(
    target: Batch, segments: int, at: int, source: Batch, first: int, count: int, split: int, copies: int
) -> int:
    """Put `count` listed rays in the blocks from `at`, `copies` times over. Returns how many slots that fills.

    With a `split`, each becomes the copies of its bundle, or the one that the list names. It goes row by row, since
    memory serves two streams faster than twenty.
    """
    blocks, filled = blocks_for(count, segments), 0
    for part in ob.teams(_parts(segments, blocks)):
        (start, size), (segment, before) = _part(target, segments, blocks, part), _place(blocks, part)
        to, done, pitch, held = start + at * BLOCK, (segment * blocks + before) * BLOCK, blocks * BLOCK, 0
        slots = ob.scratch(_PART, np.int64)
        for k in ob.lanes(size):
            entry = source.found[first + done + k] if done + k < count else 0
            slots[k] = slot = entry & LOWER_HALF
            mark, stream = source.labels[MARK, slot], source.labels[STREAM, slot] * max(split, 1) + (entry >> 32)
            absent = max(copies - 1 - (mark & LOWER_HALF), 0) if done + k < count else copies
            for copy in range(copies):
                target.labels[MARK, to + copy * pitch + k] = LOST if copy < absent else 0 if split else mark
                target.labels[STREAM, to + copy * pitch + k] = stream + copy
            held += copies - absent
        _copy_row(target.labels[ORIGIN, to:], source.labels[ORIGIN], slots[:size], copies, pitch)
        for row in range(len(source.state) - 1):
            if source.carries(row):
                _copy_row(target.state[row, to:], source.state[row], slots[:size], copies, pitch)
        filled += held
    return int(filled)


@ob.kernel(checked=False, wraparound=False, fuse=True)
def unbundle(
    target: Batch, segments: int, at: int, source: Batch, first: int, count: int, split: int, skipped: int, copies: int
) -> int:
    """Put some of the `split` copies of `count` listed bundles in the blocks from `at`. Returns how many there are.

    A ray's copies are neighbours, so that a vector's lanes take the same branches and read the same tables.
    """
    (own_rays, own_copies), filled = shares(count, copies, segments), 0
    for segment, row, column in ob.parallel(segments, own_rays, own_copies):
        number = row + (0 if own_copies < copies else segment * own_rays)
        copy = column + (segment * own_copies if own_copies < copies else 0)
        ray = source.ray(source.found[first + min(number, count - 1)])
        is_held = (number < count) & (copy < copies) & (skipped + copy >= split - 1 - (ray.context.mark & LOWER_HALF))
        to = (target.start(segment, segments) + at) * BLOCK + row * own_copies + column
        target.put(to, ray, 0 if is_held else LOST)
        target.labels[ORIGIN, to] = ray.context.origin
        target.labels[STREAM, to] = ray.context.stream * split + skipped + copy
        for variable in range(VARIABLES, len(source.state) - 1):
            target.state[variable, to] = source.state[variable, ray.context.slot]
        filled += 1 if is_held else 0
    for segment, spare in ob.parallel(segments, -own_rays * own_copies % BLOCK):
        target.labels[MARK, (target.start(segment, segments) + at) * BLOCK + own_rays * own_copies + spare] = LOST
    return filled
