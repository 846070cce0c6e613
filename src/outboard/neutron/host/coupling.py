"""Which instances must run as C because of what they share with others.

Between stretches a ray keeps only its eleven numbers, SCATTERED and its plain USERVARS, and rays travel in batches.
Whatever else passes from one instance to another keeps both, and all between them, in one stretch.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, cached_property

from outboard.errors import InputError
from outboard.neutron.host import ctext, routes
from outboard.neutron.host.layout import TEMPORARIES, members, ray_code, setup_code, variables, without_stock
from outboard.neutron.parse.model import Code, ComponentType, Instance, ParsedInstrument

# Instances whose C the program must have, and why.
Tie = tuple[Sequence[int], str]


def couplings(
    instrument: ParsedInstrument, types_of: Callable[[str], ComponentType], on_host: set[int]
) -> dict[int, str]:
    """The further instances that must run as C, given that `on_host` do, each with its reason."""
    routes.check_jumps(instrument)
    further: dict[int, str] = {}
    for indices, reason in _Ties(instrument, types_of, on_host).all():
        for index in indices:
            if index not in on_host:
                further.setdefault(index, reason)
    return further


def pins(instrument: ParsedInstrument, types_of: Callable[[str], ComponentType], on_host: set[int]) -> dict[int, str]:
    """Those of `on_host` that cannot be translated one by one, each with its reason."""
    found, ties = dict[int, str](), _Ties(instrument, types_of, on_host)
    for span, reason in (*ties.splits(), *(tie for tie in ties.between_instances() if len(tie[0]) > 1), *ties.linked()):
        found = dict.fromkeys(span, reason) | found
    return found


def together(
    instrument: ParsedInstrument, types_of: Callable[[str], ComponentType], on_host: set[int]
) -> list[tuple[range, str]]:
    """The runs of instances that may be translated only if all are, each with the reason."""
    ties = _Ties(instrument, types_of, on_host)
    return [*ties.groups(), *ties.shared_variables(), *ties.temporaries()]


def passed_on(instrument: ParsedInstrument, types_of: Callable[[str], ComponentType], on_host: set[int]) -> list[str]:
    """The shared numbers that one instance sets for a later one, and that may travel with the ray.

    One that is set both above and below a SPLIT may not: in C, each copy finds what the last one left.
    """
    return list(_Ties(instrument, types_of, on_host).passed_on())


def _span(indices: Iterable[int]) -> range:
    found = list(indices)
    return range(min(found), max(found) + 1) if found else range(0)


def _text(pieces: Iterable[Code]) -> str:
    return " ".join(ctext.tokens(pieces))


class _Ties:
    def __init__(
        self, instrument: ParsedInstrument, types_of: Callable[[str], ComponentType], on_host: set[int]
    ) -> None:
        self.instrument, self.instances, self.on_host = instrument, instrument.instances, on_host
        self._types_of, self._named = cache(types_of), {each.name: each for each in self.instances}
        self.hosted = {self.instances[index].type: self._types_of(self.instances[index].type) for index in on_host}

    def all(self) -> Iterator[Tie]:
        yield from self.between_instances()
        yield from self.groups()
        yield from self.shared_variables()
        yield from self.temporaries()
        yield from self.linked()
        yield from self._structs_read()

    def groups(self) -> Iterator[tuple[range, str]]:
        for name, span in routes.groups(self.instrument).items():
            if self.on_host.intersection(span):
                yield span, f"in GROUP {name}, part of which is C"

    def between_instances(self) -> Iterator[Tie]:
        """What passes from one instance to another, other than by a shared variable."""
        yield from self._jumps()
        yield from self._parameters_read()
        yield from self._ray_variables()
        yield from self._ray_flags()

    def _kind(self, instance: Instance) -> ComponentType | None:
        """A native instance needs no .comp file."""
        try:
            return self._types_of(instance.type)
        except InputError:
            return None

    @cached_property
    def _per_ray(self) -> list[str]:
        """For each instance, the text of what it runs for a ray."""
        traces = {name: _text(kind.trace) for name, kind in self.hosted.items()}
        return [
            " ".join([_text(ray_code(each)), traces[each.type] * (each.index in self.on_host), _text(each.extend)])
            if each.type in traces
            else _text((*ray_code(each), *each.extend))
            for each in self.instances
        ]

    def _having(self, pattern: str) -> list[int]:
        search = re.compile(pattern).search
        return [index for index, text in enumerate(self._per_ray) if search(text)]

    def _jumps(self) -> Iterator[Tie]:
        for instance in self.instances:
            for jump in instance.jumps:
                yield _span([instance.index, jump.target]), f"within the JUMP of {instance.name}"

    def shared_variables(self) -> Iterator[tuple[range, str]]:
        for variable, span, writers in self.written_for_each_ray():
            yield span, f"{self.instances[writers[0]].name} sets the shared variable `{variable.name}` for each ray"

    def splits(self) -> Iterator[Tie]:
        for variable, span, _ in self.written_for_each_ray():
            for instance in (self.instances[index] for index in span):
                if instance.split and variable.name in ctext.tokens([instance.split]):
                    yield span, f"the SPLIT count of {instance.name} varies from ray to ray"

    def passed_on(self) -> Iterator[str]:
        for variable, span, writers in self.written_for_each_ray():
            name = variable.name
            is_set = self._having(rf"\b{name} = (?!{name} [-+])")
            leaks = any(self.instances[index].split for index in range(min(writers) + 1, max(writers) + 1))
            if variable.is_number and len(span) > 1 and is_set and not leaks:
                yield name

    def written_for_each_ray(self) -> Iterator[tuple[ctext.Declared, range, list[int]]]:
        """Each such variable, the instances from its first user to its last, and those that write it."""
        shares = [code for kind in self.hosted.values() for code in without_stock(kind.share)]
        declare = without_stock(self.instrument.declare)
        outer = ctext.declarations((*shares, *declare))
        shared = {each.name: each for each in outer if each.kind == "variable" and "const" not in each.type.split()}
        if not shared:
            return
        carried = [each.name for each in variables(self.instrument.uservars)]
        routines = {each.name: each for each in outer if each.body}
        macros = [name for name, each in routines.items() if each.kind == "macro" and each.formals]

        @cache
        def uses(block: tuple[Code, ...], after: str | None) -> ctext.Uses:
            """Of a block that follows the TRACE of a type, and of the functions and macros that they reach."""
            kind = None if after is None else self.hosted[after]
            words = ctext.tokens((*(kind.trace if kind else ()), *block))
            found, seen = ctext.uses(words, [*(members(kind) if kind else ()), *carried], macros), set[str]()
            while reached := (found.mentioned & routines.keys()) - seen:
                seen |= reached
                for name in reached:
                    inner = ctext.uses(routines[name].body, routines[name].formals, macros)
                    found.mentioned |= inner.mentioned
                    found.written |= inner.written
                    found.bare |= inner.bare
            return found

        users: dict[str, set[int]] = {}
        writers: dict[str, list[int]] = {}
        for instance in self.instances:
            parts = [uses((code,), None) for code in ray_code(instance)]
            parts.append(uses(instance.extend, instance.type if instance.index in self.on_host else None))
            for part in parts:
                for name in part.mentioned & shared.keys():
                    users.setdefault(name, set()).add(instance.index)
                    if name in part.written or (shared[name].indirect and name in part.bare):
                        writers.setdefault(name, []).append(instance.index)
        for index in self.on_host:
            instance, kind = self.instances[index], self.hosted[self.instances[index].type]
            vectors = [
                name
                for name in instance.arguments
                if name in kind.parameters and kind.parameters[name].kind == "vector"
            ]
            for vector in ctext.uses(ctext.tokens(kind.trace)).written.intersection(vectors) if vectors else ():
                for name in shared.keys() & ctext.tokens([instance.arguments[vector]]):
                    users.setdefault(name, set()).add(index)
                    writers.setdefault(name, []).append(index)
        for pointer, target in re.findall(r"(\w+) = (?:& )?(\w+)", _text((*declare, *self.instrument.initialize))):
            if pointer in shared and shared[pointer].indirect and target in shared:
                users[pointer] = users[target] = users.get(pointer, set()) | users.get(target, set())
                if writer := writers.get(pointer) or writers.get(target):
                    writers.setdefault(target, writer)
        for name, writer in sorted(writers.items()):
            if shared[name].indirect:  # an instance may hold its address
                users[name] |= {each.index for each in self.instances if name in ctext.tokens(each.arguments.values())}
            yield shared[name], _span(users[name]), writer

    def _targets(self, pieces: Iterable[Code]) -> Iterator[tuple[Instance, str]]:
        text = _text(code for code in pieces if "COMP_GETPAR" in code.text or "_var" in code.text)
        pattern = r'COMP_GETPAR2? ?\( ?(\w+) ?, ?(\w+)|COMP_GETPAR3 ?\([^,]*, ?"(\w+)"|\b_(\w+)_var\b'
        for name, member, quoted, direct in re.findall(pattern, text):
            if target := self._named.get(name or quoted or direct):
                yield target, member

    def _linked(self) -> Iterator[tuple[list[Instance], set[str], str]]:
        """The instances of a type that works on others' data, with those others; their types; and the reason."""
        for name, kind in self.hosted.items():
            sections = (*kind.initialize, *kind.trace, *kind.save, *kind.finally_)
            asking = [code for code in (*without_stock(kind.share), *sections) if "COMP_GETPAR3" in code.text]
            if wanted := {call[0] for call in ctext.calls(ctext.tokens(asking), "COMP_GETPAR3")}:
                linked = [each for each in self.instances if each.type in wanted or each.type == name]
                yield linked, wanted, f"{name} works on the data of {', '.join(sorted(wanted))}"

    def linked(self) -> Iterator[Tie]:
        for linked, _, reason in self._linked():
            yield _span(each.index for each in linked if self._per_ray[each.index].strip()), reason

    def _structs_read(self) -> Iterator[Tie]:
        """Before or after the rays."""
        instrument = self.instrument
        for target, _ in self._targets(
            (*instrument.declare, *instrument.initialize, *instrument.save, *instrument.finally_)
        ):
            yield [target.index], "the instrument reads it with COMP_GETPAR"
        for instance in self.instances:
            for target, member in self._targets(setup_code(instance)):
                kind = self._kind(target) if member in target.arguments else None
                plain = kind is None or (member in kind.parameters and kind.parameters[member].kind == "double")
                if member not in target.arguments or not plain:
                    yield [target.index], f"{instance.name} reads it with COMP_GETPAR"
        for linked, wanted, reason in self._linked():
            yield [each.index for each in linked if each.type in wanted], reason
        if "mcgravitation" in ctext.uses(ctext.tokens(instrument.initialize)).written:
            yield range(len(self.instances)), "the instrument's INITIALIZE switches gravity"

    def _parameters_read(self) -> Iterator[Tie]:
        for instance in self.instances:
            for target, _ in self._targets((*ray_code(instance), *instance.extend)):
                yield _span([instance.index, target.index]), f"{instance.name} reads {target.name} with COMP_GETPAR"

    @cached_property
    def _given(self) -> list[str]:
        """For each instance, the text of its arguments and of what it runs for a ray."""
        return [f"{_text(each.arguments.values())} {self._per_ray[each.index]}" for each in self.instances]

    @cached_property
    def _strings(self) -> str:
        words = ctext.tokens((*self.instrument.declare, *self.instrument.initialize))
        return " ".join(word for word in words if word[0] == '"')

    @cached_property
    def _functions(self) -> list[ctext.Declared]:
        return [each for each in ctext.declarations(self.instrument.declare) if each.body]

    @cached_property
    def _shares(self) -> dict[str, str]:
        return {name: " ".join(code.text for code in without_stock(kind.share)) for name, kind in self.hosted.items()}

    def _naming(self, name: str) -> list[int]:
        """The users of a ray's variable. Monitors name it in a string, which INITIALIZE may have put together."""
        routes_to_it = [name, *(each.name for each in self._functions if name in each.body)]
        search = re.compile(rf"\b({'|'.join(routes_to_it)})\b").search
        found = [index for index, text in enumerate(self._given) if search(text)]
        sharing = {kind for kind, text in self._shares.items() if re.search(rf'(->\s*|[."]){name}\b', text)}
        found += [index for index in self.on_host if self.instances[index].type in sharing]
        by_name = (each.index for each in self.instances if any(given.startswith("user") for given in each.arguments))
        return [*found, *(by_name if search(self._strings) else ())]

    def temporaries(self) -> Iterator[tuple[range, str]]:
        """A translation refuses to read one that it has not set. McStas's own libraries use them too."""
        for name in TEMPORARIES:
            sharing = {key for key, kind in self.hosted.items() if any(name in code.text for code in kind.share)}
            users = [*self._naming(name), *(index for index in self.on_host if self.instances[index].type in sharing)]
            yield _span(users), f"the ray's variable `{name}` exists only in C"

    def _ray_variables(self) -> Iterator[Tie]:
        for name in (each.name for each in variables(self.instrument.uservars) if not each.is_number):
            yield _span(self._naming(name)), f"the ray's variable `{name}` exists only in C"
        for stem, number in sorted(
            set(re.findall(r"\b([A-Za-z_]\w*)_(\d+)\b", " ".join([*self._given, self._strings])))
        ):
            if 0 < int(number) <= len(self.instances) and (
                kind := self._kind(owner := self.instances[int(number) - 1])
            ):
                if any(each.name == stem for each in variables(kind.uservars)):
                    name = f"{stem}_{number}"
                    yield _span([owner.index, *self._naming(name)]), f"`{name}` is set by {owner.name}"
        for name, kind in self.hosted.items():
            for stem in re.findall(r'"(\w+)_%l?[di]"', _text(kind.initialize)):
                if all(each.name != stem for each in variables(kind.uservars)):
                    owners = {
                        n for n, other in self.hosted.items() if stem in (v.name for v in variables(other.uservars))
                    }
                    indices = [each.index for each in self.instances if each.type in (name, *owners)]
                    yield _span(indices if owners else ()), f"{name} reads the ray's variable `{stem}`"

    def _ray_flags(self) -> Iterator[Tie]:
        end = len(self.instances)
        for index in self._having(r"mcgravitation =(?!=)"):
            yield range(index, end), f"{self.instances[index].name} switches gravity for the ray"
        if starts := self._having(r"\bmcmagnet_push\b"):
            stops = self._having(r"\bmcmagnet_pop\b")
            sure = [i for i in stops if i not in starts and not self.instances[i].when and not self.instances[i].group]
            closed = len(sure) >= len(starts) and sure[-1] > starts[-1]
            last = stops[-1] + 1 if closed else end
            yield range(starts[0], last), f"in the magnetic field of {self.instances[starts[0]].name}"
        for index in self._having(r"\bALLOW_BACKPROP\b(?!.*\bPROP_)"):
            last = next((each.index + 1 for each in self.instances[index + 1 :] if self._always_flies(each)), end)
            yield range(index, last), f"{self.instances[index].name} lets the next flight go backwards"

    def _always_flies(self, instance: Instance) -> bool:
        kind = self._kind(instance)
        flies = kind is not None and re.match(r"[^{]*\bPROP_[XYZ]0\b", _text(kind.trace))
        return bool(flies) and instance.when is None
