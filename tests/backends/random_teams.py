"""Writes random kernels that mix serial code, teams and lanes, with every kind of dependence between them.

All numbers are integers, and no two items or teams touch the same element unless atomically, so every device must
give exactly the same result.
"""

import random

WIDTH = 70


class Writer:
    def __init__(self, seed):
        self.random, self.lines, self.depth, self.count = random.Random(seed), [], 1, 0

    def line(self, text):
        self.lines.append("    " * self.depth + text)

    def fresh(self, stem):
        self.count += 1
        return f"{stem}{self.count}"

    def value(self, numbers, arrays):
        def term():
            number = self.random.choice(numbers)
            kinds = [number, str(self.random.randrange(9))]
            return self.random.choice(kinds + [f"{array}[({number} * 3 + 1) % {WIDTH}]" for array in arrays])

        return f"({term()} {self.random.choice('+-*^')} {term()}) % 101"

    def nest(self, head, *context, **more):
        self.line(head)
        self.depth += 1
        self.block(*context, **more)
        self.depth -= 1

    def block(self, variables, numbers, arrays, loop, in_loop=False):
        """Serial or team code. `loop` writes the parallel loops that it may hold."""
        choose, context = self.random.choice, (variables, numbers, arrays, loop)
        for _ in range(self.random.randint(1, 4)):
            value, place = self.value(numbers, arrays), f"{choose(numbers)} % {WIDTH}"
            kind = choose(["set", "store", "atomic", "loop", "loop"] + ["if", "for", "leave"] * (self.depth < 5))
            if kind == "set":
                self.line(f"{choose(variables)} = {value}")
            elif kind == "store":
                self.line(f"{choose(arrays)}[{place}] = {value}")
            elif kind == "atomic":
                self.line(f"{choose(variables)} = ob.atomic_add({choose(arrays)}, {place}, {value}) % 101")
            elif kind == "loop":
                loop(variables, numbers, arrays)
            elif kind == "if":
                self.nest(f"if {value} % 3:", *context, in_loop)
                if self.random.random() < 0.4:
                    self.nest("else:", *context, in_loop)
            elif kind == "for":
                k = self.fresh("k")
                self.nest(f"for {k} in range({value} % 4):", variables, [*numbers, k], arrays, loop, in_loop=True)
            elif in_loop:
                self.line(f"if {value} % 4 == 0: {choose(['break', 'continue'])}")
            else:
                self.line(f"if {value} % 9 == 0: {'continue' if loop == self.lanes else 'return u, -v'}")

    def items(self, kind, variables, numbers, arrays):
        target, total, j = self.random.choice(arrays), self.random.choice(variables), self.fresh("j")
        extent = self.random.choice([str(WIDTH), str(WIDTH), "12", f"{self.value(numbers, arrays)} % {WIDTH}"])
        inputs = [j, j, *(number for number in numbers if number != total)], [a for a in arrays if a != target]
        self.line(f"for {j} in ob.{kind}({extent}):")
        effects = [
            f"{target}[({j} + {self.random.randrange(WIDTH)}) % {WIDTH}] += {self.value(*inputs)}",
            self.random.choice([f"{total} += {self.value(*inputs)}", f"{total} = max({total}, {self.value(*inputs)})"]),
        ]
        for effect in self.random.sample(effects, self.random.randint(1, 2)):
            self.line(f"    {effect}")

    def lanes(self, *context):
        self.items("lanes", *context)

    def top_level(self, variables, numbers, arrays):
        if self.random.random() < 0.4:
            self.items("parallel", variables, numbers, arrays)
            return
        t, p, q, s, own, j = map(self.fresh, ["t", "p", "q", "s", "own", "j"])
        self.line(f"for {t} in ob.teams(len(rows)):")
        self.depth += 1
        self.line(f"{p}, {q} = {t} + u, {self.value([t, 'n'], arrays)}")
        self.line(f"{s}, {own} = ob.scratch({WIDTH} + n, np.int64), ob.local({WIDTH}, np.int64)")
        self.line(f"for {j} in ob.lanes({WIDTH}): {s}[{j}] = {j} + {t}")
        for _ in range(2):
            self.block([p, q], [p, q, t], [s, own, f"rows[{t}]"], self.lanes)
        self.line(f"v += {p} + {q} + {s}[{p} % {WIDTH}] + {own}[{q} % {WIDTH}]")
        self.depth -= 1


def source(seed):
    writer = Writer(seed)
    writer.line("u, v, w = n, 1, n + 2")
    for _ in range(2):
        writer.block(["u", "v", "w"], ["u", "v", "w", "n"], ["x", "y"], writer.top_level)
    head = ["import numpy as np", "import outboard as ob", "@ob.kernel", "def generated(x, y, rows, n):"]
    return "\n".join([*head, *writer.lines, "    return u + w, v", ""])
