"""Translated WHEN and EXTEND code against the C compiler's reading of the same text."""

import inspect
import subprocess
from pathlib import Path

import numpy as np
import pytest

import outboard as ob
from outboard import Vec
from outboard.neutron import translation
from outboard.neutron.model import Code, Place
from outboard.neutron.rays import Context, Ray
from outboard.neutron.site import Unsupported
from outboard.neutron.tracing.hooks import Scope

RAYS = 101
RAY = "x y z vx vy vz t sx sy sz p".split()
VARIABLES = {"n": "int", "m": "long", "c": "char", "f": "float"} | {f"a{k}": "double" for k in range(10)}
ROWS = [*RAY, "SCATTERED", *VARIABLES, "absorbed", "restored"]
SCOPE = Scope(
    {"steps": "int", "width": "double", "name": "string"},
    frozenset({"three", "half", "zero", "table", "box", "nothing", "xmin"}),
    {name: (ROWS.index(name), kind) for name, kind in VARIABLES.items()},
    frozenset({"xmin", "radius"}),
)
PRELUDE = """
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
struct { int steps; double width; const char *name; } given = {4, 2.5, "abc"};
int three = 3; volatile int zero = 0; double half = 0.5, table[] = {1.5, -2}; char *volatile nothing = 0;
struct { int count; } box = {7};
#define INSTRUMENT_GETPAR(a) (given.a)
#define PI M_PI
#define SQR(a) ((a) * (a))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define SIGN(a) ((a) > 0 ? 1 : -1)
#define ABSORB do { absorbed = 1; goto done; } while (0)
#define SCATTER SCATTERED++
#define RESTORE_NEUTRON(...) restored = 1
#define ALLOW_BACKPROP back = 1
#define FLY(d) x += vx * (d), y += vy * (d), z += vz * (d), t += (d), back = 0
#define PROP_Z0 do { double d = -z / vz; if (d < 0 && !back) ABSORB; FLY(d); z = 0; } while (0)
#define PROP_DT(d) do { if ((d) < 0 && !back) { restored = 1; ABSORB; } FLY(d); } while (0)
#define NORM(a, b, c) do { double l = sqrt(a * a + b * b + c * c); if (l) a /= l, b /= l, c /= l; } while (0)
"""
ARITHMETIC = """
    a0 = n / 2 + n / three + n / half + n / 2.0 + 7 / 2 * x + m / INSTRUMENT_GETPAR(steps);  /* each by C's types */
    a1 = n % 3 + (m & 6) + (m ^ 5 | 1) + (abs(n) << 2) + (n >> 1) + ~n + -n / box.count;
    a2 = (int) (x * 10) + round(n / 2.) + abs(y * 3) + (x > 0 ? n : three) / 2 + (x > 0 ? n : half) / 2;
    a3 = !n + (x > 0) / 2 + (x < y == n > 0) + (n && x || !m) + SIGN(x) + MIN(n, 2) / 2 + MAX(x, y) + SQR(z - 1);
    a4 = atan2(x, y) * 180 / PI + pow(x, 2) + fmin(sqrt(x), 0.5) + floor(y) + table[1] + 'A' + 0x10 + 1e-1f;
    int k = 10 * y, j; double q = k;
    j = k++ + 1; a5 = --j + k; k /= 2; q /= 2; a6 = k + q;
    { double k = 0.25; a7 = k; } a7 += k;
    a8 = a9 = n = 2.75 * n;
    c = 50 * m, f = x / 3;
    if (x > 0 && (m = 9)) t = 1; else if (y > 0) t = n > 0 ? (p *= 2) : (sx = 3); else ;
    if (zero) p = 10 / zero + strlen(nothing);
    if (x > 0 && zero && 10 / zero) p = 0;
    NORM(vx, vy, vz);
"""
FATES = """
    if (x > 0.8) ABSORB;
    n = 1; SCATTER;
    if (y > 0.5) { ALLOW_BACKPROP; }
    PROP_Z0;
    if (SCATTERED > 2) RESTORE_NEUTRON(INDEX_CURRENT_COMP, x, y, z, vx, vy, vz, t, sx, sy, sz, p);
    SCATTERED *= 2;
    double dt = a0 + 0.5;
    PROP_DT(dt);
    m = INSTRUMENT_GETPAR(steps == 4);
"""
CONDITION = '(n / steps == 1 || fabs(x) < width / 10) && name && !strcmp(name, "abc") || SCATTERED > 2'


def code(text):
    return Code(text, Place(Path("test.instr"), 1))


def extend(text):
    return translation.extend((code(text),), SCOPE)


@pytest.fixture(scope="module")
def start():
    random = np.random.default_rng(1)
    state = random.uniform(-1, 1, (len(ROWS), RAYS))
    for name in ("n", "m", "c"):
        state[ROWS.index(name)] = random.integers(-9, 10, RAYS)
    state[ROWS.index("SCATTERED")] = random.integers(0, 4, RAYS)
    state[ROWS.index("f")] = state[-2:] = 0
    return state


def in_c(folder, block, hook, state):
    """The hook's constants, and the state after `block`."""
    kinds = dict.fromkeys(ROWS, "double") | VARIABLES | {"SCATTERED": "int"}
    source = f"""{PRELUDE} int main(void) {{
        {"".join(f'printf("%.17g ", (double) ({constant.text}));' for constant in hook.constants)}
        for (double row[{len(ROWS)}]; fread(row, sizeof row, 1, stdin);) {{
            int back = 0; {"".join(f"{kinds[name]} {name} = row[{k}];" for k, name in enumerate(ROWS))}
            {{ {block} }}
            done: {"".join(f'printf("%.17g ", (double) {name});' for name in ROWS)}
        }} }}"""
    subprocess.run(
        ["cc", "-w", "-fsigned-char", "-xc", "-", "-o", folder / "c", "-lm"], input=source.encode(), check=True
    )
    printed = subprocess.run([folder / "c"], input=state.T.tobytes(), capture_output=True, check=True).stdout
    numbers, count = np.array(printed.split(), float), len(hook.constants)
    return tuple(numbers[:count].tolist()), numbers[count:].reshape(-1, len(ROWS)).T


