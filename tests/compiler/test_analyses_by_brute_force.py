"""Whatever an analysis says of a random program is true of each of its runs, and it says a fair amount."""

import itertools
import math
import random
from collections import Counter, defaultdict

import numpy as np
from compiler.random_ir import SEEDS, Writer, get, run

from outboard.compiler.analysis import polynomials as poly
from outboard.compiler.analysis.dependence import Dependence
from outboard.compiler.analysis.intervals import Intervals
from outboard.compiler.analysis.invariance import Invariance
from outboard.compiler.analysis.ranges import Ranges
from outboard.compiler.analysis.uniformity import Uniformity
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir import ops
from outboard.compiler.ir.builder import ZERO, Builder
from outboard.compiler.ir.folding import constant
from outboard.compiler.ir.scalars import F32, F64, I64, POINTER, U8
from outboard.compiler.ir.text import as_text
from outboard.compiler.passes.common.claims import ClaimWriter


def at(p, values):
    return sum(factor * math.prod(values[number] for number in monomial) for monomial, factor in p.items())


def in_run(p, ranges, values):
    return at(p, {number: values[ranges.nodes[number]] for number in poly.atoms(p)})


def random_polynomial(pick):
    terms = {tuple(sorted(pick.choices(range(3), k=pick.randint(0, 2)))): pick.randint(-4, 4) for _ in range(4)}
    return {monomial: factor for monomial, factor in terms.items() if factor}


def test_polynomials_compute_as_numbers_do():
    pick = random.Random(0)
    for _ in range(300):
        p, q = random_polynomial(pick), random_polynomial(pick)
        point = [pick.randint(-9, 9) for _ in range(3)]
        x, y = at(p, point), at(q, point)
        assert at(poly.plus(p, q, 3), point) == x + 3 * y
        assert at(poly.minus(p, 5), point) == x - 5
        assert at(poly.times(p, q), point) == x * y
        assert at(poly.substituted(p, {1: q}), point) == at(p, [point[0], y, point[2]])
        assert poly.key(poly.times(p, q)) == poly.key(poly.times(q, p))
        assert poly.as_constant(poly.minus(poly.plus(p, 7), p)) == 7
        assert poly.scaled(p, 0) == {}
        assert poly.divided(poly.times(p, {(0, 2): 3}), (0, 2), 3) == p
        if (slope := poly.coefficient_of(p, 0)) is None:
            assert (0, 0) in p
        else:
            assert at(p, [point[0] + 1, *point[1:]]) - x == at(slope, point)


def checking_program(seed):
    writer = Writer(seed)
    writer.body(writer.parameters, writer.check)
    return writer, writer.kernel()


def for_each_run(writer, kernel, see, count=12):
    for _ in range(count):
        inputs = writer.inputs()
        try:
            run(kernel.body, dict(inputs), see)
        except AssertionError as error:
            raise AssertionError(f"{error}\nwith {list(inputs.values())} in\n{as_text(kernel)}") from None


def test_integers_stay_in_their_intervals_and_equal_their_polynomials():
    for seed in SEEDS:
        writer, kernel = checking_program(seed)
        intervals, ranges = Intervals(), Ranges(kernel)

        def see(node, values, intervals=intervals, ranges=ranges):
            if isinstance(node, ir.Op) and node.type.is_integer:
                low, high = intervals.of(node)
                assert low <= values[node] <= high
                drop_idle_wrap(node, ranges, values)
                assert (in_run(ranges.polynomial(node), ranges, values) - values[node]) % 2**64 == 0
                assert in_run(ranges.exact(node), ranges, values) == values[node]

        for_each_run(writer, kernel, see, count=4)


def drop_idle_wrap(node, ranges, values):
    """As the passes do. It matters only to an index that has overflowed, which then does not count from the end."""
    if node in ranges.idle_wraps:
        values[node] = get(values, node.args[0])


def test_floats_stay_in_their_intervals():
    pick, b, byte = random.Random(0), Builder(), ir.Parameter(type=U8)
    opcodes = [ops.ADD, ops.SUB, ops.MUL, ops.MIN, ops.MAX, ops.NEG, ops.ABS, ops.DIV]
    for t in (F32, F64):
        for _ in range(10):
            known = [*(constant(t, number) for number in (0.1, -3.0, 1e30)), b.cast(byte, t)]
            for opcode in pick.choices(opcodes, k=8):
                known.append(b.op(opcode, known[-1], *pick.choices(known, k=opcode.arity - 1)))
    intervals, bounded = Intervals(), set()

    def see(node, values):
        low, high = intervals.of(node)
        if math.isfinite(low):
            bounded.add(node)
            assert low <= values[node] <= high

    with np.errstate(all="ignore"):
        for number in (0, 1, 2, 77, 128, 254, 255):
            run(b.body, {byte: number}, see)
    assert len(bounded) > 50


