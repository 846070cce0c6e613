"""Each refusal names the user's file and line, underlines the fault and says what to do, on any device."""

import textwrap

import numpy as np
import pytest
from compiler.support import load

import outboard as ob

SURROUNDINGS = """
NAMES, WEIGHTS = ["a"], np.ones(3)
def plain(v): return v
@ob.struct
class Point:
    x: float
    count: int = 0
@ob.func
def forever(v): return forever(v - 1) if v else 0
@ob.func
def inner(v): return [v]
@ob.func
def outer(v): return inner(v)
@ob.kernel
def kernel(x, n):
"""

# A kernel's body with the fault between « and », then words that the message must hold.
REFUSALS = [
    ("y = «[1, 2]»", "a list is not part", "ob.local"),
    ("y = «{1: 2}»", "a dict is not part", "@ob.struct"),
    ("y = «[k for k in range(3)]»", "list comprehension", "tuple"),
    ("y = «lambda v: v»", "`lambda`", "@ob.func"),
    ("y = «f'{n}'»", "a string", "numbers"),
    ("y = «'größe'»", "`str`", "cannot live on a device"),
    ("größe = 1; y = («z := 1»)", "`:=`", "statement of its own"),
    ("«assert n, (n, n, n, n, n, n, n, n, n)»", "8 numbers at most", "Print the others"),
    ("assert n, «x»", "cannot be put into this text", "one number at a time"),
    ("«raise OSError»", "cannot raise `OSError`", "ValueError"),
    ("«raise ValueError(1, 2)»", "a class and one message", "Write"),
    ("«try:»\n    pass\nfinally:\n    pass", "`try`", "`if`"),
    ("«with x:»\n    pass", "`with`", "docs/language.md"),
    ("«global NAMES»", "`global`", "Return the value"),
    ("«import os»", "`import`", "top of the file"),
    ("«del n»", "`del`", "Leave it out"),
    ("«yield n»", "`yield`", "docs/language.md"),
    ("«def f(): pass»", "nested `def`", "@ob.func"),
    ("«while n:»\n    pass\nelse:\n    pass", "`else` on a loop", "flag"),
    ("y = «NAMES»[0]", "`NAMES` is a `list`, which cannot live on a device", "tuple"),
    ("y = «WEIGHTS»[0]", "`WEIGHTS` is an array from outside", "argument"),
    ("y = «100000000000000000000»", "more than 64 bits", "Integers have 64 bits"),
    ("«ob.atomic_add(x, 0, 1, team_only=True)»", "`team_only` needs a team", "ob.teams"),
    ("«ob.atomic_add(x, 0, 1, team_only=n)»", "known at compile time", "True or False"),
    ("y = «missing»", "`missing` is not defined"),
    ("y = «y» + 1", "before it has a value", "Give it one"),
    ("for k in range(n):\n    y = «y» + 1", "before it has a value", "Give it one"),
    ("while n:\n    y = «y» if n > 1 else y", "before it has a value", "Give it one"),
    ("for i in ob.parallel(n):\n    if i:\n        x[i] = «y»\n    y = 1", "before it has a value", "Give it one"),
    ("y = «plain(n)»", "plain Python function", "@ob.func"),
    ("«kernel(x, n)»", "cannot launch another", "@ob.func"),
    ("y = «np.zeros(3, order='F')»", "wrong arguments for `np.zeros`", "order"),
    ("y = «x.sum(axis=int(x[0]))»", "an axis must be known at compile time", "literal"),
    ("y = «x.sum(axis=1)»", "axis 1 is out of bounds"),
    ("y = «x.argpartition»()", "no attribute `argpartition`"),
    ("y = «x[x]»", "must hold integers or bools"),
    ("«x += 1j»", "does not put a result of complex128 into an array of float64", "astype"),
    ("for i in ob.parallel(n):\n    y = «x[x > i].cumsum()»", "top level", "np.where"),
    ("for i in ob.teams(n):\n    y = «np.linalg.cholesky(np.eye(n))»", "top level", "ob.linalg"),
    ("for i in ob.teams(n):\n    y = «np.empty(i)»", "known when the teams start", "ob.scratch"),
    ("y = «np.lexsort(x)»", "`np.lexsort` is not available", "docs/language.md"),
    ("y = «np.fft.fft(x, norm='ortho')»", "`np.fft.fft` is not available"),
    ("y = «np.random.rand(n)»", "not available", "ob.random"),
    ("y = «x.dtype(1)»", "`x.dtype` is not available"),
    ("y = «math.sqr»(n)", "no attribute `sqr`", "Did you mean `sqrt`"),
    ("y = «x.shap»", "no attribute `shap`", "Did you mean `shape`"),
    ("y = «np.sqrt(n, n)»", "wrong arguments for `np.sqrt`"),
    ("y = «math.gcd(x[0], n)»", "`math.gcd` cannot take these arguments"),
    ("y = «inner(n, n)»", "wrong arguments for `inner`"),
    ("«y: np.float46 = 1»", "annotation `np.float46`", "Correct"),
    ("y = x[«n / 2»]", "an index must be an integer, not float", "`//`"),
    ("y = «x[0, 0]»", "2 indices are too many"),
    ("y = «x.shape[1]»", "outside a tuple of length 1"),
    ("y = «x & 1»", "`&` does not apply", "astype"),
    ("y = «x[0] & 1»", "`&` does not apply to float64 and int"),
    ("y = «1j < n»", "no order", "abs"),
    ("y = «math.sin(1j)»", "must be real", ".real"),
    ("«x[0]» = 1j", "cannot become float64", ".real"),
    ("«x[0]» = x", "must be a number", "Index it"),
    ("if «x»:\n    pass", "a condition must be a number", "Index it"),
    ("y = 1\nif n:\n    y = (1, 2)\nz = «y»", "`y` is a tuple", "int on another", "a name for each type"),
    ("y = 1\nwhile n:\n    y = («y», 2)", "`y` is int on one path", "a name for each type"),
    ("y = «np.uint64(n) if n else -1»", "no type holds both", "`int(...)`"),
    ("y = «(1, 2) if n else 3»", "either a tuple", "same type"),
    ("«a, b» = 1, 2, 3", "cannot be unpacked into 2"),
    ("if n:\n    return 1\n«return 1, 2»", "another path returns int", "one type"),
    ("«if n:»\n    return 1", "without a result", "every path"),
    ("«return ob.local(3, float)»", "ends with its kernel", ".copy()"),
    ("«return math»", "cannot return `math`", "arrays of numbers"),
    ("p = Point(1.0)\n«p.x» = 2", "cannot be changed", "ob.replace"),
    ("p = «Point(1.0, 2.5)»", "`Point.count` is declared int, but is float", "Convert"),
    ("p = «Point(1.0) + 1»", "does not apply to a Point", "__add__"),
    ("p = «ob.replace(Point(1.0), z=1)»", "'z'"),
    ("for v in «n»:\n    pass", "needs a tuple"),
    ("y = 0\nfor i in ob.parallel(n):\n    «y» = x[i]", "many items would write it at once", "`y = max(y, ...)`"),
    ("y = 0\nfor i in ob.parallel(n):\n    «y» = 2 * y + x[i]", "comes from outside", "`y += ...`"),
    ("y = 0\nfor i in ob.parallel(n):\n    «y» = x[i] - y", "comes from outside"),
    ("y = 0\nfor i in ob.parallel(n):\n    y += 1\n    x[i] = «y»", "being reduced", "after the loop"),
    ("y = 0\nfor i in ob.parallel(n):\n    y += 1\n    «y» *= 2", "two different ways", "a variable for each"),
    ("y = (0, 0)\nfor i in ob.parallel(n):\n    «y» += (1, 2)", "does not combine tuples", "`@ob.reducer`"),
    ("y = (0, 0)\nfor i in ob.parallel(n):\n    «y = min(y, i)»", "cannot also hold"),
    ("for i, j in ob.parallel(n, n, tile=«8»):\n    pass", "its tile needs 2 sides"),
    ("for t in ob.teams(n):\n    y = 0\n    for j in ob.lanes(n):\n        «y» = j", "comes from outside"),
    ("for i in ob.parallel(n):\n    «x[i + 1]» = x[i]", "that another reads", "second array", "`range`"),
    ("for i in ob.parallel(n):\n    «x[0]» = 2 * x[0] + i", "that another reads", "no order"),
    ("for i in «ob.parallel(0, n)»:\n    pass", "not a start and a stop", "ob.parallel(stop - start)"),
    ("for i in ob.parallel(n):\n    y = i\nreturn «y»", "which has ended", "Store it in an array"),
    ("for i in ob.parallel(n):\n    pass\nreturn «i»", "which has ended"),
    ("for i in ob.parallel(n):\n    «break»", "`break` cannot leave a parallel loop", "`continue`"),
    ("for i in ob.teams(n):\n    «return»", "`return` cannot leave a parallel loop"),
    ("for i in ob.parallel(«x.shape»):\n    pass", "an extent must be an integer", "`*`"),
    ("for j in «ob.lanes(n)»:\n    pass", "outside a team", "ob.teams"),
    ("for i in ob.parallel(n):\n    for j in «ob.parallel(n)»:\n        pass", "inside `ob.parallel`", "(n, m)"),
    ("for t in ob.teams(n):\n    for j in «ob.parallel(n)»:\n        pass", "inside `ob.teams`", "ob.lanes"),
    ("y = «ob.parallel(n)»", "only right after the `in`"),
    ("y = «ob.scratch(n, float)»", "belongs to a team", "ob.local"),
    ("for t in ob.teams(n):\n    y = «ob.scratch(t, float)»", "same for every team", "arguments"),
    ("y = «ob.local(n, float)»", "positive constant", "ob.scratch"),
    ("y = «ob.local(10**6, float)»", "limit of 65536 bytes", "ob.scratch"),
    ("y = «np.where(x > 0, x)»", "either both `x` and `y` or neither"),
    ("y = «np.roll(n, 1)»", "needs an array"),
    ("y = «np.triu(n)»", "needs an array"),
    ("y = «np.eye(())»", "an extent must be a number"),
    ("y = «np.diff(x, -1)»", "cannot be -1"),
    ("y = «np.round(x, 400)»", "400 decimals"),
    ("«np.copyto((1, 2), 3)»", "an array to copy into"),
    ("«ob.atomic_or(x, 0, 1)»", "does not apply to a 1-dimensional array of float64"),
]


