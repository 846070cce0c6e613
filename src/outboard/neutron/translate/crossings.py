"""Shared memory that passes from one instance to another in ways that the plan could not see in their text.

Each is given as the run of instances that must stay C, and why.
"""

import re
from collections.abc import Iterator, Mapping

from outboard.neutron.host.unit import Unit
from outboard.neutron.parse.model import ParsedInstrument
from outboard.neutron.plan.planning import Plan
from outboard.neutron.translate.resident import Resident
from outboard.neutron.translate.translation import Part
from outboard.neutron.translate.values import Owner

Residents = Mapping[tuple[int, Part], Resident]


def _crossing(instrument: ParsedInstrument, writer: int, reader: int, block: Owner) -> tuple[range, str]:
    what = f"a static variable of `{block.name}`" if block.function else f"the shared variable `{block.name}`"
    reason = f"{instrument.instances[writer].name} sets {what} for each ray"
    return range(min(writer, reader), max(writer, reader) + 1), reason


def _in_order(blocks: set[Owner]) -> list[Owner]:
    return sorted(blocks, key=lambda block: block.serial)


def between(residents: Residents, instrument: ParsedInstrument) -> Iterator[tuple[range, str]]:
    """Each translation took for constant whatever it does not change itself."""
    writers: dict[Owner, list[tuple[int, Part]]] = {}
    for key, each in residents.items():
        for block in each.written:
            writers.setdefault(block, []).append(key)
    for key, each in residents.items():
        for block in _in_order(each.constant & writers.keys()):
            if other := next((writer for writer in writers[block] if writer != key), None):
                yield _crossing(instrument, other[0], key[0], block)


def with_c(
    residents: Residents, on_host: Mapping[int, str], instrument: ParsedInstrument, plan: Plan, unit: Unit
) -> Iterator[tuple[range, str]]:
    """Of C, only the names are known. Its INITIALIZE may have taken a variable's address."""
    moved = [(index, each) for (index, _), each in residents.items() if index not in on_host]
    blocks = {
        block
        for _, each in moved
        for block in each.written | each.constant
        if block.name in unit.variables or block.function
    }
    blocks = {block for block in blocks if not block.name.startswith(("_", "mc")) and block.name not in plan.passed}
    kinds = {instrument.instances[index].type: index for index in on_host} if blocks else {}
    for kind, index in kinds.items():
        traced, named = unit.mentioned([f"_ob_trace_{kind}"]), unit.mentioned([f"_ob_initialize_{kind}"])
        text = "".join(unit.body(name) for name in (*traced, f"_ob_trace_{kind}") if unit.has_function(name))
        for block in _in_order({each for each in blocks if each.name in traced or each.name in named}):
            is_set = re.search(rf"(?<![\w.>]){block.name}(\[[^;]*?\]|\.\w+)* *([-+*/|&^]?=(?!=)|\+\+|--)", text)
            for other, each in moved:
                if block in each.written or (is_set and block in each.constant):
                    yield _crossing(instrument, *((other, index) if block in each.written else (index, other)), block)
