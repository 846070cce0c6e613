"""What the tests of the GPU devices share."""

import contextlib
import os
import subprocess
import sys
from collections import Counter


@contextlib.contextmanager
def counting(device):
    """Yields a Counter, which afterwards holds the launches and copies that were made inside."""
    before, made = device._counts.copy(), Counter()
    yield made
    made.update(device._counts - before)


def translated(kernel, *args):
    return kernel._specialise(kernel._bind(args, {})).translate()[0].kernel


def python(*args, **environment):
    command = [sys.executable, *map(str, args)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment, timeout=300)
