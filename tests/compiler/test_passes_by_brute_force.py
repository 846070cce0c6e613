"""A random program stores the same values, and fails at the same check, after each scalar pass as before it."""

from collections import Counter

from compiler.random_ir import SEEDS, Writer, get, run

from outboard.compiler.analysis.ranges import Ranges
from outboard.compiler.ir import nodes as ir
from outboard.compiler.ir.scalars import I64, POINTER
from outboard.compiler.ir.text import as_text
from outboard.compiler.ir.verify import verify
from outboard.compiler.passes.common.drop_proved_checks import drop_proved_checks
from outboard.compiler.passes.common.hoist_invariants import hoist_invariants
from outboard.compiler.passes.common.lower import lower
from outboard.compiler.passes.common.simplify import simplify
from outboard.compiler.passes.cpu.hoist_checks import hoist_checks

PASSES = simplify, drop_proved_checks, lower, hoist_checks, hoist_invariants


def storing_program(seed):
    """Half of them are serial, and half are one `lanes` loop."""
    writer, pointer = Writer(seed), ir.Parameter(type=POINTER, name="x")
    b, pick, array = writer.b, writer.random, writer.array(pointer)
    loop = writer.parallel(pick.choice([1, 2]), "lanes") if seed % 2 else None
    with b.inside(loop.bodies[0] if loop else b.body):
        known = [*writer.parameters, *(loop.indices if loop else ())]
        variables = b.variables("v", [writer.value(known, 1) for _ in range(2)])

        def leaf(known):
            value = writer.value([*known, *map(b.read, variables)], 1)
            if pick.random() < 0.3:
                b.assign([pick.choice(variables)], [value])
            else:
                b.emit(ir.Store(args=(array, writer.check(known), value), type=I64))

        writer.body(known, leaf)
    return writer, writer.kernel(pointer)


def outcome(kernel, inputs, idle_wraps):
    """None if an index overflows, since `idle_wraps` then do not count it from the end."""
    events = []

    def see(node, values):
        if isinstance(node, ir.Store):
            events.append([get(values, arg) for arg in node.args[1:]])
        elif isinstance(node, ir.Check) and not 0 <= get(values, node.args[0]) < get(values, node.args[1]):
            events.append(("fails", get(values, node.args[2])))
        elif node in idle_wraps and get(values, node.args[0]) < 0:
            events.append(None)

    run(kernel.body, dict(inputs), see)
    return None if None in events else events


def test_passes_keep_what_a_program_does():
    changes = Counter()
    for seed in SEEDS[: len(SEEDS) // 2]:
        writer, kernel = storing_program(seed)
        samples = [writer.inputs() for _ in range(5)]
        for step in PASSES:
            before, kernel = kernel, step(kernel)
            verify(kernel, step.__name__)
            if as_text(kernel) != as_text(before):
                changes[step] += 1
                idle_wraps = Ranges(before).idle_wraps if step in (drop_proved_checks, hoist_checks) else ()
                for inputs in samples:
                    if (wanted := outcome(before, inputs, idle_wraps)) is not None:
                        assert outcome(kernel, inputs, ()) == wanted, f"{step.__name__}, seed {seed}"
    assert min(changes[step] for step in PASSES) >= 5, changes
