"""Reads a .comp file, and those that it inherits from."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from outboard.errors import InputError
from outboard.neutron.parse.installation import Installation
from outboard.neutron.parse.model import Block, ComponentType
from outboard.neutron.parse.sources import MAX_DEPTH, PastedText
from outboard.neutron.parse.syntax import Reader
from outboard.neutron.parse.trees import Node, parse
from outboard.plumbing.spelling import suggestion


def read_component(path: str | Path, installation: Installation, allow_shell: bool = False) -> ComponentType:
    return _ComponentReader((Path(path),), installation, allow_shell).read()


class _ComponentReader(Reader):
    """Reads the last file of `chain`; the others inherit from it."""

    def __init__(self, chain: tuple[Path, ...], installation: Installation, allow_shell: bool) -> None:
        super().__init__(PastedText(chain[-1], installation, allow_shell))
        self.chain = chain
        self.installation = installation
        self.allow_shell = allow_shell
        self.parents: dict[str, ComponentType] = {}

    def read(self) -> ComponentType:
        tree, path = parse(self.source), self.source.path
        if tree.data != "component":
            raise InputError(f"{path}: this file defines an instrument, where a component is needed.")
        name, parent, definition, setting, _, header, sections = tree.children
        base = self._parent(parent) if parent else ComponentType(str(name), path)
        parameters = dict(base.parameters)
        for declared in (definition, setting):
            if declared:
                parameters |= self.parameters(declared.children[0])
        blocks: dict[str, Any] = {}
        for section in sections.children:
            field = "finally_" if section.data == "finally" else str(section.data)
            blocks[field] = blocks.get(field, ()) + self._section(section, field)
        parents = self.parents.values()
        return replace(
            base,
            name=str(name),
            path=path,
            parameters=parameters,
            dependencies=(*(line for other in parents for line in other.dependencies), *self.dependencies(header)),
            shell=(*(line for other in parents for line in other.shell), *self.source.shell),
            metadata=base.metadata + self.metadata(header),
            **blocks,
        )

    def _section(self, section: Node, field: str) -> Block:
        block: Block = ()
        for part in section.children:
            block += self.block(part) if part.type == "BLOCK" else getattr(self._parent(part), field)
        return block

    def _parent(self, name: Node) -> ComponentType:
        if name not in self.parents:
            place, path = self.place(name), self.installation.component_path(name)
            if path is None:
                near = suggestion(name, self.installation.component_names())
                raise InputError(f"{place}: there is no component `{name}` to inherit from.{near}")
            if any(path.samefile(child) for child in self.chain):
                circle = " inherits from ".join(file.stem for file in (*self.chain, path))
                raise InputError(f"{place}: circular INHERIT: {circle}.")
            if len(self.chain) > MAX_DEPTH:
                raise InputError(f"{place}: INHERIT nests deeper than the limit of {MAX_DEPTH}.")
            self.parents[str(name)] = _ComponentReader((*self.chain, path), self.installation, self.allow_shell).read()
        return self.parents[name]
