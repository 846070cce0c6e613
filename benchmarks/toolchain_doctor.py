"""Wall time of `outboard doctor`. Arguments are passed on; with none, it probes gcc, clang-19 and nvcc."""

import json
import os
import statistics
import subprocess
import sys
import time

arguments = sys.argv[1:] or ["--compiler=gcc", "--compiler=clang-19", "--compiler=nvcc"]
seconds = []
for _ in range(3):
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-m", "outboard", "doctor", "--json", *arguments], capture_output=True, check=True
    )
    seconds.append(time.perf_counter() - start)
compilers = json.loads(done.stdout)["compilers"]
targets = [target for compiler in compilers for target in compiler["targets"]]
print(f"outboard doctor {' '.join(arguments)}   on {len(os.sched_getaffinity(0))} cores")
print(f"{len(compilers)} compilers, {len(targets)} targets, {sum(target['usable'] for target in targets)} usable")
print(f"seconds  {statistics.median(seconds):.1f} ({min(seconds):.1f} to {max(seconds):.1f}, {len(seconds)} runs)")