def refusal(kernel, *args):
    with pytest.raises(ob.CompileError) as caught:
        kernel(*args)
    return caught.value


def with_body(path, body):
    return load(path, SURROUNDINGS + textwrap.indent(body, "    "))["kernel"]


@pytest.mark.parametrize("case", REFUSALS, ids=lambda case: case[0].encode("ascii", "ignore").decode())
def test_a_refusal_gives_place_reason_and_advice(device, tmp_path, case):
    body, *words = case
    path = tmp_path / "user.py"
    error = refusal(with_body(path, body.replace("«", "").replace("»", "")), device.zeros(3), 2)
    number, marked = next((k, line.strip()) for k, line in enumerate(body.splitlines()) if "«" in line)
    before, fault, after = marked.replace("»", "«").split("«")
    line = SURROUNDINGS.count("\n") + 1 + number
    assert (error.filename, error.lineno) == (str(path), line)
    head, code, carets = str(error).splitlines()[:3]
    assert head.startswith(f"{path}:{line}: ")
    assert (code, carets) == (f"    {before}{fault}{after}", " " * (4 + len(before)) + "^" * len(fault))
    assert [word for word in words if word not in str(error)] == []


def test_an_error_in_a_func_shows_the_calls_that_lead_there(device, tmp_path):
    path = tmp_path / "user.py"
    lines = str(refusal(with_body(path, "y = outer(n)"), device.zeros(3), 2)).splitlines()
    assert lines[0].startswith(f"{path}:11: a list")
    assert lines[-2:] == [
        f"Called from {path}:13: def outer(v): return inner(v)",
        f"Called from {path}:16: y = outer(n)",
    ]


