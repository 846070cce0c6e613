"""Answers the flags that ask about an instrument without running it."""

from collections.abc import Iterator
from typing import Any

from outboard.errors import InputError
from outboard.neutron import parse
from outboard.neutron.parse.installation import Installation
from outboard.neutron.parse.model import Metadata, ParsedInstrument
from outboard.plumbing.spelling import suggestion
from outboard.plumbing.tables import table


def parameters(instrument: ParsedInstrument) -> str:
    return "\n".join(
        f"  {p.kind} {p.name}{f' = {p.default.text}' if p.default else ''}{f'  [{p.unit}]' if p.unit else ''}"
        for p in instrument.parameters
    )


def description(instrument: ParsedInstrument) -> str:
    declared = "".join(f" {parameter.name}({parameter.kind})" for parameter in instrument.parameters)
    defaults = [f"  Param: {p.name}={p.default.text.strip(chr(34))}" for p in instrument.parameters if p.default]
    rows = [["Instance", "Type", "At"], *([i.name, i.type, str(i.place)] for i in instrument.instances)]
    return "\n".join(
        [
            *(f"begin instrument: {instrument.name}", f"  Source: {instrument.path}", f"  Parameters: {declared}"),
            *("end instrument", "begin simulation: .", *defaults, "end simulation", table(rows)),
        ]
    )


def summary(instrument: ParsedInstrument) -> dict[str, Any]:
    return {
        "instrument": instrument.name,
        "parameters": {
            p.name: {"type": p.kind, "default": p.default and p.default.text, "unit": p.unit}
            for p in instrument.parameters
        },
        "instances": [{"name": instance.name, "type": instance.type} for instance in instrument.instances],
    }


def _owners(instrument: ParsedInstrument, installation: Installation) -> Iterator[tuple[str, tuple[Metadata, ...]]]:
    yield instrument.name, instrument.metadata
    paths = {type: installation.component_path(type) for type in {instance.type for instance in instrument.instances}}
    by_type = {type: parse.read_component(path, installation).metadata for type, path in paths.items() if path}
    for instance in instrument.instances:
        yield instance.name, by_type.get(instance.type, ()) + instance.metadata


def metadata(instrument: ParsedInstrument, installation: Installation, question: str, subject: str) -> str:
    """`question` is list, defined, type or data, and `subject` is `INSTANCE` or `INSTANCE:NAME`."""
    notes = {owner: {note.name: note for note in own} for owner, own in _owners(instrument, installation) if own}
    owner, _, name = subject.partition(":")
    own = notes.get(owner, {})
    if question == "list":
        return " ".join(notes)
    if question == "defined":
        return str(int(name in own)) if name else " ".join(own)
    if name not in own:
        near = suggestion(subject, (f"{owner}:{name}" for owner in notes for name in notes[owner]))
        raise InputError(f"{instrument.path} has no METADATA `{subject}`. Write INSTANCE:NAME.{near}")
    return own[name].kind if question == "type" else own[name].text
