"""Which components give a right answer when the rays are shared among ranks, or the run is cut short."""

import re

from outboard.errors import InputError
from outboard.neutron.host import ctext
from outboard.neutron.host.layout import Layout, members
from outboard.neutron.model import ComponentType

_MESSAGES = re.compile(r"(mc_)?MPI_(?!MASTER$|Barrier$|COMM_WORLD$|Sum$)\w+")


def averages(kind: ComponentType) -> bool:
    """Whether it divides by something that it has summed over rays, so that what it puts out is no longer a sum."""
    summed = ctext.uses(ctext.tokens(kind.trace)).written.intersection(members(kind))
    words = ctext.tokens((*kind.save, *kind.finally_))
    for at, word in enumerate(words[:-1]):
        if word in ("/", "/=") and summed.intersection(words[at + 1 : ctext.closing(words, at + 1) + 1]):
            return True
    return False


def _obstacle(kind: ComponentType) -> str | None:
    own = [code for code in kind.share if code.library is None]
    words = ctext.tokens((*own, *kind.initialize, *kind.trace, *kind.save, *kind.finally_))
    if "mcset_ncount" in words:
        return "sets the ray count from a file"
    if message := next(filter(_MESSAGES.fullmatch, words), None):
        return f"calls {message}"
    writing = any(re.match(r'"[wa]', call[-1]) for call in ctext.calls(words, "fopen"))
    if writing and not {"MPI_MASTER", "mpi_node_rank"}.intersection(words) or "mcpl_add_particle" in words:
        return "writes a file of its own"
    if averages(kind) and "mpi_node_count" not in words and "mc_MPI_Sum" not in words:
        return "puts out averages, which do not add up over ranks"
    return None


def check(layout: Layout) -> None:
    """Refuses what would be wrong on several ranks."""
    for name, instances in layout.by_type.items():
        obstacle = _obstacle(layout.types[name])
        for instance in instances:
            options = instance.arguments.get("options")
            automatic = options is not None and re.search(r"\bauto\b", options.text)
            if reason := "chooses its limits from the rays that it sees" if automatic else obstacle:
                raise InputError(f"{instance.place}: {instance.name} ({name}) {reason}. Run it on one rank.")