def test_recursion_is_refused(device, tmp_path):
    message = str(refusal(with_body(tmp_path / "user.py", "y = forever(n)"), device.zeros(3), 2))
    assert "`forever` calls itself" in message and "loop" in message and len(message.splitlines()) < 8


@ob.kernel
def takes(anchor, thing):
    pass


@pytest.mark.parametrize(
    "thing, words",
    [
        ([1.0], "`thing` is a `list`"),
        ("text", "`thing` is a `str`"),
        ((1, {}), "`thing[1]` is a `dict`"),
        (2**64, "more than 64 bits"),
        (lambda v: v, "Decorate it with `@ob.func`"),
        (np.array(["a"]), "has dtype <U1"),
        (np.zeros(2, ">f8"), "has dtype >f8"),
        (np.zeros(2, "f4,i4"), "dtype=YourStruct"),
        (np.ma.array([1.0]), "`MaskedArray`"),
        (np.zeros(17, np.uint8)[1:].view(np.float64), "not aligned"),
    ],
)
def test_an_argument_that_cannot_live_on_a_device_is_refused_by_name(device, thing, words):
    error = refusal(takes, device.zeros(1), thing)
    assert words in str(error)
    assert error.filename == __file__ and "def takes(anchor, thing):\n" + " " * 22 + "^^^^^\n" in str(error)


