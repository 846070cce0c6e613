"""Decides which instances have a native form, which need their C, and which of those cannot be translated."""

import itertools
from dataclasses import dataclass, field

from outboard.errors import InputError
from outboard.neutron import components, host, parse
from outboard.neutron.beam.exchange import ROWS
from outboard.neutron.components.site import Unsupported
from outboard.neutron.parse.ctokens import tokenise
from outboard.neutron.parse.installation import Installation, find
from outboard.neutron.parse.model import Code, ComponentType, Instance, ParsedInstrument
from outboard.neutron.plan import native
from outboard.plumbing.spelling import suggestion

_PASSIVE = ("Arm", "Progress_bar")
PASSIVE = "it does nothing to rays, and stands beside C"


@dataclass(frozen=True)
class Plan:
    """`reasons` are the instances that need their C, in `stretches`. Those that are `pinned` must also run as C, and
    so must all of a run that belongs `together` if one of it does.

    A shared variable that is `passed` has that row of a translated ray, and the next says whether it is set.
    `constants` are the SPLIT counts of the others, each once.
    """

    natives: dict[int, native.Native]
    reasons: dict[int, str]
    pinned: dict[int, str]
    together: list[tuple[range, str]]
    passed: dict[str, int]
    stretches: tuple[range, ...]
    types: dict[str, ComponentType]
    constants: tuple[Code, ...]


