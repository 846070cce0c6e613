"""What the devices with memory of their own share: `cuda`, `hip`, `cuda-emulator` and `omp`."""
