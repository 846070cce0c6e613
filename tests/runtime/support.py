"""Runs scripts in a Python of their own, for the tests of what belongs to a whole process."""

import os
import subprocess
import sys
import textwrap

TOTAL = """
import numpy as np
import outboard as ob

@ob.kernel
def total(x):
    s = 0.0
    for i in ob.parallel(len(x)):
        s += x[i]
    return s
"""


def environment(**changes):
    """This process's variables; None removes one."""
    merged = {**os.environ, "OMP_NUM_THREADS": None, **changes}
    return {name: str(value) for name, value in merged.items() if value is not None}


def python(*args, input=None, cwd=None, status=0, timeout=120, **variables):
    command = [sys.executable, *map(str, args)]
    done = subprocess.run(
        command, input=input, cwd=cwd, env=environment(**variables), capture_output=True, text=True, timeout=timeout
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def script(folder, text):
    """A file that defines the kernel `total`, then runs `text`."""
    path = folder / "script.py"
    path.write_text(TOTAL + textwrap.dedent(text))
    return path
