"""The `hip` device: AMD's GPUs, through hiprtc and CuPy's ROCm build."""
