"""Writes random kernels that have one right answer: they end, raise nothing and do not race.

Every kernel takes the arguments that `arguments` makes. Floats meet only in correctly rounded operations, and sums
across items are of small whole numbers, so two devices must agree exactly. Their types join freely, so only `debug`
can be their oracle; typed_kernels.py writes kernels for plain Python to judge.
"""

import random
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np

INTEGERS = ("int8", "uint8", "int16", "int32", "uint32", "int64")
FLOATS = ("float32", "float64")
LENGTH, ROWS, SLOTS = 40, 3, 6
DTYPES = (*INTEGERS, *FLOATS, "bool")
INPUTS = ", ".join(f"x_{name}" for name in DTYPES) + ", mirrors, n, u, s"
PROLOGUE = """\
import math
import numpy as np
import outboard as ob

@ob.func
def whole(x):
    return int(max(min(x, 100), -100)) if x == x else 0

@ob.struct
class Pair:
    count: np.int32
    size: np.float64

    def __add__(self, other):
        return Pair(self.count + other.count, self.size + other.size)
"""


def arguments(device, seed, n):
    rng = np.random.default_rng(seed)
    outputs = [np.zeros((SLOTS, ROWS, LENGTH), dtype) for dtype in (np.int64, np.float64, np.int16, np.float32)]
    integers = [rng.integers(-9, 30, LENGTH).astype(name) for name in INTEGERS]
    floats = [rng.normal(0, 5, LENGTH).astype(name) for name in FLOATS]
    floats[seed % 2][rng.integers(0, LENGTH, 3)] = np.nan, np.inf, 0
    arrays = [*outputs, np.zeros(4, np.int64), *integers, *floats, rng.random(LENGTH) < 0.5]
    mirrors = tuple(device.array(array)[::-1] for array in arrays[-len(DTYPES) :])
    return [*map(device.array, arrays), mirrors, n, int(rng.integers(0, 6)), float(rng.normal())]


@dataclass(frozen=True)
class Scope:
    """What a statement may use. Variables are listed by kind: "int", "float", "bool" or "pair"."""

    readable: dict
    writable: dict = field(default_factory=dict)
    indices: tuple = ()  # expressions that lie in range(LENGTH)
    own: str = ""  # the last two indices of the outputs that this code alone may touch
    local: str = ""
    scratch_reads: bool = False
    scratch_writes: str = ""
    reduces: tuple = ()
    exits: tuple = ()
    is_team: bool = False
    depth: int = 0

    def reading(self, kind, name):
        return replace(self, readable={**self.readable, kind: [*self.readable.get(kind, []), name]})