def test_what_ranges_prove_is_true():
    said = Counter()
    for seed in SEEDS:
        writer, kernel = checking_program(seed)
        ranges = Ranges(kernel)
        branches = [node for node in ir.walk(kernel.body) if isinstance(node, ir.If)]
        decided = {n: truth for n in branches for truth in (True, False) if ranges.decides(n.args[0], n, truth)}

        def see(node, values, ranges=ranges, decided=decided):
            if isinstance(node, ir.Check) and all(ranges.proved[node]):
                said["check"] += 1
                assert 0 <= get(values, node.args[0]) < get(values, node.args[1])
            elif isinstance(node, ir.Check) and ranges.proved[node][0]:
                said["sign"] += 1
                assert in_run(ranges.polynomial(node.args[0]), ranges, values) >= 0
            elif node in ranges.idle_wraps:
                said["wrap"] += 1
                assert in_run(ranges.polynomial(node.args[0]), ranges, values) >= 0
                drop_idle_wrap(node, ranges, values)
            elif node in decided:
                said["branch"] += 1
                assert get(values, node.args[0]) == decided[node]

        for_each_run(writer, kernel, see)
    assert min(said[kind] for kind in ("check", "sign", "wrap", "branch")) > 20, said


def test_each_side_of_a_comparison_knows_only_its_own_facts():
    k, comparisons = ir.Parameter(type=I64), [ops.LT, ops.LE, ops.EQ, ops.NE]
    for opcode, order, leaves in itertools.product(comparisons, (1, -1), (False, True)):
        b, out, questions = Builder(), ir.Label("out"), []
        with b.inside(b.emit(ir.Block(label=out, bodies=([],))).bodies[0]):
            branch = b.emit(ir.If(args=(b.op(opcode, *(k, ZERO)[::order]),), bodies=([], [])))
            for body in (*branch.bodies, b.body):
                with b.inside(body):
                    tests = [b.op(each, k, bound) for each in comparisons for bound in (-1, 0, 1)]
                    questions += [b.emit(ir.If(args=(test,), bodies=([], []))) for test in tests]
                    if leaves and body is branch.bodies[0]:
                        b.exit(out)
        ranges, answers = Ranges(ir.Kernel("sides", [k], b.body, [])), defaultdict(set)

        def see(node, values, answers=answers):
            if isinstance(node, ir.If):
                answers[node].add(values[node.args[0]])

        for number in range(-3, 4):
            run(b.body, {k: number}, see)
        decided = [(n, truth) for n in questions for truth in (True, False) if ranges.decides(n.args[0], n, truth)]
        assert decided and all(answers[node] == {truth} for node, truth in decided)


def test_claims_left_for_run_time_are_sufficient():
    settled = 0
    for seed in SEEDS:
        writer, kernel = checking_program(seed)
        ranges, claims = Ranges(kernel), {}
        for node in ir.walk(kernel.body):
            if isinstance(node, ir.Check):
                position = ranges.polynomial(node.args[0])
                sides = position, poly.minus(poly.minus(ranges.exact(node.args[1]), 1), position)
                parts = [ranges.at(node).sufficient(side, lambda number: number < 8) for side in sides]
                if None not in parts:
                    claims[node] = parts[0] + parts[1]

        def see(node, values, ranges=ranges, claims=claims):
            nonlocal settled
            drop_idle_wrap(node, ranges, values)
            if node in claims and all(in_run(claim, ranges, values) >= 0 for claim in claims[node]):
                settled += 1
                assert 0 <= get(values, node.args[0]) < get(values, node.args[1])

        for_each_run(writer, kernel, see)
    assert settled > 200


def test_a_test_of_claims_never_passes_by_overflow():
    pick, outcomes = random.Random(0), Counter()
    for seed in SEEDS:
        writer = Writer(seed)
        loop, b = writer.parallel(1), Builder()
        ranges = Ranges(writer.kernel())
        claim = poly.substituted(random_polynomial(pick), {0: poly.atom(2), 1: poly.atom(4), 2: poly.atom(6)})
        passes = ClaimWriter(b, ranges, Invariance(loop), lambda value: value).all_hold([claim])
        for _ in range(8):
            run(b.body, values := writer.inputs(edges=0.4), lambda *_: None)
            holds, is_small = in_run(claim, ranges, values) >= 0, all(abs(values[p]) < 999 for p in writer.parameters)
            assert get(values, passes) == holds if is_small else get(values, passes) <= holds
            outcomes[holds] += 1
    assert min(outcomes[True], outcomes[False]) > 100


