"""What `outboard trace` adds to a launch: empty target regions, timed by the program itself, with and without it."""

import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

LAUNCHES, RUNS = 200_000, 11
OUTBOARD = [sys.executable, "-m", "outboard"]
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


def host_plugin_flags() -> list[str]:
    done = subprocess.run([*OUTBOARD, "doctor", "--json", "--compiler", "clang-19"], capture_output=True, check=True)
    found = json.loads(done.stdout)
    return next(target["flags"] for target in found["compilers"][0]["targets"] if target["name"] == "openmp-host")


def measure(folder: Path, *prefix: str) -> float:
    done = subprocess.run([*prefix, "./a.out"], cwd=folder, capture_output=True)
    if prefix:
        seen = json.loads(done.stdout)
        assert seen["launches"] + seen["fallbacks"] == LAUNCHES + 1
    return float((folder / "microseconds").read_text())


builds = {
    "clang-19, host plugin": ["clang-19", *host_plugin_flags()],
    "gcc, fallback": ["gcc", "-fopenmp", "-foffload=disable"],
}
ways = {
    "alone": [],
    "trace": [*OUTBOARD, "trace", "--json", "--"],
    "trace --chrome": [*OUTBOARD, "trace", "--json", "--chrome", "timeline.json", "--"],
}
for name, compiler in builds.items():
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "a.c").write_text(SOURCE)
        subprocess.run([*compiler, "-O2", "a.c"], cwd=scratch, check=True)
        rounds = [[measure(Path(scratch), *prefix) for prefix in ways.values()] for _ in range(RUNS)]
    print(f"{name}: microseconds a launch, over {LAUNCHES:,} launches")
    alone = statistics.median(times[0] for times in rounds)
    for way, times in zip(ways, zip(*rounds, strict=True), strict=True):
        middle = statistics.median(times)
        print(
            f"  {way:<15}{middle:.2f} ({min(times):.2f} to {max(times):.2f}, {RUNS} runs)  added {middle - alone:.2f}"
        )
