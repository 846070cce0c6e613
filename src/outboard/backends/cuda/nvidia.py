"""Whether NVIDIA's driver is here, which can be asked without loading the rest of this back end."""

import ctypes


def has_driver() -> bool:
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True