class Writer:
    def __init__(self, seed):
        self.rng, self.lines, self.indent, self.count, self.funcs = random.Random(seed), [PROLOGUE], 0, 0, []
        # Few types in one kernel reach other vector widths than many do.
        self.integers = self.rng.sample(INTEGERS, self.rng.choice([1, 2, 6]))
        self.floats = self.rng.sample(FLOATS, self.rng.choice([1, 1, 2]))

    def pick(self, *options):
        chosen = self.rng.choice([option for option in options if option])
        return chosen() if callable(chosen) else chosen

    def name(self, stem):
        self.count += 1
        return f"{stem}{self.count}"

    def line(self, text):
        self.lines.append("    " * self.indent + text)

    @contextmanager
    def block(self, head):
        self.line(head + ":")
        self.indent += 1
        yield
        self.indent -= 1

    def index(self, scope, depth):
        linear = scope.indices and self.rng.choice(scope.indices)
        gathered = depth > 0 and (lambda: f"int({self.value('int', scope, depth - 1)}) % {2 * LENGTH} - {LENGTH}")
        return self.pick(linear, linear, linear and f"{LENGTH - 1} - {linear}", gathered, "u", "-2")

    def small(self, scope, limit):
        return f"int({self.value('int', scope, 1)}) % {limit}"

    def leaf(self, kind, scope, depth):
        names = scope.readable.get(kind, [])
        if names and self.rng.random() < 0.6:
            return self.rng.choice(names)
        if kind == "pair":
            return f"Pair(np.int32({self.value('int', scope, 0)}), {self.value('float', scope, 0)})"
        dtype = self.pick(*{"int": self.integers, "float": self.floats, "bool": ["bool"]}[kind])
        constants = {"int": ("0", "1", "3", "-2", "u", "n"), "float": ("0.5", "-1.25", "s"), "bool": ("u > 2",)}[kind]
        load = f"x_{dtype}[{self.index(scope, depth)}]"
        if depth > 0 and self.rng.random() < 0.2:  # each item has a view of its own
            view = f"x_{dtype} if {self.value('bool', scope, 0)} else mirrors[{DTYPES.index(dtype)}]"
            load = f"({view})[{self.index(scope, 0)}]"
        return f"({self.pick(load, load, self.pick(*constants))})"

    def value(self, kind, scope, depth=2):
        if depth <= 0 or self.rng.random() < 0.2:
            return self.leaf(kind, scope, depth)

        def any_of(kind):
            return self.value(kind, scope, depth - 1)

        def fill(template):
            for mark, part in (("I", "int"), ("F", "float"), ("B", "bool"), ("Q", "pair")):
                template = template.replace(mark, f"\0{part}\0")
            return "".join(any_of(part) if k % 2 else part for k, part in enumerate(template.split("\0")))

        pick = self.pick
        cast = pick("int", f"np.{pick(*self.integers)}")  # a Python int might not fit a narrow bit pattern
        forms = {
            "int": [
                *(f"I {pick('+', '-', '*')} I", f"I {pick('+', '-')} I", f"I {pick('//', '%')} (I | 1)"),
                f"{cast}(I) {pick('&', '|', '^')} {cast if cast == 'int' else 'np.' + pick(*self.integers)}(I)",
                *(f"I {pick('<<', '>>')} (I & 7)", f"I {pick('* 3', '// 4', '% 5', '+ 1', '<< 2')}", "I + B"),
                *(f"{pick('min', 'max')}(I, I)", f"{pick('-', '~', 'abs', 'int')}(I)", "I if B else I", "Q.count"),
                *(f"np.{pick(*self.integers)}(I)", "whole(F)", "(I, I, I)[int(I) % 3]", f"I {pick('and', 'or')} I"),
            ],
            "float": [
                *(f"F {pick('+', '-', '*', '/')} F", f"F {pick('+', '*', '%', '//')} I", "F if B else F", "F - F"),
                *(f"{pick('min', 'max')}(F, F)", f"{pick('-', 'abs', 'math.sqrt', 'np.floor')}(F)", "F + F"),
                f"np.{pick(*self.floats)}({pick('I', 'F')})",
                "Q.size" if "float64" in self.floats else "F * F",
            ],
            "bool": [
                *(f"I {pick('<', '<=', '==', '!=', '>')} I", f"F {pick('<', '>=', '!=')} F", "I % 3 == 0", "not B"),
                *(f"B {pick('and', 'or', '&', '^', '==')} B", "I < I <= I", "B if B else B", "I & 1 == 1"),
                *(f"{index} {pick('<', '>=', '==')} {pick('u', 'n - 2', '-u', '9')}" for index in scope.indices),
            ],
            "pair": ["Q + Q", "ob.replace(Q, count=np.int32(I))", "Q if B else Q"],
        }[kind]
        forms += [f"{name}(I, F, {INPUTS})" for name, result in self.funcs if result == kind]
        if kind == "int" and self.rng.random() < 0.25:
            if scope.local:
                return f"{scope.local}[{pick('1', self.small(scope, 4))}]"
            if scope.scratch_reads:
                return f"shared[{self.index(scope, depth)}]"
        return f"({fill(pick(*forms))})"

    def declare(self, scope):
        """New variables, which alone may be assigned in the scope that this returns."""
        writable = {}
        for kind in ("int", "int", "float", "bool", *self.rng.sample(["int", "float", "pair"], 1)):
            name = self.name(kind[0])
            self.line(f"{name} = {self.value(kind, scope, 1)}")
            writable.setdefault(kind, []).append(name)
            scope = scope.reading(kind, name)
        local = self.name("own") if self.rng.random() < 0.4 else ""
        if local:
            self.line(f"{local} = ob.local(4, np.{self.pick(*self.integers)})")
        return replace(scope, writable=writable, local=local)

    def body(self, scope, length=None):
        for _ in range(length or self.rng.randint(1, 3)):
            self.statement(scope)
        if scope.exits and scope.depth and self.rng.random() < 0.15:
            self.leave(scope)

    def leave(self, scope):
        way = self.pick(*scope.exits)
        self.line(way if way in ("break", "continue") else f"return {self.value(way, scope)}")

    def statement(self, scope):
        simple = [self.assign, self.update, scope.own and self.store, scope.reduces and self.reduce]
        simple += [scope.exits and self.leave_if, (scope.local or scope.scratch_writes) and self.store_temporary]
        nested = [self.branch, self.branch, self.count_up, self.repeat, *[self.lanes] * (3 * scope.is_team)]
        chosen = self.rng.choice([form for form in simple + nested * (scope.depth < 3) if form])
        chosen(replace(scope, depth=scope.depth + 1))

    def update(self, scope):
        kind = self.pick("int", "float")
        value = self.value(kind, scope, 1)
        if kind == "int":  # a Python int must fit the variable
            value = self.pick(f"{value} & 127", f"np.{self.pick(*self.integers)}({value})")
        self.line(f"{self.pick(*scope.writable[kind])} {self.pick('+=', '-=', '*=')} {value}")

    def assign(self, scope):
        kinds = [self.pick(*scope.writable) for _ in range(self.rng.choice([1, 1, 2]))]
        targets = ", ".join(self.pick(*scope.writable[kind]) for kind in kinds)
        self.line(f"{targets} = {', '.join(self.value(kind, scope) for kind in kinds)}")

    def store(self, scope):
        kind, out = self.rng.choice([("int", "longs"), ("int", "shorts"), ("float", "doubles"), ("float", "singles")])
        slot = self.pick("0", "1", self.small(scope, 2))
        self.line(f"{out}[{slot}, {scope.own}] {self.pick('=', '+=')} {self.value(kind, scope)}")

    def store_temporary(self, scope):
        own = scope.local and f"{scope.local}[{self.pick('1', '2', self.small(scope, 4))}]"
        self.line(f"{self.pick(own, scope.scratch_writes)} {self.pick('=', '+=')} {self.value('int', scope)}")

    def reduce(self, scope):
        name = self.pick(*scope.reduces, "atomic")
        number, real = self.value("int", scope), self.value("float", scope)
        forms = {
            "total": f"{name} += int({number})",
            "product": f"{name} *= int({number}) | 1",
            "mass": f"{name} += np.{self.floats[0]}({number} & 7)",
            "low": f"{name} = min({name}, {real})",
            "high": f"{name} = max({name}, {number})",
            "atomic": f"ob.atomic_add(counters, {self.small(scope, 4)}, {number})",
        }
        self.line(forms[name.rstrip("0123456789")])

    def leave_if(self, scope):
        with self.block(f"if {self.value('bool', scope)}"):
            self.leave(scope)

    def branch(self, scope):
        for head in self.rng.choice([["if"], ["if", "else"], ["if", "elif", "else"]]):
            with self.block(head if head == "else" else f"{head} {self.value('bool', scope)}"):
                self.body(scope)

    def in_loop(self, scope, counter):
        return replace(scope.reading("int", counter), exits=(*scope.exits, "break", "continue"))

    def count_up(self, scope):
        k, a, b = self.name("k"), self.small(scope, 5), self.small(scope, 4)
        near = [f"{index}, min({index} + 2, {LENGTH})" for index in scope.indices]
        with self.block(
            f"for {k} in range({self.pick('2', 'u', a, f'{b}, {a}', f'{a}, 0, -2', f'1, 6, {b} + 1', *near)})"
        ):
            self.body(replace(self.in_loop(scope, k), indices=(*scope.indices, k)))

    def repeat(self, scope):
        w = self.name("w")
        self.line(f"{w} = 0")
        with self.block(
            f"while {w} < {self.pick('3', self.small(scope, 4))} and {self.value('bool', scope, 1)} or not {w}"
        ):
            self.line(f"{w} += 1")
            self.body(self.in_loop(scope, w))

    def keep(self, scope):
        """Store the scope's variables, so that they matter."""
        for slot, name in enumerate(scope.writable["int"] + scope.writable["bool"], 2):
            self.line(f"longs[{slot}, {scope.own}] += {name}")
        for slot, name in enumerate(scope.writable["float"] + [f"{p}.size" for p in scope.writable.get("pair", [])], 2):
            self.line(f"doubles[{slot}, {scope.own}] = {name}")

    def items(self, scope, index, own, length):
        scope = replace(scope.reading("int", index), indices=(*scope.indices, index), own=own, exits=("continue",))
        scope = self.declare(scope)
        self.body(scope, length)
        self.keep(scope)

    def lanes(self, scope):
        j, total, reads = self.name("j"), self.name("total"), self.rng.random() < 0.5
        self.line(f"{total} = 0")
        with self.block(f"for {j} in ob.lanes({self.pick('n', '5', self.small(scope, 20))})"):
            writes = "" if reads else f"shared[{j}]"
            inner = replace(scope, is_team=False, scratch_reads=reads, scratch_writes=writes, local="", depth=1)
            self.items(replace(inner, reduces=(*scope.reduces, total, total)), j, f"row, {j}", 2)
        self.line(f"{self.pick(*scope.writable['int'])} += {total} % 7")

    def func(self):
        name, kind = self.name("func"), self.pick("int", "float", "bool", "pair")
        self.line("@ob.func")
        with self.block(f"def {name}(a, b, {INPUTS})"):
            scope = self.declare(Scope({"int": ["a"], "float": ["b"]}, exits=(kind,), depth=1))
            self.body(scope, 2)
            self.leave(scope)
        self.funcs = [(name, kind)]

    def kernel(self):
        if self.rng.random() < 0.6:
            self.func()
        self.line("@ob.kernel")
        with self.block(f"def kernel(longs, doubles, shorts, singles, counters, {INPUTS})"):
            self.line("total, product, mass, low, high = 0, 1, 0.0, 99.0, 0")
            scope = Scope({}, reduces=tuple(self.rng.sample(["total", "product", "mass", "low", "high"], 2)))
            match self.pick("items", "items", "grid", "teams"):
                case "items":
                    with self.block("for i in ob.parallel(n)"):
                        self.items(scope, "i", "0, i", 4)
                case "grid":
                    with self.block("for row, i in ob.parallel(2, n)"):
                        self.items(replace(scope.reading("int", "row"), indices=("row",)), "i", "row, i", 3)
                case "teams":
                    with self.block(f"for row in ob.teams({ROWS})"):
                        self.line(f"shared = ob.scratch({LENGTH}, np.{self.pick(*self.integers)})")
                        with self.block(f"for j in ob.lanes({LENGTH})"):
                            self.line("shared[j] = j + row")
                        team = replace(scope, is_team=True, scratch_reads=True, scratch_writes="shared[u]")
                        self.items(team, "row", "row, u", 3)
            self.line("return total, product, mass, low, high")
        return "\n".join(self.lines) + "\n"


def source(seed):
    """The text of a module that defines `kernel`."""
    return Writer(seed).kernel()
