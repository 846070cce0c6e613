"""What the tests of the GPU devices share."""

import contextlib
import os
import subprocess
import sys
from collections import Counter

from outboard.compiler.gpu_pipeline import generate
from outboard.compiler.ir.gpu_program import Build
from outboard.compiler.printers.cuda_entries import with_entries


@contextlib.contextmanager
def counting(device):
    """Yields a Counter, which afterwards holds the launches and copies that were made inside."""
    before, made = device._counts.copy(), Counter()
    yield made
    made.update(device._counts - before)


def translated(kernel, *args):
    return kernel._specialise(kernel._bind(args, {})).translate()[0].kernel


def built_with_every_fact(kernel, *args):
    """The CUDA text of all its stages."""
    program, _ = generate(translated(kernel, *args), "cuda")
    return with_entries(program, {k: Build(frozenset(stage.facts)) for k, stage in enumerate(program.stages)}).text


def python(*args, **environment):
    command = [sys.executable, *map(str, args)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment, timeout=300)
