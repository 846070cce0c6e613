"""Which device to take when none is named."""

import os
import warnings
from importlib import import_module

from outboard.backends.cuda import nvidia
from outboard.errors import DeviceUnavailable

NVIDIA_FILE, AMD_FILE = "/dev/nvidiactl", "/dev/kfd"


def default_name() -> str:
    complaints = []
    for name, file in (("cuda", NVIDIA_FILE), ("hip", AMD_FILE)):
        # A cluster's nodes may all have NVIDIA's library, and under WSL there is nothing else.
        if (has_gpu := os.path.exists(file)) or name == "cuda" and nvidia.has_driver():
            try:
                import_module(f"outboard.backends.{name}.device").named(name)
                return name
            except DeviceUnavailable as error:
                complaints += [error] * has_gpu
    for complaint in complaints:
        warnings.warn(f"using cpu, though this machine has a GPU: {complaint}", stacklevel=3)
    return "cpu"
