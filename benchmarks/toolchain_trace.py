"""What `outboard trace` adds to a launch: empty target regions, timed by the program itself, with and without it."""

import json
import shutil
import tempfile
from functools import partial
from pathlib import Path

from measuring import OUTBOARD, Row, alternate, command, parser_for, report

LAUNCHES = 200_000
SOURCE = f"""
#include <omp.h>
#include <stdio.h>
int main(void) {{
    double start = 0;
    for (int i = 0; i <= {LAUNCHES}; i++) {{
        if (i == 1) start = omp_get_wtime(); /* the first launch sets the device up */
#pragma omp target
        __asm__ volatile("");
    }}
    FILE *result = fopen("microseconds", "w");
    fprintf(result, "%f", (omp_get_wtime() - start) * 1e6 / {LAUNCHES});
    return fclose(result);
}}
"""


WAYS = {
    "alone": [],
    "under `trace`": [*OUTBOARD, "trace", "--json", "--"],
    "under `trace --chrome`": [*OUTBOARD, "trace", "--json", "--chrome", "timeline.json", "--"],
}


def builds():
    if shutil.which("clang-19"):
        found = json.loads(command([*OUTBOARD, "doctor", "--json", "--compiler", "clang-19"]).output)
        host = next(target for target in found["compilers"][0]["targets"] if target["name"] == "openmp-host")
        yield "Clang's host plugin", ["clang-19", *host["flags"]]
    if shutil.which("gcc"):
        yield "GCC's fallback", ["gcc", "-fopenmp", "-foffload=disable"]


def measure(folder, prefix):
    output = command([*prefix, "./a.out"], folder, statuses=range(256)).output  # `trace` may fail a run that fell back
    if prefix:
        seen = json.loads(output)
        assert seen["launches"] + seen["fallbacks"] == LAUNCHES + 1
    return 1e-6 * float(Path(folder, "microseconds").read_text())


def rows(options):
    for name, compiler in builds():
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "a.c").write_text(SOURCE)
            command([*compiler, "-O2", "a.c"], folder)
            times = alternate({way: partial(measure, folder, prefix) for way, prefix in WAYS.items()}, options.rounds)
        yield from (Row(f"An empty region on {name}, {way}", seconds) for way, seconds in times.items())


options = parser_for(__doc__, rounds=11).parse_args()
report(rows(options), options)
