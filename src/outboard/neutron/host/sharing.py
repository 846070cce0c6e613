"""Which instances give a right answer when the rays are shared among ranks or cores, or the run is cut short."""

import re
from collections.abc import Iterable, Iterator, Mapping

from outboard.errors import InputError
from outboard.neutron.host import ctext
from outboard.neutron.host.layout import ProgramLayout, members, puts_out, ray_code, without_stock
from outboard.neutron.parse.model import Block, ComponentType, Instance

_MESSAGES = re.compile(r"(mc_)?MPI_(?!MASTER$|Barrier$|COMM_WORLD$|Sum$)\w+")
_ADAPTIVE = ("Source_adapt", "Adapt_check", "Source_Optimizer", "Monitor_Optimizer")
_GENERATORS = re.compile(r"\b(rand|[dlm]rand48|gsl_ran_\w+|gsl_rng_uniform\w*) \(")
_STEPS = ("++", "--", "+=", "-=")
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


def _reached(block: Block, outer: Block) -> list[str]:
    """The block's words, and those of the routines of `outer` that it reaches, libraries aside."""
    words = ctext.tokens(block)
    routines = {each.name: each.body for each in ctext.declarations(code for code in outer if code.library is None)}
    while reached := routines.keys() & words:
        words += [word for name in sorted(reached) for word in routines.pop(name)]
    return words


def _opens_to_write(words: ctext.Tokens) -> bool:
    return any(re.match(r'"[wa]', call[-1]) for call in ctext.calls(words, "fopen"))


def _obstacle(kind: ComponentType) -> str | None:
    words = _reached((*kind.initialize, *kind.trace, *kind.save, *kind.finally_), kind.share)
    if "mcset_ncount" in words:
        return "sets the ray count from a file"
    if message := next(filter(_MESSAGES.fullmatch, words), None):
        return f"calls {message}"
    knows_ranks = bool({"MPI_MASTER", "mpi_node_rank"}.intersection(words))
    if (_opens_to_write(words) and not knows_ranks) or "mcpl_add_particle" in words:
        return "writes a file of its own"
    if _averages(kind) and "mpi_node_count" not in words and "mc_MPI_Sum" not in words:
        return "puts out averages, which do not add up over ranks"
    return None


def check(layout: ProgramLayout, options: Mapping[int, str]) -> None:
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


def _running_count(words: ctext.Tokens, outer: Block, own: Iterable[str]) -> str | None:
    """A variable that outlives the ray, which these words step and read but never set."""
    lasting = {*own, *(each.name for each in ctext.declarations(outer) if each.kind == "variable")}
    stepped, read, set_ = set[str](), set[str](), set[str]()
    words, is_static = [";", ";", *(word for word in words if word[0] != "#"), ";", ";"], False
    for at, word in enumerate(words):
        is_static = word == "static" or (is_static and word != ";")
        if is_static and word.isidentifier():
            lasting.add(word)
        elif word in lasting and words[at - 1] not in (".", "->"):
            first, after = at - (words[at - 1] in _STEPS[:2]), at + 1
            while words[after] == "[":
                after = min(ctext.closing(words, after) + 1, len(words) - 1)
            if is_step := first < at or words[after] in _STEPS:
                stepped.add(word)
            if words[after] == "=" or words[at - 1] == "&":
                set_.add(word)
            elif not (is_step and words[first - 1] in (";", "{", "}", ")", "else", ",", ":")):
                read.add(word)
    return min((stepped & read) - set_, default=None)


def _memory(words: ctext.Tokens, outer: Block, own: Iterable[str] = ()) -> str | None:
    """What the user's C carries from ray to ray."""
    if call := _GENERATORS.search(" ".join(words)):
        return f"calls {call[1]}(), whose numbers depend on earlier rays"
    name = _running_count(words, outer, own)
    return name and f"keeps `{name}` from ray to ray"


def _against_cores(kind: ComponentType, options: str, is_stock: bool) -> str | None:
    """McStas's own components count rays only to limit their warnings, except the adaptive ones."""
    share = without_stock(kind.share)
    if "mcset_ncount" in _reached(kind.initialize, share):
        return "reads its rays from a file"
    if _opens_to_write(_reached((*kind.trace, *kind.save, *kind.finally_), share)):
        return "writes a file of its own"
    if _option(options, "auto"):
        return "chooses its limits from the rays that it sees"
    if _option(options, "list"):
        return "puts out a list of events"
    if not puts_out_sums(kind, options):
        return "puts out averages or logarithms, which do not add up"
    if kind.name in _ADAPTIVE:
        return "learns from earlier rays"
    return None if is_stock else _memory(_reached(kind.trace, share), share, members(kind))


def against_cores(
    layout: ProgramLayout, instances: Iterable[Instance], options: Mapping[int, str], stock: set[str]
) -> Iterator[tuple[int, str]]:
    """What the text shows that several processes would get wrong, each after its author. `stock` are McStas's types."""
    instrument, declare, seen = layout.instrument, without_stock(layout.instrument.declare), set[tuple[str, str]]()
    if puts_out(instrument.save, instrument.finally_):
        yield 0, "puts out data of its own"
    if _opens_to_write(_reached((*instrument.save, *instrument.finally_), declare)):
        yield 0, "writes a file of its own"
    for instance in instances:
        if (use := (instance.type, options.get(instance.index, ""))) not in seen:
            seen.add(use)
            if cause := _against_cores(layout.types[instance.type], use[1], instance.type in stock):
                yield instance.index + 1, cause
        if per_ray := (*ray_code(instance), *instance.extend):
            words = _reached(per_ray, declare)
            if _opens_to_write(words):
                yield instance.index + 1, "writes a file of its own"
            if cause := _memory(words, declare):
                yield instance.index + 1, cause
