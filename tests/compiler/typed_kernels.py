"""Writes random kernels that plain Python can judge: the same text, undecorated, on NumPy arrays.

They mix types, reuse a few names for all of them, scatter into shared bins, and count from the end. Whether one strays
or divides by zero depends on its arguments. The writer knows the type of every expression, by asking NumPy, and stays
clear of the places where the language differs from it on purpose:

- paths meet only with equal types, or in a name that is dead;
- Python ints stay small, and `min`, `max` and bit operations take two of one type;
- Python floats are divided only by what is not zero, and bools do no arithmetic with each other.

Two other differences are modelled, by `MODEL`.
"""

import random
import types
import warnings
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np

LENGTH, ROWS, SLOTS, MARGIN = 48, 2, 5, 8
SAFE_ITEMS = 19  # with up to so many items, no index that is computed from an item's own strays
INTEGERS, FLOATS = ("uint8", "int32", "int64"), ("float32", "float64")
SAMPLES = {"int": 1, "float": 1.0} | {name: np.dtype(name).type(1) for name in (*INTEGERS, *FLOATS)}
INPUTS = ", ".join(f"x_{name}" for name in (*INTEGERS, *FLOATS, "bool")) + ", keys, divisors, n, u, s"
UPDATES = ("+=", "-=", "*=", "&=", "|=", "^=", "min", "max")
# An accumulator has 64 bits, and so has a Python int that meets a narrow one at run time.
MODEL = {"ZERO": np.int64(0), "NOUGHT": np.float64(0), "wide": np.int64}
PROLOGUE = """\
ZERO, NOUGHT = 0, 0.0

@ob.func
def wide(v):
    return v

@ob.func
def whole(v):
    return int(v) if abs(v) < 1000 else 0

@ob.func
def deposit(row, k, v):
    row[k] += v
"""


def as_plain_python(text):
    """The kernel as an ordinary function, for which nothing of outboard's runs."""

    def loop(*extents):
        return range(*extents) if len(extents) == 1 else product(*map(range, extents))

    ob = types.SimpleNamespace(kernel=lambda f: f, func=lambda f: f, parallel=loop, teams=loop, lanes=loop)
    exec(text, names := {"np": np, "ob": ob})
    names.update(MODEL)
    return names["kernel"]


