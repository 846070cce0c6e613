"""The C that takes a ray through a stretch: WHEN, GROUP, JUMP and SPLIT.

A stretch is cut at each SPLIT into legs, one function each. Instance i has two labels: `_ob_at_i` once the ray is in
its frame, where a JUMP lands, and `_ob_past_i` after it, where the winner of a GROUP that ends with i goes on.
Where an instance or the next may be translated, a run can also start and end at the second label.
"""

import bisect

from outboard.errors import InputError
from outboard.neutron.host.classes import may_draw, touches_rays
from outboard.neutron.host.layout import ProgramLayout
from outboard.neutron.host.source import CSource
from outboard.neutron.parse.model import Instance, ParsedInstrument


def groups(instrument: ParsedInstrument) -> dict[str, range]:
    """From each GROUP's first member to its last."""
    spans: dict[str, range] = {}
    for instance in instrument.instances:
        if instance.group is not None:
            first = spans[instance.group].start if instance.group in spans else instance.index
            spans[instance.group] = range(first, instance.index + 1)
    return spans


def check_jumps(instrument: ParsedInstrument) -> None:
    split = None
    for instance in instrument.instances:
        split = instance if instance.split is not None else split
        if split is not None and any(jump.target <= instance.index for jump in instance.jumps):
            cause = f"{instance.name} has a backward JUMP below the SPLIT at {split.name}, where McStas loses rays"
            raise InputError(f"{instance.place}: {cause}. Move the SPLIT after {instance.name}, or remove it.")


class Route:
    def __init__(self, out: CSource, layout: ProgramLayout, number: int) -> None:
        self.out, self.layout, self.number = out, layout, number
        self.stretch, self.instances = layout.stretches[number], layout.instrument.instances
        self.groups = groups(layout.instrument)
        self.cuts = [self.stretch.start, *(i for i in self.stretch if self.instances[i].split), self.stretch.stop]
        self.borders = [i for i in self.stretch[1:] if layout.movable & {i - 1, i}]
        jumps = ((jump.target, each.index) for each in self.instances for jump in each.jumps)
        self.repeated = {i for target, index in jumps for i in range(target, index + 1)}

    def write(self) -> None:
        """Defines `_ob_stretch_<number>`. Later legs come first, so that each is declared before its use."""
        for position in reversed(range(len(self.cuts) - 1)):
            self._leg(self._name(position), range(self.cuts[position], self.cuts[position + 1]))

    def _name(self, position: int) -> str:
        return f"_ob_leg_{self.cuts[position]}" if position else f"_ob_stretch_{self.number}"

    def starts(self) -> dict[int, tuple[str, int]]:
        """For each instance at which a run may start: the leg, and its entry."""
        later = {i: (self._name(bisect.bisect_left(self.cuts, i) - 1), -i) for i in self.borders}
        return {self.stretch.start: (self._name(0), 0)} | later

    def _leg(self, name: str, leg: range) -> None:
        out = self.out
        out.add(f"static void {name}(_class_particle *_particle, uint64_t _ob_stream, int _ob_entry) {{")
        out.add("_class_particle _ob_saved;", "int _ob_how;")
        for index in leg:
            out.add(*(f"long _ob_passes_{index}_{k} = 0;" for k, _ in enumerate(self.instances[index].jumps)))
        entries = self._entries_from_before(leg) | {-i for i in self.borders if i - 1 in leg}
        if landings := sorted(entry for entry in entries if abs(entry) > leg.start):
            out.add("switch (_ob_entry) {", *(f"case {entry}: {self._go(entry, leg)}" for entry in landings), "}")
        for index in leg:
            self._visit(self.instances[index], leg)
        out.add("_ob_entry = 0;", "_ob_leave:;")
        if leg.stop < self.stretch.stop:
            count = self.instances[leg.stop].split
            assert count is not None
            call = f"_ob_split(_ob_leg_{leg.stop}, {leg.stop + 1}, ("
            out.statement(call, count, "), _particle, _ob_stream, _ob_entry);")
        elif leg.stop < len(self.instances):
            out.add("_ob_store(_particle, _ob_stream);")
        out.add("}")

    def _entries_from_before(self, leg: range) -> set[int]:
        """An entry is i + 1 for `_ob_at_i`, and -(i + 1) for `_ob_past_i`."""
        earlier = self.instances[self.stretch.start : leg.start]
        targets = {jump.target + 1 for instance in earlier for jump in instance.jumps}
        return targets | {-self.groups[instance.group].stop for instance in earlier if instance.group is not None}

    def _go(self, entry: int, leg: range) -> str:
        index = abs(entry) - 1
        if index not in self.stretch:
            raise ValueError(f"a JUMP or GROUP leaves the stretch {self.stretch}")
        if index in leg:
            return f"goto _ob_{'at' if entry > 0 else 'past'}_{index};"
        return f"{{ _ob_entry = {entry}; goto _ob_leave; }}"

    def _visit(self, instance: Instance, leg: range) -> None:
        out, index, variable = self.out, instance.index, f"_{instance.name}_var"
        group = None if instance.group is None else self.groups[instance.group]
        active = touches_rays(self.layout.types[instance.type], instance)
        out.add(f"_ob_enter(&{variable}._ob, _particle);", f"_ob_at_{index}: _OB_ARRIVE({index + 1});")
        if may_draw(self.layout.types[instance.type], instance) and index not in self.repeated:
            out.add(f"_OB_RESEED({index + 1});")
        if active:
            out.add("_ob_save(&_ob_saved, _particle);")
            if instance.when is not None:
                out.statement("if (", instance.when, ")")
            out.add(f"_ob_trace_{instance.type}(&{variable}, _particle);")
            undone = "RESTORE" if group is None else "RESTORE || !SCATTERED"
            out.add(f"_ob_how = {undone} ? _OB_RESTORED : _OB_LEFT;" * self.layout.logs)
            out.add(f"if ({undone}) particle_restore(_particle, &_ob_saved);")
            out.add(f"if (ABSORBED || !isfinite(p)) _OB_LOSE({index + 1});")
        elif instance.when is not None:
            out.statement("(void)(", instance.when, ");")
        if group is not None and index == group[-1]:
            out.add(f"if (!SCATTERED) _OB_LOSE({index + 1});")
        if self.layout.logs and (active or group):
            out.add(f"_OB_LOG(_particle, {'_ob_how' if active else '_OB_LEFT'});")
        self._jumps(instance, leg)
        if group is not None and index != group[-1]:
            skip = f"_ob_skip({index + 1}, {group.stop}, _particle);"
            out.add(f"if (SCATTERED) {{ {skip} {self._go(-group.stop, leg)} }}")
        out.add(f"_ob_past_{index}:;")
        if index + 1 in self.borders:
            out.add(f"if (_ob_now.stop == {index + 1}) return _ob_store(_particle, _ob_stream);")

    def _jumps(self, instance: Instance, leg: range) -> None:
        """Every JUMP counts its pass, and the last that holds is taken."""
        if not instance.jumps:
            return
        self.out.add("{ int _ob_taken = -1;")
        for k, jump in enumerate(instance.jumps):
            passes = f"_ob_passes_{instance.index}_{k}"
            test = f"if (++{passes} < (" if jump.iterate else "if (("
            self.out.statement(test, jump.condition, f")) _ob_taken = {k}; else {passes} = 0;")
        for k, jump in enumerate(instance.jumps):
            self.out.add(f"if (_ob_taken == {k}) {self._go(jump.target + 1, leg)}")
        self.out.add("}")