def test_only_a_def_with_source_can_be_a_kernel(device):
    names = {}
    exec("def hidden(x): pass", names)
    assert "cannot be read" in str(refusal(ob.kernel(names["hidden"]), device.zeros(1)))
    assert "Write it with `def`" in str(refusal(ob.kernel(lambda x: 0), device.zeros(1)))


def test_code_nested_too_deeply_is_refused(device, tmp_path):
    error = refusal(with_body(tmp_path / "user.py", "return " + "+".join("n" * 600)), device.zeros(1), 2)
    assert "too deeply" in str(error) and error.lineno == 14


def test_a_negative_integer_power_is_an_error_at_its_line(device, tmp_path):
    with pytest.raises(ValueError, match="user.py:16: an integer cannot be raised to a negative power"):
        with_body(tmp_path / "user.py", "return 2**-n")(device.zeros(1), 2)


def test_a_reducer_must_be_declared_and_may_only_compute():
    def join(a, b):
        while b:
            a, b = b, a % b
        return a

    @ob.kernel
    def fold(x, join):
        total = 0
        for i in ob.parallel(len(x)):
            total = join(total, x[i])
        return total

    with pytest.raises(ob.CompileError, match="decorate it with `@ob.reducer`"):
        fold(np.ones(3, int), ob.func(join))
    with pytest.raises(ob.CompileError, match="not loop or touch an array"):
        fold(np.ones(3, int), ob.reducer(join))
    with pytest.raises(TypeError, match="must take two values"):
        ob.reducer(lambda a: a)


@pytest.mark.parametrize(
    "loop, make, inside, after",
    [
        ("parallel", "local", "x[i] += kept[0]; kept = new", "pass"),
        ("parallel", "local", "kept = new if k == 1 else kept", "x[i] = kept[0]"),
        ("parallel", "local", "if k == 1: kept = new[1:]; x[i] = 0", "x[i] = kept[0]"),
        ("parallel", "local", "before, kept = kept, new", "x[i] = before[0]"),
        ("teams", "scratch", "x[i] += kept[0]; kept = new", "pass"),
    ],
)
def test_an_array_of_an_earlier_iteration_is_refused(tmp_path, loop, make, inside, after):
    body = f"""
        for i in ob.{loop}(len(x)):
            kept = {"x" if make == "scratch" else "ob.local(2, float)"}
            for k in range(n):
                new = ob.{make}(2, float)
                {inside}
            {after}
        """
    error = refusal(with_body(tmp_path / "user.py", textwrap.dedent(body)), np.zeros(3), 2)
    assert "`kept` would carry an array out of the iteration" in str(error) and "copy the elements" in str(error)
