"""What a program holds: which instances are C, what a ray carries, and how the shared memory is laid out."""

import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from outboard.neutron.beam import trails
from outboard.neutron.beam.exchange import ROWS
from outboard.neutron.host import ctext
from outboard.neutron.parse.installation import resources
from outboard.neutron.parse.model import Block, Code, ComponentType, Instance, ParsedInstrument

# Rays in a buffer. Rows a power of two apart would compete for the same cache sets.
CAPACITY = 32768 + 8
TEMPORARIES = ("_mctmp_a", "_mctmp_b", "_mctmp_c")  # members of C's ray, for any component's use
_PLAIN = re.compile(r"[-+*/()]|[\d.].*|PI|M_\w+|[A-Z]+2[A-Z]+|HBAR|MNEUTRON|GRAVITY|sqrt|exp|log|pow|a?(sin|cos|tan)")


def variables(block: Block) -> list[ctext.Declared]:
    """In order, and once each: an included instrument may repeat a name."""
    return list({found.name: found for found in ctext.declarations(block) if found.kind == "variable"}.values())


def user_variables(instrument: ParsedInstrument) -> dict[str, str]:
    """The USERVARS that are plain numbers, in order, with their C types."""
    return {found.name: found.type for found in variables(instrument.uservars) if found.is_number}


def declared_names(instrument: ParsedInstrument) -> set[str]:
    """DECLARE's variables and enumerators, and its macros that are plain expressions of those and of constants."""
    found = ctext.declarations(instrument.declare)
    names = {each.name for each in found if each.kind in ("variable", "constant")}
    for each in found:
        if each.kind == "macro" and each.body and not each.formals and _is_one_operand(each.body):
            if all(word in names or _PLAIN.fullmatch(word) for word in each.body):
                names.add(each.name)
    return names


def _is_one_operand(body: ctext.Tokens) -> bool:
    """With `#define W 1+2`, `x*W` is not x times any constant."""
    words = body[1:] if body[0] == "-" else body
    depths = list(itertools.accumulate((word == "(") - (word == ")") for word in words))
    return len(words) == 1 or (len(words) > 2 and all(depths[:-1]))


def without_stock(block: Block) -> Block:
    """Without McStas's libraries, which keep nothing for a later instance outside the ray, and are long to read."""
    root = resources()
    stock = root and root / "share"
    return tuple(code for code in block if code.place.file.parent != stock)


def members(kind: ComponentType) -> list[str]:
    return [*kind.parameters, *(found.name for found in variables(kind.declare))]


def puts_out(*blocks: Block) -> bool:
    return any("detector_out" in code.text.lower() for block in blocks for code in block)


def setup_code(instance: Instance) -> list[Code]:
    return [*instance.arguments.values(), *instance.at.values, *instance.rotated.values]


def ray_code(instance: Instance) -> list[Code]:
    """What the instrument's file runs for each ray, apart from EXTEND."""
    return [code for code in (instance.when, instance.split, *(jump.condition for jump in instance.jumps)) if code]


@dataclass(frozen=True)
class ProgramLayout:
    """`stretches` are the runs of instances whose C it has. Those that are `movable` may be translated after all."""

    instrument: ParsedInstrument
    types: Mapping[str, ComponentType]
    stretches: Sequence[range]
    draws: bool = False  # whether it has the MCDISPLAY sections, and tells the arguments of its own instances
    movable: frozenset[int] = frozenset()

    @cached_property
    def logs(self) -> bool:
        return trails.VARIABLE in user_variables(self.instrument)

    @cached_property
    def hosted(self) -> dict[int, Instance]:
        return {index: self.instrument.instances[index] for stretch in self.stretches for index in stretch}

    @cached_property
    def hooked(self) -> list[Instance]:
        """The native instances that have a WHEN or an EXTEND."""
        instances = self.instrument.instances
        return [each for each in instances if each.index not in self.hosted and (each.when or each.extend)]

    @cached_property
    def most_stretches(self) -> int:
        return len(self.stretches) + len(self.movable)

    @cached_property
    def sees_copies(self) -> range:
        """The instances that one source ray may reach more than once, by a SPLIT or a JUMP back."""
        instances = self.instrument.instances
        firsts = [each.index for each in instances if each.split]
        firsts += [jump.target for each in instances for jump in each.jumps if jump.target <= each.index]
        return range(min(firsts, default=len(instances)), len(instances))

    @cached_property
    def monitors(self) -> set[int]:
        """The C instances that may put out data."""
        types = {name for name, kind in self.types.items() if puts_out(kind.save, kind.finally_, kind.share)}
        return {index for index, each in self.hosted.items() if each.type in types}

    @cached_property
    def has_monitors(self) -> bool:
        return bool(self.monitors) or puts_out(self.instrument.save, self.instrument.finally_)

    @cached_property
    def monitors_see_copies(self) -> bool:
        """The instrument's own SAVE may put out what any C has tallied."""
        is_any = puts_out(self.instrument.save, self.instrument.finally_)
        tallying = [*self.hosted, *(each.index for each in self.hooked)] if is_any else self.monitors
        return any(index in self.sees_copies for index in tallying)

    @cached_property
    def by_type(self) -> dict[str, list[Instance]]:
        found: dict[str, list[Instance]] = {}
        for instance in self.hosted.values():
            found.setdefault(instance.type, []).append(instance)
        return found

    @cached_property
    def arrays(self) -> dict[tuple[str, str], int]:
        """By type and name, the length of each vector that is always a `{1, 2}`. Components take its `sizeof`."""
        found: dict[tuple[str, str], int] = {}
        for name, instances in self.by_type.items():
            for parameter in self.types[name].parameters.values():
                if parameter.kind == "vector":
                    given = (each.arguments.get(parameter.name, parameter.default) for each in instances)
                    lengths = [ctext.list_length(code) if code else 0 for code in given]
                    found |= {(name, parameter.name): max(lengths)} if all(lengths) else {}
        return found

    @cached_property
    def with_options(self) -> set[int]:
        """The C instances that are configured by a string `options`, as Monitor_nD is."""
        found = {index: self.types[each.type].parameters.get("options") for index, each in self.hosted.items()}
        return {index for index, parameter in found.items() if parameter is not None and parameter.kind == "string"}

    @cached_property
    def rows(self) -> list[str]:
        """The members of the C ray that travel in `Columns.state`."""
        return [*ROWS[:-1], "_scattered", *user_variables(self.instrument)]

    @cached_property
    def ray_variables(self) -> list[str]:
        """All USERVARS. A component's carry the number of the instance."""
        own = {name: variables(self.types[name].uservars) for name in self.by_type}
        numbered = [f"{found.name}_{index + 1}" for index, each in self.hosted.items() for found in own[each.type]]
        return [*(found.name for found in variables(self.instrument.uservars)), *numbered]
