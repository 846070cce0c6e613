"""C statements, and McStas's macros that stand as statements, as lines of the kernel language."""

from outboard.neutron.translation.expressions import Expressions, Value
from outboard.neutron.translation.names import Variable, scalar_type
from outboard.neutron.translation.parser import Node, Untranslatable

_PLANES = ("PROP_X0", "PROP_Y0", "PROP_Z0")


class Translator(Expressions):
    """ABSORB needs no early return, since an absorbed ray ignores all that follows."""

    _may_go_back = False  # whether an ALLOW_BACKPROP may be in force at this point of the block

    def whole_block(self, block: Node) -> None:
        self.emit("backwards = False")
        self._statement(block)
        if self._may_go_back:
            raise Untranslatable("leaves ALLOW_BACKPROP in force for the next instance")

    def _statement(self, tree: Node) -> None:
        match tree.kind, tree.text, tree.parts:
            case "block", _, statements:
                self.locals.append({})
                for statement in statements:
                    self._statement(statement)
                self.locals.pop()
            case "if", _, (condition, then, otherwise):
                self._if(condition, then, otherwise)
            case "declare", written, (name, *first):
                if self._field(name.text):
                    raise Untranslatable(f"declares `{name.text}`, which is a name of the ray's")
                local = self.fresh("0.0")
                self.locals[-1][name.text] = variable = Variable(local, f"{local} = {{}}", scalar_type(written))
                if first:
                    self.store(variable, self.value(first[0]))
            case "name", "ABSORB", _:
                self.emit("ray = ray.absorb()")
            case "name", "SCATTER", _:
                self.emit("ray = ray.scatter()")
            case "call", "RESTORE_NEUTRON", _:
                self.emit("ray = ray.restore()")
            case "name", "ALLOW_BACKPROP" | "DISALLOW_BACKPROP", _:
                self._allow_going_back(tree.text == "ALLOW_BACKPROP")
            case "name", macro, _ if macro in _PLANES:
                self.emit(f"ray = ray.to_plane({_PLANES.index(macro)}, backwards)")
                self._allow_going_back(False)
            case "call", "PROP_DT", (time,):
                self.emit(f"ray = ray.fly({self._plain(time).code}, backwards)")
                self._allow_going_back(False)
            case "call", "NORM", (_, _, _) as parts:
                values = [self.value(part) for part in parts]
                length = Value(self.fresh(f"unit_divisor({', '.join(value.code for value in values)})"))
                for part, value in zip(parts, values, strict=True):
                    self.store(self.target(part), self.arithmetic("/", value, length))
            case _:
                self.value(tree)

    def _plain(self, time: Node) -> Value:
        """PROP_DT names its argument many times, so it must not be random or read what the flight changes."""
        pending = [time]
        while pending:
            part = pending.pop()
            variable = self.variable(part)
            moves = variable is not None and variable.read.startswith(("ray.position", "ray.velocity", "ray.time"))
            if moves or part.kind in ("assign", "after") or (part.kind == "call" and part.text.startswith("rand")):
                raise Untranslatable("gives PROP_DT a time that changes during the flight; put it in a variable first")
            pending += part.parts
        return self.value(time)

    def _allow_going_back(self, allowed: bool) -> None:
        self.emit(f"backwards = {allowed}")
        self._may_go_back = allowed

    def _if(self, condition: Node, then: Node, otherwise: Node) -> None:
        holds, before = self.truth(condition), self._may_go_back
        with self.branch(f"if {holds}:", condition, True):
            self._statement(then)
        after_then, self._may_go_back = self._may_go_back, before
        if otherwise.kind != "block" or otherwise.parts:
            with self.branch("else:", condition, False):
                self._statement(otherwise)
        self._may_go_back |= after_then
