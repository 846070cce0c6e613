"""Compares thousands of small random kernels on `cpu` with `debug`.

    PYTHONPATH=tests python -m stress.many_kernels FIRST STOP [--log FILE]

Each goes through the usual passes, and is built at the usual flags. One run of the C++ compiler builds a batch of
them. Seeds that the log already lists are passed over, so the same command resumes.
"""

import argparse
import gc
import os
import sys
import tempfile
import traceback
from dataclasses import replace
from pathlib import Path
from unittest import mock

from compiler import random_kernels
from compiler.support import compare_devices, load

import outboard as ob
from outboard.build import cache
from outboard.build.host import host_compiler
from outboard.compiler.printers.cpu import ENTRY_POINT, START_OF_KERNEL
from outboard.runtime import shortcuts

BATCH = 50


class SmallWriter(random_kernels.Writer):
    """The same grammar, with one or two statements to a loop: compiling takes time in proportion to the code."""

    def __init__(self, seed):
        super().__init__(seed)
        self.statements_left = self.rng.choice([2, 3, 3, 4])

    def value(self, kind, scope, depth=2):
        return super().value(kind, scope, depth - (self.rng.random() < 0.5))

    def func(self):
        if self.rng.random() < 0.2:
            super().func()
            self.statements_left = 2

    def body(self, scope, length=None):
        super().body(scope, max(1, min(length or 1, self.statements_left - 1)))

    def statement(self, scope):
        self.statements_left -= 1
        if self.statements_left > 0:
            super().statement(scope)
        else:
            simple = [self.assign, self.update, scope.own and self.store, scope.reduces and self.reduce]
            self.rng.choice([form for form in simple if form])(scope)

    def keep(self, scope):
        """Only the variables that were assigned again, or else one."""
        targets = [line.partition("= ")[0].replace(",", " ").split() for line in self.lines]
        changed = {
            kind: [name for name in names if sum(name in each for each in targets) > 1]
            for kind, names in scope.writable.items()
        }
        if not any(changed.values()):
            changed["int"] = scope.writable["int"][:1]
        super().keep(replace(scope, writable=changed))


class Batch:
    """Stands in for the kernel cache: collects generated sources, then builds them as one library."""

    def __init__(self):
        self.headers, self.bodies, self.library = "", [], None
        self.build_alone = cache.library

    def add(self, source, compiler):
        if source.startswith("// parts"):  # several compilers share it
            return self.build_alone(source, compiler)
        headers, _, body = source.partition(START_OF_KERNEL)
        name = f"{ENTRY_POINT}_{len(self.bodies)}"
        self.headers = max(self.headers, headers, key=len)  # each set of headers extends the last
        self.bodies.append(f"namespace in_{name} {{\n{body.replace(ENTRY_POINT, name)}}}\n")
        return {ENTRY_POINT: lambda frame: self.library[name](frame)}

    def build(self):
        self.library = self.build_alone(self.headers + "".join(self.bodies), host_compiler())


@ob.kernel
def load_the_pool():
    return 0


def check(seeds, folder):
    """What went wrong, by seed."""
    load_the_pool()
    batch, kernels, faults = Batch(), {}, {}
    with mock.patch.object(cache, "library", batch.add), mock.patch.object(shortcuts.store, "put"):
        for seed in seeds:
            try:
                kernel = load(folder / f"small_{seed}.py", SmallWriter(seed).kernel())["kernel"]
                kernel.compile(*random_kernels.arguments(ob.device("cpu"), seed, 1))
                kernels[seed] = kernel
            except Exception:
                faults[seed] = traceback.format_exc()
    batch.build()
    for seed, kernel in kernels.items():
        try:
            compare_devices(kernel, seed, folder / f"small_{seed}.py")
        except Exception:
            faults[seed] = traceback.format_exc()
    return faults


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("first", type=int)
    parser.add_argument("stop", type=int)
    parser.add_argument("--log", type=Path, default=Path(os.devnull), help="gets a line for each seed")
    options = parser.parse_args()
    options.log.touch()
    done = {int(line.split()[0]) for line in options.log.read_text().splitlines()}
    seeds = [seed for seed in range(options.first, options.stop) if seed not in done]
    wrong = 0
    gc.disable()  # once for each batch is enough
    for start in range(0, len(seeds), BATCH):
        with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, OUTBOARD_CACHE_DIR=folder):
            faults = check(seeds[start : start + BATCH], Path(folder))
        for seed, fault in faults.items():
            print(f"# seed {seed}\n{SmallWriter(seed).kernel()}\n{fault}", flush=True)
        with options.log.open("a") as log:
            for seed in seeds[start : start + BATCH]:
                print(seed, "differs" if seed in faults else "agrees", host_compiler().name, file=log)
        wrong += len(faults)
        gc.collect()
    print(f"{len(seeds)} kernels, of which {wrong} went wrong")
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main())
