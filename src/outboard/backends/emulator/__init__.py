"""The `cuda-emulator` device: CUDA on the CPU, for finding faults without a GPU."""
