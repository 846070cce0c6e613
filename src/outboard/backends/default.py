"""Which device to take when none is named."""

import os
import warnings

from outboard.backends.cuda import nvidia
from outboard.errors import DeviceUnavailable

NVIDIA_FILE, AMD_FILE = "/dev/nvidiactl", "/dev/kfd"


def default_name() -> str:
    if os.path.exists(NVIDIA_FILE) or nvidia.has_driver():
        from outboard.backends.cuda.device import named

        try:
            named("cuda")
            return "cuda"
        except DeviceUnavailable as error:
            if os.path.exists(NVIDIA_FILE):  # a cluster's nodes may all have the driver's library
                warnings.warn(f"using cpu, though this machine has a GPU: {error}", stacklevel=3)
    elif os.path.exists(AMD_FILE):
        warnings.warn("using cpu, though this machine has an AMD GPU: ask for the omp device to use it", stacklevel=3)
    return "cpu"