def outcome(function, *args):
    """What a call returns, or the class of its error. NumPy only warns of an integer division by zero."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        warnings.filterwarnings("error", "divide by zero encountered in .*(floor_divide|remainder)")
        try:
            return function(*args)
        except RuntimeWarning:
            return ZeroDivisionError
        except (IndexError, ZeroDivisionError) as error:
            return type(error)


def bins_type(seed):
    return INTEGERS[seed % 3]


def memory(seed, hazard):
    """The arrays that the arguments are views of. `hazard` is "stray" or "zero" to spoil some keys or divisors."""
    rng, size = np.random.default_rng(seed), 2 * (LENGTH + MARGIN)
    outputs = [np.zeros((SLOTS, ROWS, size), dtype) for dtype in (np.int64, np.float64)]
    bins = [np.full((len(UPDATES), size), 77, bins_type(seed)), np.zeros(size, FLOATS[seed % 2])]
    integers = [(rng.integers(-(2**62), 2**62, size) >> rng.choice([0, 31, 58], size)).astype(t) for t in INTEGERS]
    floats = [rng.normal(0, 5, size).astype(t) for t in FLOATS]
    floats[seed % 2][rng.integers(0, size, 3)] = np.nan, np.inf, 0
    keys = rng.choice([-LENGTH, -2, -1, 0, 1, 7, LENGTH - 2, LENGTH - 1], size).astype(("int8", "int64")[seed % 2])
    divisors = rng.choice([-7, -1, 1, 2, 3, 100], size).astype(INTEGERS[seed // 3 % 3])
    if hazard == "stray":
        keys[rng.integers(0, size, 12)] = rng.choice([LENGTH, LENGTH + 1, -LENGTH - 1], 12)
    if hazard == "zero":
        divisors[rng.integers(0, size, 12)] = 0
    return [*outputs, *bins, *integers, *floats, rng.random(size) < 0.5, keys, divisors]


def views(seed, arrays):
    """Along its last axis, each is dense, strided or reversed, with a margin on both sides."""
    rng, end = random.Random(seed), MARGIN + LENGTH
    layouts = [slice(MARGIN, end)] * 3 + [slice(MARGIN, end + LENGTH, 2), slice(end, MARGIN, -1)]
    return [array[..., rng.choice(layouts)] for array in arrays]


def result_of(symbol, left, right):
    result = eval(f"x {symbol} y", {"x": SAMPLES[left], "y": SAMPLES[right]})
    return type(result).__name__


@dataclass
class Scope:
    names: dict = field(default_factory=dict)  # the live variables, with their types
    fixed: frozenset = frozenset()  # those that are read after paths meet, and so keep their type
    pool: str = "abcd"  # the names that may be assigned
    indices: tuple = ()  # Python ints in range(n), or under 6
    own: str = ""  # the last two indices of the outputs that this code alone may touch
    exits: tuple = ()  # "break", "continue", or the type of a func's result
    depth: int = 0


class Writer:
    def __init__(self, seed):
        self.rng, self.lines, self.indent = random.Random(seed), [PROLOGUE], 0
        self.bins, self.divisors, self.result = bins_type(seed), INTEGERS[seed // 3 % 3], None

    def pick(self, *options):
        chosen = self.rng.choice([option for option in options if option])
        return chosen() if callable(chosen) else chosen

    def line(self, text):
        self.lines.append("    " * self.indent + text)

    @contextmanager
    def block(self, head):
        self.line(head + ":")
        self.indent += 1
        yield
        self.indent -= 1

    def any_type(self):
        return self.pick(*SAMPLES, "bool")

    def index(self, scope, depth):
        i, j = (self.pick(*scope.indices or ("u",)) for _ in range(2))
        linear = (i, i, f"{i} + 1", f"{i} - 2", f"-{i}", f"2 * {i}", f"{i} + {j}", f"{i} - {j}", f"n - {i}", f"{i} + u")
        computed = depth > 0 and (lambda: f"{self.value('int', scope, depth - 1)} % {2 * LENGTH} - {LENGTH}")
        return self.pick(*linear, f"-1 - {i}", "-u", computed, *[f"keys[{i}]"] * 3)

    def leaf(self, t, scope, depth):
        names = [name for name, kind in scope.names.items() if kind == t]
        if names and self.rng.random() < 0.6:
            return self.pick(*names)
        if t in ("int", "float"):
            return self.pick("u", "n", *scope.indices) if t == "int" else self.pick("s", "0.1", "1.5", "1e9")
        view = self.pick("", "", "", "", "[::-1]", "[:][:]")
        return f"x_{t}{view}[{self.index(scope, depth)}]"

    def value(self, t, scope, depth=2):
        if depth <= 0 or self.rng.random() < 0.15:
            return self.leaf(t, scope, depth)
        pick = self.pick

        def of(*kinds):
            return self.value(pick(*kinds), scope, depth - 1)

        def either():
            return f"{of(t)} if {of('bool')} else {of(t)}"

        def mixed():
            symbol = pick("+", "-", "*", t in FLOATS and "/")
            pairs = [pair for pair in product(SAMPLES, SAMPLES) if result_of(symbol, *pair) == t]
            pairs = [pair for pair in pairs if not ("int" in pair and t in INTEGERS[:2])]
            left, right = self.rng.choice(pairs)
            return f"{of(left)} {symbol} {of(right)}"

        def divisor():
            return f"divisors[{self.index(scope, 0)}]"

        forms = [either, t == self.result and (lambda: f"func({of('int')}, {of('float32')}, {INPUTS})")]
        if t == "bool":
            forms += [lambda: f"{of(*SAMPLES)} {pick('<', '>=', '!=')} {of(*SAMPLES)}"] * 2
            forms += [lambda: f"{of(t)} {pick('and', 'or', '&', '^')} {of(t)}", lambda: f"not {of(t)}"]
            forms += [lambda: f"{pick('u', *scope.indices)} {pick('<', '>', '==')} {pick('u', 'n - 2', '20')}"] * 2
        elif t == "int":
            forms += [lambda: f"{of(t)} {pick('+', '-')} {of(t)}", lambda: f"{of(t)} * {of(t)} % 1009"]
            forms += [lambda: f"int({of(*INTEGERS, 'bool')}) % 301 - 99", lambda: f"whole({of(*FLOATS, 'float')})"]
            forms += [lambda: f"{of(t)} {pick('//', '%')} int({divisor()})", lambda: f"max({of(t)}, {of(t)})"]
        elif t == "float":
            forms += [mixed, lambda: f"float({of(*SAMPLES)})", lambda: f"{of('int')} / int({divisor()})"]
        elif t in FLOATS:
            forms += [mixed, mixed, mixed, lambda: f"np.{t}({of(*SAMPLES)})", lambda: f"np.sqrt(abs({of(t)}))"]
            forms += [lambda: f"{of(t)} * {of(t)} {pick('+', '-')} {of(t)}", lambda: f"{of(t)} {pick('//', '%')} 0.7"]
            forms += [
                lambda: f"np.{pick('minimum', 'maximum')}({of(t)}, {of(t)}) + 0",
                lambda: f"{of(t)} * {of('bool')}",
            ]
        else:
            forms += [mixed, mixed, lambda: f"np.{t}({of(*INTEGERS)})", lambda: f"{pick('-', '~', 'abs')}({of(t)})"]
            forms += [lambda: f"{of(t)} {pick('+ 100', '* 3', '// 4', '% 5', '<< 2', '>> 1')}"]
            forms += [
                lambda: f"{of(t)} {pick('&', '|', '^')} {of(t)}",
                lambda: f"{pick('min', 'max')}({of(t)}, {of(t)})",
            ]
            if dividends := [left for left in INTEGERS if result_of("//", left, self.divisors) == t]:
                forms += [lambda: f"{of(*dividends)} {pick('//', '%')} {divisor()}"] * 2
            if t == "int64":
                forms += [lambda: f"wide({of('int')}) {pick('+', '-', '*')} {of(*INTEGERS[:2])}"] * 2
        return f"({pick(*forms)})"

    def assign(self, scope):
        names = self.rng.sample(scope.pool, self.rng.choice([1, 1, 2]))
        kinds = [scope.names[name] if name in scope.fixed else self.any_type() for name in names]
        values = [self.value(t, scope) + " % 1009" * (t == "int") for t in kinds]
        self.line(f"{', '.join(names)} = {', '.join(values)}")
        scope.names.update(zip(names, kinds, strict=True))

    def update(self, scope):
        if names := [name for name in scope.pool if scope.names.get(name) in (*INTEGERS, *FLOATS, "float")]:
            name, symbol = self.pick(*names), self.pick("+", "-", "*")
            t = scope.names[name]
            others = [other for other in SAMPLES if other != "int" or t not in INTEGERS]
            other = self.pick(*(o for o in others if name not in scope.fixed or result_of(symbol, t, o) == t))
            self.line(f"{name} {symbol}= {self.value(other, scope, 1)}")
            scope.names[name] = result_of(symbol, t, other)
        else:
            self.assign(scope)

    def keep(self, scope, slot, t, value):
        self.line(f"{'doubles' if 'float' in t else 'longs'}[{slot}, {scope.own}] += {value}")

    def store(self, scope):
        t = self.any_type()
        self.keep(scope, SLOTS - 1, t, self.value(t, scope))

    def scatter(self, scope):
        k, way = self.pick(f"keys[{self.pick(*scope.indices)}]", self.index(scope, 1)), self.pick(*UPDATES)
        row, value = UPDATES.index(way), self.value(self.bins, scope, 1)
        element = self.pick(f"bins[{row}, {k}]", f"bins[{row}][{k}]", f"bins.T[{k}, {row}]", f"bins[{row}, ::-1][{k}]")
        if self.rng.random() < 0.25:  # whole numbers, whose sum is the same in any order
            amount = f"{self.value('int', scope, 1)} % 9"
            self.line(self.pick(f"weights[{k}] -= {amount}", f"deposit(weights, {k}, {amount})"))
        elif way in ("min", "max"):
            self.line(f"{element} = {way}({element}, {value})")
        else:
            self.line(self.pick(f"{element} {way} {value}", f"{element} = {element} {way[0]} {value}"))

    def reduce(self, scope):
        if self.rng.random() < 0.6:
            self.line(f"total += {self.value(self.pick(*INTEGERS), scope, 1)}")
        else:
            self.line(f"mass += np.float32({self.value('int', scope, 1)} % 3 * {2**23} + 1)")

    def accumulate(self, scope):
        name, t = self.pick(*scope.pool), self.pick(*INTEGERS, *FLOATS)
        if name in scope.fixed:
            return
        scope.names.pop(name, None)
        k = f"k{scope.depth}"
        self.line(f"{name} = {'NOUGHT' if t in FLOATS else 'ZERO'}")
        with self.block(f"for {k} in range({self.pick('3', 'u')})"):
            self.line(f"{name} += {self.value(t, replace(scope, indices=(*scope.indices, k)), 1)}")
        self.line(f"{name} = np.{(t := 'float64' if t in FLOATS else 'int64')}({name})")
        scope.names[name] = t

    def leave(self, scope):
        with self.block(f"if {self.value('bool', scope, 1)}"):
            way = self.pick(*scope.exits)
            self.line(way if way in ("break", "continue") else f"return {self.value(way, scope, 1)}")

    def forget_one(self, scope):
        """Inside the next branch or loop, that name is free to take any type."""
        name = self.pick(*scope.pool)
        if name not in scope.fixed:
            scope.names.pop(name, None)

    def nested(self, scope, **changes):
        inner = replace(scope, names=dict(scope.names), fixed=frozenset(scope.names), depth=scope.depth + 1, **changes)
        self.body(inner, self.rng.randint(1, 2))
        self.assign(inner)

    def branch(self, scope):
        self.forget_one(scope)
        for head in self.rng.choice([["if"], ["if", "else"], ["if", "elif"]]):
            with self.block(head if head == "else" else f"{head} {self.value('bool', scope)}"):
                self.nested(scope)

    def repeat(self, scope):
        self.forget_one(scope)
        k, limit = f"k{scope.depth}", self.pick("2", "u", f"{self.value('int', scope, 1)} % 5")
        is_for = self.rng.random() < 0.7
        if not is_for:
            self.line(f"{k} = 0")
        with self.block(
            f"for {k} in range({self.pick(limit, limit + ', 0, -2')})" if is_for else f"while {k} < {limit}"
        ):
            if not is_for:
                self.line(f"{k} += 1")
            self.nested(scope, indices=(*scope.indices, k), exits=(*scope.exits, "break", "continue"))

    def body(self, scope, length):
        for _ in range(length):
            forms = [self.assign, self.update, self.accumulate, scope.exits and self.leave]
            forms += [self.store, self.scatter, self.scatter, self.reduce] * bool(scope.own)
            forms += [self.branch, self.repeat] * (scope.depth < 2)
            self.rng.choice([form for form in forms if form])(scope)

    def items(self, scope, length):
        self.assign(scope)
        self.body(scope, length)
        for slot, name in enumerate(scope.pool):
            if name in scope.names:
                self.keep(scope, slot, scope.names[name], name)

    def loop(self, is_last):
        """A parallel loop may not assign a name that a serial one has left behind."""
        item = Scope(indices=("i",), own="0, i", exits=("continue",))
        in_row = replace(item, indices=("row", "i", "i"), own="row, i")
        match self.pick("items", "items", "grid", "teams", is_last and "serial"):
            case "items" | "serial" as kind:
                with self.block(f"for i in {'range' if kind == 'serial' else 'ob.parallel'}(n)"):
                    self.items(item, 3)
            case "grid":
                with self.block(f"for row, i in ob.parallel({ROWS}, n)"):
                    self.items(in_row, 3)
            case "teams":
                with self.block(f"for row in ob.teams({ROWS})"):
                    self.items(team := Scope(pool="pq", indices=("row",), own="row, u", depth=1), 1)
                    with self.block("for i in ob.lanes(n)"):
                        self.items(replace(in_row, names=dict(team.names)), 2)
                    self.body(team, 1)

    def kernel(self):
        if self.rng.random() < 0.4:
            self.line("@ob.func")
            with self.block(f"def func(a, b, {INPUTS})"):
                result = self.any_type()
                self.body(scope := Scope({"a": "int", "b": "float32"}, exits=(result,), depth=1), 2)
                self.line(f"return {self.value(result, scope, 1)}")
            self.result = result
        self.line("@ob.kernel")
        with self.block(f"def kernel(longs, doubles, bins, weights, {INPUTS})"):
            self.line("total, mass = ZERO, NOUGHT")
            for is_last in self.rng.choice([[True], [False, True]]):
                self.loop(is_last)
            self.line("return total, mass")
        return "\n".join(self.lines) + "\n"


def source(seed):
    """The text of a module that defines `kernel`, given `np` and `ob`."""
    return Writer(seed).kernel()
