"""Lists what each of the applications' device kernels takes on a GPU, as NVRTC builds it. It needs no GPU.

python benchmarks/cuda_resources.py [APPLICATION ...] [--arch sm_80] [--precision mixed] [--instrument FILE] [--json]

The applications run at small sizes on cuda-emulator, and each build that they launch is compiled again. Occupancy is
that of the default team size, on a multiprocessor of 2,048 threads and 65,536 registers. The counts of instructions are
static, and from PTX.
"""

import argparse
import json
import re
import warnings
from dataclasses import replace
from functools import partial
from importlib import resources
from pathlib import Path

import numpy as np

import outboard as ob
from outboard import lattice, neutron, qmc
from outboard.backends.emulator import device as emulator
from outboard.build import nvrtc
from outboard.errors import InputError
from outboard.qmc.bench.nio import Crystal
from outboard.qmc.bench.settings import BenchSettings
from outboard.qmc.bench.workload import Workload

SHARED_BYTES = {"sm_80": 164 << 10, "sm_90": 228 << 10}  # of a multiprocessor, which keeps 1 KiB for each block
WATER, SHORT = resources.files(qmc) / "water.chk", {"blocks": 2, "steps": 1, "equilibration": 0, "seed": 1}
INSTRUCTIONS = {
    "barriers": r"\bbar(rier)?\.sync",
    "generic": r"\b(ld|st)(\.volatile)?(\.v\d)?\.[bfsu]\d",  # accesses whose address space is not known
    "loads": r"\bld\.global",
    "read-only": r"\bld\.global\.nc",
    "128-bit": r"\bld\.global(\.nc)?\.(v2\.[bfsu]64|v4\.[bfsu]32)",
    "div64": r"\b(div|rem)\.[su]64",
    "cas": r"\batom(\.\w+)*\.cas",
}


class Recorder(emulator.Emulator):
    """Keeps each build that is launched, with its shape. Unless it `runs`, a launch does nothing."""

    def __init__(self):
        super().__init__()
        self._limits, self.runs, self.launched = replace(self._limits, team_size=128, block_size=128), True, {}

    def _load(self, program):
        starts = super()._load(program) if self.runs else [lambda *_: None] * len(program.entries)

        def recording(start, entry):
            def record(shape, arguments):
                self.launched[program.text, entry] = max(
                    shape, self.launched.get((program.text, entry), shape), key=tail
                )
                start(shape, arguments)

            return record

        return list(map(recording, starts, program.entries))


def tail(shape):
    return shape[1:]


def qmc_bench(device, options):
    device.runs = False
    for kernel, arguments in Workload(
        BenchSettings(Crystal((1, 1, 1)), walkers=1, fine_timers=False, mixed=options.precision == "mixed"), device
    ).launches():
        kernel(*arguments)
    device.runs = True


def vmc(device, options):
    qmc.vmc(WATER, device=device, precision=options.precision, **SHORT)


def dmc(device, options):
    """With the optimisation that comes before it."""
    found = qmc.optimize(WATER, device=device, precision=options.precision, iterations=1, **SHORT)
    qmc.dmc(WATER, jastrow=found.jastrow, device=device, precision=options.precision, **SHORT)


def solid(device, options):
    qmc.vmc(Path(__file__).with_name("silicon.chk"), device=device, precision=options.precision, **SHORT)


def neutrons(device, options):
    examples = [resources.files(neutron) / f"examples/{name}.instr" for name in ("monochromator", "vanadium")]
    for instrument in options.instrument or examples:
        neutron.run(instrument, rays=2000, seed=1, device=device)


def quarks(device, options, **solver):
    gauge, source = lattice.Gauge.unit((4, 4, 4, 4), device=device.name), np.ones((4, 4, 4, 4, 4, 3))
    precision = "single" if options.precision == "mixed" else options.precision
    lattice.Dirac(gauge, kappa=0.1, csw=1.0, precision=precision, compression=12).solve(source, **solver)


def gluons(device, options):
    gauge = lattice.generate((4, 4, 4, 4), 6.0, sweeps=1, overrelaxations=1, seed=1, device=device).gauge
    lattice.wilson_flow(gauge, 0.04)


APPLICATIONS = {
    "qmc-bench": qmc_bench,
    "vmc": vmc,
    "dmc": dmc,
    "solid": solid,
    "neutron": neutrons,
    "lattice": quarks,
    "multigrid": partial(quarks, method="multigrid", vectors=4),
    "gauge": gluons,
}


def figures(compiled, entry, shape, arch):
    pattern = rf"properties for {entry}\b.*?(\d+) bytes stack frame, (\d+) bytes spill.*?Used (\d+) registers"
    stack, spilled, registers = map(int, re.search(pattern, compiled.log, re.DOTALL).groups())
    code = compiled.ptx.partition(f".entry {entry}(")[2].partition(".entry ")[0]
    warps = 4 * (16384 // (32 * -(-registers // 8) * 8))  # each quarter of a multiprocessor has its own registers
    teams = min(32, min(warps, 64) * 32 // shape.team_size, SHARED_BYTES[arch] // (shape.shared_bytes + 1024))
    return {
        "kernel": entry.removeprefix("kernel_"),
        "registers": registers,
        "spilled": spilled,
        "stack": stack,
        "shared": shape.shared_bytes,
        "scratch": shape.global_bytes,
        "threads": shape.team_size,
        "occupancy": teams * shape.team_size / 2048,
        **{name: len(re.findall(instruction, code)) for name, instruction in INSTRUCTIONS.items()},
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("applications", nargs="*", metavar="APPLICATION", help=f"of {', '.join(APPLICATIONS)}")
    parser.add_argument("--arch", choices=SHARED_BYTES, default="sm_90")
    parser.add_argument("--precision", choices=["double", "mixed"], default="double")
    parser.add_argument("--instrument", nargs="+", type=Path, help="for `neutron`, in place of its two examples")
    parser.add_argument("--json", action="store_true", help="one object for each kernel")
    options = parser.parse_args()
    if unknown := set(options.applications) - APPLICATIONS.keys():
        parser.error(f"there is no application {unknown.pop()}; choose from {', '.join(APPLICATIONS)}")
    warnings.simplefilter("ignore", UserWarning)  # that such short runs give rough results
    device = emulator._DEVICES["cuda-emulator"] = Recorder()
    if not options.json:
        print("NVRTC {}.{}, {}, {}. Sizes in bytes.".format(*nvrtc.version(), options.arch, options.precision))
    for name in options.applications or APPLICATIONS:
        device.launched.clear()
        APPLICATIONS[name](device, options)
        compiled = {text: nvrtc.compile_text(text, options.arch) for text in dict(list(device.launched))}
        rows = [figures(compiled[text], entry, shape, options.arch) for (text, entry), shape in device.launched.items()]
        if options.json:
            print(*(json.dumps({"application": name, **row}) for row in rows), sep="\n")
            continue
        print(f"\n{name:<26}" + "".join(f"{key:>10}" for key in list(rows[0])[1:]))
        for row in rows:
            kernel, *numbers = (row | {"occupancy": f"{row['occupancy']:.0%}"}).values()
            print(f"{kernel:<26}" + "".join(f"{number:>10}" for number in numbers), flush=True)


if __name__ == "__main__":
    try:
        main()
    except (ob.DeviceUnavailable, InputError) as error:
        raise SystemExit(f"error: {error}") from None
