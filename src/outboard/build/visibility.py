"""Which of a machine's GPUs an OpenMP runtime may use in this process, and in which order."""

import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path

from outboard.build import machine
from outboard.build.architectures import Vendor
from outboard.build.machine import Gpu
from outboard.build.process import run

VARIABLES = {
    Vendor.NVIDIA: "CUDA_VISIBLE_DEVICES",
    Vendor.AMD: "ROCR_VISIBLE_DEVICES",  # OpenMP goes straight to ROCr, so HIP_VISIBLE_DEVICES means nothing to it
}
INTEL_CPU = "LIBOMPTARGET_PLUGIN=opencl LIBOMPTARGET_DEVICETYPE=cpu"
# Status 100 is CUDA_ERROR_NO_DEVICE, and attributes 75 and 76 are the compute capability.
_ASK_CUDA = """from ctypes import CDLL, byref, c_int, create_string_buffer
cuda, name = CDLL("libcuda.so.1"), create_string_buffer(256)
count, device, major, minor = (c_int() for _ in range(4))
assert (cuda.cuInit(0) or cuda.cuDeviceGetCount(byref(count))) in (0, 100)
for number in range(count.value):
    assert not (cuda.cuDeviceGet(byref(device), number) or cuda.cuDeviceGetName(name, 256, device))
    assert not any(cuda.cuDeviceGetAttribute(byref(v), key, device) for v, key in ((major, 75), (minor, 76)))
    print(f"outboard-gpu sm_{major.value}{minor.value} {name.value.decode()}")"""


def visible(gpus: list[Gpu]) -> list[Gpu]:
    """`gpus` are all that a machine has from one maker. Intel's runtime must be asked itself, once it is loaded."""
    if gpus[0].vendor is Vendor.NVIDIA:
        return _cuda_gpus(gpus)
    if gpus[0].vendor is Vendor.AMD and (setting := os.environ.get(VARIABLES[Vendor.AMD])) is not None:
        return rocr_gpus(setting)
    return gpus


def _cuda_gpus(listed: list[Gpu]) -> list[Gpu]:
    """Only the driver knows: nvidia-smi ignores the variable, has another order, and lists no MIG instances."""
    outcome = run([sys.executable, "-I", "-S", "-c", _ASK_CUDA])
    found = re.findall(r"^outboard-gpu (\w+) (.*)$", outcome.output, re.MULTILINE)
    return [Gpu(Vendor.NVIDIA, name, arch) for arch, name in found] if outcome.ok else listed  # a probe will say why


def rocr_gpus(setting: str, sysfs: Path = machine.SYSFS) -> list[Gpu]:
    """Each word is an index or the start of a UUID. One that is wrong, ambiguous or repeated ends the list."""
    nodes = machine.amd_nodes(sysfs)
    chosen: list[int] = []
    for word in map(str.strip, setting.upper().split(",")):
        if word.isdecimal():
            matches = [k for k in range(len(nodes)) if k == int(word)]
        else:
            matches = [k for k, (_, uuid) in enumerate(nodes) if len(word) > 4 and uuid.startswith(word)]
        if len(matches) != 1 or matches[0] in chosen:
            break
        chosen += matches
    return [nodes[k][0] for k in chosen]


def intel_cpu_setting(env: Mapping[str, str] = os.environ) -> str:
    """The setting, if any, with which Intel's runtime takes the CPU for its device."""
    patterns = {"LIBOMPTARGET_DEVICETYPE": "cpu", "ONEAPI_DEVICE_SELECTOR": r"(\w+|\*):cpu"}
    chosen = (name for name, pattern in patterns.items() if re.fullmatch(pattern, env.get(name, "").strip().lower()))
    return next((f"{name}={env[name]}" for name in chosen), "")


def is_cpu(vendor: Vendor) -> bool:
    """Whether the device that runs this maker's images is the CPU."""
    return vendor is Vendor.HOST or (vendor is Vendor.INTEL and bool(intel_cpu_setting()))
