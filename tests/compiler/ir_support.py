"""Takes a kernel through the passes, with no C++ compiler, and shows the IR on both sides of one."""

import inspect
import re
import textwrap

import numpy as np

from outboard.compiler import gpu_pipeline, pipeline
from outboard.compiler.frontend.state import Target
from outboard.compiler.frontend.translate import translate
from outboard.compiler.ir.text import as_text
from outboard.compiler.language import TIMERS
from outboard.compiler.signature import type_of

REGISTER_BYTES = 32
_FLOATS, _INTEGERS = np.zeros(2), np.zeros(2, np.int64)
SAMPLES = {  # a parameter's name says what it holds
    **dict.fromkeys(["x", "y"], _FLOATS),
    **dict.fromkeys(["keys", "counts"], _INTEGERS),
    **dict.fromkeys(["a", "b"], np.zeros((2, 2))),
    **dict.fromkeys(["n", "m", "k"], 1),
    "z": np.zeros((2, 2), np.complex128),
    "c": 1.0,
}


def front_end(kernel, device="cpu", is_timed=False):
    definition = kernel._definition
    types = {name: type_of(SAMPLES[name], name) for name in definition.signature.parameters}
    if is_timed:
        types[TIMERS] = type_of(_INTEGERS, TIMERS)
    return translate(definition, types, Target(lanes_are_threads=device != "cpu")).kernel


def analysed(kernel):
    """The IR that the analyses of arrays work on."""
    return pipeline.analyse(front_end(kernel))


def history(kernel, device="cpu"):
    """The name and the resulting text of each pass, in the order run. `device` is "cpu", "cuda" or "omp"."""
    steps = []
    with pipeline.observing(lambda name, result: steps.append((name, as_text(result)))):
        shared = pipeline.analyse(front_end(kernel, device))
        if device == "cpu":
            pipeline.for_cpu(shared, REGISTER_BYTES)
        else:
            gpu_pipeline.generate(shared, device)
    return steps


def around(name, kernel, device="cpu", run=0):
    """The text before and after one run of a pass, without the kernel's first line."""
    steps = history(kernel, device)
    positions = [k for k, (each, _) in enumerate(steps) if each == name]
    assert run < len(positions), f"`{name}` runs {len(positions)} times"
    return [textwrap.dedent(text.partition("\n")[2]) for _, text in steps[positions[run] - 1 : positions[run] + 1]]


def leaves_alone(name, kernel, device="cpu"):
    before, after = around(name, kernel, device)
    return before == after


def excerpt(text, only=""):
    """The lines that the pattern `only` is found in, with their values numbered afresh."""
    numbers = {}
    kept = textwrap.dedent("\n".join(line for line in text.splitlines() if re.search(only, line)))
    return re.sub(r"%\d+", lambda found: numbers.setdefault(found[0], f"%{len(numbers) + 1}"), kept)


def expect(text, wanted, only=""):
    """Compares the whole text, or with `only` its telling lines."""
    found = excerpt(text, only)
    assert found == inspect.cleandoc(wanted), f"the IR is:\n{found}"
