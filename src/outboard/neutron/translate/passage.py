"""One ray's passage through an instance's WHEN, TRACE and EXTEND, or through one hook of a native instance."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from outboard.neutron.host.layout import TEMPORARIES
from outboard.neutron.parse.model import Instance
from outboard.neutron.translate import arithmetic
from outboard.neutron.translate.datatypes import DOUBLE, INT, LONG, Pointer, Struct, Type, stored_as
from outboard.neutron.translate.flow import Edge
from outboard.neutron.translate.hoisting import hoisted
from outboard.neutron.translate.image import ZEROS
from outboard.neutron.translate.numbering import without_repeats
from outboard.neutron.translate.openings import opening, treats_copies_alike
from outboard.neutron.translate.printing import Printer
from outboard.neutron.translate.pruning import pruned
from outboard.neutron.translate.refusals import Untranslatable
from outboard.neutron.translate.residual import Body, Effect, Let, walk
from outboard.neutron.translate.searches import shorten_searches
from outboard.neutron.translate.statements import Statements
from outboard.neutron.translate.translation import Kept, Part, Translation
from outboard.neutron.translate.values import ZERO, Cell, Known, Number, Owner, Spot, Value, are_same, reach_at

_USES = ("instance", "when", "extend")  # as `_ob_own_key` numbers them
_VECTORS = {"": "position", "v": "velocity", "s": "spin"}
_NUMBERS = {prefix + axis: f"ray.{field}.{axis}" for prefix, field in _VECTORS.items() for axis in "xyz"}
_NUMBERS |= {"t": "ray.time", "p": "ray.p", "_scattered": "ray.scattered"}
_FLAGS = ("_restore", "_absorbed")  # the verdict of a WHEN takes the place of the second
_LEAVING = (
    "leaving(ray, Vec({x}, {y}, {z}), Vec({vx}, {vy}, {vz}), {t}, Vec({sx}, {sy}, {sz}), {p}, {_scattered}, "
    "{_absorbed}, {_restore})"
)


class Rows(NamedTuple):
    """Of a ray: those of the plain USERVARS, and a `Plan`'s."""

    variables: Mapping[str, int]
    passed: Mapping[str, int]


