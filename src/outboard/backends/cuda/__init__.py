"""The `cuda` device: NVIDIA's GPUs, through NVRTC and CuPy."""
