"""Which of a run's instances are translated, and which stay C after all."""

import itertools
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np

import outboard as ob
from outboard.neutron import host
from outboard.neutron.host.memory import ProgramMemory
from outboard.neutron.parse.model import Instance, ParsedInstrument
from outboard.neutron.plan.planning import PASSIVE, Plan, runs
from outboard.neutron.translate import crossings
from outboard.neutron.translate.passage import Rows
from outboard.neutron.translate.recall import Recall
from outboard.neutron.translate.refusals import Untranslatable
from outboard.neutron.translate.resident import Resident
from outboard.neutron.translate.translation import Part
from outboard.neutron.translate.translator import Form, Translator

_KEEPS_COPIES_ALIKE = re.compile("^Arm$|slit|monitor", re.IGNORECASE)
_WORTH_A_TRIP = 400  # operations, for which rays leave the host between two stretches of C


@dataclass
class Placement:
    """`reasons` are the instances that run as C. `lacking` are native ones whose WHEN or EXTEND is not translated."""

    reasons: dict[int, str]
    lacking: dict[int, str] = field(default_factory=dict)
    residents: dict[tuple[int, Part], Resident] = field(default_factory=dict)
    sounded: ob.Array | None = None  # the number of each resident's alarm, or 0
    program: ProgramMemory | None = None

    @property
    def stretches(self) -> tuple[range, ...]:
        return runs(sorted(self.reasons))

    @property
    def summed(self) -> int:
        """The numbers in all the tallies."""
        return sum(table.length for each in self.residents.values() for table in each.translation.sums)

    def refuse(self, index: int, part: Part, reason: str) -> None:
        (self.reasons if part == "instance" else self.lacking).setdefault(index, reason)

    def alarms(self) -> dict[int, str]:
        """The instances that have met a ray which they cannot trace, with the reasons."""
        watched = [(key, each) for key, each in self.residents.items() if each.memory.alarms is not None]
        sounded = self.sounded.numpy() if watched and self.sounded is not None else ()
        found = ((key, each, int(sounded[each.memory.place])) for key, each in watched)
        return {index: f"{_subject(part)} {each.alarm(number)}" for (index, part), each, number in found if number}

    def blamed(self, error: ob.CompileError) -> dict[int, str]:
        """The instances whose translations the compiler refuses."""
        cause = f"is translated to what the compiler refuses ({str(error).splitlines()[0]})"
        return {
            index: f"{_subject(part)} {cause}"
            for (index, part), each in self.residents.items()
            if any(name in str(error) for name in each.filenames)
        }

    def give_back(self) -> None:
        if self.program:
            self.program.add(amounts for each in self.residents.values() for amounts in each.take_sums())
        for each in self.residents.values():
            each.give_back_kept()

    def print(self) -> None:
        for each in self.residents.values() if ob.ranks().rank == 0 else ():
            each.print()


def _subject(part: Part) -> str:
    return "it" if part == "instance" else f"its {part.upper()}"


def _jobs(instrument: ParsedInstrument, plan: Plan, kept: Mapping[int, str]) -> Iterator[tuple[Instance, Part]]:
    for instance in instrument.instances:
        if instance.index in plan.natives:
            if instance.when:
                yield instance, "when"
            if instance.extend:
                yield instance, "extend"
        elif instance.index not in kept and plan.reasons[instance.index] != PASSIVE:
            if host.touches_rays(plan.types[instance.type], instance):
                yield instance, "instance"


def place(
    instrument: ParsedInstrument,
    plan: Plan,
    on_host: host.Run,
    device: ob.Device,
    rows: Mapping[str, int],
    refused: Mapping[int, str],
    is_strict: bool,
) -> Placement:
    """Collective. The instances `refused` are not tried."""
    made = Placement({index: reason for index, reason in refused.items() if index in plan.reasons} | plan.pinned)
    if jobs := list(_jobs(instrument, plan, made.reasons)):
        made.program = on_host.memory()
        translator = Translator(on_host.text, made.program, Rows(rows, plan.passed), jobs[0][0])
        _translate(made, instrument, jobs, Recall(translator, on_host.key), plan, device, is_strict)
        _keep_together(plan, made, list(crossings.between(made.residents, instrument)))
        with_c = partial(crossings.with_c, made.residents, made.reasons, instrument, plan, translator.unit)
        while not made.lacking and (found := list(with_c())):
            _keep_together(plan, made, found)
    for reasons, lacking in ob.ranks().gather((made.reasons, made.lacking)):
        made.reasons, made.lacking = reasons | made.reasons, lacking | made.lacking
    _follow(plan, made.reasons)
    _spare_trips(instrument, plan, made)
    made.residents = {key: each for key, each in made.residents.items() if key[0] not in made.reasons}
    return made


def _gets_copies(instrument: ParsedInstrument, instance: Instance) -> bool:
    """Whether the copies of a SPLIT reach it alike, so that C's cache of the last ray's results serves the next."""
    for each in reversed(instrument.instances[: instance.index + 1]):
        if each.split or not (each is instance or _KEEPS_COPIES_ALIKE.search(each.type)):
            return bool(each.split)
    return False


def _translate(
    made: Placement,
    instrument: ParsedInstrument,
    jobs: list[tuple[Instance, Part]],
    recall: Recall,
    plan: Plan,
    device: ob.Device,
    is_strict: bool,
) -> None:
    made.sounded = device.zeros(len(jobs), np.int64)
    for number, (instance, part) in enumerate(jobs):
        has_forms = part == "instance" and host.has_parallel_form(plan.types[instance.type])
        form: Form = "either" if _gets_copies(instrument, instance) else "forgetful"
        form = "usual" if not has_forms else "parallel" if is_strict or device.is_gpu else form
        try:
            translation = recall.translate(instance, part, form)
            made.residents[instance.index, part] = Resident(translation, recall.image, device, made.sounded, number)
        except Untranslatable as refusal:
            where = f" ({os.path.basename(refusal.place)})" if refusal.place else ""
            made.refuse(instance.index, part, f"{_subject(part)} {refusal}{where}")
    recall.save()


def _keep_together(plan: Plan, made: Placement, spans: list[tuple[range, str]]) -> None:
    """As C. A native instance among them needs another plan."""
    for span, reason in spans:
        for index in span:
            made.refuse(index, "extend" if index in plan.natives else "instance", reason)
    _follow(plan, made.reasons)


def _follow(plan: Plan, reasons: dict[int, str]) -> None:
    """What belongs together is in one place."""
    count = -1
    while count < (count := len(reasons)):
        for span, reason in plan.together:
            reasons.update({index: reason for index in span if index not in reasons} if reasons.keys() & span else {})


def _spare_trips(instrument: ParsedInstrument, plan: Plan, made: Placement) -> None:
    """Rays do not leave the host for next to nothing."""
    reasons, sizes = made.reasons, {index: each.translation.size for (index, _), each in made.residents.items()}
    last = len(instrument.instances) - 1
    for run in runs([index for index in range(last + 1) if index not in reasons]) if reasons else ():
        size, is_inner = sum(map(sizes.get, run, itertools.repeat(0))), run[0] > 0 and run[-1] < last
        if plan.natives.keys().isdisjoint(run) and size <= _WORTH_A_TRIP * is_inner:
            reasons.update(dict.fromkeys(run, "it does little, and stands between C" if size else PASSIVE))
