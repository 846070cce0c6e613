"""How a kernel's loops were mapped onto a device, for `outboard show`."""

from dataclasses import dataclass, field
from pathlib import PurePath

from outboard.compiler.diagnostics import Place

REFILLED = "refilled lanes"


@dataclass
class LoopReport:
    """`notes` gives, for each costly thing that the loop needs, the lines that need it."""

    place: Place | None
    lanes: int = 1
    registers: int = 0
    kind: str = "lanes"
    written_as: str = ""  # if not as its kind
    notes: dict[str, list[str]] = field(default_factory=dict)

    def note(self, what: str, place: Place | None) -> None:
        lines = self.notes.setdefault(what, [])
        if (line := short_place(place)) not in lines:
            lines.append(line)

    @property
    def mapping(self) -> str:
        vectors = f"{self.lanes} vector lanes in {self.registers} register{'s' * (self.registers > 1)}"
        threads = f"threads, one to {'an item' if self.written_as else 'a team'}"
        return {"teams": threads, "parallel": f"threads, each with {vectors}"}.get(self.kind, vectors)

    def __str__(self) -> str:
        name = "range" if self.written_as == "range" else f"ob.{self.written_as or self.kind}"
        lines = [f"{short_place(self.place)}: {name} runs on {self.mapping}"]
        lines += [f"    {what}: {', '.join(places)}" for what, places in self.notes.items()]
        return "\n".join(lines + ["    no gathers, scatters or masks"] * (not self.notes and self.kind != "teams"))


def short_place(place: Place | None) -> str:
    return f"{PurePath(place.filename).name}:{place.line}" if place else "?"
