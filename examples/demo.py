"""Runs the four tutorials. Each leaves a picture in the folder that the command line names."""

import contextlib
import runpy
import sys
import time
from pathlib import Path

TUTORIALS = Path(__file__).absolute().with_name("tutorials")
TITLES = {
    "potential": "A NumPy function as a kernel",
    "water": "Quantum Monte Carlo of water",
    "monochromator": "A McStas instrument",
    "pion": "Quark propagators and the pion",
}

if __name__ == "__main__":
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else "demo").absolute()
    folder.mkdir(parents=True, exist_ok=True)
    print("A first run also compiles each step's kernels.")
    for name, title in TITLES.items():
        print(f"\n== {title}: examples/tutorials/{name}.py", flush=True)
        start = time.perf_counter()
        with contextlib.chdir(folder):
            runpy.run_path(str(TUTORIALS / f"{name}.py"), run_name="__main__")
        print(f"({time.perf_counter() - start:.0f} s in all)")
    print(f"\nThe pictures are in {folder}.")
