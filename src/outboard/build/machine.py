"""What this machine has for offload: GPUs, their driver, toolkits and MPI."""

import os
import re
import shutil
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from outboard.build.architectures import Vendor
from outboard.build.catalogue import Problem, problem
from outboard.build.identity import dotted, version_in
from outboard.build.process import run

SYSFS = Path("/sys")


@dataclass(frozen=True)
class Gpu:
    vendor: Vendor
    name: str
    arch: str  # empty when no driver says


@dataclass(frozen=True)
class Driver:
    vendor: Vendor
    version: str
    cuda: str = ""  # the newest CUDA that it supports


@dataclass(frozen=True)
class Toolkit:
    name: str  # cuda or rocm
    version: str
    path: str


@dataclass(frozen=True)
class Mpi:
    path: str
    version: str
    gpu_aware: bool | None  # None when it does not say


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""


def amd_nodes(sysfs: Path = SYSFS) -> list[tuple[Gpu, str]]:
    """The GPUs of AMD's driver in its order, each with its UUID if it has one."""
    found = []
    for node in sorted(sysfs.glob("class/kfd/kfd/topology/nodes/*"), key=lambda node: int(node.name)):
        properties = dict(re.findall(r"^(\w+) ([1-9]\d*)$", _read(node / "properties"), re.MULTILINE))
        if number := int(properties.get("gfx_target_version", 0)):  # 90010 is gfx90a
            arch = f"gfx{number // 10000}{number // 100 % 100:x}{number % 100:x}"
            uuid = f"GPU-{int(properties['unique_id']):016X}" if "unique_id" in properties else ""
            found.append((Gpu(Vendor.AMD, f"AMD {arch}", arch), uuid))
    return found


def find_gpus(sysfs: Path = SYSFS) -> list[Gpu]:
    """The GPUs that a driver reports, then those that are on the bus without one."""
    listing = run(["nvidia-smi", "--query-gpu=name,compute_cap", "--format=csv,noheader"])
    rows = re.findall(r"^(.+), (\d+)\.(\d)$", listing.output, re.MULTILINE)
    gpus = [Gpu(Vendor.NVIDIA, name, f"sm_{major}{minor}") for name, major, minor in rows]
    gpus += [gpu for gpu, _ in amd_nodes(sysfs)]
    reported = {gpu.vendor for gpu in gpus}
    makers = {"0x10de": Vendor.NVIDIA, "0x1002": Vendor.AMD, "0x8086": Vendor.INTEL}
    for device in sorted(sysfs.glob("bus/pci/devices/*")):
        vendor = makers.get(_read(device / "vendor"))
        if vendor and vendor not in reported and _read(device / "class").startswith("0x03"):  # display controllers
            gpus.append(Gpu(vendor, f"PCI device {device.name}", ""))
    return gpus


def find_drivers(sysfs: Path = SYSFS) -> list[Driver]:
    drivers = []
    text = run(["nvidia-smi"]).output
    if match := re.search(r"Driver Version: *([\d.]+).*CUDA Version: *([\d.]+)", text):
        drivers.append(Driver(Vendor.NVIDIA, match[1], match[2]))
    elif version := _read(sysfs / "module/nvidia/version"):
        drivers.append(Driver(Vendor.NVIDIA, version))
    if (sysfs / "class/kfd/kfd").exists():
        drivers.append(Driver(Vendor.AMD, _read(sysfs / "module/amdgpu/version") or "in the kernel"))
    return drivers


def find_toolkits() -> list[Toolkit]:
    """CUDA and ROCm installations, the one on PATH first."""
    toolkits = []
    homes = [*(os.environ.get(name) for name in ("CUDA_HOME", "CUDA_PATH")), "/usr/local/cuda"]
    for nvcc in dict.fromkeys(filter(None, [shutil.which("nvcc"), *(f"{home}/bin/nvcc" for home in homes if home)])):
        # nvcc is often a link or a script; its plan for a compilation names the real toolkit and its version.
        plan = run([nvcc, "--dryrun", "-E", "-x", "cu", os.devnull]).output
        home = re.search(r"^#\$ _HERE_=(.*)$", plan, re.MULTILINE)
        version = re.search(r"VER_MAJOR__=(\d+).*?VER_MINOR__=(\d+)", plan)
        if home and version:
            toolkits.append(Toolkit("cuda", f"{version[1]}.{version[2]}", str(Path(home[1]).resolve().parent)))
    for rocm in filter(None, (os.environ.get("ROCM_PATH"), "/opt/rocm")):
        if release := version_in(_read(Path(rocm, ".info/version"))):
            toolkits.append(Toolkit("rocm", dotted(release), os.path.realpath(rocm)))
    return list(dict.fromkeys(toolkits))


def find_mpi() -> Mpi | None:
    launcher = shutil.which("mpirun") or shutil.which("mpiexec")
    if cray := os.environ.get("CRAY_MPICH_VERSION"):
        aware = os.environ.get("MPICH_GPU_SUPPORT_ENABLED") == "1"
        return Mpi(launcher or shutil.which("srun") or "", f"Cray MPICH {cray}", aware)
    if not launcher:
        return None
    text = run([launcher, "--version"]).output
    version = dotted(version_in(text))
    if "Open MPI" in text or "OpenRTE" in text:
        info = run([str(Path(launcher).with_name("ompi_info")), "--parsable", "--all"])
        built = re.search(r"built_with_(cuda|rocm)_support:value:true|^mca:accelerator:(cuda|rocm)", info.output, re.M)
        return Mpi(launcher, f"Open MPI {version}", bool(built) if info.ok else None)
    name = "Intel MPI" if "Intel" in text else "MPICH" if "HYDRA" in text else "MPI"
    return Mpi(launcher, f"{name} {version}".strip(), None)


def environment_problems(scopes: Collection[str] | None = None, env: Mapping[str, str] = os.environ) -> list[Problem]:
    """The variables that turn offload off; with `scopes`, only for those models and vendors."""
    effects = {
        "OMP_TARGET_OFFLOAD": ("openmp", ("disabled",), "runs every OpenMP region on the host"),
        "ACC_DEVICE_TYPE": ("openacc", ("host",), "runs every OpenACC region on the host"),
        "CUDA_VISIBLE_DEVICES": ("nvidia", ("", "-1", "nodevfiles"), "hides every NVIDIA GPU"),
        "ROCR_VISIBLE_DEVICES": ("amd", ("", "-1"), "hides every AMD GPU"),
        "HIP_VISIBLE_DEVICES": ("amd", ("-1",), "hides every AMD GPU from HIP"),
    }
    if scopes and {"openmp", "openacc"}.intersection(scopes):  # their runtimes do not go through HIP
        del effects["HIP_VISIBLE_DEVICES"]
    return [
        problem("offload-disabled", f"{name}={env[name]} {effect}.", f"Run `unset {name}`.")
        for name, (scope, values, effect) in effects.items()
        if name in env and env[name].strip().lower() in values and (scopes is None or scope in scopes)
    ]


def default_device_problem(env: Mapping[str, str] = os.environ) -> list[Problem]:
    """A suspect to name once a region has fallen back; by itself the variable is harmless."""
    number = env.get("OMP_DEFAULT_DEVICE", "0").strip()
    message = f"OMP_DEFAULT_DEVICE={number} is set, and a number past the last device means the host."
    return [problem("offload-disabled", message, "Run `unset OMP_DEFAULT_DEVICE`.")] if number != "0" else []
