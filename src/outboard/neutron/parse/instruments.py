"""Reads an .instr file, and resolves what its instances say of each other."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from outboard.errors import InputError
from outboard.neutron.parse.installation import Installation
from outboard.neutron.parse.model import Block, Code, Instance, Jump, Metadata, Parameter, ParsedInstrument, Pose
from outboard.neutron.parse.sources import PastedText
from outboard.neutron.parse.syntax import Reader
from outboard.neutron.parse.trees import Node, parse
from outboard.plumbing.spelling import suggestion

DEFAULT_SPLIT = "10"


def read_instrument(
    path: str | Path, folders: Iterable[str | Path] = (), allow_shell: bool = False
) -> ParsedInstrument:
    """Reads no .comp file. `folders` are the -I folders. SHELL lines are recorded, and run only if allowed."""
    source = PastedText(Path(path), Installation(path, folders), allow_shell)
    tree = parse(source)
    if tree.data != "instrument":
        raise InputError(f"{path} defines a component. Name an instrument's .instr file.")
    return _InstrumentReader(source).read(tree)


@dataclass(frozen=True)
class _OpenJump:
    """A JUMP whose target may not have been read yet."""

    target: Node
    condition: Code
    iterate: bool


class _InstrumentReader(Reader):
    def __init__(self, source: PastedText) -> None:
        super().__init__(source)
        self.instances: list[Instance] = []
        self.indices: dict[str, int] = {}
        self.groups: dict[str, Instance] = {}  # the first member of each
        self.jumps: list[list[_OpenJump]] = []
        self.declared: dict[str, Parameter] = {}
        self.sections: dict[str, Block] = dict.fromkeys(("declare", "uservars", "initialize", "save", "finally"), ())
        self.flags: list[Code] = []
        self.notes: list[Metadata] = []
        self.has_included = False  # from the first included instrument on, REMOVABLE instances are dropped
        self.written = 0  # instances so far, dropped ones too

    def read(self, tree: Node) -> ParsedInstrument:
        self._add_instrument(tree)
        if not self.instances:
            raise InputError(f"{self.place(tree.children[0])}: the instrument is empty. Add a COMPONENT after TRACE.")
        return ParsedInstrument(
            name=str(tree.children[0]),
            path=self.source.path,
            parameters=tuple(self.declared.values()),
            instances=tuple(self._with_jumps(instance) for instance in self.instances),
            declare=self.sections["declare"],
            uservars=self.sections["uservars"],
            initialize=self.sections["initialize"],
            save=self.sections["save"],
            finally_=self.sections["finally"],
            dependencies=tuple(self.flags),
            search=tuple(self.source.search),
            shell=tuple(self.source.shell),
            metadata=tuple(self.notes),
        )

    def _add_instrument(self, tree: Node) -> None:
        """An included instrument's parameters follow the outer one's, but its C sections come first."""
        _, parameters, header, declare, uservars, initialize, items, save, finally_ = tree.children
        for parameter in self.parameters(parameters).values():
            if parameter.kind in ("vector", "symbol"):
                raise InputError(f"{parameter.place}: an instrument's parameter is a double, an int or a string.")
            self.declared.setdefault(parameter.name, parameter)
        self.flags += self.dependencies(header)
        self.notes += self.metadata(header)
        for item in items.children:
            if item.data == "instrument":
                self.has_included = True
                self._add_instrument(item)
            elif item.data == "instance":
                self.written += 1
                if not (item.children[0] and self.has_included):
                    self._add_instance(item)
        for section in filter(None, (declare, uservars, initialize, save, finally_)):
            for part in section.children:
                if part.type != "BLOCK":
                    raise InputError(f"{self.place(part)}: only a component can inherit a section. Use %include.")
                self.sections[section.data] += self.block(part)

    def _add_instance(self, node: Node) -> None:
        _, cpu, split, label, origin, arguments, when, at, rotated, group, extend, jumps, notes = node.children
        index, place = len(self.instances), self.place(label.children[0])
        stem = "Comp" if label.data == "anonymous" else str(label.children[0])
        name = stem if label.data == "named" else f"{stem}_{self.written}"
        if name in self.indices:
            other = self.instances[self.indices[name]].place
            raise InputError(f"{place}: there is already an instance named `{name}`, at {other}. Rename one.")
        names = {"MYSELF": name} | ({"PREVIOUS": self.instances[-1].name} if index else {})
        position = self._placement(at, names)
        zero = Code("0", place)
        turn = self._placement(rotated, names) if rotated else Pose((zero, zero, zero), position.frame)
        own_jumps = [
            _OpenJump(jump.children[0], self.expression(jump.children[-1], names), len(jump.children) == 3)
            for jump in jumps.children
        ]
        if origin.data == "copy":
            base = self._original(origin.children[0])
            own_jumps = own_jumps or self.jumps[base.index]
        else:
            base = Instance(index, name, str(origin.children[0]), place, {}, position, turn)
        instance = Instance(
            index,
            name,
            base.type,
            place,
            {**base.arguments, **self._arguments(arguments, names)},
            position,
            turn,
            when=self.expression(when.children[0], names) if when else base.when,
            split=self._split(split, names) if split else None,
            group=str(group.children[0]) if group else base.group,
            extend=self.block(extend.children[0]) if extend else (),
            metadata=base.metadata + self.metadata(notes),
            cpu=cpu is not None,
        )
        first = self.groups.setdefault(instance.group, instance) if instance.group else instance
        if instance.split and first is not instance:
            cause = f"{name} has a SPLIT, but only the first member of GROUP {instance.group} may have one"
            raise InputError(f"{place}: {cause}. Remove it; a SPLIT at or before {first.name} serves the whole GROUP.")
        self.instances.append(instance)
        self.indices[name] = index
        self.jumps.append(own_jumps)

    def _arguments(self, node: Node, names: dict[str, str]) -> dict[str, Code]:
        """Of two values for one parameter, McStas takes the first."""
        given: dict[str, Code] = {}
        for name, value in (argument.children for argument in node.children) if node else ():
            given.setdefault(str(name), self.expression(value, names))
        return given

    def _split(self, node: Node, names: dict[str, str]) -> Code:
        keyword, count = node.children
        return self.expression(count, names) if count else Code(DEFAULT_SPLIT, self.place(keyword))

    def _placement(self, node: Node, names: dict[str, str]) -> Pose:
        x, y, z = (self.expression(value, names) for value in node.children[:3])
        frame = node.children[3]
        return Pose((x, y, z), None if isinstance(frame, str) else self._earlier(frame))

    def _original(self, reference: Node) -> Instance:
        index = self._earlier(reference)
        if index is None:
            raise InputError(f"{self.place(reference.children[0])}: there is no instance that far back to COPY.")
        return self.instances[index]

    def _earlier(self, reference: Node) -> int | None:
        """The index of an instance above this one. A PREVIOUS that reaches past the first is None: ABSOLUTE."""
        word = reference.children[0]
        if word.type == "NAME":
            return self._named(word, "above this line")
        index = len(self.instances) - self._steps(reference)
        return index if index >= 0 else None

    def _named(self, name: Node, where: str) -> int:
        if name not in self.indices:
            near = suggestion(name, self.indices)
            raise InputError(f"{self.place(name)}: there is no instance named `{name}` {where}.{near}")
        return self.indices[name]

    def _steps(self, reference: Node) -> int:
        word, count = reference.children
        if count is None:
            return 1
        if not count.isdigit() or len(count) > 9 or int(count) == 0:
            raise InputError(f"{self.place(word)}: {word}({count}) needs a whole number from 1 up.")
        return int(count)

    def _with_jumps(self, instance: Instance) -> Instance:
        jumps = tuple(
            Jump(self._target(jump.target, instance.index), jump.condition, jump.iterate)
            for jump in self.jumps[instance.index]
        )
        return replace(instance, jumps=jumps) if jumps else instance

    def _target(self, target: Node, index: int) -> int:
        word = target.children[0]
        if word.type == "NAME":
            return self._named(word, "to JUMP to")
        if word.type != "MYSELF":
            index += self._steps(target) * (1 if word.type == "NEXT" else -1)
        if not 0 <= index < len(self.instances):
            raise InputError(f"{self.place(word)}: this JUMP leads outside the instrument. Name its target.")
        return index
