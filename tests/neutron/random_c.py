"""Random TRACE sections that are defined C: no overflow, no stray index, and loops that end."""

import random

SHARE = """
#ifndef RANDOM_C
#define RANDOM_C
typedef struct { double a; int k; double w[3]; } Pair;
static double mix(double *to, double by) { if (by > 0.5) return *to += 1; *to *= 0.5; return by; }
static int first_above(const double *row, int count, double level) {
  for (int i = 0; i < count; i++) if (row[i] > level) return i;
  return -1;
}
static Pair bumped(Pair given, int by) { given.k += by; given.w[by & 1] = given.a; return given; }
#endif
"""
DECLARE = "double *table; double **rows; double scratch; Pair fixed[2];"
INITIALIZE = """
table = malloc(40 * sizeof *table), rows = malloc(5 * sizeof *rows);
for (int i = 0; i < 40; i++) table[i] = i % 13 == 7 ? -0.3 : i / 40.0;
for (int i = 0; i < 5; i++) rows[i] = calloc(30, sizeof **rows);
for (int i = 0; i < 150; i++) rows[i / 30][i % 30] = (i % 30 + i / 30) / 31.0;
fixed[0] = (Pair){0.25, 3, {1, 2, 3}}, fixed[1] = (Pair){-2, 8, {4, 5}};
"""
REALS = ["a", "b", "c", "scratch", "s.a", "s.w[1]", "small[2]", "large[5]", "(*q)"]
WHOLES = ["k", "m", "s.k", "u", "h"]


class Writer:
    def __init__(self, seed):
        self.random, self.names = random.Random(seed), 0

    def pick(self, *options):
        chosen = self.random.choice(options)
        return chosen() if callable(chosen) else chosen

    def index(self, size, depth):
        return f"({self.whole(depth - 1)} % {size} + {size}) % {size}"

    def whole(self, depth=2):
        if depth <= 0:
            return self.pick("k", "m", "s.k", "h", "(int)(u & 63)", "3", "-7", "count")
        a, b = (lambda: self.whole(depth - 1)), (lambda: self.whole(depth - 1))
        return self.pick(
            a,
            lambda: f"({a()} {self.pick('+', '-', '&', '|', '^')} {b()})",
            lambda: f"({a()} * {b()} % 101)",
            lambda: f"({a()} {self.pick('/', '%')} (abs({b()}) + 1))",
            lambda: f"({a()} >> 1)",
            lambda: f"(int)(20 * sin({self.real(depth - 1)}))",
            lambda: f"({self.test(depth - 1)})",
            lambda: f"first_above({self.pick('table', f'rows[{self.index(5, depth)}]')}, 30, {self.real(depth - 1)})",
        )

    def real(self, depth=2):
        if depth <= 0:
            return self.pick(*REALS, "0.5", "level", "r->a")
        a, b = (lambda: self.real(depth - 1)), (lambda: self.real(depth - 1))
        return self.pick(
            a,
            lambda: f"({a()} {self.pick('+', '-')} {b()})",
            lambda: f"({a()} * 0.25 * {self.whole(0)})",
            lambda: f"({a()} / (1 + fabs({b()})))",
            lambda: f"({self.test(depth - 1)} ? {a()} : {self.pick(b, lambda: self.whole(0))})",
            lambda: f"(float){a()}",
            lambda: self.element(depth),
            lambda: f"table[{self.index(40, depth)}]",
            lambda: f"rows[{self.index(5, depth)}][{self.index(30, depth)}]",
            lambda: f"fixed[{self.index(2, depth)}].w[{self.index(3, 1)}]",
        )

    def element(self, depth):
        name, size = self.pick(("small", 3), ("large", 12), ("s.w", 3))
        return f"{name}[{self.index(size, depth)}]"

    def test(self, depth=2):
        plain = (
            lambda: f"{self.real(depth - 1)} {self.pick('<', '>=')} {self.real(0)} + 0.001",
            lambda: f"{self.whole(depth - 1)} {self.pick('<', '==', '!=')} {self.whole(0)}",
            f"q {self.pick('==', '!=')} &a",
        )
        joined = lambda: f"({self.test(depth - 1)} {self.pick('&&', '||')} !({self.test(depth - 1)}))"  # noqa: E731
        return self.pick(*plain, *[joined] * (depth > 0))

    def block(self, depth, jumps):
        return "{ " + " ".join(self.statement(depth - 1, jumps) for _ in range(self.random.randint(1, 3))) + " }"

    def statement(self, depth, jumps):
        self.names += 1
        i, looping = f"i{self.names}", (*jumps, "break;", "continue;")
        simple = (
            lambda: f"{self.pick(*REALS, lambda: self.element(2))} {self.pick('=', '+=', '-=')} {self.real()};",
            lambda: f"{self.pick(*WHOLES)} = {self.whole()} % 90;",
            lambda: f"{{ double got = mix({self.pick('&b', 'q', 'small + 1')}, rand01()); c = got; }}",
            lambda: f"q = {self.pick('&a', '&b', 'small + 1')};",
            lambda: f"r = {self.pick('fixed', 'fixed + 1')};",
            lambda: f"s = {self.pick('*r', f'bumped(s, {self.index(4, 1)})')};",
            lambda: f"if ({self.test()}) {self.pick(*jumps)}",
            lambda: f"{{ int j = 0; while (j < 30 && rows[{self.index(5, 1)}][j] < {self.real(0)}) j++; m = j; }}",
        )
        nested = (
            lambda: f"if ({self.test()}) {self.block(depth, jumps)} else {self.block(depth, jumps)}",
            lambda: (
                f"for (int {i} = 0, n = {self.pick('2', 'count', '40', self.index(4, 1))}; {i} < n; {i}++) "
                + self.block(min(depth, 2), looping)
            ),
            lambda: f"{{ int {i} = 0; do {self.block(depth, looping)} while (++{i} < 3 && {self.test()}); }}",
            lambda: (
                f"switch ({self.index(4, 2)}) {{ case 0: {self.block(depth, jumps)} "
                f"default: {self.block(depth, jumps)} break; case 2: {self.block(depth, (*jumps, 'break;'))} }}"
            ),
            lambda: f"{{ {self.block(depth, (*jumps, f'goto past{i};'))} k++; past{i}: m--; }}",
            lambda: (
                f"{{ int {i} = 0; again{i}: {self.block(depth, jumps)} "
                f"if ({i}++ < 2 && {self.test()}) goto again{i}; }}"
            ),
        )
        return self.pick(*simple, *nested * (depth > 0))


def trace(seed, is_passing=False):
    """It ends with `NOTE`s of its variables. One that `is_passing` starts from the ray, and leaves their sum in it."""
    writer = Writer(seed)
    start = """double a = rand01(), b = randpm1(), c = 0, small[3] = {a, 2}, large[12] = {b, [4] = 1}, *q = &a;
        int k = 9 * rand01(), m = 2; unsigned u = -k; char h = 100; Pair s = {a, k}, *r = fixed; scratch = b;"""
    body = "\n".join(writer.statement(3, ("goto end;",)) for _ in range(6))
    noted = [*REALS, *WHOLES, "small[0] + small[1]", "large[0] + large[11]", "s.w[0] + s.w[2]", "r->k"]
    if is_passing:
        start = start.replace("9 * rand01()", "9 * sz").replace("rand01()", "sx").replace("randpm1()", "sy")
        return f"{start}\n{body}\nend: sz = {' + '.join(noted)};"
    return f"{start}\n{body}\nend: {' '.join(f'NOTE({k}, {name});' for k, name in enumerate(noted))}"