@ob.func
def ray_at(s, i):
    position, velocity = Vec(s[0, i], s[1, i], s[2, i]), Vec(s[3, i], s[4, i], s[5, i])
    context = Context(None, 1, i, 0, i, 0, 0, s, i)
    return Ray(position, velocity, s[6, i], Vec(s[7, i], s[8, i], s[9, i]), s[10, i], s[11, i], False, False, context)


@ob.kernel
def apply(function, values, s):
    for i in ob.parallel(s.shape[1]):
        ray = function(ray_at(s, i), values)
        r, v, spin = ray.position, ray.velocity, ray.spin
        for row, value in enumerate((r.x, r.y, r.z, v.x, v.y, v.z, ray.time, spin.x, spin.y, spin.z, ray.p)):
            s[row, i] = value
        s[11, i], s[-2, i], s[-1, i] = ray.scattered, ray.absorbed, ray.restored


@ob.kernel
def decide(function, values, s):
    for i in ob.parallel(s.shape[1]):
        s[-1, i] = function(ray_at(s, i), values)


@pytest.mark.parametrize("block", [ARITHMETIC, FATES], ids=["arithmetic", "fates"])
def test_an_extend_does_what_its_c_does(device, tmp_path, start, block):
    hook, state = extend(block), device.array(start)
    values, expected = in_c(tmp_path, block, hook, start)
    apply(hook.function, values, state)
    found, alive = state.numpy(), expected[-2] == 0
    assert alive.sum() > 10
    for row, name in enumerate(ROWS):
        rays = alive if name in RAY else slice(None)  # where an absorbed ray is does not matter
        np.testing.assert_allclose(found[row, rays], expected[row, rays], rtol=1e-12, atol=1e-13, err_msg=name)
    assert hook.sets_spin == ("sx =" in block)


def test_a_when_does_what_its_c_does(device, tmp_path, start):
    hook, state = translation.when(code(CONDITION), SCOPE), device.array(start)
    seen = "int steps = given.steps; double width = given.width; const char *name = given.name;"
    values, expected = in_c(tmp_path, f"{seen} restored = {CONDITION};", hook, start)
    decide(hook.function, values, state)
    assert 10 < expected[-1].sum() < RAYS - 10
    assert (state.numpy()[-1] == expected[-1]).all()


def test_random_numbers_are_independent_and_have_their_distributions():
    hook = extend("x = rand01(); y = randpm1(); z = randtriangle(); vx = randnorm(); vy = rand0max(2); vz = rand01();")
    state = np.zeros((len(ROWS), 40_000))
    apply(hook.function, (2.0,), state)
    np.testing.assert_allclose(state[:6].mean(1), [0.5, 0, 0, 0, 1, 0.5], atol=0.02)  # four standard errors
    np.testing.assert_allclose(state[:6].var(1), [1 / 12, 1 / 3, 1 / 6, 1, 1 / 3, 1 / 12], rtol=0.03)
    np.testing.assert_allclose(np.corrcoef(state[:6]), np.eye(6), atol=0.02)


def test_blocks_of_one_shape_share_a_function():
    first, second = extend("if (SCATTERED) n = 1;"), extend("if(SCATTERED) /* another */ n = three * 2.5 + 1;")
    assert first.function is second.function
    assert first.constants != second.constants


def test_a_when_that_no_ray_changes_is_one_constant():
    hook = translation.when(code('name && strcmp(name, "x") && three > 2'), SCOPE)
    assert hook.function is None
    assert len(hook.constants) == 1


def test_no_text_of_the_users_enters_the_python():
    hook = extend('double __import__ = 4242 + x; if (x > strlen("os")) p = __import__;')
    source = inspect.getsource(hook.function)
    assert not any(word in source for word in ("__import__", "4242", "strlen"))


@pytest.mark.parametrize(
    ("block", "reason"),
    [
        ('printf("%g", x);', "calls printf"),
        ("three = 1;", "writes `three`, which all rays share"),
        ("table[0] += p;", "writes `table[0]`"),
        ("p = table[n];", "indexes `table`"),
        ("p = xmin;", "the component's own `xmin`"),
        ("p = width;", "uses `width`"),
        ("while (x > 0) x -= 1;", "uses `while`"),
        ("static int count;", "uses `static`"),
        ("unsigned k = n;", "the type unsigned"),
        ("double r[3];", "near `r [ 3`"),
        ("Coords here;", "near `Coords here"),
        ("f(&x);", "a pointer"),
        ("#ifdef A\n x = 1;\n#endif", "a preprocessor line"),
        ("if (x > 0) ALLOW_BACKPROP;", "ALLOW_BACKPROP"),
        ("PROP_DT(z / vz);", "PROP_DT"),
        ("if (x > 0) {", "not translated"),
        ("x = " + "(" * 500 + "y" + ")" * 500 + ";", "nests deeper"),
        ("x = y" + " + y" * 500 + ";", "nests deeper"),
        ("x = " + "SQR(" * 20 + "y" + ")" * 20 + ";", "operations"),
    ],
    ids=range(19),
)
def test_other_c_is_refused_with_a_reason(block, reason):
    with pytest.raises(Unsupported, match="its EXTEND") as refusal:
        extend(block)
    assert reason in str(refusal.value)
