"""Which instances give a right answer when the rays are shared among ranks, or the run is cut short."""

import re
from collections.abc import Mapping

from outboard.errors import InputError
from outboard.neutron.host import ctext
from outboard.neutron.host.layout import Layout, members
from outboard.neutron.model import ComponentType

_MESSAGES = re.compile(r"(mc_)?MPI_(?!MASTER$|Barrier$|COMM_WORLD$|Sum$)\w+")
_OUTPUTS = [f"{family}_{rank}D" for family in ("DETECTOR_OUT", "mcdetector_out") for rank in range(3)]


def _averages(kind: ComponentType) -> bool:
    """Whether it puts out a quotient of things that it has summed over rays."""
    summed = ctext.uses(ctext.tokens(kind.trace)).written.intersection(members(kind))
    words = ctext.tokens((*kind.save, *kind.finally_))
    put_out = set(re.findall(r"\w+", " ".join(" ".join(call) for call in ctext.calls(words, *_OUTPUTS))))
    start = 0
    for at, word in enumerate(words[:-1]):
        start = at + 1 if word in ";{}" else start
        if word in ("/", "/=") and summed.intersection(words[at + 1 : ctext.closing(words, at + 1) + 1]):
            if words[start] in _OUTPUTS or put_out & ctext.uses(words[start : at + 2]).written:
                return True
    return False


def _option(options: str, *words: str) -> bool:
    """Of Monitor_nD and its relatives."""
    return bool(set(words).intersection(re.findall(r"\w+", options.lower())))


def puts_out_sums(kind: ComponentType, options: str) -> bool:
    return not _averages(kind) and not _option(options, "signal", "log")


def _obstacle(kind: ComponentType) -> str | None:
    words = ctext.tokens((*kind.initialize, *kind.trace, *kind.save, *kind.finally_))
    routines = {
        each.name: each.body for each in ctext.declarations(code for code in kind.share if code.library is None)
    }
    while reached := routines.keys() & words:
        words += [word for name in sorted(reached) for word in routines.pop(name)]
    if "mcset_ncount" in words:
        return "sets the ray count from a file"
    if message := next(filter(_MESSAGES.fullmatch, words), None):
        return f"calls {message}"
    writing = any(re.match(r'"[wa]', call[-1]) for call in ctext.calls(words, "fopen"))
    if (writing and not {"MPI_MASTER", "mpi_node_rank"}.intersection(words)) or "mcpl_add_particle" in words:
        return "writes a file of its own"
    if _averages(kind) and "mpi_node_count" not in words and "mc_MPI_Sum" not in words:
        return "puts out averages, which do not add up over ranks"
    return None


def check(layout: Layout, options: Mapping[int, str]) -> None:
    """Refuses what would be wrong on several ranks. `options` are the instances' arguments of that name."""
    for name, instances in layout.by_type.items():
        obstacle = _obstacle(layout.types[name])
        for instance in instances:
            if _option(options.get(instance.index, ""), "auto"):
                obstacle = "chooses its limits from the rays that it sees"
            elif _option(options.get(instance.index, ""), "signal", "log"):
                obstacle = "puts out averages or logarithms, which do not add up over ranks"
            if obstacle:
                raise InputError(f"{instance.place}: {instance.name} ({name}) {obstacle}. Run it on one rank.")