@dataclass
class Planner:
    instrument: ParsedInstrument
    installation: Installation
    allow_shell: bool
    _types: dict[str, ComponentType] = field(default_factory=dict)
    _components: dict[str, native.Native | str] = field(default_factory=dict)
    _verdicts: dict[int, native.Native | str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        kinds = host.user_variables(self.instrument)
        self.variables = {name: (row, kind) for row, (name, kind) in enumerate(kinds.items(), len(ROWS))}
        self._parameters = {parameter.name for parameter in self.instrument.parameters}
        self._declared = frozenset(host.declared_names(self.instrument))

    def plan(self, refused: dict[int, str], asked: dict[int, str]) -> Plan:
        """`refused` are the instances whose native forms will not do, and `asked` those that are to run as C."""
        instances, refused = self.instrument.instances, refused | asked
        verdicts = {each.index: refused.get(each.index) or self._verdict(each) for each in instances}
        reasons = {index: verdict for index, verdict in verdicts.items() if isinstance(verdict, str)}
        for index, reason in reasons.items():
            self._require_c(instances[index], reason)
        while more := host.couplings(self.instrument, self._type, set(reasons)):
            for index, reason in more.items():
                self._require_c(instances[index], reason)
            reasons |= more
        pinned = host.pins(self.instrument, self._type, set(reasons)) if reasons else {}
        pinned |= {index: why for index in reasons if (why := self._pin(instances[index]))} | asked
        reasons |= self._passive_neighbours(reasons, pinned)
        natives = {k: v for k, v in verdicts.items() if isinstance(v, native.Native) and k not in reasons}
        constants = tuple(dict.fromkeys(each.split for each in instances if each.split and each.index not in pinned))
        types = {instances[index].type: self._type(instances[index].type) for index in reasons}
        together = host.together(self.instrument, self._type, set(reasons)) if reasons else []
        shared = host.passed_on(self.instrument, self._type, set(reasons)) if reasons.keys() - pinned else []
        passed = {name: len(ROWS) + len(self.variables) + 2 * k for k, name in enumerate(shared)}
        return Plan(natives, reasons, pinned, together, passed, runs(sorted(reasons)), types, constants)

    def with_c_form(self) -> list[int]:
        """The native instances of McStas's types whose .comp is at hand."""
        verdicts = ((each, self._verdict(each)) for each in self.instrument.instances if self._has_c(each))
        return [each.index for each, it in verdicts if isinstance(it, native.Native) and it.file is None]

    def _passive_neighbours(self, reasons: dict[int, str], pinned: dict[int, str]) -> dict[int, str]:
        """Rays need not leave the host for a run of instances that do nothing to them.

        A Progress_bar's C tells the time only if its TRACE runs, so that is taken only where it will.
        """
        instances, found = self.instrument.instances, dict[int, str]()
        for run in runs([each.index for each in instances if each.index not in reasons]) if reasons else ():
            idle, stays = (
                (instances[index] for index in run),
                reasons.keys() & {run[0] - 1, run[-1] + 1} <= pinned.keys(),
            )
            if all(
                each.type in _PASSIVE[: 1 + stays] and not (each.extend or each.group) and self._has_c(each)
                for each in idle
            ):
                found |= dict.fromkeys(run, PASSIVE)
        return found

    def _has_c(self, instance: Instance) -> bool:
        return instance.type in self._types or self.installation.component_path(instance.type) is not None

    def _require_c(self, instance: Instance, reason: str) -> None:
        if self._has_c(instance):
            return
        missing = "" if self.installation.root else " No McStas was found: install it, and set MCSTAS to its resources."
        if isinstance(self._component(instance.type), native.Native):
            cause = f"{instance.name} must run as C ({reason}), but there is no {instance.type}.comp."
            raise InputError(f"{instance.place}: {cause}{missing or ' Put one beside the instrument.'}")
        near = suggestion(instance.type, [*components.NAMES, *self.installation.component_names()])
        advice = near + missing or f" Put {instance.type}.comp beside the instrument, or name its folder with -I."
        raise InputError(f"{instance.place}: there is no component `{instance.type}`.{advice}")

    def _type(self, name: str) -> ComponentType:
        if name not in self._types:
            path = self.installation.component_path(name)
            if path is None:
                return ComponentType(name, self.instrument.path)
            self._types[name] = parse.read_component(path, self.installation, self.allow_shell)
        return self._types[name]

    def _component(self, name: str) -> native.Native | str:
        """The native component, or why there is none."""
        if name not in self._components:
            installation = self.installation
            python, c = find(f"{name}.py", installation.library_folders), installation.component_path(name)
            if python and not installation.is_stock(python):
                self._components[name] = native.load(python)
            elif name not in components.NAMES:
                self._components[name] = "it has no native form"
            elif c and not installation.is_stock(c):
                self._components[name] = f"the local copy {c} is used"
            else:
                self._components[name] = native.Native(components.setup_of(name))
        return self._components[name]

    def _verdict(self, instance: Instance) -> native.Native | str:
        if instance.index not in self._verdicts:
            try:
                self._verdicts[instance.index] = self._as_native(instance)
            except Unsupported as lack:
                self._verdicts[instance.index] = str(lack)
        return self._verdicts[instance.index]

    def _as_native(self, instance: Instance) -> native.Native:
        component = self._component(instance.type)
        if isinstance(component, str):
            raise Unsupported(component)
        for name in instance.arguments.keys() - component.parameters.keys():
            if self._has_c(instance) and name in self._type(instance.type).parameters:
                raise Unsupported(f"the native one lacks {name}")
        component.check(instance)
        if pin := self._pin(instance):
            raise Unsupported(pin)
        if instance.extend and (
            own := host.uses_own_names(self._type(instance.type), component.parameters, instance.extend)
        ):
            raise Unsupported(f"its EXTEND uses the component's own `{own}`")
        if word := host.unusual_word((*filter(None, [instance.when]), *instance.extend)):
            raise Unsupported(f"its WHEN or EXTEND has `{word}`")
        return component

    def _pin(self, instance: Instance) -> str | None:
        """Why it must run as C, whatever its type."""
        if instance.jumps or instance.cpu:
            return "it has a JUMP" if instance.jumps else "it is marked CPU"
        if instance.split and not self._is_constant(instance.split):
            return "its SPLIT count may vary from ray to ray"
        return "it has a SPLIT inside a GROUP" if instance.split and self._is_inside_group(instance) else None

    def _is_constant(self, code: Code) -> bool:
        constants = {*self._parameters, *self._declared, "INSTRUMENT_GETPAR", "int", "floor", "ceil", "round"}
        return all(token.text in constants for token in tokenise(code.text) if token.kind == "name")

    def _is_inside_group(self, instance: Instance) -> bool:
        before, rest = self.instrument.instances[: instance.index], self.instrument.instances[instance.index :]
        return bool({each.group for each in before if each.group} & {each.group for each in rest})


def runs(indices: list[int]) -> tuple[range, ...]:
    groups = (list(run) for _, run in itertools.groupby(enumerate(indices), lambda pair: pair[1] - pair[0]))
    return tuple(range(run[0][1], run[-1][1] + 1) for run in groups)
