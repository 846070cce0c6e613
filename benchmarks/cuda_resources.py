"""Lists what each device kernel of the QMC workload takes on a GPU, as NVRTC builds it. It needs no GPU.

python benchmarks/cuda_resources.py [--arch sm_80 --arch sm_90] [--precision mixed] [--fine-timers] [-g 2 1 1]
"""

import argparse
import time

import outboard as ob
from outboard.backends.emulator.device import Emulator
from outboard.build import nvrtc
from outboard.qmc.nio import Crystal
from outboard.qmc.settings import Settings
from outboard.qmc.workload import Workload


class DryRun(Emulator):
    """Keeps each kernel's text and the shape of its launches, and runs nothing."""

    def _load(self, program):
        self.program, self.shapes = program, {}
        return [lambda shape, _, entry=entry: self.shapes.update({entry: shape}) for entry in program.entries]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arch", action="append", help="default: sm_80 and sm_90")
    parser.add_argument("--precision", choices=["double", "mixed"], default="double")
    parser.add_argument("--fine-timers", action="store_true")
    parser.add_argument("-g", "--tiling", type=int, nargs=3, default=[1, 1, 1])
    options = parser.parse_args()
    crystal, device = Crystal(tuple(options.tiling)), DryRun()
    settings = Settings(crystal, walkers=1, fine_timers=options.fine_timers, mixed=options.precision == "mixed")
    print(
        "NVRTC {}.{}; {} electrons, {}. Sizes in bytes.".format(
            *nvrtc.version(), crystal.electron_count, options.precision
        )
    )
    row = "{:<32}{:>7}{:>11}{:>8}{:>7}{:>8}{:>16}{:>11}".format
    print(row("kernel", "arch", "registers", "spills", "stack", "shared", "global scratch", "compile s"))
    for kernel, arguments in Workload(settings, device).launches():
        kernel(*arguments)
        for arch in options.arch or ["sm_80", "sm_90"]:
            began = time.perf_counter()
            _, resources = nvrtc.compile_text(device.program.text, arch)
            seconds = f"{time.perf_counter() - began:.1f}"
            for used in sorted(resources, key=lambda used: used.entry):
                shape = device.shapes.get(used.entry)
                memory = (shape.shared_bytes, shape.global_bytes) if shape else ("-", "-")
                name = used.entry.removeprefix("kernel_")
                print(row(name, arch, used.registers, used.spilled_bytes, used.stack_bytes, *memory, seconds))


if __name__ == "__main__":
    try:
        main()
    except ob.DeviceUnavailable as error:
        raise SystemExit(f"error: {error}") from None
