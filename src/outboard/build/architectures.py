"""GPU architecture names, and which device code runs on which GPU."""

import re
from enum import StrEnum

from outboard.errors import InputError


class Vendor(StrEnum):
    NVIDIA = "nvidia"
    AMD = "amd"
    INTEL = "intel"
    HOST = "host"  # Clang's host plugin: an OpenMP device, but no GPU


_SM = re.compile(r"sm_(\d{1,2})(\d)([af]?)")
_GFX = re.compile(r"gfx\d{1,2}[0-9a-f]{2}(:(xnack|sramecc)[+-])*|fiji")

# EF_AMDGPU_MACH, the low byte of a code object's e_flags.
AMD_MACHINES = {
    0x28: "gfx801", 0x29: "gfx802", 0x2A: "gfx803", 0x2B: "gfx810", 0x2C: "gfx900", 0x2D: "gfx902", 0x2E: "gfx904",
    0x2F: "gfx906", 0x30: "gfx908", 0x31: "gfx909", 0x32: "gfx90c", 0x33: "gfx1010", 0x34: "gfx1011", 0x35: "gfx1012",
    0x36: "gfx1030", 0x37: "gfx1031", 0x38: "gfx1032", 0x39: "gfx1033", 0x3D: "gfx1035", 0x3E: "gfx1034",
    0x3F: "gfx90a", 0x40: "gfx940", 0x41: "gfx1100", 0x44: "gfx1103", 0x45: "gfx1036", 0x46: "gfx1101",
    0x47: "gfx1102", 0x43: "gfx1150", 0x4A: "gfx1151", 0x4B: "gfx941", 0x4C: "gfx942", 0x48: "gfx1200",
    0x4E: "gfx1201", 0x4F: "gfx950",
}  # fmt: skip


def vendor_of(arch: str) -> Vendor:
    """The maker of an architecture that a user named."""
    if _SM.fullmatch(arch):
        return Vendor.NVIDIA
    if _GFX.fullmatch(arch):
        return Vendor.AMD
    raise InputError(f"{arch!r} is not a GPU architecture. Write it as sm_80 (NVIDIA) or gfx90a (AMD).")


def runs_on(image_arch: str, gpu_arch: str, *, portable: bool = False) -> bool:
    """Whether code for `image_arch` runs on a GPU. `portable` code, such as PTX, is compiled again on loading."""
    image, gpu = _SM.fullmatch(image_arch), _SM.fullmatch(gpu_arch)
    if image and gpu:
        built, actual = (int(image[1]), int(image[2])), (int(gpu[1]), int(gpu[2]))
        if image[3] == "a":
            return built == actual
        return built <= actual and (built[0] == actual[0] or (portable and not image[3]))
    name, *features = image_arch.split(":")
    gpu_name, *gpu_features = gpu_arch.replace("fiji", "gfx803").split(":")
    if name.endswith("-generic"):
        return gpu_name.startswith(name.removesuffix("-generic").replace("-", ""))
    opposites = {feature[:-1] + ("-" if feature.endswith("+") else "+") for feature in features}
    return name == gpu_name and not opposites.intersection(gpu_features)