def scattering_program(seed):
    """A parallel loop with stores whose indices are often of the kinds that `Dependence` takes apart."""
    writer, pointer = Writer(seed), ir.Parameter(type=POINTER, name="x")
    b, pick, array = writer.b, writer.random, writer.array(pointer)
    loop = writer.parallel(pick.choice([1, 1, 2]))

    def store(known):
        scale = pick.choice([*writer.parameters, *(constant(I64, number) for number in (-2, 1, 2, 3))])
        rest = pick.choice([known[-1], known[-1], ZERO, writer.value(known, 1)])
        index = b.op(ops.ADD, b.op(ops.MUL, loop.indices[0], scale), rest)
        index = pick.choice([index, index, b.op(ops.WRAP, index, writer.extents[1]), writer.value(known, 2)])
        b.emit(ir.Store(args=(array, index, ZERO), type=I64))

    with b.inside(loop.bodies[0]):
        writer.body([*writer.parameters, *loop.indices], store, depth=pick.randint(0, 2))
    return writer, writer.kernel(pointer), loop


def test_accesses_that_are_said_to_be_apart_never_meet():
    said = Counter()
    for seed in SEEDS:
        writer, kernel, loop = scattering_program(seed)
        ranges, stores = Ranges(kernel), [node for node in ir.walk(kernel.body) if isinstance(node, ir.Store)][:3]
        invariance = Invariance(loop)
        dependence, b, tests = Dependence(ranges, loop, invariance), Builder(), {}
        for first, second in ((first, second) for first in stores for second in stores):
            if (claims := dependence.apart(first, [second], may_assume=True)) is not None:
                tests[first, second] = ClaimWriter(b, ranges, invariance, lambda value: value).all_hold(claims)
        for _ in range(8):
            values, touched = writer.inputs(edges=0), defaultdict(set)

            def see(node, values, touched=touched, loop=loop):
                if isinstance(node, ir.Store) and abs(index := get(values, node.args[1])) < 2**56:
                    touched[node].add((index, tuple(values[each] for each in loop.indices)))

            run(kernel.body + b.body, values, see)
            for (first, second), test in tests.items():
                if get(values, test) and touched[first] and touched[second]:
                    said["always" if isinstance(test, ir.Const) else "if tested"] += 1
                    meet = [(i, j) for x, i in touched[first] for y, j in touched[second] if x == y and i != j]
                    assert not meet, f"{seed} with {[values[p] for p in writer.parameters]} in\n{as_text(kernel)}"
    assert min(said["always"], said["if tested"]) > 50, said


def looping_program(seed):
    """A parallel loop whose items assign variables of their own under branches, in loops and between exits."""
    writer = Writer(seed)
    b, pick, loop = writer.b, writer.random, writer.parallel(1)
    with b.inside(loop.bodies[0]):
        known = [*writer.parameters, *loop.indices]
        variables = b.variables("v", [known[-1], writer.value(known, 1)])

        def assign(known):
            old = b.read(variable := pick.choice(variables))
            b.assign([variable], [pick.choice([b.op(ops.ADD, old, 1), writer.value([*known, old], 1)])])

        writer.body(known, assign, depth=2)
        writer.body([*known, *map(b.read, variables)], assign, depth=2)
    return writer, writer.kernel(), loop


def test_strides_hold_among_the_lanes_that_reach_a_value_together():
    said = Counter()
    for seed in SEEDS:
        writer, kernel, loop = looping_program(seed)
        facts, (lane,) = Uniformity(loop), loop.indices
        around = defaultdict(list)
        for owner in (node for node in ir.walk(kernel.body) if isinstance(node, ir.For)):
            for node in ir.walk(owner.bodies[0]):
                around[node].append(owner)
        for _ in range(4):
            bases = {}

            def see(node, values, facts=facts, lane=lane, around=around, bases=bases):
                if isinstance(node, ir.Op | ir.Read) and (stride := facts.stride(node)) is not None:
                    turn = tuple(values[each.index] - get(values, each.args[0]) for each in around[node])
                    base = I64.wrap(values[node] - stride * values[lane])
                    said[type(node), stride != 0] += 1
                    assert bases.setdefault((node, turn), base) == base

            for_each_run(writer, kernel, see, count=1)
    assert len(said) == 4 and min(said.values()) > 50, said


def test_invariant_values_are_the_same_at_every_turn():
    said = 0
    for seed in SEEDS:
        writer, kernel, _ = looping_program(seed)
        for loop in (node for node in ir.walk(kernel.body) if isinstance(node, ir.For)):
            invariance, seen = Invariance(loop), {}

            def see(node, values, loop=loop, invariance=invariance, seen=seen):
                nonlocal said
                if node is loop:
                    seen.clear()
                elif node in invariance.inside and invariance.holds(node):
                    said += node in seen
                    assert seen.setdefault(node, values[node]) == values[node]

            for_each_run(writer, kernel, see, count=2)
    assert said > 100
