"""`outboard inspect` on real files: python benchmarks/toolchain_inspect.py FILE_OR_FOLDER...

A file is timed through the command line. A folder is swept: every file in it must give a report or a refusal, and
each problem is printed for a person to judge.
"""

import statistics
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

from outboard.errors import InputError
from outboard.toolchain.binary.inspection import inspect


def time_file(path: Path) -> None:
    seconds = []
    for _ in range(5):
        start = time.perf_counter()
        done = subprocess.run([sys.executable, "-m", "outboard", "inspect", "--json", path], capture_output=True)
        seconds.append(time.perf_counter() - start)
        assert done.returncode in (0, 1) and done.stdout, done.stderr
    spread = f"{min(seconds):.2f} to {max(seconds):.2f}, {len(seconds)} runs"
    print(f"{path.name}  {path.stat().st_size / 1e6:.0f} MB  seconds {statistics.median(seconds):.2f} ({spread})")


def sweep(folder: Path) -> None:
    tally: Counter[str] = Counter()
    for path in sorted(path for path in folder.iterdir() if path.is_file() and not path.is_symlink()):
        try:
            found = inspect(str(path), env={})
        except InputError as error:
            tally["damaged" if "damaged" in str(error) else "not ELF"] += 1
            continue
        tally.update(["inspected"] + ["with images"] * bool(found.images) + [item.code for item in found.problems])
        for item in found.problems:
            print(f"  {path.name}: [{item.code}] {item.message}")
    print(folder, dict(tally))


for argument in map(Path, sys.argv[1:]):
    sweep(argument) if argument.is_dir() else time_file(argument)