class Passage:
    """Making it interprets the C."""

    def __init__(self, code: Statements, instance: Instance, part: Part, rows: Rows) -> None:
        self._code, self._instance, self._part, self._rows = code, instance, part, dict(rows.variables)
        self._passed = {
            code.image.variable(name): row for name, row in rows.passed.items() if name in code.unit.variables
        }
        self._kinds: dict[str, Type] = {"_scattered": INT}
        self._ray = code.ray = code.local("ray", "_particle", code.type_named("_class_particle"))
        self._inputs: dict[str, Number] = {}
        self._edges = code.flow.edges_of(code.end, self._run)

    def _member(self, name: str) -> Value:
        assert isinstance(self._ray.type, Struct)
        offset, kind = self._ray.type.members[name]
        return Value(kind, Spot(self._ray, offset))

    def _read(self, name: str) -> Number:
        value = self._code.read(self._member(name))
        if name in _FLAGS:
            return Known(bool(flag.value)) if isinstance(flag := self._code.truth(value), Known) else flag
        return arithmetic.number(value.data)

    def _receive(self, owner: Owner, row: int) -> None:
        code, scalar = self._code, stored_as(owner.type or INT)
        value = code.cast(Value(DOUBLE, code.out.let("real", f"ray.variable({row})")), scalar)
        code.storage.state[owner] = {
            0: Cell(scalar, value.data, code.out.let("truth", f"ray.variable({row + 1}) != 0"))
        }
        code.usage.changes(reach_at(owner, 0, scalar.size), "scratch")
        self._rows |= {f"row {row}": row, f"row {row + 1}": row + 1}
        self._kinds |= {f"row {row}": scalar, f"row {row + 1}": INT}

    def _members(self, names: Iterable[str]) -> dict[str, Number]:
        """With the variables that are passed on, each under the name of its row."""
        found = {name: self._read(name) for name in names if not name.startswith("row ")}
        for owner, row in self._passed.items():
            cell = self._code.storage.state[owner][0]
            found |= {f"row {row}": arithmetic.number(cell.data), f"row {row + 1}": cell.is_set}
        return found

    def _arrive(self) -> Value:
        """C's ray, made from the kernel's."""
        code, out, kind = self._code, self._code.out, self._code.type_named("_class_particle")
        code.storage.copy(Spot(self._ray), Spot(ZEROS), kind)
        assert isinstance(kind, Struct)
        unset = {kind.members[name][0]: Cell(stored_as(DOUBLE), Known(0.0), ZERO) for name in TEMPORARIES}
        code.storage.state[self._ray] = code.storage.state[self._ray] | unset
        spellings = _NUMBERS | {name: f"ray.variable({row})" for name, row in self._rows.items()}
        for name, spelling in spellings.items():
            value = Value(DOUBLE, out.let("real", spelling))
            code.write(self._member(name), code.cast(value, INT) if name == "_scattered" else value)
        if self._part == "extend":
            code.write(self._member("_restore"), Value(INT, out.let("truth", "ray.restored")))
        for owner, row in self._passed.items():
            self._receive(owner, row)
        self._inputs = self._members([*spellings, *_FLAGS])
        place = Value(INT, Known(self._instance.index + 1, False)), Value(INT, Known(_USES.index(self._part)))
        labels = (Value(LONG, out.let("whole", f"ray.context.{name}")) for name in ("seed", "origin", "stream"))
        code.inline("_ob_take_over", [ray := Value(Pointer(kind), Spot(self._ray)), *place, *labels], "start")
        return ray

    def _run(self) -> None:
        code, instance, ray, number = self._code, self._instance, self._arrive(), self._instance.index + 1
        if self._part != "extend" and instance.when:
            holds = code.truth(code.inline(f"_ob_when_{number}", [ray], "when"))
            if self._part == "when":
                code.write(self._member("_absorbed"), Value(INT, holds))
                return
            code.flow.branch(holds, lambda: None, lambda: code.flow.leave(code.end))
        own = Value(ray.type, Spot(code.image.variable(f"_{instance.name}_var")))
        function = f"_ob_extend_{number}" if self._part == "extend" else f"_ob_trace_{instance.type}"
        code.inline(function, [own, ray], "trace", code.end)

    def _outputs(self, edge: Edge) -> dict[str, Number]:
        """Those that differ from the inputs. An absorbed ray keeps only its weight, its USERVARS and its flags."""
        code = self._code
        if not edge.state:  # an alarm
            return {"_absorbed": Known(self._part != "when")}
        code.storage.state = edge.state
        with code.out.revisiting(edge.body):
            found = self._members(self._inputs)
            is_gone = self._part != "when" and isinstance(absorbed := found["_absorbed"], Known) and absorbed.value
            if not is_gone and code.truth(code.read(self._member("mcMagnet"))) is not ZERO:
                raise Untranslatable("leaves the ray in a magnetic field")
        kept = found.keys() - (_NUMBERS.keys() - {"p", "_scattered"} if is_gone else set())
        return {name: found[name] for name in kept if not are_same(found[name], self._inputs[name])}

    def _returned(self, name: str, data: Number) -> Number:
        kind = self._kinds.get(name) or self._member(name).type
        return data if name in _FLAGS else arithmetic.as_number(self._code.out, Value(kind, data), DOUBLE)

    def _leave(self) -> tuple[list[str], Number]:
        """Ends each way with a `return`. Gives the members that it has, and the first way's verdict."""
        out, outputs = self._code.out, [self._outputs(edge) for edge in self._edges]
        changes = [name for name in self._inputs if name == "_absorbed" or any(name in each for each in outputs)]
        if self._part == "when" and set(changes) - {"_absorbed", *self._rows}:
            raise Untranslatable("changes the ray")
        for edge, each in zip(self._edges, outputs, strict=True):
            with out.revisiting(edge.body):
                args = [self._returned(name, each.get(name, self._inputs[name])) for name in changes]
                out.effect("return " + "".join(f"{{{k}}}, " for k in range(len(args))) + "True", *args)
        return changes, outputs[0].get("_absorbed", ZERO)

    def _source(self, printer: Printer, body: Body, changes: list[str], may_give_up: bool = False) -> str:
        spelt = _NUMBERS | {"_restore": "ray.restored"} | {name: f"out{k}" for k, name in enumerate(changes)}
        lines = ["def body(ray, memory):", *printer.lines(body), "def run(ray, memory):"]
        lines += [f"    {''.join(f'{spelt[name]}, ' for name in changes)}is_done = body(ray, memory)"]
        lines += ["    if not is_done:", "        return chosen(ray)"] * may_give_up
        lines += [f"    ray.set_variable({row}, {spelt[name]})" for name, row in self._rows.items() if name in changes]
        lines += [f"    return {spelt['_absorbed'] if self._part == 'when' else _LEAVING.format(**spelt)}", ""]
        return "\n".join(lines)

    def _opening(self, printer: Printer, body: Body, changes: list[str]) -> str:
        blanks = "".join("False, " if name in _FLAGS else "0.0, " for name in changes)
        part = opening(body, self._code.end, f"return {blanks}False")
        return self._source(printer, pruned(part, self._code.end), changes, may_give_up=True) if part else ""

    def _named(self, owner: Owner) -> int | bytes:
        return self._code.image.number(owner) if owner.content is None else owner.content

    def finished(self) -> Translation:
        code, usage = self._code, self._code.usage
        if not any(edge.state for edge in self._edges):
            raise Untranslatable(f"{next(iter(usage.alarms), 'never ends')} for every ray")
        changes, verdict = self._leave()
        body = hoisted(pruned(without_repeats(pruned(code.out.body, code.end)), code.end))
        shorten_searches(body, usage)
        body = pruned(without_repeats(hoisted(pruned(body, code.end))), code.end)
        printer = Printer(body, code.end, usage)
        nodes: Body = list(walk(body))
        templates = {node.template for node in nodes if isinstance(node, Let)}
        is_plain = self._part == "when" and sum(isinstance(node, Effect) for node in nodes) == len(changes) == 1
        constant = dict.fromkeys(owner for reach in usage.read for owner in reach.by_owner)
        written = [
            *(owner for owner in usage.lessons.changed if owner.address),
            *map(code.image.function, sorted(usage.lessons.statics)),
        ]
        return Translation(
            source=self._source(printer, body, changes),
            is_alike=(is_alike := treats_copies_alike(body)),
            opening="" if is_alike or self._part != "instance" else self._opening(printer, body, changes),
            reals=printer.reals,
            wholes=printer.wholes,
            tables=[printer.addresses.table(pool, self._named) for pool in printer.pools["table"]],
            sums=[printer.addresses.table(pool, self._named) for pool in printer.pools["sums"]],
            kept=[Kept(self._named(owner), offset, scalar, role) for owner, offset, scalar, role in usage.kept],
            counters=len(usage.counters),
            alarms=list(usage.alarms),
            messages=list(usage.messages),
            written=frozenset(map(code.image.number, written)),
            constant=frozenset(code.image.number(owner) for owner in constant if owner.address),
            changes=frozenset(changes),
            reads=frozenset(name for name, spelling in _NUMBERS.items() if spelling in templates),
            size=len(nodes),
            holds=bool(verdict.value) if is_plain and isinstance(verdict, Known) else None,
        )
