"""The devices with memory of their own: `cuda`, `cuda-emulator` and `omp`."""
