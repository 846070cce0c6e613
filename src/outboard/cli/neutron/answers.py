"""The flags of `outboard neutron run` that ask about an instrument, and do not run it."""

from collections.abc import Mapping
from pathlib import Path

from outboard.cli.output import Output
from outboard.neutron import parse
from outboard.neutron.output import info
from outboard.neutron.parse.installation import Installation
from outboard.neutron.parse.sources import read_text


def answer(
    output: Output,
    path: Path,
    folders: list[Path],
    about: bool,
    parameters: bool,
    source: bool,
    asked: Mapping[str, str],
) -> None:
    definition = parse.read_instrument(path, folders)
    installation = Installation(path, [*folders, *definition.search])
    parts = [info.description(definition)] if about else []
    parts += [info.parameters(definition)] if parameters else []
    parts += [read_text(path)] if source else []
    parts += [info.metadata(definition, installation, question, subject) for question, subject in asked.items()]
    output.say("\n".join(parts))
    output.result(info.summary(definition) | {"text": "\n".join(parts)})
