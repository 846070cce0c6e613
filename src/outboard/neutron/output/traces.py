"""What `--trace` prints: the instrument and its rays, in the text that McStas's mcdisplay programs read."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TextIO

import numpy as np

from outboard.neutron.beam import trails
from outboard.neutron.beam.exchange import Setup
from outboard.neutron.beam.trails import INSTANCE, KIND, Trail
from outboard.neutron.parse.model import ParsedInstrument
from outboard.neutron.placed import PlacedInstance
from outboard.neutron.results import Numbers

_AT_BIRTH = np.array([0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1], float)


def _numbers(values: Iterable[float], between: str = ", ") -> str:
    return between.join(f"{value:g}" for value in np.nan_to_num(list(values)))


@dataclass
class TracePrinter:
    """Every shape is given as lines. Of the copies of a SPLIT ray, the one that got furthest is printed."""

    instrument: ParsedInstrument
    stream: TextIO
    has_rays: bool = True
    _parts: Sequence[PlacedInstance] = field(default_factory=tuple)

    def _print(self, lines: Iterable[str]) -> None:
        self.stream.write("".join(f"{line}\n" for line in lines))
        self.stream.flush()

    def placed(self, setup: Setup) -> None:
        name = re.sub(r"\W", "_", self.instrument.name, flags=re.ASCII)
        path = re.sub(r"[^\w/.-]", "_", str(self.instrument.path.with_suffix(".instr")))  # all that the viewers read
        self._print(["INSTRUMENT:", f"Instrument '{name}' ({path})"])
        for each, position, rotation in zip(self.instrument.instances, setup.positions, setup.rotations, strict=True):
            self._print([f'COMPONENT: "{each.name}"', f"POS: {_numbers([*position, *rotation.flat])}"])

    def drawn(self, parts: Sequence[PlacedInstance]) -> None:
        self._parts, lines = parts, ["", "MCDISPLAY: start"]
        for part in parts:
            lines.append(f"MCDISPLAY: component {part.instance.name}")
            lines += (f"MCDISPLAY: multiline({len(line)},{_numbers(line.flat, ',')})" for line in part.lines)
            notes = ((word, fields) for word, each in part.notes.items() for fields in each if "MANTID" in word)
            lines += (f"{word}: {','.join(fields)}" for word, fields in notes)
        self._print([*lines, "MCDISPLAY: end", "INSTRUMENT END:"])

    def traced(self, trail: Trail) -> None:
        ends = trail.ends()
        for story in trail.stories(trail.furthest(ends, trail.entries[ends, trails.ORIGIN])) if self.has_rays else ():
            self._print(self._story(story))

    def _story(self, entries: Numbers) -> Iterator[str]:
        """An instance that does nothing to rays has no entries, and is passed."""
        state, frame, is_inside = _AT_BIRTH, -1, False
        yield f"\nENTER:\nSTATE: {_numbers(state)}"
        for entry in entries:
            index = int(entry[INSTANCE])
            for entered in () if is_inside else (*range(frame + 1, index), index):
                state, frame = self._moved(state, frame, entered), entered
                if entered == index or not self._parts[entered].instance.group:
                    yield f'COMP: "{self._parts[entered].instance.name}"\nSTATE: {_numbers(state)}'
            state, is_inside = entry[:KIND], entry[KIND] == trails.SCATTERED
            yield f"{'SCATTER' if is_inside else 'STATE'}: {_numbers(state)}"
        yield "ABSORB:\n" * bool(entries[-1, KIND] == trails.LOST) + f"LEAVE:\nSTATE: {_numbers(state)}"

    def _moved(self, state: Numbers, old: int, new: int) -> Numbers:
        """From one instance's frame, or with -1 the absolute one, to another's."""
        place, turn = (self._parts[old].position, self._parts[old].rotation) if old >= 0 else (0, np.eye(3))
        r, v, s = np.array([state[:3], state[3:6], state[7:10]]) @ turn
        r, v, s = np.array([r + place - self._parts[new].position, v, s]) @ self._parts[new].rotation.T
        return np.array([*r, *v, state[6], *s, state[10]])
